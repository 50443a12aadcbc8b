"""A thousand sites enrol and train 20 rounds: the coordinator's memory, and each site's download.

    python benchmarks/federation_thousand.py [SITES [TON_IOT_CSV]]

The coordinator is `federation serve`. The sites are threads of this process, each with its own key
and TLS connection. They summarise, train and appraise as gateways do, on rows drawn from ToN-IoT,
but fit no model of their own and keep only the size and fingerprint of what they are sent.
"""

import resource
import sys
import threading
import time
from contextlib import suppress

import numpy as np
from federation_bench import TON_IOT, Bench, cpu_seconds, megabytes
from loopback import spare_port

from botsieve.deployment import admin
from botsieve.deployment.documents import Invitation
from botsieve.deployment.status import status
from botsieve.federation.messages import Appraise, Publish
from botsieve.federation.site import Site
from botsieve.flows.reading import read_traffic
from botsieve.models.network.perceptron import single_threaded_blas
from botsieve.transport import wire
from botsieve.transport.https.uplink import Away, Uplink

ROWS_PER_SITE, ROUNDS, PER_ROUND = 2000, 20, 100
MOST_MEGABYTES, MOST_DOWNLOAD = 1500, 2_000_000
ONE_AT_A_TIME = threading.Lock()  # or this process would hold a hundred sites' work at once


class LightSite:
    def __init__(self, number, invitation, traffic):
        self.link, self.name, self.traffic = Uplink(invitation), invitation.site, traffic
        self.rows = np.random.default_rng(number).integers(len(traffic), size=ROWS_PER_SITE)
        self.held, self.sizes = {"model": "", "catalogue": ""}, {}
        self.connections = self.appraisal_bytes = 0

    def run(self, stop):
        while not stop.is_set():
            try:
                if not self.link.connected:
                    self.link.connect()
                    self.connections += 1
                if message := self.link.receive("rows", *self.held.values()):
                    with ONE_AT_A_TIME:
                        reply = wire.encode(self.answer(message.payload))
                    self.link.reply(message, reply)
            except Away:
                stop.wait(3)

    def answer(self, payload):
        request = wire.decode(payload, wire.REQUESTS, wire.MAX_REQUEST_BYTES)
        if isinstance(request, Appraise):
            self.appraisal_bytes = len(payload)
        for part in self.held if isinstance(request, Publish) else ():
            if data := getattr(request, part):
                self.held[part], self.sizes[part] = wire.fingerprint(data), len(data)
        return Site(self.name, self.traffic.take(self.rows)).answer(request)


def measure(count, source):
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    traffic, stop, sites = read_traffic(source), threading.Event(), []
    with Bench() as bench, single_threaded_blas():
        bench.callback(stop.set)
        admin.init(bench.folder, "127.0.0.1", spare_port())
        for number in range(count):
            admin.invite(bench.folder, f"site-{number}", file := bench.root / f"{number}.invite")
            sites.append(LightSite(number, Invitation.read(file), traffic))
        options = "--rounds", ROUNDS, "--min-sites", count, "--per-round", PER_ROUND, "--seed", 0
        coordinator = bench.botsieve("serve", "serve", bench.folder, *options, "--deadline", 300)
        while not status(bench.folder).activity.startswith("waiting"):
            time.sleep(0.2)
        print(f"coordinator alone: {megabytes(coordinator):.0f} MB", flush=True)
        for site in sites[1:]:
            threading.Thread(target=site.run, args=[stop], daemon=True).start()
        while sum(site.online for site in status(bench.folder).sites) < count - 1:
            time.sleep(1)
        print(f"with {count - 1:,} connected: {megabytes(coordinator):.0f} MB", flush=True)
        threading.Thread(target=sites[0].run, args=[stop], daemon=True).start()
        began = time.monotonic()
        while coordinator.poll() is None:
            with suppress(StopIteration, OSError):  # it has just ended
                peak, cpu = megabytes(coordinator, "VmHWM"), cpu_seconds(coordinator)
            time.sleep(0.2)
        assert coordinator.returncode == 0, (bench.root / "serve.log").read_text()[-3000:]
        found = status(bench.folder)
        download = max(sum(site.sizes.values()) for site in sites)
        print(f"{found.round} rounds in {time.monotonic() - began:.0f} s, with the enrolment")
        print(f"coordinator: {peak:.0f} MB at its peak, {cpu:.0f} s of CPU")
        print(f"sites enrolled: {sum(site.rows > 0 for site in found.sites):,}")
        print(f"sites that hold the last model: {sum(site.has_model for site in found.sites):,}")
        print(f"connections made: {sum(site.connections for site in sites):,}")
        print(f"largest download: {download:,} bytes; of one site, {sites[0].sizes}")
        print(f"an appraisal's request: {sites[0].appraisal_bytes:,} bytes")
        assert found.round == ROUNDS and all(site.rows and site.has_model for site in found.sites)
        assert peak < MOST_MEGABYTES and download < MOST_DOWNLOAD


if __name__ == "__main__":
    measure(int(sys.argv[1]) if sys.argv[1:] else 1000, sys.argv[2] if sys.argv[2:] else TON_IOT)

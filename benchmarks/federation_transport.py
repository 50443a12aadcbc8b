"""A round's overhead alone, beside that of another checkout, such as 0.2.0's on Flower's protocol.

    python benchmarks/federation_transport.py [OTHER_CHECKOUT]

Ten gateways on threads hand the weights straight back, so nothing trains. The checkouts take turns,
and the processor time is that of both ends together.
"""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from federation_bench import Bench
from loopback import spare_port

from botsieve.demo.traffic import labelled_flows
from botsieve.deployment import admin, cohort
from botsieve.deployment.documents import Invitation
from botsieve.deployment.folder import Folder
from botsieve.features.flow_encoding import flow_encoder
from botsieve.federation.messages import Schema, Train, Update
from botsieve.federation.recipe import RECIPES
from botsieve.flows.reading import read_traffic
from botsieve.gateway.answering import Gateway

SITES, ROUNDS, TURNS = 10, 30, 3


class Echo(Gateway):
    def _warm_up(self):
        pass

    def answer(self, request):
        return Update(request.weights, 100)


def listening(folder, settings):
    roster = folder.read_roster()
    if hasattr(cohort, "FlowerCohort"):
        return cohort.FlowerCohort(lambda: roster, settings, folder.certificate, 30)
    return cohort.HttpsCohort(folder, lambda: roster, 30)


def one_turn():
    rng, stop = np.random.default_rng(0), threading.Event()
    rows = read_traffic(labelled_flows(20, rng))
    schema = Schema(flow_encoder(), ("benign", "scan"), (128, 64, 32))
    weights = rng.normal(size=schema.network.size).astype(np.float32)
    with Bench() as bench:
        settings = admin.init(bench.folder, "127.0.0.1", spare_port())
        files = [bench.root / f"{n}.invite" for n in range(SITES)]
        for n, file in enumerate(files):
            admin.invite(bench.folder, f"s{n}", file)
        with closing(listening(Folder(bench.folder), settings)) as sites:
            for n, file in enumerate(files):
                gateway = Echo(Invitation.read(file), lambda: rows, bench.root / str(n))
                threading.Thread(target=gateway.run, args=[stop], daemon=True).start()
            while len(sites.reachable()) < SITES:
                time.sleep(0.1)
            sites.enrolled = {name: seen.rows for name, seen in sites.reachable().items()}
            request, spent = Train(schema, 0, 0, weights, RECIPES["tuned"].plan), []
            for _ in range(ROUNDS):
                began = time.monotonic(), time.process_time()
                replies = sites.ask(dict.fromkeys(sites.enrolled, request))
                spent.append((time.monotonic() - began[0], time.process_time() - began[1]))
                assert [type(reply) for reply in replies.values()] == [Update] * SITES
            stop.set()
    print(json.dumps(spent))


def compare(checkouts):
    spent = {checkout: [] for checkout in checkouts}
    for checkout in checkouts * TURNS:
        command, env = [sys.executable, __file__, "--turn"], {"PYTHONPATH": f"{checkout}/src"}
        spent[checkout] += json.loads(subprocess.check_output(command, env=os.environ | env))
    for checkout, rounds in spent.items():
        wall, cpu = 1000 * np.median(rounds, axis=0)
        print(f"{checkout}: the median round takes {wall:.0f} ms, and {cpu:.0f} ms of CPU")


if __name__ == "__main__":
    if sys.argv[1:] == ["--turn"]:
        one_turn()
    else:
        compare([Path(__file__).resolve().parents[1], *sys.argv[1:]])

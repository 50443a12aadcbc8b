"""A federation on loopback, with real TLS, on threads or as processes."""

import io
import subprocess
import sys
import threading
import time
import zipfile
from concurrent.futures import Future

import numpy as np
import polars as pl
from ports import spare_port

from botsieve.deployment import admin
from botsieve.deployment.documents import Invitation
from botsieve.deployment.serving import serve
from botsieve.deployment.status import status
from botsieve.detector.detector import load
from botsieve.flows.record import RECORD, Traffic
from botsieve.gateway.answering import Gateway
from botsieve.site_state.own_model import MODEL, NETWORK

PATIENCE = 180  # only a failing test waits this long
_KINDS = {"benign": (443, 12, "SF"), "scan": (23, 1, "S0"), "flood": (80, 300, "RSTO")}


def generated(seed, kinds=("benign", "scan"), each=150, **names):
    """Flows whose classes are easy to tell apart. `names` gives a kind another label."""
    rng, parts = np.random.default_rng(seed), []
    for kind in kinds:
        port, packets, state = _KINDS[kind]
        sent = packets + rng.poisson(packets // 4, each)
        columns = {
            "start": 1_700_000_123_000_000 + np.arange(each),
            "src_ip": "10.77.88.99",
            "dst_ip": "192.0.2.123",
            "src_port": 54321,
            "dst_port": port,
            "protocol": "tcp",
            "state": state,
            "duration": rng.exponential(packets / 10, each),
            "src_packets": sent,
            "packets": sent,
            "src_ip_bytes": sent * 60,
            "ip_bytes": sent * 60,
            "label": names.get(kind, kind),
        }
        parts.append(pl.DataFrame(columns))
    held = pl.concat(parts)
    columns = (
        (pl.col(name) if name in held else pl.lit(None)).cast(dtype).alias(name)
        for name, dtype in RECORD.items()
    )
    return Traffic(held.select(columns))


def unzipped(data):
    """Every byte of an archive, and of the archives within it."""
    if not data.startswith(b"PK"):
        return data
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return b"".join(name.encode() + unzipped(archive.read(name)) for name in archive.namelist())


class Rig:
    def __init__(self, root, host="127.0.0.1"):
        self.root, self.folder, self.port = root, root / "federation", spare_port()
        admin.init(self.folder, host, self.port)
        self.model = self.folder / "model.botsieve"
        self.rows, self._runs, self._processes = {}, [], []
        self._stop, self._coordinator = threading.Event(), None

    def invitation(self, site):
        path = self.root / f"{site}.invite"
        if not path.exists():
            admin.invite(self.folder, site, path)
        return path

    def kept_model(self, site):
        """The shared network, as the site was sent it."""
        path = self.root / site / NETWORK
        return path.read_bytes() if path.exists() else None

    def own_model(self, site):
        """The site's own, once it has one."""
        path = self.root / site / MODEL
        model = load(path) if path.exists() else None
        return model if model and model.parts[0].kind == "site" else None

    def serve(self, **options):
        stop = threading.Event()
        self._coordinator = stop, self.start(lambda: serve(self.folder, stop=stop, **options))
        return self._coordinator[1]

    def train(self, rounds, **options):
        self.serve(rounds=rounds, **options).result(PATIENCE)

    def halt(self):
        if self._coordinator:
            stop, run = self._coordinator
            stop.set()
            run.result(PATIENCE)

    def join(self, site, rows=None, kind=Gateway, stop=None):
        self.rows[site] = generated(len(self.rows)) if rows is None else rows
        invited = Invitation.read(self.invitation(site))
        gateway = kind(invited, lambda: self.rows[site], self.root / site)
        return self.start(lambda: gateway.run(stop or self._stop))

    def start(self, work):
        run = Future()

        def running():
            try:
                run.set_result(work())
            except BaseException as error:
                run.set_exception(error)

        threading.Thread(target=running, daemon=True).start()
        self._runs.append(run)
        return run

    def spawn(self, log, *arguments):
        return self.spawn_any(log, "federation", *arguments)

    def spawn_any(self, log, *arguments):
        command = [sys.executable, "-m", "botsieve", *map(str, arguments)]
        with open(self.root / f"{log}.log", "ab") as file:
            self._processes.append(subprocess.Popen(command, stdout=file, stderr=file))
        return self._processes[-1]

    def spawn_gateway(self, site, file):
        return self.spawn(site, "join", self.invitation(site), file, "--state", self.root / site)

    def log(self, name):
        return (self.root / f"{name}.log").read_text()

    @property
    def status(self):
        return status(self.folder)

    def site(self, name):
        return next(site for site in self.status.sites if site.name == name)

    def until(self, holds):
        ends = time.monotonic() + PATIENCE
        while not (found := holds()):
            if self._coordinator and self._coordinator[1].done():
                self._coordinator[1].result()
            assert time.monotonic() < ends, self.status
            time.sleep(0.03)
        return found

    def until_idle(self, after=0):
        def idle():
            now = self.status
            return now.activity.startswith("idle") and now.model_round == now.round > after

        self.until(idle)
        return self.status.round

    def until_more_rounds(self, count=3):
        target = self.status.round + count
        self.until(lambda: self.status.round >= target)

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()
        self._stop.set()
        self.halt()
        for run in self._runs:
            run.exception(PATIENCE)

"""A Dask scheduler and its workers, as processes on loopback with no dashboard."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

# Dask always serves a little over HTTP; this leaves it no page.
_QUIET = {
    "DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES": "[]",
    "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]",
}
_ONE_CORE = {f"{name}_THREADS": "1" for name in ("POLARS_MAX", "OMP_NUM", "OPENBLAS_NUM")}
_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes = Path(folder), []

    def start(self):
        contact = self.folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", contact)
        self._until(lambda: contact.exists() and contact.read_text().endswith("}"))
        self.address = json.loads(contact.read_text())["address"]

    def add_workers(self, count):
        options = "--nthreads", "1", "--no-nanny", "--local-directory", self.folder
        with self.client() as client:
            wanted = len(client.nthreads()) + count
            workers = [self._start("worker", self.address, *options) for _ in range(count)]
            self._until(lambda: len(client.nthreads()) >= wanted)
        return workers

    def client(self):
        from distributed import Client

        return Client(self.address, set_as_default=False)

    def _start(self, role, *arguments):
        command = [sys.executable, "-m", "dask", role, *map(str, arguments), *_LOOPBACK]
        with (self.folder / "dask.log").open("a") as log:
            environment = os.environ | _QUIET | _ONE_CORE
            process = subprocess.Popen(command, cwd=self.folder, env=environment, stderr=log)
        self.processes.append(process)
        return process

    def _until(self, ready):
        deadline = time.monotonic() + 120
        while not ready():
            assert time.monotonic() < deadline, (self.folder / "dask.log").read_text()
            time.sleep(0.1)


@contextmanager
def running(folder):
    cluster = Cluster(folder)
    try:
        cluster.start()
        yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()

"""What the federation's benchmarks share: shards of ToN-IoT, and real processes. Linux only."""

import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl

from botsieve.deployment import admin
from botsieve.deployment.status import status

TON_IOT = Path(__file__).resolve().parents[2] / "shared/data/ton-iot/train_test_network.csv.gz"


class Bench(ExitStack):
    """A scratch folder, and processes that end with it."""

    def __init__(self):
        super().__init__()
        self.root = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.folder = self.root / "federation"

    def spawn(self, name, *command, **options):
        with open(self.root / f"{name}.log", "ab") as log:
            process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, **options)
        self.callback(process.wait)
        self.callback(process.terminate)
        return process

    def botsieve(self, name, *arguments, inside=()):
        return self.spawn(name, *inside, sys.executable, "-m", "botsieve", "federation", *arguments)

    def shards(self, count, source=None, liars=0):
        """Write a file for each site, and return the rows that none of them has."""
        table = pl.read_csv(source or TON_IOT, infer_schema=False)
        table = table.sample(fraction=1, shuffle=True, seed=0)
        for n in range(count):
            shard = table[30_000 + n :: count]
            if n < liars:
                shard = shard.with_columns(label=pl.lit("0"), type=pl.lit("normal"))
            shard.write_csv(self.root / f"site-{n}.csv")
        return table[:30_000]

    def gateway(self, n, inside=()):
        base = self.root / f"site-{n}"
        admin.invite(self.folder, base.name, f"{base}.invite")
        arguments = f"{base}.invite", f"{base}.csv", "--state", base
        return self.botsieve(base.name, "join", *arguments, inside=inside)

    def until_round(self, round, coordinator):
        while status(self.folder).round < round:
            assert coordinator.poll() is None, (self.root / "serve.log").read_text()
            time.sleep(0.1)

    def round_seconds(self):
        """The time from each of the recent checkpoints to the next."""
        files = sorted(self.folder.glob("checkpoints/round-*"))[-100:]
        return np.diff([file.stat().st_mtime for file in files])


def megabytes(process, what="VmRSS"):
    """Resident memory in millions of bytes; `VmHWM` gives its peak."""
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(what)) * 1024 / 1e6


def cpu_seconds(process):
    tasks = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9

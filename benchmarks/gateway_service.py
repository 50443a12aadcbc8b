"""What it costs to keep a sample of flows, and to train beside detection.

    python benchmarks/gateway_service.py

The log is generated: the benign flows of IoT-23's capture 5-1, dealt out to 200 devices.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import polars as pl
from detection import read
from generated import dealt
from loopback import spare_port

import botsieve
from botsieve.deployment import admin
from botsieve.deployment.status import status
from botsieve.flows.record import Traffic

FLOWS, DEVICES = 300_000, 200
COMMAND = [sys.executable, "-m", "botsieve"]


def generated():
    flows = dealt(read("5-1"), FLOWS, 0, 0, devices=DEVICES, days=(0, 0.35))
    return flows.with_columns(label=None)


def seconds(model, log, **options):
    began = time.process_time()
    botsieve.detect(model, log, threads=1, **options)
    return time.process_time() - began


def peak_of_service(folder, model, log):
    port = spare_port()
    admin.init(folder / "fed", "127.0.0.1", port)
    admin.invite(folder / "fed", "site", folder / "invite")
    options = ["--follow", "--state", folder / "state-0", "--join", folder / "invite"]
    service = subprocess.Popen(
        [*COMMAND, "detect", model, log, *options], stdout=subprocess.DEVNULL
    )
    try:
        subprocess.run(
            [*COMMAND, "federation", "serve", folder / "fed", "--rounds", "5"], check=True
        )
        lines = Path(f"/proc/{service.pid}/status").read_text().splitlines()
        peak = next(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))
        print(
            f"peak {peak / 1024:.0f} MB, training on {status(folder / 'fed').sites[0].rows:,} rows"
        )
    finally:
        service.terminate()
        print("exit status", service.wait())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, warnings.catch_warnings(action="ignore"):
        folder, flows = Path(name), generated()
        model, log = folder / "site.botsieve", folder / "flows.csv"
        flows.drop("file", "label").write_csv(log)
        botsieve.train(baseline=Traffic(flows.cast({"label": pl.String})[:100_000]), out=model)
        without = min(seconds(model, log) for _ in range(3))
        kept = min(seconds(model, log, state=folder / f"state-{n}") for n in range(2))
        size = sum(path.stat().st_size for path in (folder / "state-0/recent").iterdir())
        print(
            f"CPU: {without:.2f} s, and {kept:.2f} s with --state; a day takes {size / 1e6:.1f} MB"
        )
        peak_of_service(folder, model, log)

"""The cost of incidents: memory with many open, and questions to a store that holds many.

    python benchmarks/incidents.py FOLDER

The logs are generated, and give no accuracy figure. FOLDER keeps them, and the state folders.
"""

import os
import shutil
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from detection import row
from generated import zeek_header, zeek_lines

import botsieve
from botsieve.flows.record import RECORD, Traffic
from botsieve.monitoring import marking

DEVICES, DAY = 1000, 86400


def flows(seconds, device, peer, port):
    """Answered calls of about one size."""
    table = pl.DataFrame({"seconds": seconds, "device": device, "peer": peer, "dst_port": port})
    known = table.select(
        "dst_port",
        start=pl.from_epoch(((pl.col("seconds") + 1_767_225_600) * 1e6).cast(pl.Int64), "us"),
        src_ip=pl.format("10.0.{}.{}", pl.col("device") // 250, pl.col("device") % 250 + 1),
        dst_ip=pl.format("198.18.{}.{}", pl.col("peer") // 250, pl.col("peer") % 250 + 1),
        src_port=40_000, protocol=pl.lit("tcp"), service=pl.lit("ssl"), state=pl.lit("SF"),
        duration=0.2, src_packets=6, dst_packets=5, packets=11, src_bytes=660, dst_bytes=2800,
        src_ip_bytes=900, dst_ip_bytes=3000, ip_bytes=3900,
    )  # fmt: skip
    return pl.concat(
        [pl.DataFrame(schema=RECORD), known.cast({n: RECORD[n] for n in known.columns})],
        how="diagonal",
    )


def calls(day, each, port):
    """Every device calls a peer of its own so many times in a day."""
    n = np.arange(DEVICES * each)
    return flows(day * DAY + n * DAY / len(n), n % DEVICES, n % DEVICES, np.full(len(n), port))


def detect(*arguments):
    began, command = time.perf_counter(), [sys.executable, "-m", "botsieve", "detect", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        alerts = sum(1 for _ in process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    return f"{alerts:,}", f"{time.perf_counter() - began:.1f} s", f"{usage.ru_maxrss >> 10} MB"


def timed(call):
    """Milliseconds, after one call that loads the modules."""
    times = []
    for _ in range(6):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return f"{1000 * np.median(times[1:]):.1f} ms"


def prepare(folder):
    folder.mkdir(parents=True, exist_ok=True)
    botsieve.train(baseline=Traffic(calls(0, 100, 443)), out=folder / "model.botsieve")
    (folder / "open.log").write_text(zeek_header() + zeek_lines(calls(1, 1000, 6667)))
    days = pl.concat(calls(1 + day, 5, 1000 + day) for day in range(100))
    (folder / "history.log").write_text(zeek_header() + zeek_lines(days))


def main(folder):
    if not (folder / "history.log").exists():
        # A child's peak memory starts from its parent's, so this one is kept small.
        subprocess.run([sys.executable, __file__, folder, "prepare"], check=True)
    model, state = folder / "model.botsieve", folder / "state"
    row("run", "alerts", "time", "peak memory")
    row("1,000 open incidents of 1,000 flows", *detect(model, folder / "open.log"))
    for name in "open", "history":
        shutil.rmtree(state, ignore_errors=True)
        row(f"{name}.log with --state", *detect(model, folder / f"{name}.log", "--state", state))
    row("the store", f"{(state / 'detect.sqlite').stat().st_size >> 20} MB")
    (old,) = botsieve.incidents(state, until="2026-01-09", limit=1)
    for name, call in {
        "the latest 50": lambda: botsieve.incidents(state, limit=50),
        "of one device": lambda: botsieve.incidents(state, limit=50, device="10.0.2.7"),
        "of one peer": lambda: botsieve.incidents(state, limit=50, peer="198.18.2.7"),
        "a filter that nothing meets": lambda: botsieve.incidents(state, behaviour="flood"),
        "mark one": lambda: botsieve.mark(old.id, "mirai", state),
        f"list the {len(marking.listing(state)):,} open ones": lambda: marking.listing(state),
    }.items():
        row(name, timed(call))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    (prepare if sys.argv[2:] else main)(Path(sys.argv[1]))

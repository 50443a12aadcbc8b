"""LSIF's four devices as one site through `watch`, with no word from the operator.

python benchmarks/watching.py DIR [--no-names] [--verbose N] [--crowd DEVICES]

Their 20 days are written as Zeek's daily folders. Real attacks are then spliced into each device in
turn, on its usual port: from the first hour, and on day 5.
"""

import argparse
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections import Counter
from datetime import timedelta
from itertools import cycle
from pathlib import Path

import polars as pl
from generated import zeek_header, zeek_lines
from quiet_attacks import DEVICES, serious, show, without_names
from quiet_splicing import ADDRESS, DAY, attacks, between, device_address, moved, read, together

import botsieve
from botsieve.flows.names.record import LOOKUP
from botsieve.monitoring.api import detect
from botsieve.monitoring.hunting import NoModel
from botsieve.monitoring.state import State
from botsieve.monitoring.state_folder import read_store

ATTACKS = ("Torii 20-1", "Mirai 34-1", "HTTPS beacon", "RITA's proxied beacon", "dns2tcp-key")


def write(traffic, folder):
    end = pl.col("start") + pl.duration(seconds=pl.col("duration").fill_null(0))
    for (day,), flows in traffic.flows.with_columns(day=end.dt.date()).group_by(
        "day", maintain_order=True
    ):
        (logs := folder / str(day)).mkdir(parents=True)
        lines = zeek_lines(flows).replace("\tT\tF\t", "\t-\t-\t")  # not every sender is local
        (logs / "conn.00:00:00-00:00:00.log").write_text(zeek_header() + lines)
        if traffic.names is not None:
            traffic.names.filter(pl.col("start").dt.date() == day, kind=LOOKUP).select(
                pl.col("start").dt.epoch("us").truediv(1e6).alias("ts"),
                pl.col("src_ip").alias("id.orig_h"), pl.col("dst_ip").alias("id.resp_h"),
                "answers", query="name", rcode="response_code",
            ).write_ndjson(logs / "dns.00:00:00-00:00:00.log")  # fmt: skip


def watched(traffic):
    """Every incident, as it last stood."""
    folder, stop, left = Path(tempfile.mkdtemp()), threading.Event(), len(traffic)

    def count(batch):
        nonlocal left
        if (left := left - len(batch.traffic)) <= 0:
            threading.Timer(1.5, stop.set).start()  # the last lookups may still be to come

    try:
        write(traffic, folder / "logs")
        detect(
            NoModel(), folder / "logs", learn=True, state=folder / "s", stop=stop, on_batch=count
        )
        return [a for a in botsieve.incidents(folder / "s", limit=10_000) if a.is_incident]
    finally:
        shutil.rmtree(folder)


def crowd(args):
    """Clones of the four, through the command, with its console."""
    devices = [read(files, args.dir) for files, *_ in DEVICES.values() if "lsif" in files]
    first, logs, state = devices[0].flows["start"].min(), args.dir / "logs", args.dir / "state"
    clones = [
        moved(
            between(device, first, first + 3 * DAY),
            timedelta(seconds=n),
            {device_address(device): f"10.7.{n // 250}.{n % 250 + 1}"},
        )
        for n, device in zip(range(args.crowd), cycle(devices))
    ]
    site = together(clones)
    for folder in (logs, state):
        shutil.rmtree(folder, ignore_errors=True)
    write(site, logs)
    command = [sys.executable, "-m", "botsieve", "watch", logs, "--state", state, "--console", "0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and counted(state) < len(site):
            time.sleep(0.5)
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]
        process.terminate()
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    found = Counter(a.severity.word for a in botsieve.incidents(state) if a.is_incident)
    print(
        f"{args.crowd} devices, {len(site):,} flows and {site.names.height:,} names: {dict(found)}"
    )
    print(f"{seconds:.1f} s of CPU time, and {int(peak) / 1024:.0f} MB at the most")


def counted(state):
    try:
        with read_store(state) as store:
            return State.load(store).ledger.flows
    except botsieve.InputError:
        return 0


def main(args):
    devices = [read(files, args.dir) for files, *_ in DEVICES.values() if "lsif" in files]
    site = together(devices)
    site, first = without_names(site) if args.no_names else site, site.flows["start"].min()
    began, found = time.process_time(), watched(site)
    days = sum((d.flows["start"].max() - d.flows["start"].min()) / DAY for d in devices)
    print(f"clean: {days:.0f} device-days, {dict(Counter(a.severity.word for a in found))}")
    print(f"  {len(site):,} flows in {time.process_time() - began:.1f} s of CPU time")
    show(sorted(found, key=lambda a: -a.severity), args)
    for day in (0, 5):
        caught = Counter()
        for number, name in enumerate(ATTACKS):
            # One run has the attack in every device, each to a server of its own.
            onset, parts = first + day * DAY + timedelta(minutes=40), []
            for count, device in enumerate(devices):
                made = (
                    attacks(device, at, args.dir, names=not args.no_names)
                    for at in (onset, onset + DAY)
                )
                for attack in (each for day in made for each in day if each.name == name):
                    server = pl.col("dst_ip").replace(ADDRESS, f"198.51.{number}.{count}")
                    parts.append(
                        type(site)(
                            attack.traffic.flows.with_columns(server), names=attack.traffic.names
                        )
                    )
            if not parts:
                continue
            found = serious(watched(together([between(site, first, onset + 2 * DAY), *parts])))
            caught[name] = len({a.address for a in found} & set(map(device_address, devices)))
        print(f"from day {day}, of {len(devices)} devices: {dict(caught)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dir", type=Path)
    parser.add_argument("--no-names", action="store_true")
    parser.add_argument("--crowd", type=int, help="measure memory and speed with so many devices")
    parser.add_argument("--verbose", type=int, default=0, help="incidents to print")
    warnings.simplefilter("ignore", botsieve.InputWarning)
    arguments = parser.parse_args()
    (crowd if arguments.crowd else main)(arguments)

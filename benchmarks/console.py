"""The console's pages on a large site while detection runs, and what its tables cost detection.

    python benchmarks/console.py FOLDER [pages|tables]

The traffic is generated, and gives no accuracy figure. FOLDER keeps the model and the state.
"""

import shutil
import subprocess
import sys
import threading
import time
import warnings
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import numpy as np
import polars as pl
from detection import row
from generated import zeek_header, zeek_lines
from incidents import DAY, flows

import botsieve
from botsieve.console.api import serving
from botsieve.flows.record import Traffic
from botsieve.monitoring.device_traffic import DeviceTraffic
from botsieve.monitoring.state_folder import read_store
from botsieve.site_state import store

DEVICES, DAYS, PEERS = 10_000, 12, 3
RATE, ROUNDS = 2000, 20  # flows a second that detection follows; requests for each page


def ordinary(start, seconds, count, devices=DEVICES):
    """Each device calls a few of 500 servers in turn."""
    n = np.arange(count)
    peers = (n % devices * 7 + n // devices % PEERS) % 500
    return flows(start + n * seconds / count, n % devices, peers, np.full(count, 443))


def day_of(day):
    """Every device also has an incident, on that day's port."""
    n = np.arange(DEVICES * 5)
    odd = flows(day * DAY + n / 20, n % DEVICES, 1000 + n % DEVICES, np.full(len(n), 1000 + day))
    return Traffic(pl.concat([ordinary(day * DAY, DAY, 24 * DEVICES), odd]).sort("start"))


def prepare(folder):
    botsieve.train(baseline=Traffic(ordinary(0, DAY, 60 * DEVICES)), out=folder / "model.botsieve")
    for day in range(1, DAYS + 1):
        botsieve.detect(folder / "model.botsieve", day_of(day), state=folder / "history")
    (folder / "prepared").touch()


def serve(folder, *jobs):
    """As a process, which detects, or serves the console, or both, until its input ends."""
    stop = threading.Event()
    with ExitStack() as stack:
        url = stack.enter_context(serving(folder / "state", 0)).url if "console" in jobs else ""

        def converse():
            print(url, flush=True)
            for _ in sys.stdin:
                print(time.process_time(), flush=True)
            stop.set()

        if "detect" not in jobs:
            return converse()
        talk = threading.Thread(target=converse)
        options = {"state": folder / "state", "stop": stop, "progress": lambda *_: talk.start()}
        return botsieve.detect(
            folder / "model.botsieve", folder / "conn.log", follow=True, **options
        )


@contextmanager
def process(folder, *jobs):
    """Yield its URL, and a function for the CPU time that it has used."""
    command, pipe = [sys.executable, __file__, folder, "serve", *jobs], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as child:

        def used():
            print(file=child.stdin, flush=True)
            return float(child.stdout.readline())

        yield child.stdout.readline().strip(), used


@contextmanager
def growing(log):
    seconds, stop = 600, threading.Event()
    lines = zeek_lines(ordinary((DAYS + 0.999) * DAY, seconds, seconds * RATE)).splitlines(True)

    def write():
        for start in range(0, len(lines), RATE // 10):
            if stop.wait(0.1):
                return
            with open(log, "a") as file:
                file.writelines(lines[start : start + RATE // 10])

    (writer := threading.Thread(target=write)).start()
    try:
        yield
    finally:
        stop.set()
        writer.join()


def pages(folder):
    with read_store(folder / "history") as history:
        (key,), (device,) = (
            history.query(f"SELECT {column} FROM incidents WHERE open LIMIT 1")[0]
            for column in ("id", "device")
        )
        for table in "incidents", "devices", "device_hours", "device_peers":
            print(f"{history.query(f'SELECT count(*) FROM {table}')[0][0]:,} {table}")
    paths = (
        "/", "/?view=all&page=1000", "/?view=all&q=198.18", "/?view=all&q=nothing",
        "/?behaviour=upload", "/?order=latest", f"/incidents/{key}", "/changes", "/devices",
        "/devices?q=10.0.3&order=name", f"/device?key={device}", "/decisions", "/health",
    )  # fmt: skip
    for setting in [["console"], ["detect"]], [["console", "detect"]]:
        shutil.rmtree(folder / "state", ignore_errors=True)
        shutil.copytree(folder / "history", folder / "state")
        (folder / "conn.log").write_text(zeek_header())
        with ExitStack() as stack:
            (url, used), *_ = [stack.enter_context(process(folder, *jobs)) for jobs in setting]
            stack.enter_context(growing(folder / "conn.log"))
            client = stack.enter_context(httpx.Client(base_url=url, trust_env=False, timeout=60))
            client.post("/login", data={"secret": (folder / "state/console/secret").read_text()})
            times = {path: [] for path in paths}
            for _ in range(ROUNDS + 1):
                for path in paths:
                    cpu, began = used(), time.perf_counter()
                    client.get(path).raise_for_status()
                    times[path].append((time.perf_counter() - began, used() - cpu))
        print(f"\nDetection in {'the same' if len(setting) == 1 else 'another'} process")
        row("Page", "Median", "9th decile", "Slowest", "CPU of the process, median")
        for path, taken in times.items():
            wall, cpu = 1000 * np.array(taken[1:]).T
            row(
                path,
                *(f"{n:.0f} ms" for n in (*np.percentile(wall, (50, 90, 100)), np.median(cpu))),
            )


def tables(folder):
    """The share of a run's CPU time that goes into adding up and saving the devices' traffic."""
    spent = [0.0]

    def timed(function):
        def call(*arguments):
            began = time.process_time()
            result = function(*arguments)
            spent[0] += time.process_time() - began
            return result

        return call

    DeviceTraffic.observe = timed(DeviceTraffic.observe)
    DeviceTraffic.changes = timed(DeviceTraffic.changes)
    store.write_devices = timed(store.write_devices)
    row("Devices", "Flows", "CPU", "For the tables")
    for devices, count in (300, 10_000), (300, 2_000_000), (DEVICES, 2_000_000):
        with open(log := folder / "busy.log", "w") as file:
            file.write(zeek_header())
            file.write(zeek_lines(ordinary(DAY, 3600, count, devices)))
        shutil.rmtree(folder / "state", ignore_errors=True)
        spent[0], began = 0, time.process_time()
        botsieve.detect(folder / "model.botsieve", log, state=folder / "state", threads=1)
        whole = time.process_time() - began
        if count > 10_000:  # the first run only loads the kernels
            row(f"{devices:,}", f"{count:,}", f"{whole:.1f} s", f"{spent[0] / whole:.1%}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    (place := Path(sys.argv[1])).mkdir(exist_ok=True)
    if sys.argv[2:3] == ["serve"]:
        serve(place, *sys.argv[3:])
    else:
        if not (place / "prepared").exists():
            prepare(place)
        for part in sys.argv[2:] or ("pages", "tables"):
            {"pages": pages, "tables": tables}[part](place)

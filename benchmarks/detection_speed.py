"""`detect` with all three parts, from a Zeek log to incidents, beside Polars parsing that log.

    python benchmarks/detection_speed.py prepare FOLDER    write the logs and train the models
    python benchmarks/detection_speed.py speed FOLDER      in one process, best of two
    python benchmarks/detection_speed.py latency FOLDER    from a line to its alert, with --follow

The logs are generated: the IoT-23 captures' rows, dealt out to 200 devices with new times and
durations. They give no accuracy figure. The models are trained with the default settings.
"""

import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from detection import CHOSEN_ON, HELD_OUT, read, row
from generated import dealt, zeek_header, zeek_lines

import botsieve
from botsieve.detector.detector import Detector
from botsieve.flows.record import Traffic
from botsieve.monitoring.api import detect
from botsieve.monitoring.learning import learn_baseline

ROWS = 2_000_000
# The share of malicious rows, and the addresses that send them.
LOGS = {"quiet": (0.02, 10), "attacked": (0.7, 10), "spoofed": (0.7, 2**24)}


def prepare(folder):
    folder.mkdir(parents=True, exist_ok=True)
    flows = pl.concat(map(read, CHOSEN_ON + HELD_OUT))
    for name, (share, infected) in LOGS.items():
        log = dealt(flows, ROWS, share, 1, infected=infected, days=(1, 2))
        (folder / f"{name}.log").write_text(zeek_header() + zeek_lines(log))
    parts = [learn_baseline(Traffic(dealt(flows, 200_000, 0, 0))).baseline]
    botsieve.simulate(Traffic(flows), clients=20, rounds=60, out=folder / "network.botsieve")
    parts += botsieve.load(folder / "network.botsieve").parts
    parts += botsieve.train(Traffic(flows)).detector.parts
    Detector(parts).save(folder / "model.botsieve")


def speed(folder, *names):
    detector = botsieve.load(folder / "model.botsieve")
    row("log", "Polars, rows/s", "detect, flows/s", "ratio", "ratio of CPU time", "incidents")
    for name in names or LOGS:
        log = folder / f"{name}.log"
        options = {"separator": "\t", "has_header": False, "skip_lines": 2, "null_values": "-"}
        schema = pl.read_csv(log, n_rows=50_000, infer_schema_length=50_000, **options).schema
        times = []
        for _ in range(2):
            marks = [(time.perf_counter(), time.process_time())]
            pl.read_csv(log, schema=schema, quote_char=None, **options)
            marks.append((time.perf_counter(), time.process_time()))
            found = detect(detector, log)
            marks.append((time.perf_counter(), time.process_time()))
            times.append(np.diff(marks, axis=0))
        parsing, detecting = np.min(times, axis=0)
        speeds = (f"{ROWS / seconds[0]:,.0f}" for seconds in (parsing, detecting))
        row(name, *speeds, *(f"1/{r:.1f}" for r in detecting / parsing), len(found.incidents))


def start(folder, *arguments, **options):
    command = [sys.executable, "-m", "botsieve", "detect", folder / "model.botsieve", *arguments]
    return subprocess.Popen(command, stderr=subprocess.DEVNULL, **options)


def latency(folder):
    log, waits = folder / "live.log", []
    log.write_text(zeek_header())
    attack = read("34-1").filter(pl.col("dst_port") == 6667).head(5)
    with start(folder, log, "--follow", stdout=subprocess.PIPE) as process, open(log, "a") as file:
        for device in range(21):
            text = zeek_lines(attack.with_columns(src_ip=pl.lit(f"10.0.0.{device}")))
            time.sleep(0.137)
            began = time.perf_counter()
            print(text, end="", file=file, flush=True)
            process.stdout.readline()
            waits.append(time.perf_counter() - began)
        process.terminate()
    print(
        f"Start to first alert {waits[0]:.2f} s; then median {np.median(waits[1:]):.3f} s, ", end=""
    )
    print(f"worst {max(waits[1:]):.3f} s")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])

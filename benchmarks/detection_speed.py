"""`detect` with all three parts, from a Zeek log to incidents, beside Polars parsing that log.

    python benchmarks/detection_speed.py prepare FOLDER    write the logs and train the models
    python benchmarks/detection_speed.py speed FOLDER      in one process, best of two
    python benchmarks/detection_speed.py command FOLDER    the command's time and peak memory
    python benchmarks/detection_speed.py latency FOLDER    from a line to its alert, with --follow

The logs are generated: the IoT-23 captures' rows, dealt out to 200 devices with new times and
durations. They give no accuracy figure. The models are trained with the default settings.
"""

import os
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from detection import BENIGN, CHOSEN_ON, HELD_OUT, read, row

import botsieve
from botsieve.detector.detector import Detector
from botsieve.flows.record import Traffic
from botsieve.monitoring.api import detect
from botsieve.training.baseline import learn_baseline

ROWS, DEVICES, INFECTED = 2_000_000, 200, 10
LOGS = {"quiet": 0.02, "attacked": 0.7, "spoofed": 0.7}  # the share of malicious rows
FIELDS = {
    "ts": pl.col("start").dt.epoch("us") / 1e6,
    "uid": pl.format("C{}", pl.col("start").hash() // 100),
    "id.orig_h": "src_ip", "id.orig_p": "src_port", "id.resp_h": "dst_ip", "id.resp_p": "dst_port",
    "proto": "protocol", "service": pl.col("service").replace("none", None), "duration": "duration",
    "orig_bytes": "src_bytes", "resp_bytes": "dst_bytes", "conn_state": "state",
    "local_orig": pl.lit("T"), "local_resp": pl.lit("F"), "missed_bytes": 0,
    "history": pl.lit("Dd"),
    "orig_pkts": "src_packets", "orig_ip_bytes": "src_ip_bytes", "resp_pkts": "dst_packets",
    "resp_ip_bytes": "dst_ip_bytes", "tunnel_parents": pl.lit(None, pl.String),
}  # fmt: skip
HEADER = "#separator \\x09\n#fields\t" + "\t".join(FIELDS) + "\n"


def dealt(flows, count, attack_share, seed, spoofed=False):
    rng = np.random.default_rng(seed)
    attacks = round(count * attack_share)
    benign = flows.filter(BENIGN).sample(count - attacks, with_replacement=True, seed=seed)
    malicious = flows.filter(~BENIGN).sample(attacks, with_replacement=True, seed=seed)
    hosts = np.append(
        rng.integers(DEVICES, size=count - attacks),
        rng.integers(2**24 if spoofed else INFECTED, size=attacks),
    )
    host = pl.lit(pl.Series(hosts))
    start = pl.from_epoch(pl.Series(1.7e15 + (seed + rng.random(count)) * 864e8).cast(int), "us")
    return pl.concat([benign, malicious]).with_columns(
        src_ip=pl.format("10.{}.{}.{}", host // 65536, host // 256 % 256, host % 256),
        start=start.dt.replace_time_zone("UTC"),
        duration=pl.col("duration") * rng.uniform(0.8, 1.25, count),
    ).sort("start")  # fmt: skip


def lines(flows):
    options = {"separator": "\t", "null_value": "-", "float_precision": 6}
    return flows.select(**FIELDS).write_csv(include_header=False, **options)


def prepare(folder):
    flows = pl.concat(map(read, CHOSEN_ON + HELD_OUT))
    for name, share in LOGS.items():
        log = dealt(flows, ROWS, share, 1, spoofed=name == "spoofed")
        (folder / f"{name}.log").write_text(HEADER + lines(log))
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


def command(folder):
    row("log", "flows", "seconds", "peak MB")
    for name, copies in (("quiet", 1), ("attacked", 1), ("attacked", 5), ("spoofed", 2)):
        began = time.perf_counter()
        process = start(folder, *[folder / f"{name}.log"] * copies, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        row(
            name,
            f"{ROWS * copies:,}",
            f"{time.perf_counter() - began:.1f}",
            usage.ru_maxrss // 1024,
        )


def latency(folder):
    log, waits = folder / "live.log", []
    log.write_text(HEADER)
    attack = read("34-1").filter(pl.col("dst_port") == 6667).head(5)
    with start(folder, log, "--follow", stdout=subprocess.PIPE) as process, open(log, "a") as file:
        for device in range(21):
            text = lines(attack.with_columns(src_ip=pl.lit(f"10.0.0.{device}")))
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

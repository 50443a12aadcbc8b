"""`detect` from Zeek's conn, dns and ssl logs to incidents, beside Polars only parsing them.

    python benchmarks/zeek_logs.py prepare DIR [--devices 300] [--days 3]
    python benchmarks/zeek_logs.py speed DIR

The site is generated: clones of nine real devices and, as one in ten, of a laptop. One in fifty has
a real attack spliced in. It gives no accuracy figure. The baseline learns the first day, and the
later days are written with Zeek's default columns, as TSV and JSON, rotated hourly and daily.
"""

import argparse
import os
import subprocess
import sys
import time
import warnings
from datetime import timedelta
from itertools import cycle, product
from pathlib import Path

import numpy as np
import polars as pl
from quiet_attacks import COMPUTERS, DEVICES
from quiet_splicing import DAY, attacks, between, device_address, moved, read, together

import botsieve
from botsieve.detector.detector import Detector
from botsieve.flows.names.record import LOOKUP, TLS
from botsieve.monitoring.learning import learn_baseline

ROTATIONS = {"hourly": "1h", "daily": "1d"}
LOGS = ("conn", "dns", "ssl")
_UNSET = pl.lit(None, pl.String)
_ENDS = {
    "ts": pl.col("start").dt.epoch("us") / 1e6,
    "uid": pl.format("C{}", pl.col("start").hash() // 100),
    "id.orig_h": "src_ip", "id.orig_p": "src_port", "id.resp_h": "dst_ip", "id.resp_p": "dst_port",
}  # fmt: skip
COLUMNS = {
    "conn": _ENDS | {
        "proto": "protocol", "service": pl.col("service").replace("none", None),
        "duration": pl.col("duration").round(6), "orig_bytes": "src_bytes",
        "resp_bytes": "dst_bytes", "conn_state": "state",
        "local_orig": pl.col("src_ip").str.contains(r"^(10\.|192\.168\.|fe80)"),
        "local_resp": pl.col("dst_ip").str.contains(r"^(10\.|192\.168\.|fe80)"),
        "missed_bytes": 0, "history": pl.lit("Dd"), "orig_pkts": "src_packets",
        "orig_ip_bytes": "src_ip_bytes", "resp_pkts": "dst_packets",
        "resp_ip_bytes": "dst_ip_bytes", "tunnel_parents": _UNSET,
    },
    "dns": _ENDS | {
        "proto": pl.lit("udp"), "trans_id": pl.col("start").hash() % 65536,
        "rtt": pl.col("start").hash() % 50_000 / 1e6, "query": "name", "qclass": 1,
        "qclass_name": pl.lit("C_INTERNET"), "qtype": "query_type", "qtype_name": pl.lit("A"),
        "rcode": "response_code",
        "rcode_name": pl.when(pl.col("response_code") == 0).then(pl.lit("NOERROR")),
        "AA": False, "TC": False, "RD": True, "RA": True, "Z": 0,
        "answers": pl.when(pl.col("answers").list.len() > 0).then("answers"),
        "TTLs": pl.when(pl.col("answers").list.len() > 0).then(
            pl.col("answers").list.eval(pl.element().str.len_bytes() * 5.0)
        ),
        "rejected": False,
    },
    "ssl": _ENDS | {
        "version": pl.lit("TLSv12"), "cipher": pl.lit("TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"),
        "curve": pl.lit("secp256r1"), "server_name": "name", "resumed": False,
        "last_alert": _UNSET, "next_protocol": _UNSET, "established": True,
        "ssl_history": pl.lit("CsxknGIi"), "cert_chain_fps": _UNSET,
        "client_cert_chain_fps": _UNSET, "sni_matches_cert": True,
    },
}  # fmt: skip


def site(folder, count, days):
    devices = [read(files, folder) for files, *_ in DEVICES.values() if files[:3] in ("lsi", "fit")]
    laptop = read(COMPUTERS["Ubuntu laptop"][0], folder)
    laptop = together([moved(laptop, day * DAY, {}) for day in range(1 + days)])
    first, clones = devices[0].flows["start"].min().replace(hour=0, minute=0, second=0), []
    for number, device in zip(range(count), cycle(devices)):
        device = laptop if number % 10 == 0 else device
        own = device.flows["start"].min()
        parts = [between(device, own, own + (1 + days) * DAY)]
        if number % 50 == 49:
            choice = list(attacks(device, own + 1.5 * DAY, folder, names=True))
            parts.append(choice[number // 10 % len(choice)].traffic)
        late = number * 2881 % 40_000 if device is laptop else number  # seconds
        shift = first - own + timedelta(seconds=late)
        address = {device_address(device): f"10.7.{number // 250}.{number % 250 + 1}"}
        clones.append(moved(together(parts), shift, address))
    whole = together(clones)
    flows = whole.flows.with_columns(src_mac=_UNSET, dst_mac=_UNSET)  # Zeek's default has none
    return type(whole)(flows, names=whole.names.with_columns(src_mac=_UNSET)), first


def write(table, path, syntax):
    if syntax == "json":
        # Zeek leaves out what is unset.
        lines = table.select(pl.struct(pl.all()).struct.json_encode()).to_series()
        path.write_text("\n".join(lines.str.replace_all(r',"\w+":null', "")) + "\n")
        return
    cells = table.with_columns(
        pl.selectors.list().cast(pl.List(pl.String)).list.join(","),
        pl.selectors.boolean().cast(pl.String).str.head(1).str.to_uppercase(),
    )
    rows = cells.write_csv(include_header=False, separator="\t", null_value="-", float_precision=6)
    path.write_text("#separator \\x09\n#fields\t" + "\t".join(table.columns) + "\n" + rows)


def prepare(args):
    args.dir.mkdir(parents=True, exist_ok=True)
    traffic, first = site(args.dir, args.devices, args.days)
    baseline = learn_baseline(between(traffic, first, first + DAY)).baseline
    Detector([baseline]).save(args.dir / "model.botsieve")
    later = between(traffic, first + DAY, first + (1 + args.days) * DAY)
    end = pl.col("start") + pl.duration(microseconds=pl.col("duration").fill_null(0) * 1e6)
    tables = {
        "conn": later.flows.with_columns(logged=end),
        "dns": later.names.filter(kind=LOOKUP).with_columns(logged="start"),
        "ssl": later.names.filter(kind=TLS).with_columns(logged="start"),
    }
    for (rotation, span), log, syntax in product(ROTATIONS.items(), LOGS, ("tsv", "json")):
        files = tables[log].group_by(pl.col("logged").dt.truncate(span), maintain_order=True)
        for (began,), rows in files:
            folder = args.dir / f"{syntax}-{rotation}" / f"{began:%Y-%m-%d}"
            folder.mkdir(parents=True, exist_ok=True)
            ended = began + (timedelta(hours=1) if span == "1h" else DAY)
            path = folder / f"{log}.{began:%H:%M:%S}-{ended:%H:%M:%S}.log"
            write(rows.select(**COLUMNS[log]), path, syntax)
    print({log: table.height for log, table in tables.items()})


def parser(folder):
    """Polars reads every column of each log's files, with their types given."""
    work = []
    for log in LOGS:
        paths = sorted(folder.glob(f"*/{log}.*"))
        options = {"separator": "\t", "has_header": False, "skip_lines": 2, "null_values": "-"}
        scan = pl.scan_ndjson
        if folder.name.startswith("tsv"):
            scan, options = pl.scan_csv, options | {"quote_char": None}
        else:
            options = {}
        schema = scan(paths[0], infer_schema_length=None, **options).collect_schema()
        work.append(scan(paths, schema=schema, **options))
    return lambda: [each.collect().height for each in work]


def timed(work):
    began = np.array([time.perf_counter(), time.process_time()])
    result = work()
    return np.array([time.perf_counter(), time.process_time()]) - began, result


def peak_megabytes(*arguments):
    command = [sys.executable, "-m", "botsieve", *arguments]
    # A forked child would start with this process's own peak.
    said = subprocess.run(["time", "-f", "%M", *command], capture_output=True, text=True)
    return int(said.stderr.splitlines()[-1]) / 1024


def speed(args):
    model = args.dir / "model.botsieve"
    detector = botsieve.load(model)
    print(f"{os.cpu_count()} cores; best of {args.repeats}")
    print("| Logs | Rows | Polars | `detect` | Ratio | Ratio of CPU time | Incidents | Memory |")
    for folder in sorted(each for each in args.dir.glob(args.only) if each.is_dir()):
        parse, runs = parser(folder), []
        for _ in range(args.repeats):
            parsing, rows = timed(parse)
            detecting, found = timed(lambda: botsieve.detect(detector, folder))  # noqa: B023
            runs.append((parsing, detecting))
        parsing, detecting = np.min(runs, axis=0)
        wall, cpu = detecting / parsing
        print(
            f"| {folder.name} | {sum(rows):,} | {parsing[0]:.2f} s | {detecting[0]:.2f} s "
            f"| {wall:.1f} | {cpu:.1f} | {len(found.incidents)} "
            f"| {peak_megabytes('detect', model, folder):.0f} MB |"
        )


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("step", choices=["prepare", "speed"])
    options.add_argument("dir", type=Path)
    options.add_argument("--devices", type=int, default=300)
    options.add_argument("--days", type=int, default=3)
    options.add_argument("--repeats", type=int, default=3)
    options.add_argument("--only", default="*-*", help="a pattern, such as json-*")
    warnings.simplefilter("ignore", botsieve.InputWarning)
    arguments = options.parse_args()
    globals()[arguments.step](arguments)

"""Whether `detect --netflow` keeps up with a router, and in how much memory.

    python benchmarks/netflow.py [--rate 50000] [--seconds 60] [--version 9]

The traffic is generated, and sent over loopback: 5,000 devices that use HTTPS with eight
servers. Every record is a whole conversation's one direction, so the two directions make one flow.
The rate is in records, which is what a router calls flows. Linux only.
"""

import argparse
import json
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
from loopback import metrics, spare_port

DEVICES, PER_PACKET = 5000, 30
FIELDS = {
    "src": (8, ">u4"), "dst": (12, ">u4"), "src_port": (7, ">u2"), "dst_port": (11, ">u2"),
    "protocol": (4, "u1"), "flags": (6, "u1"), "packets": (2, ">u4"), "bytes": (1, ">u4"),
    "first": (152, ">u8"), "last": (153, ">u8"),
}  # fmt: skip
RECORD = np.dtype([(name, kind) for name, (_, kind) in FIELDS.items()])


def conversations(first, count, milliseconds):
    """Two records for each, the request and then the reply."""
    number = np.arange(first, first + count)
    records = np.zeros(2 * count, RECORD)
    out, back = records[::2], records[1::2]
    out["src"] = back["dst"] = 0x0A000001 + number % DEVICES
    out["dst"] = back["src"] = 0xCB007101 + number // DEVICES % 8
    out["src_port"] = back["dst_port"] = 1024 + number // DEVICES % 60000
    out["dst_port"] = back["src_port"] = 443
    out["packets"], out["bytes"], back["packets"], back["bytes"] = 6, 900, 5, 3000
    out["first"], back["first"] = milliseconds, milliseconds + 10
    records["protocol"], records["flags"], records["last"] = 6, 0x1B, records["first"] + 200
    return records


def learn(folder, rate):
    """A baseline of the same traffic at the same rate, so that it is ordinary."""
    count = 15 * rate
    start = int(time.time() - 86400) * 1000
    rows = conversations(0, count, start + np.arange(count) * 2000 // rate)

    def dotted(numbers):
        return [socket.inet_ntoa(int(each).to_bytes(4)) for each in numbers]

    pl.DataFrame(
        {
            "ts": pl.Series(rows["first"].astype(np.int64)).cast(pl.Datetime("ms")),
            "td": 0.2, "pr": "TCP", "flg": "...AP.SF",
            "sa": dotted(rows["src"]), "da": dotted(rows["dst"]),
            "sp": rows["src_port"].astype(np.int64), "dp": rows["dst_port"].astype(np.int64),
            "ipkt": rows["packets"].astype(np.int64), "ibyt": rows["bytes"].astype(np.int64),
        }
    ).write_csv(folder / "clean.csv")  # fmt: skip
    command = ["train", "--baseline", folder / "clean.csv", "--out", folder / "site.botsieve"]
    subprocess.run(
        [sys.executable, "-m", "botsieve", *command], check=True, stdout=subprocess.DEVNULL
    )


def packet(version, number, records):
    sets = [(256, records.tobytes())]
    if number % 1000 == 0:
        layout = [256, len(FIELDS)]
        layout += [n for name, (field, _) in FIELDS.items() for n in (field, RECORD[name].itemsize)]
        sets.insert(0, (0 if version == 9 else 2, struct.pack(f"!{len(layout)}H", *layout)))
    body = b"".join(struct.pack("!HH", kind, 4 + len(each)) + each for kind, each in sets)
    if version == 9:
        return struct.pack("!HHIIII", 9, len(records), 0, int(time.time()), number, 0) + body
    return (
        struct.pack("!HHIII", 10, 16 + len(body), int(time.time()), number * PER_PACKET, 0) + body
    )


def export(port, rate, seconds, version):
    """Send evenly, and return how many records went."""
    began, sent, total = time.monotonic(), 0, rate * seconds // PER_PACKET
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as router:
        router.connect(("127.0.0.1", port))
        while sent < total:
            due = min(int((time.monotonic() - began) * rate / PER_PACKET), total) - sent
            half = PER_PACKET // 2
            records = conversations(sent * half, due * half, int(time.time() * 1000))
            for each in records.reshape(-1, PER_PACKET):
                router.send(packet(version, sent, each))
                sent += 1
            time.sleep(0.005)
    return sent * PER_PACKET


def megabytes(pid):
    """The proportional set size of a process and all below it, so shared pages count once."""
    total = 0.0
    with suppress(OSError, StopIteration):
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        total = next(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1024
        for task in Path(f"/proc/{pid}/task").iterdir():
            total += sum(map(megabytes, (task / "children").read_text().split()))
    return total


def measure(folder, rate, seconds, version):
    port, page = spare_port(socket.SOCK_DGRAM), spare_port(socket.SOCK_STREAM)
    options = ["--netflow", str(port), "--metrics", str(page), "--state", folder / "state"]
    command = [sys.executable, "-m", "botsieve", "detect", folder / "site.botsieve", *options]
    sizes, done = [], threading.Event()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as service:

        def watch():
            while not done.wait(0.25):
                sizes.append(megabytes(service.pid))

        try:
            print(service.stderr.readline().decode(), end="", file=sys.stderr)
            threading.Thread(target=watch).start()
            sent = export(port, rate, seconds, version)
            ended = changed = time.monotonic()
            scored = 0
            while scored < sent // 2 and time.monotonic() - changed < 30:
                time.sleep(0.2)
                if (now := int(metrics(page)["botsieve_flows_total"])) != scored:
                    scored, changed = now, time.monotonic()
            flagged = int(metrics(page)["botsieve_flagged_flows_total"])
            dropped = {k: v for k, v in metrics(page).items() if "dropped" in k and v}
        finally:
            done.set()
            service.terminate()
            print(service.stderr.read().decode(), end="", file=sys.stderr)
    return {
        "records sent": sent,
        "flows expected": sent // 2,
        "flows scored": scored,
        "flows flagged": flagged,
        "dropped": dropped,
        "seconds behind at the end": round(changed - ended, 1),
        "peak MB, all processes": round(max(sizes)),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rate", type=int, default=50_000, help="records a second")
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--version", type=int, choices=(9, 10), default=9, help="10 is IPFIX")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        learn(Path(name), given.rate)
        print(json.dumps(measure(Path(name), given.rate, given.seconds, given.version), indent=1))

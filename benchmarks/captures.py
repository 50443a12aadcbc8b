"""From a capture to incidents, beside Suricata logging the same capture's flows, DNS and TLS.

    python benchmarks/captures.py FOLDER [--packets 10000000] [--devices 300] [--repeats 1]

It builds two captures in FOLDER, and keeps them for the next run.

- `small` is spliced. The real packets of ten IoT devices are dealt out to many devices, each with
  its own address and its own place in the recording. A real scan is spliced into one. These
  devices send DNS, HTTP and DHCP names, but none in TLS.
- `mix` has half as many of those. The other half are generated TLS downloads of up to 2 MB.

`detect` has a baseline of the site's previous day. Neither its training nor the compiling of
kernels is timed. Suricata has no rules, and runs on one thread, where it needs the least CPU.
Each finds the capture in the system's cache, given the memory.
It needs Suricata and dpkt, and 11 GB of disk at the full size.
"""

import argparse
import json
import os
import socket
import ssl
import struct
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from detection import row
from sensors import DATA, DAY, packets

RECORDINGS = (
    "lsif/Goumia_Coffemaker/*", "lsif/Ring_Doorbell/*", "lsif/Tenvis_Cam/*",
    "lsif/tp-link_LightBulb/*", "fit-iot/lockly-hub-01.*", "fit-iot/ultraloq-hub-01.*",
    "small-labs/door-sensor-2024.*", "small-labs/iot23-4-1-hue.*",
    "small-labs/smart-plug-2022-passive.*", "unsw/lifx-16-10-11.*",
)  # fmt: skip
SCAN = "stratosphere/iot-scan.*"
START = 1_767_225_600
ROUTER, SEGMENT = bytes.fromhex("02000000fffe"), 1448
# The depth is that of Suricata's stock settings. Without it, it would reassemble every byte.
SURICATA = """%YAML 1.1
---
stats: {enabled: no}
stream: {reassembly: {depth: 1mb}}
outputs:
  - eve-log: {enabled: yes, filetype: regular, filename: eve.json, types: [flow, dns, tls]}
"""
READ = """
import sys
from botsieve.flows.options import ReadOptions
from botsieve.flows.reading import Reader
for batch in Reader(sys.argv[1], ReadOptions(names=True, as_records=True)): pass
"""


class Recording(NamedTuple):
    address: bytes  # the device's
    times: np.ndarray  # seconds from the first
    packets: list[bytes]  # from the IP header on


def recorded(pattern):
    timed = [(t, p) for path in sorted(DATA.glob(pattern)) for t, p in packets(path)]
    ends = Counter(address for _, packet in timed for address in (packet.src, packet.dst))
    device = ends.most_common(1)[0][0]
    timed = sorted(
        ((t, bytes(p)) for t, p in timed if device in (p.src, p.dst)), key=lambda e: e[0]
    )
    times = np.array([time for time, _ in timed])
    return Recording(device, times - times[0], [packet for _, packet in timed])


def generated_downloads(rng, count=20):
    device, server, timed = socket.inet_aton("192.168.1.9"), socket.inet_aton("203.0.113.9"), []
    with suppress(ssl.SSLWantReadError):
        client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        bio = client.wrap_bio(ssl.MemoryBIO(), out := ssl.MemoryBIO(), False, "files.example.org")
        bio.do_handshake()
    hello = out.read()
    reply = b"\3\3" + rng.bytes(32) + b"\0\x13\1\0\0\6\0\x2b\0\2\3\4"  # TLS 1.3
    reply = b"\x16\3\3" + struct.pack("!HI", len(reply) + 4, 2 << 24 | len(reply)) + reply
    for number in range(count):
        ends, sent, steps = [(device, 50_000 + number), (server, 443)], [1000, 5000], []
        records = (b"\x17\3\3\x40\0" + rng.bytes(1 << 14) for _ in range(rng.integers(4, 128)))
        body = b"".join(records)
        steps += [
            (0, 0x02, b""),
            (1, 0x12, b""),
            (0, 0x10, b""),
            (0, 0x18, hello),
            (1, 0x18, reply),
        ]
        for part, at in enumerate(range(0, len(body), SEGMENT)):
            steps += [(1, 0x10, body[at : at + SEGMENT])] + [(0, 0x10, b"")] * (part % 2)
        steps += [(0, 0x11, b""), (1, 0x11, b""), (0, 0x10, b"")]
        for step, (side, flags, load) in enumerate(steps):
            (src, src_port), (dst, dst_port) = ends[side], ends[1 - side]
            numbers = sent[side], sent[1 - side] * (flags != 0x02)
            tcp = struct.pack("!HHIIBBHI", src_port, dst_port, *numbers, 0x50, flags, 65535, 0)
            ip = struct.pack("!BBHIBBH", 0x45, 0, 40 + len(load), 0, 64, 6, 0) + src + dst
            timed.append((number * 7200 + step / 1000, ip + tcp + load))
            sent[side] += len(load) + bool(flags & 0x03)
    return Recording(device, np.array([time for time, _ in timed]), [each for _, each in timed])


def period(recording):
    return recording.times[-1] + 3600


def played(recording, offset, begin, end):
    """The times and numbers of its packets between two times, if it is played round and round."""
    rounds = range(
        int((begin + offset) // period(recording)), int((end + offset) // period(recording)) + 1
    )
    times = np.concatenate([recording.times + n * period(recording) - offset for n in rounds])
    kept = np.flatnonzero((begin <= times) & (times < end))
    return times[kept], kept % len(recording.times)


def write(path, parts, count=None):
    """Each part is a recording, the number of the device that plays it, and what `played` gave."""
    times, numbers = (np.concatenate([part[n] for part in parts]) for n in (2, 3))
    owners = np.repeat(np.arange(len(parts)), [len(part[2]) for part in parts])
    order = np.argsort(times, kind="stable")[:count]
    stamps = np.round((times[order] + START) * 1e6).astype(np.int64)
    cast = [
        (recording, bytes([10, 1, device // 250, device % 250 + 1]), (2 << 40 | device).to_bytes(6))
        for recording, device, *_ in parts
    ]
    with open(partial := path.with_suffix(".part"), "wb") as file:
        file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 262_144, 1))
        for stamp, owner, number in zip(
            *map(memoryview, (stamps, owners[order], numbers[order])), strict=True
        ):
            recording, address, mac = cast[owner]
            packet = recording.packets[number].replace(recording.address, address)
            link = ROUTER + mac if packet[12:16] == address else mac + ROUTER
            stored, length = 14 + len(packet), 14 + max(len(packet), int.from_bytes(packet[2:4]))
            head = struct.pack("<IIII", *divmod(stamp, 10**6), stored, length)
            file.write(b"".join((head, link, b"\x08\0", packet)))
    partial.rename(path)


def build(path, day_before, count, devices, share_of_downloads):
    rng = np.random.default_rng(0)
    recordings = list(map(recorded, RECORDINGS))
    cast = [(recordings[device % len(recordings)], device) for device in range(devices)]

    def rate(players):
        return sum(len(recording.times) / period(recording) for recording, _ in players)

    downloads = generated_downloads(rng)
    wanted = rate(cast) * share_of_downloads / (1 - share_of_downloads)
    cast += [(downloads, n % devices) for n in range(round(wanted / rate([(downloads, 0)])))]
    offsets = [rng.uniform(0, period(recording)) for recording, _ in cast]

    def between(begin, end):
        return [
            (recording, device, *played(recording, offset, begin, end))
            for (recording, device), offset in zip(cast, offsets, strict=True)
        ]

    seconds, scan = count / rate(cast), recorded(SCAN)
    while sum(len(part[2]) for part in between(0, seconds)) < count:
        seconds *= 1.05
    parts = [*between(0, seconds), (scan, 3, scan.times + seconds / 2, np.arange(len(scan.times)))]
    write(day_before, between(-DAY, 0))
    write(path, parts, count)


def measured(*command):
    """Its CPU seconds, its peak memory in MB, and its output."""
    # A child's peak would include this process's own, so a small one stands between.
    report = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); "
    report += "u = r.getrusage(r.RUSAGE_CHILDREN); print(u.ru_utime + u.ru_stime, u.ru_maxrss)"
    command = [sys.executable, "-c", report, *map(os.fspath, command)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    *output, usage = done.stdout.splitlines()
    seconds, kilobytes = map(float, usage.split())
    return seconds, kilobytes / 1024, "\n".join(output)


def cache(path):
    """Reading from the disk takes CPU too, which would count against whichever program did it."""
    with open(path, "rb") as file:
        while file.read(1 << 20):
            pass


def compare(folder, name, count, devices, repeats):
    capture = folder / f"{name}-{devices}-{count}.pcap"
    day_before, model = folder / f"{name}-{devices}-before.pcap", folder / f"{name}.botsieve"
    if not capture.exists():
        build(capture, day_before, count, devices, {"small": 0, "mix": 0.5}[name])
    (settings := folder / "suricata.yaml").write_text(SURICATA)
    botsieve = sys.executable, "-m", "botsieve"
    measured(*botsieve, "train", "--baseline", day_before, "--out", model)
    for warming in ("hunt",), ("detect", model):
        measured(*botsieve, *warming, *DATA.glob(SCAN))
    commands = {
        "Suricata": (
            "suricata", "-c", settings, "-r", capture, "-l", folder, "-k", "none",
            "--runmode", "single", "-S", "/dev/null",
        ),
        "reading alone": (sys.executable, "-c", READ, capture),
        "hunt": (*botsieve, "hunt", capture, "--json"),
        "detect": (*botsieve, "detect", model, capture, "--json"),
    }  # fmt: skip
    runs = {what: [] for what in commands}
    for what in [*commands] * repeats:
        cache(capture)
        runs[what].append(measured(*commands[what]))
    (folder / "eve.json").unlink()
    best = {what: min(each) for what, each in runs.items()}
    title = f"{name}, {capture.stat().st_size / 1e6:,.0f} MB"
    for what, (seconds, megabytes, output) in best.items():
        after, found = "", ""
        if what in ("hunt", "detect"):
            result = json.loads(output)
            after = f"{seconds - best['reading alone'][0]:.1f}"
            found = f"{result['flows']:,} flows, {len(result['incidents'])} incidents"
        ratio = seconds / best["Suricata"][0]
        row(title, what, f"{seconds:.1f}", after, f"{ratio:.2f}", f"{megabytes:.0f}", found)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--packets", type=int, default=10_000_000)
    parser.add_argument("--devices", type=int, default=300)
    parser.add_argument("--repeats", type=int, default=1, help="the quickest run counts")
    parser.add_argument("--only", choices=["small", "mix"])
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    row("capture", "program", "CPU s", "of which after reading", "to Suricata", "MB", "found")
    for name in [given.only] if given.only else ["small", "mix"]:
        compare(given.folder.absolute(), name, given.packets, given.devices, given.repeats)

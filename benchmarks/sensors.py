"""One capture, four sensors: whether each gives the same incidents.

    python benchmarks/sensors.py FOLDER [DEVICE]

A week of one LSIF device (Charyyev and Gunes) has a real scan and a real HTTPS beacon (both by the
Stratosphere Laboratory) spliced into it. It goes through botsieve's own reader, Suricata, softflowd
and pmacct; the last two export over loopback to nfcapd. Each sensor's baseline is the day before,
through that sensor. It needs those programs, and dpkt.
"""

import io
import shutil
import socket
import subprocess
import sys
import time
import warnings
from collections import Counter
from pathlib import Path

import dpkt
import zstandard
from detection import row
from loopback import spare_port

import botsieve

DATA = Path(__file__).resolve().parents[2] / "shared/data"
DAY = 86400
# Each attack's capture, its sender, the ports that it is taken from, and when it is spliced in.
ATTACKS = {
    "scan": ("iot-scan", "192.168.2.16", {23, 2323, 8080, 9527}, 2.5 * DAY),
    "channel": ("https-beacon", "147.32.80.37", {443}, 4.5 * DAY),
}
CHANNEL_PORT = 8443  # on the device's own HTTPS port, a baseline would not see it at all
SURICATA = """%YAML 1.1
---
outputs:
  - eve-log: {enabled: yes, filetype: regular, filename: eve.json, types: [flow]}
"""


def packets(path):
    """The time and the IPv4 packet of each frame."""
    with zstandard.open(path) as file:
        reader = dpkt.pcap.UniversalReader(io.BytesIO(file.read()))
    link = {1: dpkt.ethernet.Ethernet, 113: dpkt.sll.SLL}.get(reader.datalink())
    for when, frame in reader:
        packet = link(frame).data if link else dpkt.ip.IP(frame)
        if isinstance(packet, dpkt.ip.IP):
            yield float(when), packet


def spliced(name, sender, ports, offset, device, start):
    sender, found = socket.inet_aton(sender), []
    for when, packet in packets(DATA / f"stratosphere/{name}.pcap.zst"):
        tcp = packet.data
        if isinstance(tcp, dpkt.tcp.TCP) and {tcp.sport, tcp.dport} & ports:
            packet.src, packet.dst = (
                device if at == sender else at for at in (packet.src, packet.dst)
            )
            tcp.sport, tcp.dport = (CHANNEL_PORT if p == 443 else p for p in (tcp.sport, tcp.dport))
            packet.sum = tcp.sum = 0
            found.append((when, packet))
    return [(when - found[0][0] + start + offset, packet) for when, packet in found]


def write(path, timed):
    with open(path, "wb") as file:
        writer = dpkt.pcap.Writer(file, snaplen=65535)
        for when, packet in sorted(timed, key=lambda each: each[0]):
            writer.writepkt(bytes(12) + b"\x08\x00" + bytes(packet), when)
    return path


def prepare(folder, name):
    every = [
        each for path in sorted((DATA / "lsif" / name).iterdir())[1:10] for each in packets(path)
    ]
    start = min(when for when, _ in every) + DAY
    senders = Counter(packet.src for _, packet in every if packet.src.startswith(b"\xc0\xa8"))
    device = senders.most_common(1)[0][0]
    week = [each for each in every if start <= each[0] < start + 7 * DAY]
    attacks = [each for attack in ATTACKS.values() for each in spliced(*attack, device, start)]
    parts = {
        "day": [each for each in every if each[0] < start],
        "clean": week,
        "week": week + attacks,
    }
    return {part: write(folder / f"{part}.pcap", timed) for part, timed in parts.items()}


def run(*command):
    subprocess.run(list(map(str, command)), check=True, capture_output=True, timeout=300)


def suricata(capture, out):
    (out / "suricata.yaml").write_text(SURICATA)
    run(
        "suricata",
        "-c",
        out / "suricata.yaml",
        "-r",
        capture,
        "-l",
        out,
        "-k",
        "none",
        "--runmode",
        "single",
        "-S",
        "/dev/null",
    )
    return out / "eve.json"


def collected(export):
    def sensor(capture, out):
        port = spare_port(socket.SOCK_DGRAM)
        (files := out / "flows").mkdir()
        command = ["nfcapd", "-b", "127.0.0.1", "-p", str(port), "-w", files, "-B", "8000000"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as collector:
            try:
                time.sleep(1)
                export(capture, out, f"127.0.0.1:{port}")
                time.sleep(1)
            finally:
                collector.terminate()
        return files

    return sensor


def softflowd(capture, out, collector, *options):
    run(
        "softflowd",
        "-d",
        "-a",
        "-r",
        capture,
        "-n",
        collector,
        "-v",
        10,
        "-A",
        "milli",
        "-t",
        "maxlife=60",
        "-t",
        "expint=1",
        "-c",
        "none",
        "-p",
        out / "pid",
        *options,
    )


def pmacct(capture, out, collector):
    settings = {
        "pcap_savefile": capture,
        "plugins": "nfprobe",
        "aggregate": "src_host, dst_host, src_port, dst_port, proto, tos",
        "nfprobe_receiver": collector,
        "nfprobe_version": 10,
        "nfprobe_timeouts": "maxlife=60:expint=1",
        "nfprobe_maxflows": 100_000,
        "plugin_pipe_size": 100_000_000,
    }
    (out / "pmacct.conf").write_text(
        "".join(f"{key}: {value}\n" for key, value in settings.items())
    )
    run("pmacctd", "-f", out / "pmacct.conf")


SENSORS = {
    "own reader": lambda capture, _: capture,
    "Suricata": suricata,
    "softflowd": collected(softflowd),
    "pmacct": collected(pmacct),
    "softflowd, 1 in 100": collected(lambda *given: softflowd(*given, "-s", 100)),
}


def attack_of(alert):
    ports = {peer.port for peer in alert.peers}
    return "scan" if ports & ATTACKS["scan"][2] else "channel" if CHANNEL_PORT in ports else None


def main(folder, name="tp-link_LightBulb"):
    folder.mkdir(parents=True, exist_ok=True)
    captures = prepare(folder, name)
    row("sensor", "flows", "scan", "channel", "other incidents", "on the clean week")
    for title, sensor in SENSORS.items():
        logs = {}
        for part, capture in captures.items():
            shutil.rmtree(out := folder / title / part, ignore_errors=True)
            out.mkdir(parents=True)
            logs[part] = sensor(capture, out)
        try:
            model = botsieve.train(baseline=logs["day"]).detector
        except botsieve.InputError:  # a sampled day may hold too few flows
            model = botsieve.train(baseline=captures["day"]).detector
        week, clean = (botsieve.detect(model, logs[part]) for part in ("week", "clean"))

        def told(alerts):
            kinds = Counter(f"{alert.severity.word} {alert.behaviour}" for alert in alerts)
            return ", ".join(f"{count} {kind}" for kind, count in kinds.items()) or "none"

        found = ([a for a in week.incidents if attack_of(a) == each] for each in (*ATTACKS, None))
        row(title, f"{week.flows:,}", *map(told, found), told(clean.incidents))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(Path(sys.argv[1]).absolute(), *sys.argv[2:])

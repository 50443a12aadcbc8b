"""Captures, from their blocks to the names in their payloads.

The kernels cannot be instrumented, so nothing guides the search into them. Each input therefore
seeds a capture of many damaged frames. An index out of bounds is an IndexError, and so a finding.
"""

import random
import socket

import harness
from flows.packets import frames

with harness.instrumented():
    from flows.names.named import dhcp_packet, dns_packet, hello
    from flows.packets.test_decoding import LINKS

    from botsieve.flows.io.streams import Stream
    from botsieve.flows.packets import capturing, metering
    from botsieve.flows.report import FileReport

RECORDS = [(5, b"\1a\xc0\x0c"), (1, socket.inet_aton("192.0.2.1")), (28, bytes(16))]
ANSWER = dns_packet(b"a.example", code=0, records=RECORDS)
MESSAGES = [
    (17, 53, dns_packet(b"a.example")),
    (17, 53, ANSWER),
    (6, 53, (len(ANSWER).to_bytes(2) + ANSWER) * 3),
    (17, 67, dhcp_packet(b"cam")),
    (6, 443, hello("a.example")),
    (6, 80, b"GET http://a.example/ HTTP/1.1\r\nHost: a.example\r\n\r\n"),
    (58, 0, b"\x80\0" + bytes(6)),
    (0, 0, b"\x2c\0" + bytes(6) + b"\x11" + bytes(7) + frames.udp()),
]
FRAMES = 300
metering.MAX_OPEN, capturing._BATCH = 20, 100  # so that both overflow


def mangled(data, rng):
    data = bytearray(data * (200 if rng.random() < 0.005 and len(data) < 300 else 1))
    for _ in range(rng.choice([0, 0, 1, 2, 5]) * bool(data)):
        data[rng.randrange(len(data))] = rng.choice([0, 1, 10, 0xC0, 0xFF, rng.randrange(256)])
    return bytes(data[: rng.randrange(4 * len(data) + 1)])


def frame_pair(rng, wrap):
    """A damaged message, cut in two. The parts may be out of order, overlap or leave a gap."""
    protocol, port, message = rng.choice(MESSAGES)
    message, ports = (
        mangled(message, rng),
        (rng.randrange(2000, 2010), port)[:: rng.choice([1, -1])],
    )
    ip, cut = rng.choice([frames.ipv4, frames.ipv6]), rng.randrange(2 * len(message) + 1)
    first = rng.choice([0, 2**32 - 9, rng.randrange(300)])
    parts = [(first, message[:cut]), (first + cut + rng.choice([0, 0, 0, -3, 3]), message[cut:])]
    for sequence, part in parts[:: rng.choice([1, 1, -1])]:
        if protocol == 6:
            flags = rng.choice([24] * 9 + [1, 2, 4, 18])
            part = frames.tcp(part, ports, sequence % 2**32, flags)
        frame = wrap(ip(frames.udp(part, ports) if protocol == 17 else part, protocol))
        yield mangled(frame, rng) if rng.random() < 0.3 else frame


def capture(choose):
    rng, out = random.Random(choose.ConsumeBytes(8)), frames.Pcapng(choose.pick("<>"))
    link, wrap = choose.pick(list(LINKS.values()))
    found = [frame for _ in range(choose.pick([1, FRAMES])) for frame in frame_pair(rng, wrap)]
    if not choose.below(3):
        return frames.as_pcap(found, link, order=out.order)
    blocks, time = [out.section(), out.interface(link, resolution=0)], frames.T0
    for frame in found:
        time += rng.choices([0, 1, 100, -100, -4000], [200, 50, 2, 1, 1])[0]
        blocks.append(out.packet(frame, time))
    return b"".join(blocks)


def read(choose, folder):
    (path := folder / "input").write_bytes(harness.damaged(capture(choose), choose))
    with Stream(str(path), report := FileReport("input"), choose.pick([1 << 20, 999])) as stream:
        packets = capturing.Packets(stream, report, live=not choose.below(2), names=True)
        batches = list(packets.flows())
    counted = sum(
        each.table["src_packets"].sum() + each.table["dst_packets"].sum() for each in batches
    )
    assert counted <= report.packets
    assert all(each.names["name"].str.len_chars().is_between(1, 255).all() for each in batches)


if __name__ == "__main__":
    harness.compile_capture_kernels()
    harness.run(read)

"""Invented frames, and the files that hold them."""

import socket
import struct

T0 = 1_767_225_600
MACS = bytes.fromhex("020000000002 020000000001")  # the receiver's, and the sender's


def udp(payload=b"hello", ports=(40000, 7000)):
    return struct.pack("!4H", *ports, 8 + len(payload), 0) + payload


def tcp(payload=b"", ports=(40000, 7000), sequence=0, flags=24):
    return struct.pack("!HHIIBBHHH", *ports, sequence, 1, 80, flags, 999, 0, 0) + payload


def ipv4(load, protocol=17, *, fragment=0, options=b"", src="10.0.0.1"):
    words, size = 5 + len(options) // 4, 20 + len(options) + len(load)
    header = struct.pack("!BBHHHBBH", 64 | words, 0, size, 1, fragment, 64, protocol, 0)
    return header + socket.inet_aton(src) + socket.inet_aton("10.0.0.2") + options + load


def ipv6(load, protocol=17):
    ends = (socket.inet_pton(socket.AF_INET6, end) for end in ("fe80::8000:0:0:1", "2001:db8::2"))
    return struct.pack("!IHBB", 6 << 28, len(load), protocol, 64) + b"".join(ends) + load


def ethernet(packet, tags=b""):
    return MACS + tags + ether_type(packet) + packet


def ether_type(packet):
    return b"\x08\0" if packet[0] >> 4 == 4 else b"\x86\xdd"


def as_pcap(frames, link=1, *, order="<", magic=0xA1B2C3D4, fraction=0, snap=None):
    data = struct.pack(order + "IHHiIII", magic, 2, 4, 0, 0, snap or 65535, link)
    for frame in frames:
        data += struct.pack(order + "4I", T0, fraction, len(frame[:snap]), len(frame))
        data += bytes(8 * (magic == 0xA1B2CD34)) + frame[:snap]
    return data


class Pcapng:
    """Each method gives one block."""

    def __init__(self, order="<"):
        self.order = order

    def block(self, kind, layout, *values, rest=b""):
        body = struct.pack(self.order + layout, *values) + rest + bytes(-len(rest) % 4)
        size = struct.pack(self.order + "I", len(body) + 12)
        return struct.pack(self.order + "I", kind) + size + body + size

    def section(self):
        return self.block(0x0A0D0D0A, "IHHq", 0x1A2B3C4D, 1, 0, -1)

    def interface(self, link=1, resolution=6, offset=0, snap=0):
        return self.block(1, "HHIHHB3xHHq4x", link, 0, snap, 9, 1, resolution, 14, 8, offset)

    def packet(self, frame, ticks=T0 * 10**6, interface=0):
        sizes = len(frame), len(frame)
        return self.block(6, "5I", interface, *divmod(ticks, 2**32), *sizes, rest=frame)

    def old_packet(self, frame, ticks, interface):
        sizes = len(frame), len(frame)
        return self.block(2, "HH4I", interface, 7, *divmod(ticks, 2**32), *sizes, rest=frame)

    def simple_packet(self, frame):
        return self.block(3, "I", len(frame), rest=frame)

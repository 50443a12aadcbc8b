"""Export packets written from the specifications, and a router that sends them over loopback."""

import os
import shutil
import socket
import struct
import time
from ipaddress import ip_address

import pytest

NOW = 1_767_312_000
FIELDS = [(8, 4), (12, 4), (7, 2), (11, 2), (4, 1), (6, 1), (2, 4), (1, 4), (152, 8), (153, 8)]
SWAPPED = [FIELDS[1], FIELDS[0], *FIELDS[2:]]


def need(*programs):
    for program in programs:
        if shutil.which(program) is None:
            reason = f"needs nfdump's {program}"
            pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def send(port, *packets, source="127.0.0.1"):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as router:
        router.bind((source, 0))
        for packet in packets:
            router.sendto(packet, ("127.0.0.1", port))


def v5(source, targets, sequence=0):
    """An unanswered SYN to each target's Telnet port."""
    packet = struct.pack("!HHIIIIHH", 5, len(targets), 9000, NOW, 0, sequence, 0, 0)
    for target in targets:
        packet += ip_address(source).packed + ip_address(target).packed + bytes(8)
        packet += struct.pack("!IIIIHHxBB9x", 1, 40, 8000, 8000, 40000, 23, 2, 6)
    return packet


def _set(set_id, body):
    return struct.pack("!HH", set_id, 4 + len(body)) + body


def template(version, fields=FIELDS, number=256):
    body = b"".join(struct.pack("!HH", *each) for each in [(number, len(fields)), *fields])
    return _set(0 if version == 9 else 2, body)


def records(source, targets, fields=FIELDS, number=256):
    body = b""
    for target in targets:
        ends = (8, 12) if ip_address(source).version == 4 else (27, 28)
        values = {7: 40000, 11: 23, 4: 6, 6: 2, 2: 1, 1: 40, 152: NOW * 1000, 153: NOW * 1000}
        values |= {ends[0]: int(ip_address(source)), ends[1]: int(ip_address(target))}
        body += b"".join(values.get(field, 0).to_bytes(size) for field, size in fields)
    return _set(number, body)


def packet(version, *sets, sequence=0, domain=0):
    body = b"".join(sets)
    if version == 9:
        return struct.pack("!HHIIII", 9, len(sets), 9000, NOW, sequence, domain) + body
    return struct.pack("!HHIII", 10, 16 + len(body), NOW, sequence, domain) + body


def sflow(source, target):
    """One sampled SYN."""
    frame = bytes(12) + b"\x08\0" + struct.pack("!BxHIBBH", 0x45, 40, 0, 64, 6, 0)
    frame += ip_address(source).packed + ip_address(target).packed
    frame += struct.pack("!HHIIBBHI", 40000, 23, 0, 0, 0x50, 2, 0, 0)
    header = struct.pack("!IIII", 1, 58, 4, len(frame)) + frame + bytes(2)
    sample = struct.pack("!10I", 1, 1, 1, 1, 0, 1, 2, 1, 1, len(header)) + header
    return struct.pack("!9I", 5, 1, 0x7F000001, 0, 1, 9000, 1, 1, len(sample)) + sample

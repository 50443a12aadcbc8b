"""Links, tunnels and fragments."""

import random
import shutil
import struct
import subprocess
from collections import Counter

import numpy as np
import pytest
from flows.names.named import dhcp_packet, dns_packet, read_names
from flows.packets.frames import MACS, Pcapng, as_pcap, ether_type, ethernet, ipv4, ipv6, tcp, udp

from botsieve import InputError, read_flows
from botsieve.errors import InputWarning
from botsieve.flows.options import ReadOptions
from botsieve.flows.packets import capturing, compiled
from botsieve.flows.reading import read_traffic

V4, V6 = ipv4(udp()), ipv6(udp())
SNAP, STATION = b"\xaa\xaa\3\0\0\0", b"\2\0\0\0\0\x09"


def ppp(packet):
    return (b"\0\x21" if packet[0] >> 4 == 4 else b"\0\x57") + packet


def wifi(packet):
    """With a priority, from a station to the network."""
    addresses = STATION + MACS[6:] + MACS[:6]
    return b"\x88\1\0\0" + addresses + bytes(4) + SNAP + ether_type(packet) + packet


def nflog(packet, order):
    prefix = struct.pack(order + "HH", 7, 10) + b"in\0\0"
    load = struct.pack(order + "HH", 4 + len(packet), 9) + packet + bytes(-len(packet) % 4)
    return bytes([2 if packet[0] >> 4 == 4 else 10, 0, 0, 0]) + prefix + load


LINKS = {
    "ethernet": (1, lambda p: ethernet(p) + bytes(20)),
    "vlan": (1, lambda p: ethernet(p, b"\x81\0\0\7")),
    "two vlans": (1, lambda p: ethernet(p, b"\x88\xa8\0\1\x81\0\0\7")),
    "snap": (1, lambda p: ethernet(p, (len(p) + 8).to_bytes(2) + SNAP)),
    "mpls": (1, lambda p: MACS + b"\x88\x47\0\1\0\x40\0\2\1\x40" + p),
    "pppoe": (1, lambda p: MACS + b"\x88\x64\x11\0\0\1" + (len(p) + 2).to_bytes(2) + ppp(p)),
    "cooked": (113, lambda p: b"\0\0\0\1\0\6" + bytes(8) + ether_type(p) + p),
    "cooked 2": (276, lambda p: ether_type(p) + bytes(7) + b"\1\0\6" + bytes(8) + p),
    "raw": (101, bytes),
    "null": (0, lambda p: struct.pack("<I", 2 if p[0] >> 4 == 4 else 30) + p),
    "loop": (108, lambda p: struct.pack(">I", 2 if p[0] >> 4 == 4 else 24) + p),
    "ppp": (9, ppp),
    "ppp in hdlc": (50, lambda p: b"\xff\3" + ppp(p)),
    "cisco": (104, lambda p: b"\x0f\0" + ether_type(p) + p),
    "wifi": (105, wifi),
    "radiotap": (127, lambda p: b"\0\0\x08\0\0\0\0\0" + wifi(p)),
    "ppi": (192, lambda p: struct.pack("<HHI", 0, 8, 105) + wifi(p)),
    "pktap": (258, lambda p: struct.pack("<3I96x", 108, 1, 1) + ethernet(p)),
    "pflog": (117, lambda p: bytes([61, 2 if p[0] >> 4 == 4 else 28]) + bytes(62) + p),
    "nflog": (239, lambda p: nflog(p, "<")),
    "in ipv4": (1, lambda p: ethernet(ipv4(p, 4 if p[0] >> 4 == 4 else 41, src="192.0.2.1"))),
    "in ipv6": (1, lambda p: ethernet(ipv6(p, 4 if p[0] >> 4 == 4 else 41))),
}
FIELDS = "src_ip", "src_port", "dst_ip", "dst_port", "src_bytes", "src_ip_bytes"
EXPECTED = [
    ("10.0.0.1", 40000, "10.0.0.2", 7000, 5, 33),
    ("fe80::8000:0:0:1", 40000, "2001:db8::2", 7000, 5, 53),
]


def on_every_link():
    """A pcapng file with an interface for each."""
    blocks = [(out := Pcapng()).section(), *(out.interface(link) for link, _ in LINKS.values())]
    for number, (_, frame) in enumerate(LINKS.values()):
        blocks += [out.packet(frame(packet), interface=number) for packet in (V4, V6)]
    return b"".join(blocks)


@pytest.mark.parametrize("name", LINKS)
def test_both_kinds_of_ip_on_every_link(saved, name):
    link, frame = LINKS[name]
    flows = read_flows(saved(as_pcap([frame(V4), frame(V6)], link)))
    assert flows.select(FIELDS).rows() == EXPECTED
    assert set(flows["vlan"]) == {7 if "vlan" in name else None}
    has_macs = link in (1, 105, 127, 192, 258)
    macs = ("02:00:00:00:00:01", "02:00:00:00:00:02") if has_macs else (None, None)
    assert set(flows.select("src_mac", "dst_mac").rows()) == {macs}


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("tshark"), reason="needs tshark")
def test_tshark_reads_those_frames_the_same(saved):
    command = ["tshark", "-nr", path := saved(on_every_link()), "-Tfields", "-e", "udp.srcport"]
    ports = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert Counter(ports) == {"40000": 2 * len(LINKS)}
    assert read_flows(path)["packets"].to_list() == [len(LINKS)] * 2


def test_options_extension_headers_and_fragments(saved):
    def fragment(offset):
        return struct.pack("!BxHI", 17, offset << 3 | 1, 9)

    extensions = b"\x3c\0" + bytes(6) + b"\x2c\1" + bytes(14)
    packets = [ipv4(udp(), options=b"\1" * 8, fragment=0x2000), ipv4(udp(), fragment=185)]
    packets += [ipv6(extensions + fragment(offset) + udp(), 0) for offset in (0, 185)]
    flows = read_flows(saved(as_pcap(map(ethernet, packets))))
    assert flows.select(FIELDS).rows() == [(*EXPECTED[0][:5], 41), (*EXPECTED[1][:5], 85)]


def test_clipped_packets_count_with_their_whole_size(saved):
    frames = [ethernet(ip(udp(bytes(1000)))) for ip in (ipv4, ipv6)]
    flows = read_flows(saved(as_pcap(frames, snap=64)))
    assert flows.select("src_bytes", "src_ip_bytes").rows() == [(1000, 1028), (1000, 1048)]


def test_nflog_from_a_big_endian_router(saved):
    capture = as_pcap([nflog(V4, ">"), nflog(V6, ">")], 239, order=">")
    assert read_flows(saved(capture)).select(FIELDS).rows() == EXPECTED


@pytest.mark.parametrize("snap", [50, 54, 56, 64])
def test_a_packet_clipped_before_its_ports_or_flags_is_told_and_invents_no_port(saved, snap):
    frames = [ethernet(ip(tcp(flags=2), 6)) for ip in (ipv4, ipv6)]
    with pytest.warns(InputWarning, match="snap length.*headers"):
        flows = read_flows(saved(as_pcap(frames, snap=snap)))
    assert set(flows.select("src_port", "dst_port").rows()) == {(40000, 7000)}


@pytest.mark.parametrize("block", [20, 1 << 20])
def test_an_unknown_link_beside_a_known_one_is_named(saved, block):
    out = Pcapng()
    capture = out.section() + out.interface(147) + out.interface(101)
    capture += out.packet(V6) + out.packet(V4, interface=1)
    with pytest.warns(InputWarning, match="link type 147"):
        assert read_traffic(saved(capture), ReadOptions(block_bytes=block)).flows.height == 1


def test_what_only_looks_like_ip_is_not_counted(saved):
    for capture in as_pcap([MACS + b"\x88\xb5" + V4]), as_pcap([V4], link=147):
        with pytest.raises(InputError, match="None of the 1 packets"):
            read_flows(saved(capture))


def test_mangled_frames_never_fail(saved):
    rng, out = random.Random(0), Pcapng()
    blocks = [out.section(), *(out.interface(link) for link, _ in LINKS.values())]
    for _ in range(20_000):
        number = rng.randrange(len(LINKS))
        frame = bytearray(list(LINKS.values())[number][1](rng.choice([V4, V6])))
        for _ in range(rng.randrange(5)):
            frame[rng.randrange(len(frame))] = rng.choice([0, 4, 6, 44, 255, rng.randrange(256)])
        blocks.append(out.packet(bytes(frame[: rng.randrange(3 * len(frame))]), interface=number))
    with pytest.warns(InputWarning, match="link type"):  # inside PPI or PKTAP
        flows = read_traffic(saved(b"".join(blocks)), ReadOptions(names=True)).flows
    assert 5000 < flows["packets"].sum() < 20_000
    assert (flows["src_bytes"] <= flows["src_ip_bytes"]).all()


def test_a_name_keeps_nothing_of_the_one_that_had_its_row(saved, monkeypatch):
    monkeypatch.setattr(capturing, "_BATCH", 1)
    lookup, lease = udp(dns_packet(b"a.example"), (53, 53)), udp(dhcp_packet(b"cam"), (68, 67))
    answer = udp(dns_packet(b"a.example", code=0), (53, 53))
    packets = [ipv6(lookup), ipv4(lease), ipv6(answer), ipv4(lease)]
    names = read_names(saved(as_pcap(map(ethernet, packets)))).filter(kind="dhcp")
    assert names.select("src_ip", "dst_ip", "name").rows() == [("10.0.0.5", None, "cam")] * 2


def test_an_index_out_of_bounds_is_an_error_even_in_a_helper():
    import numba

    overrun = numba.njit(lambda source, target: compiled.copy(source, target, 1))
    with pytest.raises(IndexError):
        overrun(np.zeros(4, np.uint8), np.zeros(8, np.uint8)[:4])

"""The service that a connection's first payloads name."""

import random

import polars as pl
import pytest
from flows.names.named import dhcp_packet, dns_packet, hello
from flows.writers import pcap

from botsieve import read_flows
from botsieve.flows.packets.services import SIGNATURES

RTP = b"\x80\x60" + bytes(30)
# The protocol, the server's port, what the client and the server say in turn, and the service.
TALKS = [
    ("tcp", 4444, [hello("a.example")], "ssl"),
    ("tcp", 4444, [b"CONNECT a.example:443 HTTP/1.1\r\n\r\n", b"x", hello("a.example")], "http"),
    ("tcp", 4444, [b"", b"SSH-2.0-dropbear\r\n"], "ssh"),
    ("tcp", 4444, [b"", b"220 ready\r\n", b"USER root\r\n"], "ftp"),
    ("tcp", 4444, [b"", b"220 ready\r\n", b"ehlo cam\r\n"], "smtp"),
    ("tcp", 4444, [b"", b"+OK ready\r\n", b"USER root\r\n"], "pop3"),
    ("tcp", 4444, [b"USER bot 0 * :bot\r\n", b"", b"NICK bot\r\n"], "irc"),
    ("tcp", 4444, [b"\x10\x0f\0\4MQTT\4\2\0\x3c\0\3cam"], "mqtt"),
    ("tcp", 4444, [b"", b"\xff\xfd\x01\xff\xfd\x1f"], "telnet"),
    ("tcp", 4444, [b"\0\0\0\x66\xfeSMB\x40\0"], "smb"),
    ("tcp", 4444, [b"\3\0\0\x13\x0e\xe0\0\0\0\0\0\1\0\x08\0\3\0\0\0"], "rdp"),
    ("tcp", 4444, [b"", b"RFB 003.008\n"], "rfb"),
    ("tcp", 4444, [b"", b"\x4a\0\0\0\x0a8.0.36\0"], "mysql"),
    ("tcp", 4444, [b"\0\0\0\x08\x04\xd2\x16\x2f"], "postgresql"),
    ("tcp", 4444, [b"*1\r\n$4\r\nPING\r\n", b"+OK \r\n"], "redis"),
    ("tcp", 4444, [b"OPTIONS rtsp://10.0.0.2/ RTSP/1.0\r\n"], "rtsp"),
    ("tcp", 502, [b"\0\1\0\0\0\6\1\3\0\0\0\1"], "modbus"),
    ("tcp", 4444, [b"\0\1\0\0\0\6\1\3\0\0\0\1"], "none"),
    ("tcp", 443, [b"\0\0\0\1\4bots"], "none"),
    ("tcp", 80, [b"GET"], "none"),
    ("tcp", 4444, [b"x"] * 8 + [b"GET / HTTP/1.1\r\n"], "none"),
    ("udp", 53, [dns_packet(b"a.example")], "dns"),
    ("udp", 53, [b"A" * 512], "none"),
    ("udp", 67, [dhcp_packet(b"cam")], "dhcp"),
    ("udp", 123, [b"\x23" + bytes(47)], "ntp"),
    ("udp", 443, [b"\xc3\0\0\0\1\x08" + bytes(1194)], "quic"),
    ("udp", 5683, [b"\x40\1\0\7\xb4temp"], "coap"),
    ("udp", 4444, [RTP, RTP], "rtp"),
    ("udp", 4444, [RTP, b"x", RTP], "none"),
]


def services(saved, talks):
    packets = []
    for number, (protocol, port, payloads, *_) in enumerate(talks):
        ends, flags = (
            (f"10.0.0.1:{30000 + number}", f"10.0.0.2:{port}"),
            {"tcp": "PA"}.get(protocol),
        )
        packets += [(0, ends[n % 2], ends[1 - n % 2], flags, p) for n, p in enumerate(payloads)]
    return read_flows(saved(pcap(packets))).sort("src_port")["service"].to_list()


def test_services_on_any_port_and_none_from_a_port_alone(saved):
    assert services(saved, TALKS) == [talk[-1] for talk in TALKS]


@pytest.mark.parametrize("protocol", ["tcp", "udp"])
def test_random_bytes_are_no_service(saved, protocol):
    rng = random.Random(0)
    talks = [(protocol, 4444, [rng.randbytes(20) for _ in range(8)]) for _ in range(2000)]
    assert set(services(saved, talks)) == {"none"}


def test_every_service_that_a_model_knows_has_a_signature():
    from botsieve.features.fields import SERVICES

    assert set(SERVICES) - {signature.service for signature in SIGNATURES} == {"none"}


def test_services_agree_with_zeeks_own_logs(shared):
    """The rest are nine of FTP's data connections, and six that Zeek leaves unnamed."""
    ends, agreed, total = ["src_ip", "src_port", "dst_ip", "dst_port", "protocol"], 0, 0
    for log in (shared / "data/formats/pcap").glob("*.conn.log"):
        zeeks = read_flows(log).filter(pl.col("protocol").is_in(["tcp", "udp"]))
        ours = read_flows(str(log).removesuffix(".conn.log")).unique(ends)
        for theirs, own in zeeks.join(ours, ends).select("service", "service_right").rows():
            agreed += own in theirs.replace("ldap_tcp", "ldap").split(",")
            total += 1
    assert (agreed, total) == (48, 63)

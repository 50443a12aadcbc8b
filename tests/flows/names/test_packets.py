"""Names in captures and on interfaces."""

import random
import shutil
import socket
import subprocess
import sys

import polars as pl
import pytest
from flows.names.named import (
    CLIENT,
    NAMING,
    RESOLVER,
    SERVER,
    dhcp_packet,
    dns_packet,
    hello,
    read_names,
)
from flows.writers import pcap

from botsieve import read_flows
from botsieve.flows.names import lookups
from botsieve.flows.packets import capturing
from botsieve.flows.reading import Reader, read_traffic

A, DNS, WEB = f"{CLIENT}:40000", f"{RESOLVER}:53", f"{SERVER}:8443"
QUESTION = dns_packet(b"A.example")
RECORDS = [(46, b"signature"), (16, b"\2\xff\xfe"), (1, socket.inet_aton(SERVER))]
ANSWER = dns_packet(b"A.example", code=0, records=[*RECORDS, (28, bytes(15) + b"\1")])
REQUEST = b"GET /a HTTP/1.1\r\nX-Host: decoy.example\r\nhOST:  Web.example:8443 \r\n\r\n"


def sent(*segments, to=WEB):
    return [(0, A, to, "S", b""), *((1, A, to, "PA", segment) for segment in segments)]


@pytest.mark.parametrize("flags", [None, "PA"])
def test_a_lookup_has_its_addresses_among_records_of_any_type(saved, flags):
    question, answer = (len(e).to_bytes(2) * bool(flags) + e for e in (QUESTION, ANSWER))
    parts = [answer[:1], answer[1:30], answer[30:]] if flags else [answer, answer]
    packets = [(0, A, DNS, flags, question)] * 2 + [(1, DNS, A, flags, part) for part in parts]
    assert read_names(saved(pcap(packets))).drop("start").rows() == [
        (
            "dns",
            CLIENT,
            40000,
            RESOLVER,
            53,
            "04:04:04:04:04:04",
            "a.example",
            1,
            0,
            [SERVER, "::1"],
        )
    ]


def test_questions_without_answers_and_answers_without_questions(saved):
    packets = [
        (0, A, DNS, None, dns_packet(b"\xfa\0x.tunnel.example", kind=10)),
        (1, DNS, A, None, dns_packet(b"gone.example", number=2, code=3)),
        (2, A, "224.0.0.251:5353", None, dns_packet(b"printer.local")),
    ]
    assert read_names(saved(pcap(packets))).select("src_ip", "name", "response_code").rows() == [
        (CLIENT, "\\xfa\0x.tunnel.example", None),
        (CLIENT, "gone.example", 3),
    ]


def test_a_hello_wherever_it_is_cut_and_however_often_it_is_sent(saved):
    whole, packets = hello("tls.example"), []
    body = whole[5:]
    records = b"".join(b"\x16\3\1" + len(part).to_bytes(2) + part for part in (body[:9], body[9:]))
    ways = [[whole[:cut], whole[cut:]] for cut in (1, 3, 5, 6, 100, len(whole) - 1)]
    ways += [[whole, whole], [whole[:99], whole[:99], whole[99:]], [b"STARTTLS\r\n", whole]]
    for port, segments in enumerate([*ways, [records], [whole]], 43):  # the last is DNS's
        packets += sent(*segments, to=f"{SERVER}:{port}")
    names = read_names(saved(pcap(packets)))
    assert names.select("dst_port", "name").rows() == [(p, "tls.example") for p in range(43, 54)]


def test_requests_a_proxys_tunnel_and_a_host_name(saved):
    later = [b"POST http://far.example/x HTTP/1.0\r\n\r\n", b"CONNECT [::0:1]:443 HTTP/1.1\r\n\r\n"]
    packets = sent(*REQUEST.splitlines(keepends=True), *later, hello("inner.example"))
    packets.append((2, "0.0.0.0:68", "255.255.255.255:67", None, dhcp_packet(b"Hall Cam")))
    assert read_names(saved(pcap(packets))).select("kind", "src_ip", "name").rows() == [
        ("http", CLIENT, "web.example"),
        ("proxy", CLIENT, "far.example"),
        ("proxy", CLIENT, "::1"),
        ("tls", CLIENT, "inner.example"),
        ("dhcp", CLIENT, "Hall Cam"),
    ]


def test_a_flood_of_questions_in_one_flow_comes_in_bounded_batches(saved, monkeypatch):
    monkeypatch.setattr(capturing, "_BATCH", 100)
    monkeypatch.setattr(lookups, "MOST_WAITING", 10)
    packets = [(0, A, DNS, None, dns_packet(b"%d.example" % n, number=n)) for n in range(350)]
    batches = Reader(saved(pcap(packets)), NAMING)
    assert [(len(b), b.names.height) for b in batches] == [(0, 90), (0, 100), (0, 100), (1, 60)]


def test_mangled_messages_never_fail_and_change_no_flow(saved):
    rng, packets = random.Random(0), []
    kinds = [
        (QUESTION, 53, None),
        (ANSWER, 53, None),
        (len(ANSWER).to_bytes(2) + ANSWER, 53, "PA"),
        (dhcp_packet(b"cam"), 67, None),
        (hello("tls.example"), 443, "PA"),
        (REQUEST, 80, "PA"),
    ]
    for number in range(12_000):
        message, port, flags = rng.choice(kinds)
        data = bytearray(message[: rng.randrange(1, len(message) * 4)])
        for _ in range(rng.randrange(1, 6)):
            data[rng.randrange(len(data))] = rng.choice([0, 1, 0xC0, 0xFF, rng.randrange(256)])
        packets.append((0, f"{CLIENT}:{2000 + number // 2}", f"{SERVER}:{port}", flags, data))
    traffic = read_traffic(path := saved(pcap(packets)), NAMING)
    assert traffic.flows.equals(read_flows(path))
    assert set(traffic.names["kind"]) >= {"dns", "dhcp", "tls", "http"}
    assert traffic.names["name"].str.len_chars().is_between(1, 255).all()


def test_real_suricata_finds_the_same_names_in_real_captures(shared, tmp_path):
    if not shutil.which("suricata"):
        pytest.skip("needs Suricata")
    capture = shared / "data/formats/pcap/wikipedia.pcap"
    command = ["suricata", "-r", capture, "-l", tmp_path, "-S", "/dev/null", "-k", "none"]
    subprocess.run([*command, "--runmode", "single"], check=True, capture_output=True)
    theirs, ours = (
        read_names(path).drop("start", "src_mac").sort(pl.exclude("answers"))
        for path in (tmp_path / "eve.json", capture)
    )
    # Suricata does not parse the one connection that began before the capture.
    assert ours.height == 29 and ours.filter(pl.col("src_port") != 35634).equals(theirs)


LISTENER = f"""
import socket
from botsieve.flows.options import ReadOptions
from botsieve.flows.reading import read_interface
batches = read_interface("lo", ReadOptions(names=True))
next(batches)
server, client = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
with server, client:
    server.bind(("127.0.0.1", 53))
    client.sendto({QUESTION!r}, ("127.0.0.1", 53))
    server.sendto({ANSWER!r}, server.recvfrom(512)[1])
batch = next(batch for batch in batches if not batch.is_empty)
print(len(batch), batch.names.select("name", "response_code").rows())
"""


def test_an_interface_gives_a_lookup_without_waiting_for_its_flow():
    alone = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*alone, "true"]).returncode:
        pytest.skip("needs a network namespace")
    done = subprocess.run([*alone, sys.executable, "-c", LISTENER], capture_output=True, timeout=60)
    assert (done.returncode, done.stdout) == (0, b"0 [('a.example', 0)]\n")

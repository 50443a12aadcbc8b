"""Real captures, beside what other programs find in them."""

import io
import json
import socket
import subprocess
import sys
from collections import Counter

import dpkt
import polars as pl
import pytest
import zstandard
from flows.names.named import read_names

from botsieve import read_flows
from botsieve.flows.cells.words import service_name

# In a process of its own, since NFStream pins the one that it runs in to a core.
NFSTREAM = """
import json, sys
from nfstream import NFStreamer
for f in NFStreamer(sys.argv[1], n_meters=1, accounting_mode=1, decode_tunnels=False):
    service = f.application_name.partition(".")[0].lower() if f.application_confidence == 6 else ""
    ends = sorted([(f.src_ip, f.src_port), (f.dst_ip, f.dst_port)])
    if f.protocol in (6, 17):
        print(json.dumps([ends, f.bidirectional_packets, f.bidirectional_bytes, service]))
"""


@pytest.fixture
def hub(shared, tmp_path):
    with zstandard.open(shared / "data/small-labs/iot23-4-1-hue.pcap.zst") as file:
        (path := tmp_path / "hub.pcap").write_bytes(file.read())
    return path


@pytest.mark.slow
def test_nfstream_counts_the_same_and_names_no_service_otherwise(hub):
    done = subprocess.run([sys.executable, "-c", NFSTREAM, hub], capture_output=True, check=True)
    theirs, named = Counter(), set()
    for ends, packets, size, service in map(json.loads, done.stdout.splitlines()):
        ends = tuple(map(tuple, ends))
        theirs.update({(ends, "packets"): packets, (ends, "bytes"): size})
        named |= {(ends, service_name(service))} if service else set()
    ours, services = Counter(), set()
    for flow in read_flows(hub).filter(pl.col("protocol").is_in(["tcp", "udp"])).to_dicts():
        ends = tuple(sorted((flow[f"{end}_ip"], flow[f"{end}_port"]) for end in ("src", "dst")))
        ours.update({(ends, "packets"): flow["packets"], (ends, "bytes"): flow["ip_bytes"]})
        services.add((ends, flow["service"]))
    assert ours == theirs and len(named) > 100 and named <= services


def test_dpkt_finds_the_same_answers(hub):
    theirs = set()
    for _, frame in dpkt.pcap.Reader(io.BytesIO(hub.read_bytes())):
        datagram = getattr(dpkt.ethernet.Ethernet(frame).data, "data", None)
        if isinstance(datagram, dpkt.udp.UDP) and datagram.sport == 53:
            message = dpkt.dns.DNS(datagram.data)
            addresses = [socket.inet_ntoa(each.ip) for each in message.an if each.type == 1]
            theirs |= {(datagram.dport, message.qd[0].name, address) for address in addresses}
    ours = read_names(hub).select("src_port", "name", "answers").explode("answers").drop_nulls()
    assert len(theirs) > 100 and set(ours.rows()) == theirs

"""Names in TCP segments that are repeated, reordered, lost or clipped."""

import itertools
import shutil
import subprocess

import pytest
from flows.names.named import dns_packet, hello, read_names
from flows.packets.frames import as_pcap, ethernet, ipv4, tcp

from botsieve.errors import InputWarning
from botsieve.flows.options import ReadOptions
from botsieve.flows.packets import capturing

NAME = "tls.example"
HELLO, REQUEST = hello(NAME), f"GET / HTTP/1.1\r\nHost: {NAME}\r\n\r\n".encode()
QUESTION = dns_packet(NAME.encode())
MESSAGES = {443: HELLO, 80: REQUEST, 53: len(QUESTION).to_bytes(2) + QUESTION}
FIRST = 2**32 - 10  # so that the numbers wrap
# Each segment is the thirds of the message that it holds.
ORDERS = [
    *(" ".join(order) for order in itertools.permutations("012")),
    "0 1 0 2", "0 0 1 1 2 2", "0 01 2", "01 12", "0 1 12", "0 2 1 2", "12 0", "2 01", "0 2 012",
]  # fmt: skip


def connection(port, segments, client=40000):
    """Each segment is its place in the stream, and its bytes."""
    sent = [tcp(b"", (client, port), FIRST - 1, 2)]
    sent += [tcp(data, (client, port), (FIRST + at) % 2**32) for at, data in segments]
    return [ethernet(ipv4(segment, 6)) for segment in sent]


def in_every_order(port):
    message = MESSAGES[port]
    cuts = [0, message.index(b"tls") + 2, message.index(b"example") + 2, len(message)]
    frames = []
    for client, order in enumerate(ORDERS, 2000):
        spans = [(cuts[int(each[0])], cuts[int(each[-1]) + 1]) for each in order.split()]
        frames += connection(port, [(start, message[start:end]) for start, end in spans], client)
    return as_pcap(frames)


@pytest.mark.parametrize("port", MESSAGES)
@pytest.mark.parametrize(("block", "batch"), [(1 << 20, 1000), (50, 1)])
def test_segments_in_any_order_give_the_name_once(saved, monkeypatch, port, block, batch):
    monkeypatch.setattr(capturing, "_BATCH", batch)
    names = read_names(saved(in_every_order(port)), ReadOptions(names=True, block_bytes=block))
    found = [(ORDERS[client - 2000], name) for client, name in names["src_port", "name"].rows()]
    assert found == [(order, NAME) for order in ORDERS]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("tshark"), reason="needs tshark")
def test_tshark_finds_that_name_in_every_order(saved):
    command = ["tshark", "-nr", saved(in_every_order(443)), "-Tfields"]
    command += ["-o", "tcp.reassemble_out_of_order:TRUE"]
    command += ["-Y", f'tls.handshake.extensions_server_name == "{NAME}"']
    done = subprocess.run([*command, "-e", "tcp.srcport"], capture_output=True, check=True)
    assert len(set(done.stdout.split())) == len(ORDERS)


@pytest.mark.parametrize("port", MESSAGES)
def test_no_name_is_made_up_across_a_lost_segment(saved, port):
    message = MESSAGES[port]
    cut = message.index(b"example") + 2
    segments = [(0, message[:cut]), (cut + 3, message[cut + 3 :]), (len(message), message)]
    assert read_names(saved(as_pcap(connection(port, segments))))["name"].to_list() == [NAME]


@pytest.mark.parametrize("port", MESSAGES)
def test_a_snap_length_makes_up_no_name_and_is_told(saved, port):
    message = MESSAGES[port]
    frames = connection(port, [(n * len(message), message) for n in range(3)])
    with pytest.warns(InputWarning, match="snap length.*names"):
        assert read_names(
            saved(as_pcap(frames, snap=54 + message.index(b"example") + 2))
        ).is_empty()

import gzip
import shutil
import struct
import subprocess
import sys
from functools import partial

import pytest
from flows.packets.frames import T0, as_pcap, ethernet, ipv4, tcp
from flows.writers import pcap

from botsieve import InputError, read_flows
from botsieve.flows.formats import capture
from botsieve.flows.options import ReadOptions
from botsieve.flows.packets import capturing, metering
from botsieve.flows.reading import read_interface, read_traffic

A, B = "10.0.0.1:40000", "10.0.0.2:80"
OPEN = [(0, A, B, "S", b""), (0.1, B, A, "SA", b""), (0.2, A, B, "A", b"")]
CLOSE = [(1, A, B, "FA", b""), (1.1, B, A, "FA", b""), (1.2, A, B, "A", b"")]


def later(packets, seconds):
    return [(time + seconds, *rest) for time, *rest in packets]


@pytest.mark.parametrize(
    ("packets", "expected"),
    [
        (OPEN + CLOSE, [("SF", 4, 2)]),
        (OPEN + CLOSE + later(OPEN, 2), [("SF", 4, 2), ("S1", 2, 1)]),
        ([OPEN[0], (0.1, B, A, "RA", b"")], [("REJ", 1, 1)]),
        ([*OPEN, (1, A, B, "R", b"")], [("RSTO", 3, 1)]),
        ([(time, A, B, "S", b"") for time in (0, 1, 3, 7)], [("S0", 3, 0), ("S0", 1, 0)]),
        ([*OPEN, (299, A, B, "A", b""), (600, B, A, "A", b"")], [("S1", 3, 1), ("OTH", 0, 1)]),
        ([(time, A, B, None, b"x") for time in (0, 59, 120)], [("S0", 2, 0), ("S0", 1, 0)]),
        ([(0, A, "10.0.0.2:23", "PA", b"x"), (900, A, "10.0.0.2:23", "A", b"")], [("OTH", 2, 0)]),
    ],
    ids=["closed", "reused", "refused", "reset", "attempts", "idle", "udp", "telnet"],
)
def test_zeeks_timeouts_and_states(saved, packets, expected):
    flows = read_flows(saved(pcap(packets)))
    assert flows.select("state", "src_packets", "dst_packets").rows() == expected
    assert set(flows["src_ip"]) == {"10.0.0.1"}


@pytest.mark.parametrize("step", [30, 600, 3600, 7200])
def test_flows_keep_their_own_times_after_the_clock_steps_back(saved, step):
    before = [(step, "10.0.0.3:1", B, None, b"x")]
    flows = read_flows(saved(pcap(before + OPEN + CLOSE + later(OPEN + CLOSE, 20))))
    found = [(start.timestamp() - T0, took) for start, took in flows["start", "duration"].rows()]
    assert sorted(found) == [(0, 1.2), (20, 1.2), (step, 0)]


@pytest.mark.parametrize(("step", "durations"), [(1, [0]), (30, [0]), (600, [0, 5])])
def test_a_connection_outlasts_only_a_small_step_back(saved, step, durations):
    packets = [(time, A, B, None, b"x") for time in (step, 0, min(5, step))]
    assert read_flows(saved(pcap(packets)))["duration"].to_list() == durations


@pytest.mark.parametrize(("sequence", "packets"), [(7, [4]), (9000, [2, 2])], ids=["late", "new"])
def test_a_syn_with_a_new_number_begins_a_connection_on_open_ports(saved, sequence, packets):
    """A device that restarts closes nothing, and often begins from the same port."""
    sent = [(7, 2), (8, 16), (sequence, 2), (sequence + 1, 16)]
    frames = [ethernet(ipv4(tcp(sequence=number, flags=flags), 6)) for number, flags in sent]
    assert read_flows(saved(as_pcap(frames)))["packets"].to_list() == packets


def test_sizes_service_and_macs_of_a_packed_capture(saved):
    request = b"GET / HTTP/1.1\r\nHost: example.org\r\n\r\n"
    other = "10.0.0.2:81"
    packets = [*OPEN, (0.5, A, B, "PA", request), *CLOSE, (2, other, B, "PA", b"\x01\x02\x03")]
    flows = read_flows(saved(gzip.compress(pcap(packets))))
    fields = ("service", "duration", "src_bytes", "src_ip_bytes", "src_mac")
    assert flows.select(fields).row(0) == ("http", 1.2, 37, 237, "04:04:04:04:04:04")
    assert flows["service"][1] == "none"  # not guessed from the port


def test_a_full_table_ends_connections_early_and_loses_none(saved, monkeypatch):
    monkeypatch.setattr(metering, "MAX_OPEN", 10)
    packets = [(0, f"10.0.0.1:{port}", B, "S", b"") for port in range(2000, 2100)]
    assert read_flows(saved(pcap(packets * 2)))["packets"].to_list() == [1] * 200


def test_a_capture_on_standard_input():
    command = [sys.executable, "-m", "botsieve", "inspect", "-", "--json"]
    done = subprocess.run(command, input=pcap(OPEN), capture_output=True, check=True)
    assert b'"format": "pcap", "flows": 1' in done.stdout


LISTENER = """
import socket
from botsieve.flows.reading import read_interface
batches = read_interface("lo")
next(batches)
with socket.create_server(("::1", 9), family=socket.AF_INET6) as server:
    with socket.create_connection(("::1", 9)) as client, server.accept()[0] as accepted:
        client.sendall(bytes(9000))
        accepted.recv(9000)
flows = next(batch.flows for batch in batches if len(batch))
print(flows.select("dst_port", "state", "src_bytes").rows())
"""


def in_own_network(script):
    alone = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if (
        not shutil.which("unshare")
        or subprocess.run([*alone, "grep", "-q", "lo", "/proc/net/if_inet6"]).returncode
    ):
        pytest.skip("needs a network namespace with IPv6")
    return subprocess.run([*alone, sys.executable, "-c", script], capture_output=True, timeout=60)


@pytest.mark.slow
def test_a_quiet_interface_still_gives_its_flows_with_their_long_ipv6_packets():
    done = in_own_network(LISTENER)
    assert (done.returncode, done.stdout) == (0, b"[(9, 'SF', 9000)]\n")


OVERRUN = """
import socket, subprocess
from botsieve.flows.packets.interface import Interface
from botsieve.flows.report import FileReport
blocks, sender = Interface("lo", FileReport("lo")).blocks(), socket.socket(type=socket.SOCK_DGRAM)
for state in "down", "up":
    subprocess.run(["ip", "link", "set", "lo", state], check=True)
    next(blocks)
for _ in range(1000):
    sender.sendto(bytes(60_000), ("127.0.0.1", 9))
print(len(next(blocks).packets) > 0)
"""


def test_an_interface_is_read_after_it_was_down_and_its_losses_are_told():
    done = in_own_network(OVERRUN)
    assert done.stdout == b"True\n" and b"some are lost" in done.stderr


def test_an_absent_extra_or_interface_is_named(saved, monkeypatch):
    with pytest.raises(InputError, match="Cannot read packets from absent0"):
        next(read_interface("absent0"))
    monkeypatch.setitem(sys.modules, "pcapy", None)
    with pytest.raises(InputError, match=r"\.\[capture\]"):
        next(read_interface("lo"))
    assert read_flows(saved(pcap(OPEN))).height == 1  # a file needs no extra


@pytest.mark.parametrize("size", [1, 7, 10**6])
def test_a_packet_whose_length_offload_left_at_zero_counts(saved, size):
    whole = pcap([*OPEN, (0.5, A, B, "PA", b"x" * 9000), *CLOSE])
    offloaded = whole.replace(b"\x45\0" + (9040).to_bytes(2), b"\x45\0\0\0")
    flows = read_traffic(saved(offloaded), ReadOptions(block_bytes=size)).flows
    assert offloaded != whole and flows.drop("file").equals(read_flows(saved(whole)).drop("file"))
    assert flows.select("src_packets", "src_bytes").rows() == [(5, 9000)]


@pytest.fixture
def as_on_an_interface(saved, monkeypatch):
    monkeypatch.setattr(capture, "Packets", partial(capturing.Packets, live=True))
    return lambda packets: read_flows(saved(pcap(packets)))


def test_a_days_connection_is_a_few_pieces_that_add_up(as_on_an_interface):
    talk = [(time, A, B, "PA", b"x") for time in range(5, 86_400, 5)]
    flows = as_on_an_interface([*OPEN, *talk, *later(CLOSE, 86_400)])
    assert 10 < flows.height < 35
    assert flows["state"].to_list() == ["S1"] * (flows.height - 1) + ["SF"]
    assert flows["src_bytes"].sum() == len(talk)
    assert flows["duration"].sum() == pytest.approx(86_401.2)


def test_a_late_answer_is_not_cut_from_its_question(as_on_an_interface):
    packets = [(0, A, B, None, b"x"), (30, "10.0.0.3:1", B, None, b"x"), (50, B, A, None, b"x")]
    assert as_on_an_interface(packets).filter(src_ip="10.0.0.1")["state"].to_list() == ["SF"]


def test_a_slow_flood_has_a_thousand_packets_in_its_first_piece(as_on_an_interface):
    first = as_on_an_interface([(n / 25, A, B, None, b"x") for n in range(3000)]).row(0, named=True)
    assert first["src_packets"] >= 1000 and first["duration"] < 50


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("in_blocks", [False, True])
def test_only_a_frames_own_ip_length_is_filled_in(saved, order, in_blocks):
    def written(ip_length):
        # Both the record's time and length, and its payload, look like an IP header without one.
        lure = bytes(16) + struct.pack(order + "II", 74, 74) + bytes(12) + b"\x08\x00\x45\0\0\0"
        frame = (bytes(12) + b"\x08\x00\x45\0" + ip_length.to_bytes(2) + lure).ljust(74, b"\1")
        record = struct.pack(order + "IIII", 1, 0x80000, 74, 74) + frame
        if not in_blocks:
            return struct.pack(order + "IHHIIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1) + record * 9
        section = struct.pack(order + "IIIHHqI", 0x0A0D0D0A, 28, 0x1A2B3C4D, 1, 0, -1, 28)
        block = struct.pack(order + "III", 6, 108, 0) + record + struct.pack(order + "2xI", 108)
        return section + struct.pack(order + "IIHHII", 1, 20, 1, 0, 0, 20) + block * 9

    unset, given = (read_flows(saved(written(length))).drop("file") for length in (0, 60))
    assert unset.equals(given) and unset.select("packets", "ip_bytes").rows() == [(9, 540)]

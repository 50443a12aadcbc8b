import os
import re
import shutil
import signal
import socket
import struct
import warnings
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
from flows.live.exports import (
    FIELDS,
    SWAPPED,
    need,
    packet,
    records,
    send,
    sflow,
    template,
    until,
    v5,
)
from ports import spare_port

from botsieve.errors import InputError, InputWarning
from botsieve.flows.collector import backlog
from botsieve.flows.collector.exporters import Exporters, Tally
from botsieve.flows.collector.feed import NetflowFeed
from botsieve.flows.collector.listening import Listening
from botsieve.flows.collector.programs import _as_from
from botsieve.flows.options import ReadOptions
from botsieve.flows.reading import read_traffic

TARGET = ["203.0.113.1"]


@pytest.fixture(autouse=True)
def _losses_are_expected():
    with warnings.catch_warnings(action="ignore", category=InputWarning):
        yield


def collecting(port, state=None, saved=None, exporters=()):
    need("nfcapd", "sfcapd", "nfdump")
    return closing(NetflowFeed(Listening.parse(port, exporters), state, saved or {}, ReadOptions()))


def flows_of(feed, count):
    frames = []
    until(lambda: frames.extend(t.flows for t, _ in feed.poll()) or sum(map(len, frames)) >= count)
    return pl.concat(frames)


def left_in(state):
    """All that a stopped collector had taken."""
    with collecting(spare_port(), state) as feed:
        polls = range(len(backlog.waiting(state / "netflow")))
        return [traffic.flows for _ in polls for traffic, _ in feed.poll()]


def child_of(pid):
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[0])


def test_one_port_takes_every_protocol_from_the_listed_exporters(tmp_path):
    both, untimed = [*FIELDS, (27, 16), (28, 16)], FIELDS[:-2]
    with collecting(port := spare_port(), tmp_path, exporters=["127.0.0.0/30"]) as feed:
        send(port, v5("10.0.0.5", TARGET), sflow("10.0.0.6", TARGET[0]), b"noise")
        # Two routers give one template number different meanings.
        send(port, packet(9, template(9)))
        send(port, packet(9, template(9, SWAPPED)), source="127.0.0.2")
        send(port, packet(9, records("10.0.0.1", TARGET)))
        send(port, packet(9, records("10.0.0.2", TARGET, SWAPPED)), source="127.0.0.2")
        send(port, packet(10, template(10, untimed), records("10.0.0.3", TARGET, untimed)))
        mixed = records("10.0.0.4", TARGET, both), records("fd00::4", ["fd00::9"], both)
        send(port, packet(10, template(10, both), *mixed, domain=1))
        send(port, v5("10.0.0.9", TARGET), source="127.0.0.9")
    assert feed.supervisor.lost == {"malformed": 1, "unlisted": 1}
    flows = pl.concat(left_in(tmp_path))
    assert sorted(flows["src_ip"]) == [*(f"10.0.0.{n}" for n in range(1, 7)), "fd00::4"]
    assert set(flows["dst_ip"]) == {*TARGET, "fd00::9"}
    assert flows["start"].dt.year().min() >= 2026


def test_files_and_templates_outlast_a_restart_and_go_once_saved(tmp_path):
    with collecting(port := spare_port(), tmp_path):
        send(port, packet(9, template(9), records("10.0.0.1", TARGET)))
    assert (tmp_path / "netflow").stat().st_mode & 0o077 == 0
    with collecting(port, tmp_path) as feed:  # read, but never saved
        assert flows_of(feed, 1)["src_ip"].to_list() == ["10.0.0.1"]
    with collecting(port, tmp_path) as feed:  # saved, but ended before it could delete
        assert flows_of(feed, 1)["src_ip"].to_list() == ["10.0.0.1"]
        saved = feed.places()
        send(port, packet(9, records("10.0.0.2", TARGET)))
    with collecting(port, tmp_path, saved) as feed:
        assert flows_of(feed, 1)["src_ip"].to_list() == ["10.0.0.2"]
        (read,) = feed.places()["netflow"]
        assert (tmp_path / "netflow" / read).exists()
        feed.on_saved()
        assert not (tmp_path / "netflow" / read).exists()


@pytest.mark.skipif(not os.path.exists("/proc/thread-self/children"), reason="needs Linux")
def test_a_collector_or_relay_that_dies_is_replaced():
    with collecting(port := spare_port()) as feed:
        supervisor, relay = feed.supervisor, feed.supervisor._process.pid
        os.kill(child_of(relay), signal.SIGKILL)
        until(lambda: supervisor.lost["collector-failed"] == 1)
        until(lambda: Path(f"/proc/{relay}/task/{relay}/children").read_text())
        status = Path(f"/proc/{child_of(relay)}/stat")
        os.kill(relay, signal.SIGKILL)
        until(lambda: supervisor._process.poll() is not None)
        send(port, v5("10.0.0.5", TARGET))  # while there is no relay
        with pytest.warns(match="of the collector"):
            assert len(flows_of(feed, 1)) == 1
        assert not status.exists() or ") Z" in status.read_text()
    assert not feed._folder.exists()


def test_a_missing_program_or_a_port_in_use_is_named(monkeypatch, tmp_path):
    with collecting(port := spare_port()), pytest.raises(InputError, match="no other collector"):
        collecting(port)
    for program in "nfcapd", "nfdump":
        (tmp_path / program).symlink_to(shutil.which(program))
    monkeypatch.setenv("PATH", str(tmp_path))
    with (
        pytest.warns(match="apt install nfdump-sflow"),
        closing(NetflowFeed(Listening.parse(port), None, {}, ReadOptions())),
    ):
        send(port, sflow("10.0.0.6", TARGET[0]))
    (tmp_path / "nfcapd").unlink()
    with pytest.raises(InputError, match="apt install nfdump"):
        NetflowFeed(Listening.parse(port), None, {}, ReadOptions())


def payloads(path):
    """A file that is one packet, or the UDP payloads of a pcap or pcapng file."""
    data, frames = path.read_bytes(), []
    if path.suffix == ".dat":
        return [data]
    is_ng = data.startswith(b"\x0a\x0d\x0d\x0a")
    at, link = (0, 1) if is_ng else (24, data[20])
    while at < len(data):
        kind, size, length = struct.unpack_from("<III", data, at)
        if not is_ng:
            frames.append(data[at + 16 : at + 16 + length])
        elif kind == 1:
            link = length & 0xFF
        elif kind == 6:
            frames.append(data[at + 28 : at + size - 4])
        at += size if is_ng else 16 + length
    found = []
    for frame in frames:
        ip = frame[{1: 14, 113: 16, 20: 20, 101: 0, 0: 4}[link] + 4 * (frame[12:14] == b"\x81\0") :]
        udp = ip[(ip[0] & 15) * 4 if ip[0] >> 4 == 4 else 40 :]
        found.append(udp[8 : int.from_bytes(udp[4:6])])
    return found


def test_every_vendors_packets_give_flows_or_a_cause(shared, tmp_path):
    vendors = defaultdict(list)
    for path in sorted((shared / "data/netflow-export").rglob("*.*")):
        in_parts = path.parent.name in ("netflow", "logstash") and "+" not in path.stem
        part = r"[-_]?(options-|opt)?(tpl|templates?|data(?!link)).*"
        vendors[re.sub(part, "", path.stem) if in_parts else path.stem].append(path)
    sent, causes = 0, {}
    with collecting(port := spare_port(), tmp_path) as feed:
        for number, (vendor, paths) in enumerate(vendors.items(), start=1):
            paths.sort(key=lambda path: not re.search("tpl|templ", path.name))
            packets = [each for path in paths for each in payloads(path)]
            send(port, *packets, source=(source := f"127.0.1.{number}"))
            sent += len(packets)
            exporters = Exporters(tally := Tally())
            for each in packets:
                exporters.take(each, source, 1)
            as_stored = socket.inet_ntoa(_as_from(source)[0][2][4:8])
            causes[as_stored] = vendor, tally.lost.keys() - {"sequence-gap"}
    assert feed.supervisor.packets == sent
    assert feed.supervisor.lost.keys() <= {"sequence-gap", "no-template", "no-addresses"}
    files = backlog.waiting(tmp_path / "netflow")
    with pytest.warns(InputWarning, match="from 0.0.0.0 to 0.0.0.0"):
        stored = read_traffic(files, ReadOptions(keep=("ra",), as_records=True))
    silent = {name for ra, (name, lost) in causes.items() if not (lost or ra in stored.kept["ra"])}
    # The first has the record that was warned of. The rest sent only templates and options.
    assert {name.partition("_test_")[2] for name in silent} == {
        "nprobe_dpi", "juniper_mx240_junos151r6s3", "cisco_wlc_8510", "juniper_srx"
    }  # fmt: skip
    flows = pl.concat(left_in(tmp_path))
    assert len(flows) > 500
    assert flows["duration"].max() < 86400
    assert flows["start"].dt.year().min() >= 2015
    assert flows["packets"].min() > 0 and flows["ip_bytes"].min() > 0
    unaddressed = flows.filter(
        pl.all_horizontal(pl.col("src_ip", "dst_ip").is_in(["::", "0.0.0.0"]))
    )
    assert unaddressed.is_empty()


@pytest.mark.parametrize("exporters, lost", [(["::1"], {}), (["127.0.0.1"], {"unlisted": 1})])
def test_it_listens_on_ipv6(tmp_path, exporters, lost):
    try:
        router = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
        router.bind(("::1", 0))
    except OSError:
        pytest.skip("needs IPv6 on loopback")
    with router, collecting(f"[::1]:{(port := spare_port())}", tmp_path, None, exporters) as feed:
        router.sendto(v5("10.0.0.5", TARGET), ("::1", port))
    assert feed.supervisor.lost == lost
    assert list(feed.supervisor.heard) == ["::1"] * (not lost)
    assert [flows["src_ip"].item() for flows in left_in(tmp_path)] == ["10.0.0.5"] * (not lost)

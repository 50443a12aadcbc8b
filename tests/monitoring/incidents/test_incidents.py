import polars as pl
import pytest
from monitoring.traffic import CAMERA, DAY, PLUG, T1, beacon, line, probe, sweep, usual, write

import botsieve
from botsieve.errors import InputError, InputWarning
from botsieve.flows.record import Traffic
from botsieve.monitoring.api import detect
from botsieve.monitoring.behaviours import PORT_SCAN
from botsieve.monitoring.incidents import tracker
from botsieve.monitoring.marking import overview


def told(alerts):
    return sorted((alert.device, alert.behaviour, alert.flows) for alert in alerts)


def test_a_scan_of_60000_ports_is_one_incident_beside_a_beacon(model, tmp_path):
    scan = [probe(T1 + 900 + port / 100, CAMERA, PLUG, port) for port in range(2000, 62000)]
    log = write(tmp_path / "a.log", usual(T1), scan, beacon(T1, port=666, count=20))
    wide, slow = detect(model, log).incidents
    assert (wide.behaviour, wide.flows, wide.ports, wide.hosts) == ("port-scan", 60000, 60000, 1)
    assert wide.reason == (
        f"60,000 ports on {PLUG} in 10 minutes, 100% unanswered or refused; {PORT_SCAN.advice}"
    )
    assert (slow.behaviour, slow.flows, slow.parts) == ("new-service", 20, ("baseline",))
    assert "like clockwork every 5 minutes" in slow.reason


def test_a_sweep_is_explained_beside_the_devices_habit(model, tmp_path):
    (alert,) = detect(model, write(tmp_path / "a.log", sweep(T1))).incidents
    assert alert.reason == (
        "412 hosts on port 23 in 41 seconds, 100% unanswered or refused; "
        "this device normally contacts up to 1 a minute; "
        "check whether someone ran a scanner there, and if not, isolate the device"
    )


def test_strays_are_no_incident_but_one_huge_flow_is(model, tmp_path):
    strays = [line(T1 + 4000 * n, CAMERA, "198.51.100.7", 7000 + n) for n in range(6)]
    upload = [line(T1, PLUG, "198.51.100.7", 22, sent=(200_000, 3 * 10**8), received=(9000, 10**6))]
    found = detect(model, write(tmp_path / "a.log", usual(T1), strays, upload))
    assert found.flagged == 7 and told(found.incidents) == [(PLUG, "upload", 1)]


def test_a_few_odd_flows_among_many_never_add_up(model, tmp_path):
    def with_odd_every(period):
        sizes = [(30, 9000) if n % period == 0 else (6, 900) for n in range(4000)]
        lines = [line(T1 + 20 * n, CAMERA, "203.0.113.5", 443, sent=s) for n, s in enumerate(sizes)]
        return detect(model, write(tmp_path / "a.log", lines))

    rare = with_odd_every(50)
    assert rare.flagged == 80 and not rare.incidents
    assert [alert.behaviour for alert in with_odd_every(4).incidents] == ["unusual"]


def test_probes_from_outside_make_no_devices(model, tmp_path):
    knocks = [probe(T1 + n, "198.51.100.7", f"192.168.1.{n}", 23) for n in range(1, 200)]
    found = detect(model, write(tmp_path / "a.log", knocks))
    assert told(found.incidents) == [("(outside)", "host-scan", 199)]
    assert found.incidents[0].severity.word == "low" and not found.notices


def test_an_incident_closes_after_a_quiet_day(model, tmp_path):
    log = write(tmp_path / "a.log", beacon(T1), beacon(T1 + 2 * DAY, count=6))
    flows = botsieve.read_flows(log)
    batches = [Traffic(flows[:8]), Traffic(flows[8:])]
    for sources in (log, batches):
        alerts = detect(model, sources).incidents
        assert [(alert.status, alert.flows) for alert in alerts] == [("closed", 8), ("new", 6)]


def test_batching_and_restarts_change_nothing(model, tmp_path):
    parts = usual(T1, minutes=120), sweep(T1 + 700, hosts=600), beacon(T1, PLUG, 20)
    flows = botsieve.read_flows(write(tmp_path / "a.log", *parts))
    whole = detect(model, Traffic(flows), state=tmp_path / "whole")
    for start in [0, 3, 9, 12, 300]:
        stop = {0: 3, 3: 9, 9: 12, 12: 300}.get(start)
        pieces = detect(model, Traffic(flows[start:stop]), state=tmp_path / "pieces")
    same = [alert.model_copy(update={"status": "new"}) for alert in pieces.incidents]
    assert same == whole.incidents and pieces.devices == whole.devices
    marks = [overview(tmp_path / name) for name in ("whole", "pieces")]
    kept = [[each.flows.drop("file").rows() for each in theirs] for theirs in marks]
    assert sorted(kept[0], key=len) == sorted(kept[1], key=len)
    ports = sorted((len(rows), {row[5] for row in rows}) for rows in kept[0])
    assert ports == [(20, {6667}), (256, {23})]


def test_a_file_read_twice_is_counted_once_and_scored_twice(model, tmp_path):
    detect(model, write(tmp_path / "a.log", beacon(T1)), state=tmp_path / "s")
    grown = write(tmp_path / "a.log", beacon(T1, count=11))
    with pytest.warns(InputWarning, match="already counted 8 flows"):
        found = detect(model, grown, state=tmp_path / "s", scores=tmp_path / "s.csv")
    assert found.flows == found.incidents[0].flows == pl.read_csv(tmp_path / "s.csv").height == 11


def test_spoofed_addresses_are_bounded_and_hide_nothing(model, tmp_path):
    spoofed = [
        probe(T1 + n / 99, f"10.0.{n // 250}.{n % 250}", "192.0.2.1", 80) for n in range(9000)
    ]
    found = detect(model, write(tmp_path / "a.log", spoofed, beacon(T1 + 50)))
    assert told(found.incidents) == [("(many sources)", "flood", 9000), (CAMERA, "new-service", 8)]
    assert [(each.name, each.flows) for each in found.devices] == [
        ("(many sources)", 9000),
        (CAMERA, 8),
    ]
    assert [notice.behaviour for notice in found.notices] == ["many-addresses"]


def test_past_the_limit_the_device_with_most_incidents_makes_room(model, tmp_path, monkeypatch):
    monkeypatch.setattr(tracker, "MAX_OPEN", 3)
    noise = [beacon(T1 + 3000 * n, port=7000 + n) for n in range(1, 9)]
    incidents = detect(model, write(tmp_path / "a.log", beacon(T1, PLUG), *noise)).incidents
    assert [alert.flows for alert in incidents] == [8] * 9
    still_open = {(a.device, a.peers[0].port) for a in incidents if a.status != "closed"}
    assert still_open == {(PLUG, 6667), (CAMERA, 7007), (CAMERA, 7008)}


@pytest.mark.parametrize(
    ("rule", "left"),
    [
        (f'device = "{CAMERA}"', {PLUG}),
        ('device = "Hall Plug"', {CAMERA}),
        ('network = "198.51.100.0/24"', {CAMERA}),
        ('network = "::/0"', {CAMERA, PLUG}),
        ('port = ["20-25", 80]', {PLUG}),
        ('behaviour = "host-scan"', {PLUG}),
        (f'behaviour = "host-scan"\ndevice = "{PLUG}"', {CAMERA, PLUG}),
        ("port = 23\nexpires = 2999-01-01", {PLUG}),
        ("port = 23\nexpires = 2020-01-01", {CAMERA, PLUG}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*expired")
def test_the_allow_list(model, tmp_path, rule, left):
    (allow := tmp_path / "allow.toml").write_text(f"[[allow]]\n{rule}\n")
    (names := tmp_path / "names").write_text(f"hall plug,{PLUG}\n")
    log, sent = write(tmp_path / "a.log", sweep(T1), beacon(T1, PLUG)), []
    found = detect(model, log, allow=allow, devices=names, on_alert=sent.append)
    assert {a.address for a in sent} == {a.address for a in found.incidents} == left


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("prot = 23", "rule 1, 'prot': expected device"),
        ("port = 70000", "expected a port"),
        ("port = 23\ndevice = []", "empty"),
        ("expires = 2999-01-01", "would allow everything"),
        ('port = 1\nexpires = "01/02/2030"', "expected a date"),
        ('behaviour = "scam"', "expected one of"),
    ],
)
def test_a_wrong_rule_is_refused(model, tmp_path, rule, words):
    (allow := tmp_path / "allow.toml").write_text(f"[[allow]]\n{rule}\n")
    with pytest.raises(InputError, match=words):
        detect(model, write(tmp_path / "a.log", beacon(T1)), allow=allow)


def test_many_small_files_are_scored_together_and_give_what_one_file_gives(model, tmp_path):
    lines, batches = sorted([*usual(T1, minutes=120), *sweep(T1 + 700, hosts=96)]), []
    for first in range(0, len(lines), 20):
        write(tmp_path / f"logs/conn.{first:03}.log", lines[first : first + 20])
    pieces = detect(model, tmp_path / "logs/conn.*", on_batch=batches.append)
    assert [len(batch.traffic) for batch in batches] == [120]
    assert pieces.incidents == detect(model, write(tmp_path / "a.log", lines)).incidents != []


def test_flows_without_times_never_borrow_those_of_the_file_before(model, tmp_path):
    flows = botsieve.read_flows(write(tmp_path / "a.log", beacon(T1)))
    untimed = flows.with_columns(start=pl.lit(None, flows.schema["start"]), src_ip=pl.lit(PLUG))
    found = detect(model, [Traffic(flows), Traffic(untimed)]).incidents
    assert [alert.first.timestamp() > T1 + DAY for alert in found if not alert.timed] == [True]

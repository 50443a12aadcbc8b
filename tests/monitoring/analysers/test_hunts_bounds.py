"""What `hunt` makes of generated traffic on either side of each of its analysers' bounds."""

import random

import pytest
from monitoring.named_traffic import CLOUD, EVIL, MAKER, STRANGER, Calls, every
from monitoring.traffic import CAMERA, PLUG, T0, T1, learnt, line, probe, upload, usual, write

import botsieve

HOUR = 3600


@pytest.fixture
def hunt(tmp_path_factory):
    def run(calls):
        folder = tmp_path_factory.mktemp("logs")
        logs = calls.save(folder) if isinstance(calls, Calls) else write(folder / "a.log", calls)
        return {(a.behaviour, a.severity.word) for a in botsieve.hunt(logs).incidents}

    return run


def at_random(count, seconds):
    """Times that are no beacon."""
    rng = random.Random(count)
    return sorted(T0 + rng.uniform(0, seconds) for _ in range(count))


@pytest.mark.parametrize(("calls", "found"), [(6, set()), (12, {("beacon", "info")})])
def test_a_timer_takes_several_calls_and_wakes_nobody(hunt, calls, found):
    assert hunt(Calls().add(every(600, T0, 600 * calls), CLOUD)) == found


@pytest.mark.parametrize(("lookup", "severity"), [(EVIL, "low"), (None, "medium")])
def test_rapid_calls_wake_someone_if_their_peer_has_no_name(hunt, lookup, severity):
    assert hunt(Calls().add(every(3, T0, 900), STRANGER, lookup=lookup)) == {("beacon", severity)}


@pytest.mark.parametrize(
    ("peers", "own_ports", "is_bot"), [(12, True, True), (5, True, False), (12, False, False)]
)
def test_timers_to_many_peers_each_on_its_own_port_are_a_bot(hunt, peers, own_ports, is_bot):
    calls = Calls()
    for n in range(peers):
        port = 20_000 + 77 * n * own_ports
        calls.add(every(300, T0 + n, 3 * HOUR), f"100.{n}.7.7", port=port, proto="udp")
    assert max(hunt(calls)) == ("beacon", "medium" if is_bot else "info")


@pytest.mark.parametrize(("hours", "found"), [(3, set()), (12, {("beacon", "info")})])
def test_a_timer_from_outside_counts_once_it_has_lasted(hunt, hours, found):
    assert hunt(Calls().add(every(600, T0, hours * HOUR), CAMERA, source=STRANGER)) == found


@pytest.mark.parametrize(
    ("port", "count", "found"),
    [(23, 12, True), (2323, 12, True), (6667, 12, True), (6667, 5, False), (8883, 12, False)],
)
def test_telnet_or_irc_to_the_internet(hunt, port, count, found):
    calls = Calls().add(at_random(count, HOUR), STRANGER, port=port)
    assert hunt(calls) == ({("botnet-service", "medium")} if found else set())


def test_one_hour_on_irc_is_enough_and_telnet_within_the_site_is_not(hunt):
    held = [line(T0, CAMERA, STRANGER, 6667, lasting=1.1 * HOUR)]
    assert hunt(held) == {("botnet-service", "medium")}
    assert not hunt(Calls().add(at_random(12, HOUR), PLUG, port=23))


@pytest.mark.parametrize(
    ("port", "flows", "found"),
    [(80, 1500, True), (80, 500, False), (53, 3000, False), (53, 9000, True)],
)
def test_a_flood_is_more_flows_in_a_minute_than_honest_use_needs(hunt, port, flows, found):
    lines = [line(at, CAMERA, STRANGER, port, "udp") for at in at_random(flows, 50)]
    assert (("flood", "high") in hunt(lines)) == found


@pytest.mark.parametrize(
    ("port", "hosts", "found"),
    [(22, 40, True), (22, 20, False), (443, 100, False), (443, 200, True)],
)
def test_a_scan_takes_more_hosts_on_a_service_that_an_outage_fails(hunt, port, hosts, found):
    lines = [probe(T0 + n, CAMERA, f"100.1.0.{n}", port) for n in range(hosts)]
    assert {behaviour for behaviour, _ in hunt(lines)} == ({"host-scan"} if found else set())


@pytest.mark.parametrize("looked_up", [False, True])
def test_hosts_that_were_looked_up_are_no_scan(hunt, looked_up):
    calls, dead = Calls(), {"state": "S0", "sent": (1, 40), "received": (0, 0)}
    for n in range(60):
        name = f"www.maker{n}.example" if looked_up else None
        calls.add([T0 + n], f"100.1.0.{n}", port=8883, lookup=name, **dead)
    assert ("host-scan" in dict(hunt(calls))) != looked_up


@pytest.mark.parametrize(("hours", "found"), [(2, set()), (5, {("long-connection", "info")})])
def test_a_long_connection_alone_wakes_nobody(hunt, hours, found):
    assert hunt(Calls().add([T0], CLOUD, port=8883, lookup=MAKER, lasting=hours * HOUR)) == found


@pytest.mark.parametrize(
    ("port", "payload", "lookup", "severity"),
    [
        (443, 2, None, "medium"),
        (443, 90, None, "low"),
        (9000, 2, None, "low"),
        (443, 2, EVIL, "low"),
    ],
)
def test_a_heartbeat_that_hides_on_the_port_of_https(hunt, port, payload, lookup, severity):
    each_way = (900, 900 * (40 + payload))
    shape = {"sent": each_way, "received": each_way, "lasting": 5 * HOUR, "lookup": lookup}
    calls = Calls().add([T0], STRANGER, port=port, **shape)
    # The sensor must be one that names protocols.
    calls.lines.append(line(T0 - 9, PLUG, CLOUD, 443).replace("\t-\t", "\tssl\t"))
    assert hunt(calls) == {("long-connection", severity)}


@pytest.mark.parametrize(("megabytes", "found"), [(60, set()), (150, {("upload", "low")})])
def test_uploads_add_up_over_ports_and_wake_nobody_without_a_baseline(hunt, megabytes, found):
    times = enumerate(at_random(6, HOUR))
    assert hunt([upload(at, megabytes / 6, port=8000 + n) for n, at in times]) == found


@pytest.mark.parametrize("target", ["203.0.113.5", STRANGER])
def test_the_usual_flows_to_a_stranger_are_an_upload_even_if_new_peers_are_allowed(
    tmp_path, target
):
    def day(start, target):
        return [upload(start + 3000 * n, 0.9, target=target) for n in range(20)]

    model = learnt(write(tmp_path / "a.log", usual(T0), day(T0, "203.0.113.5")))
    later = [upload(T1 + 150 * n, 0.9, target=target) for n in range(500)]
    (allow := tmp_path / "allow.toml").write_text('[[allow]]\nbehaviour = "new-peer"')
    found = botsieve.detect(model, write(tmp_path / "b.log", usual(T1), later), allow=allow)
    told = [(each.behaviour, each.severity.word) for each in found.incidents]
    assert told == ([("upload", "medium")] if target == STRANGER else [])


def test_a_new_peers_incident_says_how_much_was_sent(tmp_path):
    clean = [upload(T0 + 3000 * n, 0.9, target="203.0.113.5") for n in range(20)]
    later = [upload(T1 + 150 * n, 0.9, target=STRANGER) for n in range(500)]
    model = learnt(write(tmp_path / "a.log", usual(T0), clean))
    (alert,) = botsieve.detect(model, write(tmp_path / "b.log", usual(T1), later)).incidents
    assert "is new to this device" in alert.reason and "MB sent to one peer" in alert.reason

"""A sensor that sees part of the traffic is recognised, and only what it can show is judged."""

import random
import warnings

import pytest
from flows.records import NETFLOW, netflow
from monitoring.traffic import (
    CAMERA,
    DAY,
    PLUG,
    T0,
    T1,
    learnt,
    line,
    naming,
    probe,
    sweep,
    usual,
    write,
)

import botsieve
from botsieve.errors import InputWarning
from botsieve.flows.sensor import Sensor, SensorDescription

SERVER, C2, NOTHING = "203.0.113.5", "198.51.100.7", (0, 0)


@pytest.fixture(autouse=True)
def _remarks_are_expected(_no_unexpected_warning):
    warnings.filterwarnings("ignore", "The sensor ")


def only_servers(at, peer=SERVER, port=443, size=1):
    return line(at, CAMERA, peer, port, state="SHR", sent=NOTHING, received=(9 * size, 4000 * size))


def only_clients(at, peer=SERVER, port=443, size=1):
    sent = (9 * size, 4000 * size)
    return line(at, CAMERA, peer, port, state="SH", sent=sent, received=NOTHING, lasting=size / 50)


def sampled(rate):
    def flow(at, peer=SERVER, port=443, size=1):
        sent = (rate * size, rate * size * random.Random(at).choice([52, 300, 1400]))
        return line(
            at, CAMERA, peer, port, state="OTH", sent=sent, received=NOTHING, lasting=size - 1
        )

    return flow


SENSORS = {
    "servers": (only_servers, "only one direction"),
    "clients": (only_clients, "only one direction"),
    "scaled": (sampled(10_000), "about 1 in 10,000"),
    "unscaled": (sampled(1), "samples packets\\."),
}


@pytest.mark.parametrize("name", SENSORS)
def test_it_is_named_once_and_its_clean_traffic_raises_nothing(tmp_path, name, cli):
    flow, words = SENSORS[name]
    first, second = (
        write(tmp_path / f"{start}.log", [flow(start + 300 * n) for n in range(288)])
        for start in (T0, T1)
    )
    with pytest.warns(InputWarning, match=words) as said:
        model = botsieve.train(baseline=first).detector
    assert [str(each.message) for each in said] == botsieve.inspect(first).sensor
    assert botsieve.detect(model, second).flagged == 0
    attacked = write(tmp_path / "a.log", [flow(T1 + 300 * n, C2, 6667) for n in range(20)])
    (alert,) = botsieve.detect(model, attacked).incidents
    assert (
        naming([alert], CAMERA, C2)
        and "unanswered" not in alert.reason
        and alert.behaviour != "flood"
    )


@pytest.mark.parametrize("name", ["servers", "clients", "unscaled"])
def test_a_baseline_from_a_sound_sensor_still_serves(model, tmp_path, name):
    log = write(tmp_path / "a.log", [SENSORS[name][0](T1 + 300 * n) for n in range(288)])
    assert not botsieve.detect(model, log).incidents


def test_a_one_sided_transfer_is_an_upload_and_scans_and_floods_are_still_found(model, tmp_path):
    ordinary = [only_clients(T1 + 300 * n) for n in range(20)]
    flood = line(T1 + 99, PLUG, C2, 80, "udp", "S0", (50_000, 10**7), NOTHING, 10)
    log = write(
        tmp_path / "a.log", ordinary, [only_clients(T1 + 9, C2, 22, 50_000), flood], sweep(T1)
    )
    found = botsieve.detect(model, log).incidents
    assert {alert.behaviour for alert in found} == {"upload", "flood", "host-scan"}


def test_a_sampled_answer_is_no_call_from_outside(tmp_path):
    def answers(start):
        ends, rest = f"\t{SERVER}\t8883\t{PLUG}\t", "\ttcp\t-\t0\t0\t0\tOTH\t1\t52\t0\t0\n"
        return [
            f"{start + 300 * n}\tC{n}{ends}{33_000 + n + start % 999}{rest}" for n in range(288)
        ]

    model = learnt(write(tmp_path / "a.log", answers(T0)))
    assert botsieve.detect(model, write(tmp_path / "b.log", answers(T1))).flagged == 0


@pytest.mark.parametrize("state", ["OTH", "S0"])
def test_no_flood_makes_a_sound_sensor_seem_partial(tmp_path, state):
    flood = [
        line(T1 + n, CAMERA, C2, 80, state=state, sent=(1, 40), received=NOTHING)
        for n in range(20_000)
    ]
    assert not botsieve.inspect(write(tmp_path / "a.log", usual(T1, minutes=330), flood)).sensor
    lone = [probe(T1 + 9 * n, CAMERA, C2, 80) for n in range(999)]
    assert not botsieve.inspect(write(tmp_path / "b.log", lone)).sensor


def test_what_is_known_of_the_sensor_outlasts_a_restart(model, tmp_path):
    state = tmp_path / "state"
    botsieve.detect(
        model, write(tmp_path / "a", [only_clients(T1 + 300 * n) for n in range(20)]), state=state
    )
    later = write(tmp_path / "b", [only_clients(T1 + 7000, C2, 22, 50_000)])
    assert [a.behaviour for a in botsieve.detect(model, later, state=state).incidents] == ["upload"]


def test_a_real_capture_of_one_direction_is_recognised_and_whole_ones_are_not(shared):
    assert "one direction" in botsieve.inspect(shared / "data/unsw").sensor[0]
    for whole in "fit-iot/lockly-hub-01.pcap.zst", "stratosphere/sality.binetflow.gz":
        assert not botsieve.inspect(shared / "data" / whole).sensor


def test_a_time_pool_is_no_scan_and_merged_polls_are_no_odd_flow(tmp_path):
    def polls(at, peer, count=1, seconds=0.02, size=76):
        return line(
            at, PLUG, peer, 123, "udp", "SF", (count, size * count), (count, 76 * count), seconds
        )

    model = learnt(write(tmp_path / "a", [polls(T0 + 900 * n, SERVER) for n in range(96)]))
    pool = [polls(T1 + n, f"192.0.2.{n}", 4, 6) for n in range(32)]
    assert (
        botsieve.detect(
            model, write(tmp_path / "b", pool, [polls(T1, SERVER, 200, DAY / 7)])
        ).flagged
        == 0
    )
    abuse = (
        [polls(T1 + n / 9, f"192.0.2.{n}") for n in range(250)],
        [polls(T1 + 999 + n, C2, 99, 99, 1400) for n in range(9)],
    )
    assert len(botsieve.detect(model, write(tmp_path / "c", *abuse)).incidents) == 2


@pytest.mark.parametrize("port, proto, state", [(443, "tcp", "OTH"), (53, "udp", "S0")])
def test_a_slow_scan_at_a_quiet_site_does_not_discredit_the_sensor(
    model, tmp_path, port, proto, state
):
    calls = [line(T1 + 3600 * n, CAMERA, SERVER, 443) for n in range(8)]
    scan = [
        line(T1 + 15_000 + 20 * n, CAMERA, f"198.51.{n // 250}.{n % 250 + 1}", port, proto, state,
             (1, 40), NOTHING, 0)
        for n in range(720)
    ]  # fmt: skip
    log = write(tmp_path / "a.log", calls, scan)
    assert not botsieve.inspect(log).sensor
    assert "host-scan" in [alert.behaviour for alert in botsieve.detect(model, log).incidents]


def test_a_sensor_that_loses_a_direction_is_not_doubted_for_the_time_before(model, tmp_path):
    floods = [
        line(T1 + 300 * n, CAMERA, C2, 53, "udp", "S0", (30_000, 2 * 10**6), NOTHING, 60)
        for n in range(6)
    ]
    broken = [only_clients(T1 + 7200 + 300 * n) for n in range(400)]
    log = write(tmp_path / "a.log", usual(T1, minutes=60), floods, broken)
    assert botsieve.inspect(log).sensor
    assert "flood" in [alert.behaviour for alert in botsieve.detect(model, log).incidents]


@pytest.mark.parametrize("proto, state", [("tcp", "OTH"), ("udp", "SF")])
def test_a_known_conversation_that_was_turned_round_is_judged_as_itself(tmp_path, proto, state):
    def pieces(start, ends, sent, received):
        rest = f"{proto}\t-\t50\t300\t300\t{state}\t6\t{sent}\t6\t{received}\n"
        return [f"{start + 60 * n}\tC{n}\t{ends}\t{rest}" for n in range(1440)]

    def found(port, sent):
        rows = pieces(T1, f"{SERVER}\t{port}\t{CAMERA}\t40000", 500, sent)
        return botsieve.detect(model, write(tmp_path / "b", rows)).flagged

    model = learnt(
        write(tmp_path / "a", pieces(T0, f"{CAMERA}\t40000\t{SERVER}\t55443", 9000, 500))
    )
    assert (found(55443, 9000), found(55443, 9 * 10**7), found(55444, 9000)) == (0, 1440, 1440)


def thinned(path, day, rate=10):
    """Short exchanges and a busy connection, of which a router samples packets but does not say."""
    chance, rows = random.Random(day), []
    for n in range(720):
        time, client = DAY * day + 120 * n, f"{CAMERA}:{chance.randrange(32768, 61000)}"
        exchanges = [(client, f"{SERVER}:443", 11), (f"{CAMERA}:45000", f"{SERVER}:8883", 300)]
        for one, other, packets in exchanges:
            for ends in (one, other), (other, one):
                if seen := [at for at in range(packets) if chance.random() < 1 / rate]:
                    flags = "...AP" + "." + ".S"[seen[0] == 0] + ".F"[seen[-1] == 10 == packets - 1]
                    rows.append(netflow(time, *ends, flags, len(seen), len(seen) - 1))
    path.write_text(NETFLOW + "".join(rows))
    return path


def sensor_after(log, expected=None):
    sensor = Sensor()
    sensor.expected = expected
    sensor.add(botsieve.read_flows(log))
    return sensor


def test_a_sample_is_recognised_though_it_holds_whole_connections(tmp_path):
    first, second = (thinned(tmp_path / str(day), day) for day in (0, 1))
    assert "SF" in botsieve.read_flows(first)["state"]
    with pytest.warns(InputWarning, match="samples packets"):
        model = botsieve.train(baseline=first).detector
    assert not botsieve.detect(model, second).incidents
    assert not botsieve.inspect(thinned(tmp_path / "all", 0, rate=1)).sensor


def test_counts_do_not_overrule_a_baseline_but_are_told_once(tmp_path):
    sensor = sensor_after(thinned(tmp_path / "a", 0), SensorDescription())
    assert not sensor.is_partial
    (news,) = sensor.news()
    assert "it samples packets, where that one sees all the traffic." in news
    assert not sensor.news()


@pytest.mark.parametrize("name", SENSORS)
def test_a_baselines_sensor_is_assumed_until_flows_refute_it(tmp_path, name):
    flows = [SENSORS[name][0](T0 + 300 * n) for n in range(288)]
    known = sensor_after(write(tmp_path / "a", flows))
    fresh = sensor_after(write(tmp_path / "b", flows[:1]), known.describe())
    assert fresh.news() == known.news() != []
    (news,) = sensor_after(write(tmp_path / "c", usual(T1)), known.describe()).news()
    assert "it sees all the traffic, where that one" in news


def test_another_kind_of_sensor_is_told_by_its_fields(tmp_path):
    zeek = sensor_after(write(tmp_path / "a", usual(T0))).describe()
    assert sensor_after(thinned(tmp_path / "b", 0, rate=1)).describe().differences(zeek) == [
        "gives no payload bytes or application protocols"
    ]
    assert not sensor_after(write(tmp_path / "c", sweep(T1)), zeek).news()


@pytest.mark.parametrize(
    "port, proto, state, size, expected",
    [
        (443, "tcp", "OTH", 40, None),
        (53, "udp", "S0", 75, None),
        (443, "tcp", "OTH", 500, SensorDescription()),
    ],
)
def test_no_scan_discredits_a_sensor_whose_connections_never_close(
    tmp_path, port, proto, state, size, expected
):
    scan = [
        line(T1 + 20 * n, CAMERA, f"198.51.{n // 250}.{n % 250}", port, proto, state, (1, size),
             NOTHING, 0)
        for n in range(720)
    ]  # fmt: skip
    log = write(tmp_path / "a", [line(T0, PLUG, SERVER, 123, "udp")], scan)
    assert not sensor_after(log, expected).is_partial


def test_what_an_earlier_release_knew_of_the_sensor_still_holds(tmp_path):
    log = write(tmp_path / "a", [only_clients(T1 + 300 * n) for n in range(20)])
    assert Sensor(sensor_after(log).state[:10]).is_partial


@pytest.mark.parametrize("others, is_flood", [(0, True), (4, False)])
def test_samples_that_are_all_syns_are_a_flood(tmp_path, others, is_flood):
    flow = sampled(1000)
    model = learnt(write(tmp_path / "a", [flow(T0 + 300 * n) for n in range(288)]))
    rows = [flow(T1 + 300 * n) for n in range(20)]
    for time in range(T1 + 9000, T1 + 9300, 2):
        rows += [line(time, CAMERA, C2, 443, "tcp", "S0", (1000, 54_000), NOTHING, 0)]
        rows += [flow(time + 0.1 * n, C2) for n in range(others)]
    found = botsieve.detect(model, write(tmp_path / "b", rows)).incidents
    assert ("flood" in [alert.behaviour for alert in found]) == is_flood


def test_detect_says_once_that_the_sensor_is_partial_and_not_the_baselines(tmp_path):
    botsieve.train(baseline=write(tmp_path / "a", usual(T0)), out=(model := tmp_path / "m"))
    log = write(tmp_path / "b", [only_clients(T1 + 300 * n) for n in range(288)])
    with pytest.warns(InputWarning) as said:
        botsieve.detect(model, log)
    partial, changed = (str(each.message) for each in said)
    assert "only one direction" in partial and "where that one sees all the traffic" in changed

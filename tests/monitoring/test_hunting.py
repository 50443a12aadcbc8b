"""What `hunt` finds with no model, and that `train --baseline` does not learn it."""

import json
import random

import polars as pl
import pytest
from monitoring.named_traffic import CLOUD, EVIL, MAKER, STRANGER, Calls, every, serious
from monitoring.traffic import CAMERA, DAY, PLUG, T0, T1, probe, sweep, usual, write

import botsieve
from botsieve.errors import InputWarning

DEAD = {"state": "S0", "sent": (3, 180), "received": (0, 0)}


def torii(shared, number):
    return next((shared / "data/iot-23").glob(f"*Capture-{number}/*.*"))


def test_the_command_prints_what_detect_does_worst_first(cli, model, tmp_path):
    log = write(tmp_path / "conn.log", usual(T0), sweep(T0, PLUG))
    hunted = json.loads(cli("hunt", log, "--json", "--report", tmp_path / "a.html").stdout)
    assert hunted.keys() == json.loads(cli("detect", model, log, "--json").stdout).keys()
    first, *rest = hunted["incidents"]
    assert (first["behaviour"], first["address"], first["hosts"]) == ("host-scan", PLUG, 412)
    assert {(each["behaviour"], each["severity"]) for each in rest} == {("beacon", "info")}
    assert "Scan of many hosts" in (tmp_path / "a.html").read_text()


@pytest.mark.parametrize("seconds", [20, 300, 2400])
def test_a_jittered_beacon_ranks_above_every_plain_timer(tmp_path, seconds):
    rng, time, times = random.Random(seconds), T0, []
    while (time := time + seconds * rng.uniform(0.75, 1.25)) < T0 + DAY:
        times.append(time)
    calls = Calls().add(every(10, T0), CLOUD, source=PLUG, lookup=MAKER, **DEAD)
    calls.add([t for t in every(300, T0) if rng.random() < 0.7], CLOUD, lookup=MAKER)
    first = botsieve.hunt(calls.add(times, STRANGER, lookup=EVIL).save(tmp_path / "a")).incidents[0]
    assert (first.behaviour, first.peers[0].name, first.severity.word) == ("beacon", EVIL, "low")


@pytest.mark.parametrize("seed", range(5))
def test_calls_at_random_are_no_beacon(tmp_path, seed):
    rng = random.Random(seed)
    times = sorted(T0 + rng.uniform(0, DAY) for _ in range(rng.choice([30, 300, 1000])))
    assert not botsieve.hunt(Calls().add(times, CLOUD).save(tmp_path / "a")).incidents


@pytest.mark.parametrize("gap", [0.01, 1, 45])
@pytest.mark.parametrize("kind", ["hosts", "ports", "both"])
def test_scans_at_any_pace(tmp_path, gap, kind):
    def target(n):
        return f"100.1.{n // 200}.{n % 200}" if kind != "ports" else PLUG

    probes = [
        probe(T0 + n * gap, CAMERA, target(n), 22 + n * (kind != "hosts")) for n in range(400)
    ]
    (alert,) = serious(botsieve.hunt(write(tmp_path / "a.log", probes)))
    assert alert.behaviour.endswith("-scan") and alert.flows >= 390


def test_an_outage_and_a_call_through_nat_are_no_scan(tmp_path):
    rng, calls = random.Random(1), Calls().add(every(3, T0, 7200), CLOUD, port=8883, **DEAD)
    calls.add(every(2, T0, 600), lambda n: f"100.1.0.{n % 100}", source=PLUG, **DEAD)
    for time in every(0.05, T0, 50):
        calls.add([time], STRANGER, port=rng.randrange(1024, 65000), proto="udp", **DEAD)
    assert not serious(botsieve.hunt(calls.save(tmp_path / "a")))


@pytest.mark.parametrize("number", ["20-1", "21-1"])
def test_torii_is_found_and_not_learnt(shared, number):
    flows = botsieve.read_flows(torii(shared, number)).with_columns(label=pl.lit(None, pl.String))
    (alert,) = serious(botsieve.hunt(flows))
    assert (alert.behaviour, alert.peers[0].address) == ("long-connection", "66.85.157.90")
    with pytest.warns(InputWarning, match="looks infected.*66.85.157.90"):
        detector = botsieve.train(baseline=flows).detector
    assert [a.peers[0].address for a in serious(botsieve.detect(detector, flows))] == [
        "66.85.157.90"
    ]


def test_a_beacon_that_was_there_in_training_is_not_learnt_beside_the_makers_cloud(tmp_path):
    def day(start):
        return Calls().add(every(600, start), CLOUD).add(every(3, start, 900), STRANGER)

    with pytest.warns(InputWarning, match=f"looks infected.*{STRANGER}"):
        detector = botsieve.train(baseline=day(T0).save(tmp_path / "a")).detector
    (alert,) = botsieve.detect(detector, day(T1).save(tmp_path / "b")).incidents
    assert (alert.severity.word, alert.peers[0].address) == ("medium", STRANGER)


def test_ritas_beacon_through_a_proxy_is_first_by_name(shared):
    first = botsieve.hunt(shared / "data/rita/proxy").incidents[0]
    assert (first.behaviour, first.peers[0].name) == ("beacon", "www.honestimnotevil.com")


@pytest.mark.parametrize("name", ["ultraloq-hub-01", "blink-cam-02"])
def test_a_clean_device_wakes_nobody(shared, name):
    assert not serious(botsieve.hunt(shared / f"data/fit-iot/{name}.pcap.zst"))

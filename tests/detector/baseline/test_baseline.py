from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from monitoring.traffic import (
    CAMERA,
    PLUG,
    T0,
    T1,
    beacon,
    learnt,
    line,
    probe,
    sweep,
    usual,
    write,
    write_leases,
)  # fmt: skip

import botsieve
from botsieve.detector.part import Judgement
from botsieve.errors import InputError, InputWarning
from botsieve.features.context.site_files import read_device_list
from botsieve.flows.record import Traffic
from botsieve.monitoring.api import detect
from botsieve.monitoring.learning import learn_baseline
from botsieve.storage import archive

A, B, C = (f"02:00:00:00:00:0{n}" for n in "abc")


def flagged(detector, path, *parts, **options):
    return detector.score(write(path, *parts), **options)["malicious"].to_list()


def test_each_device_has_its_own_habits_and_a_new_one_has_the_sites(model, tmp_path):
    lines = [
        line(T1, CAMERA, "203.0.113.77", 443),
        line(T1 + 1, CAMERA, "203.0.113.9", 1883),  # the plug's service
        line(T1 + 2, CAMERA, "203.0.113.5", 443, sent=(9000, 9_000_000)),
        line(T1 + 3, "192.168.1.99", "203.0.113.9", 1883),
        line(T1 + 4, "192.168.1.99", "203.0.113.9", 23),
        line(T1 + 5, CAMERA, "224.0.0.251", 5353, "udp"),  # stays on the link
    ]
    expected = [False, True, True, False, True, False]
    assert flagged(botsieve.load(model), tmp_path / "a.log", lines) == expected


def test_a_flood_of_ordinary_flows_is_a_burst_that_spares_other_devices(model, tmp_path):
    flood = [line(T1 + n / 100, CAMERA, "203.0.113.5", 443) for n in range(500)]
    other = [line(T1 + 6, PLUG, "203.0.113.9", 1883)]
    verdicts = flagged(botsieve.load(model), tmp_path / "a.log", flood, other)
    assert not any(verdicts[:100]) and all(verdicts[130:500]) and not verdicts[500]


@pytest.mark.parametrize(("capture", "most"), [("34-1", 10), ("21-1", 1), ("44-1", 3)])
def test_real_botnets_are_caught_without_labels(shared, capture, most):
    folder = shared / f"data/iot-23/CTU-IoT-Malware-Capture-{capture}"
    flows, benign = botsieve.read_flows(next(folder.glob("*.*"))), pl.col("label") == "benign"
    early = benign & (pl.col("start") < pl.col("start").filter(benign).median())
    detector, later = learnt(Traffic(flows.filter(early))), Traffic(flows.filter(~early))
    metrics = detector.evaluate(later)
    assert metrics["detection_rate"] >= 0.95 and metrics["false_positive_rate"] <= 0.02
    incidents = detect(detector, later).incidents
    assert 1 <= len(incidents) <= most
    attacked = set(later.flows.filter(~benign).select("dst_ip", "dst_port").rows())
    if capture != "34-1":  # whose floods are partly labelled benign
        assert all((each.peers[0].address, each.peers[0].port) in attacked for each in incidents)


@pytest.mark.parametrize(
    ("infection", "words"),
    [
        (sweep(T0), "hosts on port 23"),
        (beacon(T0, count=12), "IRC"),
        ([probe(T0 + n, CAMERA, PLUG, n) for n in range(100, 300)], "200 ports on .* unanswered"),
    ],
)
def test_infected_clean_traffic_is_reported_and_not_learnt(tmp_path, infection, words):
    with pytest.warns(InputWarning, match=f"looks infected: {CAMERA} .*{words}"):
        result = learn_baseline(write(tmp_path / "a.log", usual(T0), infection))
    assert result.left_out == len(infection)
    assert all(flagged(botsieve.Detector([result.baseline]), tmp_path / "b.log", infection))


def test_thin_traffic_is_named_and_next_to_none_is_refused(tmp_path):
    few = [line(T0, "192.168.1.7", "203.0.113.5", 443)]
    with pytest.warns(InputWarning) as said:
        learn_baseline(write(tmp_path / "a.log", usual(T0, minutes=600), few))
    text = " ".join(str(warning.message) for warning in said)
    assert "only 9.8 hours" in text and "192.168.1.7 (1)" in text and "infected" not in text
    with pytest.raises(InputError, match="at least 10 clean flows, and there are 1"):
        learn_baseline(write(tmp_path / "b.log", few))


def test_a_baseline_follows_its_device_and_not_the_address(tmp_path):
    write_leases(tmp_path / "old/dhcp.log", (T0 - 9, A, CAMERA, False), (T0 + 9000, B, PLUG, True))
    detector = learnt(write(tmp_path / "old/conn.log", usual(T0)))
    assert set(detector.baseline.profiles) == {A, B}
    swap = [(T1 - 3, A, PLUG, False), (T1 - 2, B, CAMERA, False)]
    write_leases(tmp_path / "new/dhcp.log", *swap)
    swapped = usual(T1, camera=PLUG, plug=CAMERA, minutes=100)
    assert not any(flagged(detector, tmp_path / "new/conn.log", swapped))
    assert all(flagged(detector, tmp_path / "conn.log", swapped))  # with no dhcp.log beside it

    write_leases(tmp_path / "new/dhcp.log", (T1 - 3, C, CAMERA, False))
    found = detect(detector, write(tmp_path / "new/conn.log", usual(T1)).parent)
    assert [(n.behaviour, n.device) for n in found.notices] == [("new-device", C)]
    assert {d.device: d.baseline for d in found.devices} == {B: "own", C: "new"}


def test_a_renewal_or_a_name_does_not_make_a_device_new(model, tmp_path):
    write_leases(tmp_path / "dhcp.log", (T1 + 900, A, CAMERA, True))
    (tmp_path / "list.csv").write_text(f"name,address\nhall camera,{A}\nplug,{PLUG}\n")
    found = detect(model, write(tmp_path / "conn.log", usual(T1)), devices=tmp_path / "list.csv")
    assert {d.name: d.baseline for d in found.devices} == {"hall camera": "own", "plug": "own"}
    assert not found.notices


def test_a_nat_and_a_home_net_are_honoured(model, tmp_path):
    mixed = [line(T1, CAMERA, "203.0.113.9", 1883)]
    assert flagged(botsieve.load(model), tmp_path / "a.log", mixed, nat=CAMERA) == [False]
    log = write(tmp_path / "b.log", [line(T1, "198.51.100.1", "192.0.2.8", 22)])
    assert detect(model, log, home_net="192.0.2.0/24").devices[0].device == "192.0.2.8"


def test_input_without_ports_is_refused_rather_than_all_flagged(model, tmp_path):
    flows = botsieve.read_flows(write(tmp_path / "a.log", usual(T1)))
    portless = flows.with_columns(dst_port=pl.lit(None, pl.Int32))
    with pytest.raises(InputError, match="no ports"):
        botsieve.load(model).score(Traffic(portless))


class Alarmist:
    kind, from_flows = "network", True

    def judge(self, traffic):
        ports = traffic.flows["dst_port"].to_numpy()
        score = (ports / 65535).astype(np.float32)
        return Judgement(("benign", "worm"), (ports != 25).astype(int), score)


def test_any_part_flags_and_names_but_none_overrules_a_familiar_flow(model, tmp_path):
    detector = botsieve.Detector([Alarmist(), botsieve.load(model).baseline])
    ports = [443, 25, 64000, 65000] * 100  # enough for repeated flows to be judged once
    lines = [line(T1 + 60 * n, CAMERA, "203.0.113.5", port) for n, port in enumerate(ports)]
    scores = detector.score(write(tmp_path / "a.log", lines))
    verdicts = [("benign", None), ("anomaly", "baseline"), ("worm", "network"), ("worm", "network")]
    assert scores.select("label", "part").rows() == verdicts * 100
    np.testing.assert_allclose(scores["score"][-2:], [64000 / 65535, 65000 / 65535], 1e-6)


def test_one_devices_profile_can_be_replaced_and_put_back(model, tmp_path):
    old = botsieve.load(model).baseline
    newer = learnt(write(tmp_path / "a.log", beacon(T1, count=60, port=8883))).baseline
    updated = old.with_profiles({CAMERA: newer.profiles[CAMERA]})
    undone = updated.with_profiles({CAMERA: old.profiles[CAMERA]})
    lines = beacon(T1, count=1, port=8883)
    assert flagged(botsieve.Detector([updated]), tmp_path / "b.log", lines) == [False]
    assert botsieve.Detector([undone]).to_bytes() == model.read_bytes()


@pytest.mark.parametrize("array", ["services", "shape_counts", "shapes", "peak_flows"])
def test_a_damaged_baseline_is_refused(model, array):
    stored = archive.read(model, "model")
    cut = stored.arrays | {f"baseline/{array}": stored.arrays[f"baseline/{array}"][:-1]}
    with pytest.raises(InputError, match="damaged"):
        botsieve.Detector.from_bytes(archive.pack("model", replace(stored, arrays=cut)), "m")


@pytest.mark.parametrize(
    "text",
    [
        f"cam,{CAMERA},{A}\ngate,{PLUG},nat\n",
        f"{CAMERA} {A} cam\n# a comment\n{PLUG}\tgate nat\n".replace("\t", " "),
        f"\ufeffOur devices\r\n\r\nIP;MAC;Room;Name;Kind\r\n{CAMERA};02-00-00-00-00-0A;1;cam;\r\n"
        f";;;;\r\n{PLUG};;2;gate;NAT\r\n",
    ],
)
def test_device_lists_as_people_save_them(tmp_path, text):
    (path := tmp_path / "list").write_text(text)
    names = {CAMERA: "cam", A: "cam", PLUG: "gate"}
    assert read_device_list(path) == {"names": names, "nats": (PLUG,)}


def test_a_wrong_address_in_a_device_list_is_named(tmp_path):
    (path := tmp_path / "list").write_text("cam,192.168.1.300\n")
    with pytest.raises(InputError, match=r"line 1: '192.168.1.300' is not"):
        read_device_list(path)

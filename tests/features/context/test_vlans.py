"""One private address on two VLANs: read from each format, and told apart only where it is two."""

import json
import struct

import polars as pl
import pytest
from flows import writers
from monitoring.traffic import CAMERA, PLUG, T0, T1, learnt, usual, write

import botsieve
from botsieve.features.context.devices import Devices
from botsieve.features.context.leases import LEASES
from botsieve.features.context.observer import Observer
from botsieve.flows.record import MEASURES, RECORD

OTHER = f"{CAMERA} (VLAN 30)"
MACS = "02:00:00:00:00:0a", "02:00:00:00:00:0b"


def with_key(write_rows, key, value):
    """The first rows have no tag, which JSON logs show by leaving the key out."""
    rows = list(map(json.loads, write_rows(writers.invent(20)).splitlines()))
    return write_rows(writers.invent(600, seed=1)) + writers.json_lines(
        row | {key: value} for row in rows
    )


def with_column(write_rows, name):
    header, *rows = write_rows(writers.invent(20)).splitlines()
    return "".join([f"{header},{name}\n", *(f"{row},30\n" for row in rows)])


def tagged(capture):
    time, frame = capture[24:32], capture[40:]
    frame = frame[:12] + struct.pack("!HH", 0x8100, 0xA000 | 30) + frame[12:]  # with a priority
    return capture[:24] + time + struct.pack("<II", len(frame), len(frame)) + frame


FILES = {
    "Zeek's JSON": lambda: with_key(writers.zeek_json, "vlan", 30),
    "Zeek's inner tag": lambda: with_column(writers.zeek_csv, "inner_vlan"),
    "EVE": lambda: with_key(writers.eve, "vlan", [30]),
    "EVE's two tags": lambda: with_key(writers.eve, "vlan", [100, 30]),
    "goflow2": lambda: with_key(writers.goflow2, "src_vlan", 30),
    "nfdump": lambda: with_column(writers.nfdump_csv, "svln"),
    "pmacct": lambda: with_column(writers.pmacct_csv, "VLAN"),
    "capture": lambda: tagged(writers.pcap([(0, "10.0.0.1:40000", "10.0.0.2:80", "S", b"")])),
}


@pytest.mark.parametrize("kind", FILES)
def test_the_vlan_is_read_and_exported(tmp_path, kind):
    content = FILES[kind]()
    (path := tmp_path / "in").write_bytes(content.encode() if isinstance(content, str) else content)
    flows = botsieve.read_flows(path)
    assert flows["vlan"].drop_nulls().to_list() == [30] * (1 if kind == "capture" else 20)
    flows.write_csv(tmp_path / "out.csv")
    assert botsieve.read_flows(tmp_path / "out.csv")["vlan"].equals(flows["vlan"])
    assert "vlan" not in MEASURES


def sent(vlans, **columns):
    """A flow a minute from the camera's address, each from a new port."""
    number = pl.int_range(pl.len())
    usual_columns = {
        "start": pl.from_epoch(T0 + 60 * number).cast(RECORD["start"]), "src_port": 40000 + number,
        "src_ip": pl.lit(CAMERA), "dst_ip": pl.lit("203.0.113.5"), "dst_port": 443,
    }  # fmt: skip
    given = pl.DataFrame({"vlan": vlans}).with_columns(**usual_columns | columns)
    return pl.concat([RECORD.to_frame(), given], how="diagonal_relaxed").cast(RECORD)


def keys(flows, devices=None):
    return Observer(devices or Devices()).observe(flows)["device"].to_list()


def leased(*holders):
    rows = [(CAMERA, at, mac) for at, mac in enumerate(holders)]
    return Devices().with_leases(pl.DataFrame(rows, LEASES, orient="row"))


def test_an_address_that_sends_on_two_vlans_by_turns_is_two_devices():
    flows = sent([20, 30, 20, 30, None])
    assert keys(flows) == [CAMERA, OTHER, CAMERA, OTHER, CAMERA]
    assert keys(flows, leased(*MACS)) == [CAMERA, OTHER, CAMERA, OTHER, CAMERA]
    assert keys(sent([20, 30] * 2, src_mac=pl.Series(MACS * 2))) == [*MACS, *MACS]
    assert keys(sent([20, 30] * 2, dst_ip=pl.lit(PLUG))) == [CAMERA, OTHER] * 2


ONE_DEVICE = {
    "moved": lambda: (sent([20, 20, 30, 30]), None),
    "one hardware address": lambda: (sent([20, 30] * 2, src_mac=pl.lit(MACS[0])), None),
    "one lease": lambda: (sent([20, 30] * 2), leased(MACS[0])),
    "seen again on the way out": lambda: (pl.concat([sent([20] * 3), sent([99] * 3)]), None),
    "seen after routing": lambda: (sent([20, 30] * 2, dst_ip=pl.lit("10.9.9.9")), None),
    "only answers were seen": lambda: (sent([20, 30] * 2, src_packets=pl.Series([1, 0] * 2)), None),
}


@pytest.mark.parametrize("case", ONE_DEVICE)
def test_one_device_may_show_on_two_vlans(case):
    assert len(set(keys(*ONE_DEVICE[case]()))) == 1


def test_live_traffic_is_told_apart_once_the_first_has_sent_again_and_across_restarts():
    devices, found = Devices(), []
    for flow in sent([20, 30] * 3).iter_slices(1):
        observer = Observer(Devices.from_stored(devices.to_stored()))
        found += observer.observe(flow)["device"].to_list()
        devices = observer.devices
    assert found == [CAMERA, CAMERA, CAMERA, OTHER, CAMERA, OTHER]


@pytest.mark.slow
def test_each_has_its_own_baseline_incidents_and_marks(tmp_path):
    def day(start, plugs_vlan):
        flows = botsieve.read_flows(write(tmp_path / "conn.log", usual(start)))
        vlan = pl.when(src_ip=PLUG).then(plugs_vlan).otherwise(20)
        return flows.with_columns(vlan=vlan, src_ip=pl.lit(CAMERA))

    learnt(day(T0, 30)).save(model := tmp_path / "site.botsieve")
    assert not botsieve.detect(model, day(T1, 30).reverse()).incidents
    cameras_flows = day(T1, 30).with_columns(vlan=30)
    (alert,) = botsieve.detect(model, cameras_flows, state=tmp_path / "state").incidents
    assert (alert.name, alert.address, alert.peers[0].port) == (OTHER, CAMERA, 443)
    (mark,) = botsieve.mark(alert.id, "benign", tmp_path / "state")
    assert set(mark.flows["vlan"]) == {30}
    later = cameras_flows.with_columns(pl.col("start") + pl.duration(days=1))
    assert not botsieve.detect(model, later, state=tmp_path / "state").incidents


def test_a_log_without_vlans_gains_no_column_of_its_own(tmp_path):
    (path := tmp_path / "conn.log").write_text(writers.zeek_json(writers.invent(20)))
    assert "vlan" not in "".join(botsieve.read_flows(path, features="columns").columns)

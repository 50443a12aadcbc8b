"""A device keeps its key, and so its profile, through changes of name, address and sensor."""

import ipaddress
import random
import warnings
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from monitoring.traffic import CAMERA, PLUG, T0, T1, learnt, line, usual, write, write_leases

import botsieve
from botsieve.errors import InputError
from botsieve.features.context.binding_kernel import LEARNT
from botsieve.features.context.devices import Devices
from botsieve.features.context.inventory import Inventory
from botsieve.features.context.observer import Observer
from botsieve.features.context.site_files import devices_of
from botsieve.features.site_options import SiteOptions
from botsieve.flows.record import RECORD, Traffic
from botsieve.monitoring.learning import learn_baseline
from botsieve.storage import archive

A, B, C = (f"02:00:00:00:00:0{n}" for n in "abc")
OTHER, SIX = "192.168.1.77", "fd00::20"


def sent(*senders, time=T1, port=443):
    """A flow from each address, or from each pair of an address and a hardware address."""
    pairs = [(each, None) if isinstance(each, str) else each for each in senders]
    return flows_from(*zip(*pairs, strict=True), time=time, port=port)


def flows_from(addresses, hardware, time=T1, port=443):
    given = pl.DataFrame({"src_ip": addresses, "src_mac": hardware}).with_columns(
        start=time * 10**6, dst_ip=pl.lit("203.0.113.5"), src_port=40000, dst_port=port,
        protocol=pl.lit("tcp"), state=pl.lit("SF"), src_packets=6, dst_packets=5,
    )  # fmt: skip
    return given.select(
        (pl.col(n) if n in given else pl.lit(None)).cast(t).alias(n) for n, t in RECORD.items()
    )


def keys(devices, *senders, **options):
    observer = devices if isinstance(devices, Observer) else Observer(devices)
    return observer.observe(sent(*senders, **options))["device"].to_list()


def listing(devices, **names):
    by_address = {at: name for name, listed in names.items() for at in listed.split()}
    return devices.with_inventory(Inventory(names=by_address))


def trained(tmp_path, names=None, hardware=None, released=False):
    flows = botsieve.read_flows(write(tmp_path / "clean/conn.log", usual(T0)))
    if hardware:
        flows = flows.with_columns(src_mac=pl.col("src_ip").replace_strict(hardware))
    if names:
        (tmp_path / "old.csv").write_text(names)
    detector = learnt(
        Traffic(flows) if hardware else tmp_path / "clean", devices=names and tmp_path / "old.csv"
    )
    detector.save(tmp_path / "model")
    if released:
        stored = archive.read(tmp_path / "model", "model")
        arrays = {name: a for name, a in stored.arrays.items() if "binding" not in name}
        archive.write(tmp_path / "model", "model", replace(stored, arrays=arrays))
    return botsieve.load(tmp_path / "model")


def is_camera(detector, tmp_path, address, hardware=None, **site):
    """Only the camera's own profile passes HTTPS and flags the plug's MQTT."""
    lines = [line(T1, address, "203.0.113.5", 443), line(T1 + 1, address, "203.0.113.9", 1883)]
    flows = botsieve.read_flows(write(tmp_path / "later/conn.log", lines))
    flows = flows.with_columns(src_mac=pl.lit(hardware, pl.String))
    return detector.score(Traffic(flows), **site)["malicious"].to_list() == [False, True]


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize(
    ("before", "after", "address", "hardware"),
    [
        (f"cam,{CAMERA}", f"hall camera,{CAMERA}", CAMERA, None),
        (f"cam,{CAMERA}", f"plug,{PLUG}", CAMERA, None),
        (None, f"cam,{CAMERA}", CAMERA, None),
        (f"cam,{CAMERA}", f"cam,{OTHER}", OTHER, None),
        (f"cam,{CAMERA}", f"cam,{CAMERA},{SIX}", SIX, None),
        (f"cam,{CAMERA}", f"cam,{A}", OTHER, A),
        (f"cam,{CAMERA},{A}", None, OTHER, A),
        (f"cam,{CAMERA}\nplug,{PLUG}", f"cam,{PLUG}\nplug,{CAMERA}", PLUG, None),
        (f"cam,{CAMERA}", None, CAMERA, A),
        (None, None, CAMERA, A),
    ],
)
def test_a_profile_survives(tmp_path, before, after, address, hardware, released):
    detector = trained(tmp_path, before, released=released)
    (tmp_path / "new.csv").write_text(after or "")
    assert is_camera(detector, tmp_path, address, hardware, devices=after and tmp_path / "new.csv")
    assert not is_camera(detector, tmp_path, "192.168.1.99")


def test_a_profile_survives_the_loss_of_hardware_addresses(tmp_path):
    detector = trained(tmp_path, hardware={CAMERA: A, PLUG: B})
    assert is_camera(detector, tmp_path, CAMERA) and is_camera(detector, tmp_path, OTHER, A)
    assert not is_camera(detector, tmp_path, CAMERA, C)
    assert Observer(detector.baseline.devices).observe(sent(CAMERA))["hardware"][0] == A


@pytest.mark.parametrize("renewal", [False, True])
def test_a_lease_claims_a_device_and_takes_it_along(tmp_path, renewal):
    leases = (T1 - 9, A, CAMERA, renewal), (T1 + 9, A, OTHER, False), (T1 + 99, A, PLUG, False)
    site = SiteOptions(dhcp=write_leases(tmp_path / "dhcp.log", *leases))
    observer = Observer(devices_of(site, [], trained(tmp_path).baseline.devices))
    assert keys(observer, CAMERA) == keys(observer, OTHER, time=T1 + 10) == [CAMERA]
    stranger = observer.observe(sent(CAMERA, time=T1 + 10))
    assert stranger["device"][0] != CAMERA and stranger["hardware"][0] is None
    assert keys(observer, PLUG, time=T1 + 100) == [CAMERA]


def test_who_claims_an_address():
    def after(*senders):
        return keys(Devices(), *senders)

    assert after(CAMERA, (CAMERA, A), (OTHER, A), (CAMERA, B), CAMERA) == [CAMERA] * 3 + [B] * 2
    assert after((CAMERA, A), CAMERA, (CAMERA, B)) == [A, A, B]
    assert after(CAMERA, SIX, (SIX, A), (CAMERA, A), (OTHER, A))[2:] == [SIX, CAMERA, CAMERA]
    assert after(CAMERA, PLUG, (CAMERA, C), (PLUG, C), (OTHER, C))[2:] == [CAMERA, PLUG, C]
    assert after(SIX, (SIX, A), (SIX, B), (SIX, A)) == [SIX, SIX, B, SIX]
    assert after("0.0.0.0", ("0.0.0.0", A), "0.0.0.0") == ["0.0.0.0", A, "0.0.0.0"]
    assert after(CAMERA, ("0.0.0.0", A), (CAMERA, A), (OTHER, A))[2:] == [CAMERA, CAMERA]


def test_a_probe_from_outside_binds_nothing():
    probe = sent("198.51.100.1").with_columns(dst_ip=pl.lit(CAMERA), state=pl.lit("S0"))
    (observer := Observer(Devices())).observe(probe)
    assert keys(observer, (CAMERA, A)) == [A]


def test_names_are_those_of_the_current_list():
    keys(observer := Observer(listing(Devices(), cam=CAMERA)), CAMERA)
    renamed = listing(observer.devices, hall=CAMERA)
    assert renamed.naming.name_of("cam", CAMERA) == renamed.naming.name_of("cam", None) == "hall"
    assert [renamed.naming.identifier_of("cam", CAMERA, mac) for mac in (None, A)] == ["hall", A]
    assert renamed.naming.listed == {"cam"}
    dropped = listing(renamed)
    assert [dropped.naming.name_of("cam", CAMERA, mac) for mac in (None, A)] == [CAMERA, A]
    assert not dropped.naming.listed

    reused = Observer(listing(renamed, hall=CAMERA, cam=PLUG))
    seen = reused.observe(sent(CAMERA, PLUG))
    assert seen["device"].n_unique() == 2
    for wanted, address in (("cam", PLUG), ("Hall", CAMERA), (CAMERA, CAMERA)):
        assert seen.filter(reused.devices.naming.is_called([wanted]))["address"].to_list() == [
            address
        ]


def test_an_address_that_a_name_has_left_is_another_device():
    keys(observer := Observer(Devices()), CAMERA)
    moved = listing(listing(observer.devices, cam=CAMERA), cam=OTHER)
    here, there = keys(moved, CAMERA, OTHER)
    assert there == CAMERA != here and moved.naming.name_of(here, CAMERA) == CAMERA


def test_a_later_baseline_is_found_through_the_alias(tmp_path):
    keys(observer := Observer(Devices()), CAMERA)
    baseline = trained(tmp_path, hardware={CAMERA: A, PLUG: B}).baseline
    devices = devices_of(SiteOptions(), None, observer.devices.adopting(baseline.devices))
    flows = sent(CAMERA, (OTHER, A), PLUG, port=1883)
    seen = Observer(devices).observe(flows)
    assert seen.select("device", "alias").rows() == [(CAMERA, A), (CAMERA, A), (B, None)]
    assert baseline.assess(Traffic(flows), seen).predicted.tolist() == [1, 1, 0]
    assert (
        baseline.standing(CAMERA, A, False) == "own" and baseline.habit(CAMERA, A, False, 443).own
    )


def test_a_state_without_bindings_keeps_its_keys(tmp_path):
    baseline = trained(tmp_path, f"plug,{PLUG}", released=True).baseline
    leases = pl.DataFrame({"address": [CAMERA], "since": [0], "hardware": [A]})
    saved = Devices(Inventory(names={PLUG: "socket"}), leases)
    seen = Observer(saved.adopting(baseline.devices)).observe(sent(CAMERA, PLUG))
    assert seen.select("device", "alias").rows() == [(A, CAMERA), ("socket", "plug")]


def test_adopting_the_same_baseline_again_changes_nothing(tmp_path):
    learnt_devices = trained(tmp_path).baseline.devices
    observer = Observer(Devices().adopting(learnt_devices))
    senders = (CAMERA, A), (PLUG, B), (PLUG, A), (CAMERA, C), OTHER
    expected = keys(observer, *senders)
    again = observer.devices.adopting(learnt_devices)
    assert keys(again, *senders) == expected and not again.aliases


@pytest.mark.parametrize("seed", range(3))
def test_neither_batches_nor_restarts_change_a_key(seed):
    rng, n = np.random.default_rng(seed), 300_000 if seed == 0 else 2000
    addresses = [f"10.{i >> 16}.{i >> 8 & 255}.{i & 255}" for i in rng.integers(1, n // 3, n)]
    hardware = [f"02:00:{i:012x}" if i % 2 else None for i in rng.integers(0, n // 9, n)]
    flows = flows_from(addresses, hardware)
    whole, devices, pieces = Observer(Devices()).observe(flows), Devices(), []
    for piece in flows.iter_slices(n // 7):
        pieces.append((observer := Observer(devices)).observe(piece))
        devices = Devices.from_stored(observer.devices.to_stored())
    assert pl.concat(pieces).select("device", "hardware").equals(whole["device", "hardware"])


def test_a_flood_of_addresses_displaces_no_known_device(tmp_path):
    observer = Observer(listing(trained(tmp_path).baseline.devices, nas=OTHER))
    assert keys(observer, (CAMERA, A), OTHER) == [CAMERA, "nas"]
    spoofed = range(1, 400_000)
    addresses = [f"10.{i >> 16}.{i >> 8 & 255}.{i & 255}" for i in spoofed]
    observer.observe(flows_from(addresses, [f"06:{i:010x}" if i % 2 else None for i in spoofed]))
    assert len(observer.devices.bindings) <= LEARNT + 3
    assert keys(observer, ("192.168.1.5", A), (PLUG, B), (OTHER, C)) == [CAMERA, PLUG, "nas"]


def temporary(rng):
    return str(ipaddress.ip_address(0xFD00_0000_0001 << 80 | rng.getrandbits(64)))


def test_only_addresses_that_look_random_share_their_prefix():
    fixed = "fd00::1", "fd00::1:2f3a", "fd00::211:22ff:fe33:4455", "fe80::9c1d:52aa:7e01:b3c4"
    assert keys(Devices(), *fixed) == list(fixed)
    random_ids = [f"{net}:9c1d:52aa:7e01:b3c4" for net in ("2001:db8:1:0", "fd00:0:0:7")]
    assert keys(Devices(), *random_ids) == ["2001:db8:1::/64", "fd00:0:0:7::/64"]
    assert keys(Devices(), (random_ids[0], A), random_ids[0]) == [A, A]
    assert keys(listing(Devices(), cam=random_ids[1]), random_ids[1]) == ["cam"]


def test_temporary_addresses_share_a_profile_and_a_stable_one_keeps_its_own(tmp_path):
    rng = random.Random(1)
    stable, changing = temporary(rng), [temporary(rng) for _ in range(100)]
    lines = [line(T0 + 200 * n, changing[n // 4], "2001:db8::5", 8883) for n in range(400)]
    with warnings.catch_warnings(action="ignore"):
        result = learn_baseline(write(tmp_path / "a.log", usual(T0, camera=stable), lines))
    flows = {row["name"]: row["flows"] for row in result.devices}
    assert flows == {"fd00:0:1::/64": 544, stable: 144, PLUG: 144}
    detector = botsieve.Detector([result.baseline])
    later = [line(T1, at, "2001:db8::5", 8883) for at in (temporary(rng), stable)]
    verdicts = [detector.score(write(tmp_path / "b.log", [each]))["malicious"][0] for each in later]
    assert verdicts == [False, True]


@pytest.mark.parametrize("damage", [lambda a: a + 1000, lambda a: a[:, 1:], lambda a: a * 0])
def test_damaged_bindings_are_refused(tmp_path, damage):
    trained(tmp_path)
    stored = archive.read(tmp_path / "model", "model")
    stored.arrays["baseline/bindings"] = damage(stored.arrays["baseline/bindings"])
    with pytest.raises(InputError, match="damaged"):
        botsieve.Detector.from_bytes(archive.pack("model", stored), "m")


def test_no_flows_and_flows_without_addresses_have_no_device():
    observer = Observer(listing(Devices(), cam=CAMERA))
    assert observer.observe(sent(CAMERA).clear()).is_empty()
    nameless = sent(CAMERA).with_columns(src_ip=pl.lit(None, pl.String))
    assert observer.observe(nameless)["device"].to_list() == [None]

"""What training leaves out as an attack, and that detection then flags it."""

import random
import re

import polars as pl
import pytest
from monitoring.traffic import CAMERA, PLUG, T0, beacon, line, probe, sweep, usual, write

import botsieve
from botsieve.detector.baseline import senders
from botsieve.features.site_options import SiteOptions
from botsieve.flows.record import Traffic
from botsieve.monitoring import learning
from botsieve.monitoring.learning import learn_baseline

pytestmark = pytest.mark.filterwarnings("ignore::botsieve.errors.InputWarning")

VICTIM = "198.51.100.7"


def replayed(result, traffic):
    """Whether each flow is flagged, by a baseline that has been through its file."""
    stored = botsieve.Detector([result.baseline]).to_bytes()
    return botsieve.Detector.from_bytes(stored, "m").score(traffic)["malicious"]


def with_clean_day(tmp_path, lines, **changes):
    clean, odd = (botsieve.read_flows(write(tmp_path / "a", each)) for each in (usual(T0), lines))
    odd = odd.with_columns(pl.lit(v, odd.schema[k]).alias(k) for k, v in changes.items())
    return Traffic(pl.concat([clean, odd]))


@pytest.mark.parametrize(
    ("target", "protocol", "state", "received"),
    [
        (VICTIM, "tcp", "OTH", (0, 0)),
        (VICTIM, "tcp", "RSTO", (1, 40)),
        (VICTIM, "tcp", "SF", (5, 900)),
        (VICTIM, "udp", "SF", (1, 60)),
        (VICTIM, "icmp", "OTH", (1, 60)),
        (PLUG, "tcp", "OTH", (0, 0)),
        ("192.168.1.255", "udp", "S0", (0, 0)),
    ],
)
def test_a_flood_of_flows_is_left_out_in_any_state(tmp_path, target, protocol, state, received):
    shape = protocol, state, (1, 40), received
    flood = [line(T0 + 900 + n / 100, CAMERA, target, 80, *shape) for n in range(1500)]
    result = learn_baseline(traffic := with_clean_day(tmp_path, flood))
    assert result.left_out == len(flood) and "flows in a minute" in result.suspicions[0]
    assert replayed(result, traffic).to_list() == [False] * 288 + [True] * len(flood)


@pytest.mark.parametrize(
    ("target", "protocol", "state", "sent", "received", "seconds", "flood"),
    [
        (VICTIM, "tcp", "OTH", (50_000, 40), (0, 0), 60, True),
        (VICTIM, "tcp", "RSTR", (90_000, 40), (90_000, 40), 60, True),
        (VICTIM, "tcp", "S0", (5000, 40), (0, 0), 5, True),
        (VICTIM, "udp", "SF", (90_000, 1400), (3, 60), 60, True),
        (VICTIM, "icmp", "OTH", (20_000, 1000), (20_000, 1000), 60, True),
        (PLUG, "tcp", "OTH", (50_000, 40), (0, 0), 60, True),
        (PLUG, "udp", "S0", (900_000, 1400), (0, 0), 60, True),
        (VICTIM, "tcp", "SF", (90_000, 52), (180_000, 1500), 20, False),  # a download
        (VICTIM, "tcp", "SF", (180_000, 1500), (20_000, 52), 20, False),  # an upload
        (VICTIM, "udp", "SF", (400_000, 90), (400_000, 90), 8000, False),  # a call
        (PLUG, "udp", "S0", (900_000, 1400), (0, 0), 1800, False),  # video to a recorder
        (VICTIM, "icmp", "OTH", (80_000, 84), (80_000, 84), 80_000, False),  # a ping each second
    ],
)
def test_a_flood_in_one_flow(tmp_path, target, protocol, state, sent, received, seconds, flood):
    counts = ((packets, packets * size) for packets, size in (sent, received))
    lines = [line(T0 + 900, CAMERA, target, 8000, protocol, state, *counts)]
    result = learn_baseline(traffic := with_clean_day(tmp_path, lines, duration=seconds))
    assert result.left_out == len(result.suspicions) == replayed(result, traffic).sum() == flood


def test_a_busy_resolver_is_no_flood(tmp_path):
    lookups = [line(T0 + n / 30, PLUG, VICTIM, 53, "udp") for n in range(3000)]
    assert not learn_baseline(with_clean_day(tmp_path, lookups)).suspicions


@pytest.mark.parametrize("seed", range(12))
def test_whatever_is_left_out_is_flagged(tmp_path, seed):
    """Also where high ports are pooled, and where the site-wide profile has the same service."""
    rng = random.Random(seed)
    bot = rng.choice([CAMERA, "192.168.1.99", "fd00::9c1d:52aa:7e01:b3c4"])
    ports = rng.choice([[23], [8080], [23, 2323, 8080], range(2000, 30_000)])
    hosts = [f"100.1.{n // 250}.{n % 250}" for n in range(rng.randrange(200, 400))]
    attack = [probe(T0 + n / 10, bot, host, rng.choice(ports)) for n, host in enumerate(hosts)]
    cover = [probe(T0 + 700 * n, PLUG, "192.168.1.1", rng.choice(ports)) for n in range(9)] + [
        line(T0 + 700 * n, bot, VICTIM, 40_000 + n, "tcp", "OTH", (1, 40), (0, 0))
        for n in range(rng.choice([0, 20, 100]))
    ]
    traffic = with_clean_day(tmp_path, attack + cover)
    nat = rng.choice([(), (), bot])
    result = learn_baseline(traffic, site=SiteOptions(nat=nat))
    flagged = traffic.flows.filter(replayed(result, traffic))
    assert result.left_out == len(attack) and set(flagged["dst_ip"]) >= set(hosts)
    assert re.findall(r"(\d+) hosts", " ".join(result.suspicions)) == [str(len(hosts))]


def test_an_update_can_take_back_what_was_left_out(tmp_path):
    result = learn_baseline(write(tmp_path / "a.log", usual(T0), sweep(T0)))
    few = write(tmp_path / "b.log", usual(T0), beacon(T0, count=3, port=23))
    updated = result.baseline.with_profiles(learn_baseline(few).baseline.profiles)
    assert botsieve.Detector([result.baseline]).score(few)["malicious"].sum() == 3
    assert not botsieve.Detector([updated]).score(few)["malicious"].any()


def test_a_real_flood_of_stray_packets_is_left_out(shared):
    flows = botsieve.read_flows(next((shared / "data/iot-23").glob("*Capture-34-1/*.*")))
    traffic = Traffic(flows.with_columns(label=pl.lit(None, pl.String)))
    result = learn_baseline(traffic)
    assert any(re.search("Flood.* on port 80", words) for words in result.suspicions)
    assert replayed(result, traffic).filter(flows["label"] == "ddos").all()


def test_a_real_scan_is_counted_truly_and_flagged(shared):
    flows = botsieve.read_flows(shared / "data/stratosphere/iot-scan.pcap.zst")
    result = learn_baseline(Traffic(flows))
    flagged = flows.filter(replayed(result, Traffic(flows)))
    assert flagged.height == result.left_out
    unanswered = flows.filter(pl.col("state").is_in(["S0", "REJ"]))
    scanned = set(unanswered.filter(protocol="tcp")["dst_ip"])
    # The bot also calls others of its kind over UDP, a few of them on low ports, as a scan would.
    doubtful = set(unanswered.filter(pl.col("dst_port").is_between(100, 1023))["dst_ip"])
    said = int(re.search(r"(\d+) hosts", result.suspicions[0])[1])
    assert scanned <= set(flagged["dst_ip"]) and len(scanned) <= said <= len(scanned | doubtful)


@pytest.mark.parametrize("temporary", [False, True])
def test_a_crowd_of_senders_displaces_no_device(tmp_path, monkeypatch, temporary):
    def stranger(number):
        drawn = random.Random(number).getrandbits(64).to_bytes(8).hex(":", 2)
        return f"fd00:1::{drawn}" if temporary else f"10.1.{number // 250}.{number % 250 + 1}"

    monkeypatch.setattr(senders, "MAX_SENDERS", 40)
    crowd = [line(T0 + 80 * n + 5, stranger(n), "203.0.113.7", 443) for n in range(1000)]
    flows = botsieve.read_flows(write(tmp_path / "a", [*usual(T0), *crowd]))
    monkeypatch.setattr(learning, "merged", lambda _: map(Traffic, flows.iter_slices(200)))
    learnt = learn_baseline(Traffic(flows))
    own = {row["device"]: row["flows"] for row in learnt.devices if row["baseline"] == "own"}
    assert own == {CAMERA: 144, PLUG: 144} | (
        {"fd00:1::/64": own.get("fd00:1::/64")} if temporary else {}
    )
    assert len(learnt.baseline.known) <= 40 and len(learnt.baseline.peers.devices) <= 40
    assert learnt.flows + learnt.left_out == flows.height

"""No flood, allow rule, mark, other incident or odd time may cost the alert for another threat."""

import random

import pytest
from monitoring.traffic import (
    CAMERA,
    DAY,
    PLUG,
    T1,
    beacon,
    line,
    naming,
    probe,
    spoofed,
    sweep,
    upload,
    usual,
    write,
    write_in_order,
    write_leases,
)

import botsieve
from botsieve.flows.record import Traffic
from botsieve.monitoring.incidents import tallies

C2, HOUR = "198.51.100.7", 3600
SCANS_ALLOWED = f'[[allow]]\ndevice = "{CAMERA}"\nbehaviour = ["port-scan", "host-scan"]\n'


@pytest.fixture
def run(model, tmp_path):
    def detect(*parts, allow=None, ordered=False, **options):
        log = tmp_path / f"{len(list(tmp_path.glob('*.log')))}.log"
        (write_in_order if ordered else write)(log, *parts)
        if allow is not None:
            (rules := tmp_path / "allow.toml").write_text(allow)
            options["allow"] = rules
        return botsieve.detect(model, log, **options)

    return detect


def block_scan(start, hosts=100, ports=(22, 23, 80, 445, 8080), host_major=True, tries=1, gap=0.1):
    pairs = [(host, port) for host in range(hosts) for port in ports]
    pairs = pairs if host_major else sorted(pairs, key=lambda pair: pair[::-1])
    return [
        probe(start + n * gap + k / 100, CAMERA, f"192.168.2.{host}", port)
        for n, (host, port) in enumerate(pairs)
        for k in range(tries)
    ]


def scatter(start, count=3000):
    rng = random.Random(count)
    ends = ((f"100.{rng.randrange(64)}.{n % 250}.9", rng.randrange(1, 65536)) for n in range(count))
    return [probe(start + n / 20, CAMERA, *end) for n, end in enumerate(ends)]


FLOODS = {
    "spoofed, to many hosts": lambda at: spoofed(at, 1100),
    "spoofed, to one host": lambda at: spoofed(at, 3000, 1, lambda _: "198.18.0.1", 80),
    "spoofed, slowly": lambda at: spoofed(at, 300, gap=45),
    "more addresses than the table holds": lambda at: spoofed(at, 25_000, 1, gap=0.001),
    "answered, from many addresses": lambda at: [
        line(at + n / 100, f"10.0.{n // 1250}.{n // 5 % 250}", "198.18.0.1", 9) for n in range(5000)
    ],
    "from outside": lambda at: [
        probe(at + n / 100, f"100.2.{n // 1250}.{n // 5 % 250}", CAMERA, 80) for n in range(5000)
    ],
    "a sweep": lambda at: sweep(at, hosts=5000),
    "hosts and ports, by host": block_scan,
    "hosts and ports, by port": lambda at: block_scan(at, 40, range(1, 60), host_major=False),
    "with retries": lambda at: block_scan(at, tries=6),
    "at random": scatter,
}


@pytest.mark.parametrize("flood", FLOODS)
def test_a_flood_is_a_few_alerts_and_hides_nothing_before_during_or_after_it(run, flood):
    at = T1 + HOUR
    calls = [line(at - 600 + 300 * n + 1, PLUG, C2, 6667) for n in range(5)]  # just enough
    later = [probe(at + 5 * HOUR + n, CAMERA, f"198.51.100.{n}", 2323) for n in range(200)]
    found = run(FLOODS[flood](at), calls, later, beacon(at + 1, port=23, every=5))
    assert [alert.flows for alert in naming(found.incidents, PLUG, C2)] == [5]
    assert (23, 8) in {(a.peers[0].port, a.flows) for a in naming(found.incidents, CAMERA, C2)}
    assert (CAMERA, "host-scan", 200) in {(a.name, a.behaviour, a.flows) for a in found.incidents}
    # A slow one's first few targets are incidents before there is a crowd to see.
    others = 1 + 5 * (flood == "spoofed, slowly")
    assert len(found.incidents) <= 3 + others and len(found.notices) <= 1


def test_a_contact_outlasts_a_scan_that_overruns_the_table(run):
    hosts = 2 * tallies.SIZE
    scan = [
        probe(T1 + n / 100, CAMERA, f"100.{n >> 16}.{n >> 8 & 255}.{n & 255}", 23)
        for n in range(hosts)
    ]
    failing = [probe(T1 - 1 + n * hosts / 400, CAMERA, C2, 6667) for n in range(5)]
    found = run(scan, failing).incidents
    assert [(a.behaviour, a.flows) for a in found] == [("host-scan", hosts), ("new-service", 5)]


def test_a_newcomer_that_attacks_amid_spoofing_is_named(run):
    real = "192.168.1.77"
    found = run(spoofed(T1, 1100), sweep(T1 + 2, real), beacon(T1 + 3, "192.168.1.78"))
    assert {(a.name, a.behaviour) for a in found.incidents} == {
        ("(many sources)", "flood"), (real, "host-scan"), ("192.168.1.78", "new-service"),
    }  # fmt: skip


@pytest.mark.parametrize(
    ("attack", "peer", "behaviour"),
    [
        (lambda at: [upload(at, 500, port=22)], C2, "upload"),
        (lambda at: [upload(at, 500, target="192.168.2.7", port=22)], "192.168.2.7", "upload"),
        (lambda at: beacon(at, port=23, every=2), C2, "new-service"),
        (
            lambda at: [line(at + n, CAMERA, "192.168.2.7", 23) for n in range(9)],
            "192.168.2.7",
            "new-service",
        ),
        (
            lambda at: [probe(at + n / 50, CAMERA, "192.168.2.7", 80) for n in range(900)],
            "192.168.2.7",
            "flood",
        ),
    ],
    ids=["upload", "upload to a target", "channel", "login to a target", "flood of a target"],
)
@pytest.mark.parametrize("delay", [10, 5000])
def test_an_allowed_scan_covers_the_scan_alone(run, attack, peer, behaviour, delay):
    found = run(block_scan(T1), attack(T1 + delay), allow=SCANS_ALLOWED).incidents
    assert [alert.behaviour for alert in found] == [behaviour] and naming(found, CAMERA, peer)


def test_an_allowed_scan_stays_silent_when_it_is_repeated(run):
    found = run(*(block_scan(T1 + HOUR * n) for n in range(12)), allow=SCANS_ALLOWED)
    assert found.flagged == 6000 and not found.incidents


def test_a_rule_for_one_port_or_network_covers_no_other_in_the_same_scan(run):
    for condition in "port = 22", 'network = "192.168.2.0/26"':
        (alert,) = run(block_scan(T1), allow=SCANS_ALLOWED + condition).incidents
        assert alert.flows == (400 if "port" in condition else 180)


def test_an_allowed_flood_is_still_an_upload(run):
    flood = [probe(T1 + n / 50, CAMERA, C2, 80) for n in range(900)]
    found = run(flood, [upload(T1 + 99, 300, port=80)], allow='[[allow]]\nbehaviour = "flood"')
    assert [alert.behaviour for alert in found.incidents] == ["upload"]


def test_a_rule_that_is_added_and_removed_silences_an_open_incident_meanwhile(run, tmp_path):
    state = tmp_path / "state"
    (before,) = run(sweep(T1), state=state).incidents
    assert not run(usual(T1 + HOUR, minutes=10), allow=SCANS_ALLOWED, state=state).incidents
    assert not botsieve.incidents(state) and botsieve.incidents(state, silenced=True)
    (after,) = run(usual(T1 + 2 * HOUR, minutes=10), state=state).incidents
    assert after.id == before.id


@pytest.mark.parametrize("megabytes", [0.2, 5, 90])
@pytest.mark.parametrize("peer", [C2, "203.0.113.5"], ids=["to a new peer", "to the usual one"])
def test_ordinary_traffic_does_not_wash_out_an_upload(run, megabytes, peer):
    if megabytes < 1 and peer != C2:
        megabytes = 1.1  # smaller odd flows to the usual peer are weighed against the ordinary ones
    busy = [line(T1 + 5 * n, CAMERA, "203.0.113.5", 443) for n in range(6000)]
    leak = [upload(T1 + 1 + 600 * n, megabytes, target=peer) for n in range(50)]
    (alert,) = run(busy, leak).incidents
    assert (alert.flows, alert.peers[0].address) == (50, peer)
    assert (alert.behaviour == "upload") == (megabytes >= 5)


def test_uploads_add_up_across_peers(run):
    leak = [upload(T1 + 600 * n, 30, target=f"198.51.100.{n}") for n in range(40)]
    (alert,) = run(usual(T1), leak).incidents
    assert (alert.behaviour, alert.flows, alert.hosts) == ("upload", 40, 40)


def test_the_samples_are_the_flows_that_made_the_incident(run, tmp_path):
    refused = [probe(T1 + n, CAMERA, C2, 22) for n in range(3)]
    (alert,) = run(refused, [upload(T1 + 9, 700, port=22)]).incidents
    assert alert.samples[0].bytes_sent == 700_000_000
    assert alert.to_json()["peers"] == [
        {"address": C2, "name": None, "port": 22, "flows": 4, "bytes": 710_000_120}
        | {"asn": None, "owner": None}
    ]


@pytest.mark.parametrize("hours", [2, 20, 26, 100])
def test_one_long_connection_is_an_incident_and_closes_no_other(run, tmp_path, hours):
    now, state, sent = T1 + 5 * DAY, tmp_path / "state", []
    (first,) = run(usual(now, minutes=60), beacon(now, PLUG), state=state).incidents
    began = now + HOUR - hours * HOUR
    long = line(began, CAMERA, C2, 23, sent=(900, 50_000), lasting=hours * HOUR)
    found = run([long], state=state, on_alert=sent.append).incidents
    assert {(a.id == first.id, a.status) for a in found} == {(True, "update"), (False, "new")}
    assert [(a.first.timestamp(), a.last.timestamp()) for a in sent] == [(began, now + HOUR)]
    assert f" in {hours} hours" in sent[0].reason or hours == 100


def test_sessions_of_over_a_day_are_one_incident(run):
    span = 26 * HOUR
    sessions = [
        (T1 + span * (n + 1), line(T1 + span * n, CAMERA, C2, 6667, lasting=span - 5))
        for n in range(10)
    ]
    ordinary = [(float(each.split()[0]), each) for each in usual(T1, minutes=260 * 60)]
    (alert,) = run([each for _, each in sorted(sessions + ordinary)], ordered=True).incidents
    assert (alert.status, alert.flows) == ("new", 10)


@pytest.mark.parametrize("wild", [1, T1 - 400 * DAY, T1 + 2 * DAY, T1 + 400 * DAY, 4e9])
@pytest.mark.parametrize("flagged", [False, True])
def test_a_wild_time_changes_nothing(run, tmp_path, wild, flagged):
    state = tmp_path / "state"
    (before,) = run(beacon(T1), beacon(T1, PLUG, 4), state=state).incidents
    odd = beacon(wild, count=1) if flagged else usual(int(wild), minutes=10)
    (same,) = run(odd, state=state).incidents
    assert (same.id, same.status, same.first, same.last) == (
        before.id,
        "update",
        before.first,
        before.last,
    )
    after = run(beacon(T1 + HOUR), beacon(T1 + HOUR, PLUG, 1), state=state).incidents
    assert [(a.id == before.id, a.flows) for a in after] == [(True, 16 + flagged), (False, 5)]


def test_daily_files_give_the_same_incidents_in_any_order(model, tmp_path):
    days = [
        write(
            tmp_path / f"{n}.log", usual(T1 + n * DAY), beacon(T1 + n * DAY + (20 - 4 * n) * HOUR)
        )
        for n in range(4)
    ]
    forward, backward = (botsieve.detect(model, logs).incidents for logs in (days, days[::-1]))
    assert [(a.flows, a.first, a.last) for a in forward] == [
        (a.flows, a.first, a.last) for a in backward
    ]
    assert len(forward) == 1


@pytest.mark.parametrize("services", [16, 60, 300])
@pytest.mark.parametrize("one_peer", [True, False])
def test_however_many_odd_services_came_before_the_next_is_named(run, services, one_peer):
    odd = [
        line(
            T1 + 100 * n + 10 * k,
            CAMERA,
            C2 if one_peer else f"100.3.{n // 250}.{n % 250}",
            5000 + n,
        )
        for n in range(services)
        for k in range(6)
    ]
    found = run(odd, beacon(T1 + 100 * services + HOUR)).incidents
    assert [a.flows for a in found if a.peers[0].port == 6667 and a.ports == 1] == [8]


def test_a_marked_scan_and_an_updated_baseline_excuse_no_upload(model, run, tmp_path):
    state = tmp_path / "state"
    empty = {"sent": (4, 160), "received": (3, 120)}
    handshakes = [line(T1 + n / 4, CAMERA, f"100.4.0.{n}", 443, **empty) for n in range(120)]
    scan, leak = run(usual(T1), handshakes, [upload(T1 + 900, 17_000)], state=state).incidents
    assert (scan.behaviour, leak.behaviour, leak.peers[0].address) == ("host-scan", "upload", C2)
    botsieve.mark([scan.id, leak.id], "benign", state)
    botsieve.update_baseline(model, state)
    again = upload(T1 + DAY, 17_000), upload(T1 + DAY + 900, 17_000, target="198.51.100.8")
    assert [a.peers[0].address for a in run(again, state=state).incidents] == ["198.51.100.8"]


def test_a_marked_sweep_excuses_no_channel_that_looks_like_one_of_its_probes(run, tmp_path):
    state = tmp_path / "state"
    botsieve.mark(run(sweep(T1), state=state).incidents[0].id, "benign", state)
    calls = [probe(T1 + DAY + 20 * n, CAMERA, C2, 23) for n in range(8)]
    found = run(sweep(T1 + DAY), calls, state=state).incidents
    assert [(a.flows, a.peers[0].address) for a in found] == [(8, C2)]


def test_a_channel_that_left_a_scan_is_no_part_of_its_mark(run, tmp_path):
    state, calls = tmp_path / "state", beacon(T1 + 1, port=23)
    run(sweep(T1, hosts=100), calls[:2], state=state)
    scan, channel = run(calls[2:], state=state).incidents
    assert (scan.flows, channel.flows, naming([scan], CAMERA, C2)) == (100, 8, [])
    assert C2 not in botsieve.mark(scan.id, "benign", state)[0].flows["dst_ip"]


@pytest.mark.parametrize("port", [1900, 5353, 9999])
def test_a_slow_one_way_stream_is_no_flood(run, port):
    target = {1900: "239.255.255.250", 5353: "224.0.0.251", 9999: C2}[port]
    slow, fast = (
        line(T1, CAMERA, target, port, "udp", "S0", (8124, 10**6 // 2), (0, 0), seconds)
        for seconds in (70_000, 20)
    )
    assert [a.behaviour for a in run([slow]).incidents] == ["new-service"] * (target == C2)
    assert [a.behaviour for a in run([fast]).incidents] == ["flood"]


@pytest.mark.parametrize(
    ("address", "name"),
    [
        (
            lambda n: f"fd00::{random.Random(n).getrandbits(16):x}:9c1e:77a3:{n + 4096:x}",
            "fd00::/64",
        ),
        (lambda n: f"fd00::{n + 1:x}", "(many sources)"),
        (lambda n: f"192.168.9.{n}", "(many sources)"),
    ],
    ids=["temporary", "numbered", "IPv4"],
)
def test_a_sender_that_keeps_changing_its_address_is_an_incident(run, address, name):
    peer = "2001:db8::66" if ":" in address(0) else C2
    found = run([line(T1 + 30 * n, address(n // 4), peer, 6667) for n in range(400)])
    assert [(a.name, a.flows, a.peers[0].address) for a in found.incidents] == [(name, 400, peer)]
    assert len(found.notices) <= 10


def test_an_incident_follows_its_device_through_a_new_name_and_address(run, tmp_path):
    state, mac, (names, dhcp) = (
        tmp_path / "state",
        "02:00:00:00:00:0a",
        (tmp_path / n for n in ("names", "dhcp")),
    )
    names.write_text(f"cam,{CAMERA}\n")
    (first,) = run(beacon(T1), state=state, devices=names).incidents
    names.write_text(f"hall camera,{mac}\n")
    write_leases(dhcp, (T1 + 3000, mac, CAMERA, True), (T1 + 9000, mac, "192.168.1.99", False))
    later = beacon(T1 + 4000), beacon(T1 + 10_000, "192.168.1.99")
    found = run(*later, state=state, devices=names, dhcp=dhcp)
    assert [(a.id, a.name, a.address, a.flows) for a in found.incidents] == [
        (first.id, "hall camera", "192.168.1.99", 24)
    ]
    assert [(d.name, d.baseline) for d in found.devices] == [("hall camera", "own")]


@pytest.mark.parametrize(
    "flows",
    [
        [line(T1 + 10 * n, CAMERA, f"100.6.{n // 250}.{n % 250}", 2000 + n) for n in range(999)],
        [probe(T1 + 45 * n, CAMERA, f"100.6.0.{n}", 2000 + n) for n in range(200)],
        [line(T1 + n, CAMERA, C2, 1000 + n % 14) for n in range(56)],
        [line(T1 + 10 * n, CAMERA, f"100.6.0.{n % 4}", 6667) for n in range(16)],
    ],
    ids=["peer to peer", "slow probes", "a few ports", "a few peers"],
)
def test_flows_that_are_spread_thinly_still_add_up_on_a_busy_device(run, flows):
    busy = [line(T1 + 2 * n, CAMERA, "203.0.113.5", 443) for n in range(5000)]
    assert [alert.flows for alert in run(flows, busy).incidents] == [len(flows)]


@pytest.mark.parametrize(
    "step",
    [
        lambda at, n: [probe(at + k, CAMERA, f"100.6.0.{n}", 23) for k in range(5)],
        lambda at, n: [probe(at + k, CAMERA, f"100.6.0.{n}", 2000 + n) for k in range(5)],
        lambda at, n: [line(at + 3 * k, CAMERA, f"100.6.0.{n}", 23) for k in range(20)],
        lambda at, n: [line(at + k, f"100.6.0.{n}", CAMERA, 22) for k in range(6)],
        lambda at, n: [
            probe(at + k / 99, f"100.6.0.{n}", f"192.168.1.{k}", 1000 + n) for k in range(50)
        ],
    ],
    ids=["one port", "host and port", "logins", "logins from outside", "sweeps from outside"],
)
def test_a_slow_scan_is_no_storm_and_what_follows_it_is_named(run, step):
    after = [probe(T1 + 7 * HOUR + n, CAMERA, C2, 23) for n in range(20)]
    found = run(*(step(T1 + 90 * n, n) for n in range(200)), after).incidents
    assert len(found) <= 15 and [a.flows for a in naming(found, CAMERA, C2)] == [20]


@pytest.mark.parametrize("wild", [9, T1 + 400 * DAY])
@pytest.mark.parametrize("count", [3, 40])
def test_a_run_of_wild_times_changes_nothing(run, wild, count):
    calls, odd = (
        beacon(T1, count=6),
        [line(wild + 300 * n, PLUG, "203.0.113.9", 1883) for n in range(count)],
    )
    (alert,) = run(calls[:3], odd, calls[3:], usual(T1 + HOUR, minutes=300), ordered=True).incidents
    assert (alert.status, alert.flows) == ("new", 6)


def test_new_devices_with_ordinary_traffic_are_never_taken_for_spoofing(run):
    bots = [f"192.168.1.{100 + n}" for n in range(12)]
    ordinary = (usual(T1, camera=bot, minutes=30) for bot in bots)
    found = run(*ordinary, *(sweep(T1 + 2000, bot, 50) for bot in bots)).incidents
    assert sorted(alert.name for alert in found) == bots


def test_a_mark_covers_spoofed_senders_to_come_but_no_known_device_nor_the_internet(run, tmp_path):
    def flood(at, source=None):
        return [
            probe(at + n / 99, source or f"10.{at % 7}.{n // 1250}.{n // 5 % 250}", C2, 80)
            for n in range(3000)
        ]

    state = tmp_path / "state"
    inventory = [probe(T1 + n / 10, CAMERA, f"192.168.2.{n}", 23) for n in range(250)]
    botsieve.mark([a.id for a in run(flood(T1), inventory, state=state).incidents], "benign", state)
    later = flood(T1 + DAY), flood(T1 + DAY + 99, PLUG)[:8], sweep(T1 + DAY, hosts=250)
    assert {(a.name, a.flows) for a in run(*later, state=state).incidents} == {
        (PLUG, 8),
        (CAMERA, 250),
    }


@pytest.mark.parametrize("seed", range(3))
def test_a_week_that_is_logged_hour_by_hour_in_no_order_splits_no_incident(run, seed):
    """As a sensor does that writes out its table of flows as it stops."""
    calls = iter(beacon(T1 + 3 * DAY, count=200, every=2))
    hours = [usual(T1 + HOUR * n, minutes=120) for n in range(7 * 24)]
    random.Random(seed).shuffle(hours)
    lines = [
        *usual(T1 + 7 * DAY, minutes=120),
        *(each for hour in hours for each in (*hour, next(calls))),
    ]
    assert [alert.flows for alert in run(lines, ordered=True).incidents] == [168]


def test_a_scan_takes_in_no_stray_of_the_days_around_it(run):
    strays = [line(T1 + 9 * HOUR * n, CAMERA, C2, 7000 + n) for n in range(8)]
    (alert,) = run(strays, scatter(T1 + DAY + HOUR, 500)).incidents
    assert alert.flows == 500 and not naming([alert], CAMERA, C2)


ATTACKS = [
    lambda at, source: (beacon(at, source, 6, 6667, 200), C2),
    lambda at, source: (beacon(at, source, 6, 23, 30), C2),
    lambda at, source: ([probe(at + 120 * n, source, C2, 4444) for n in range(6)], C2),
    lambda at, source: ([upload(at + 600 * n, 40, source) for n in range(4)], C2),
    lambda at, source: ([upload(at, 200, source, "192.168.2.7", 445)], "192.168.2.7"),
    lambda at, source: ([line(at, source, C2, 23, lasting=3 * HOUR)], C2),
    lambda at, source: ([probe(at + n / 40, source, C2, 80) for n in range(600)], C2),
    lambda at, source: (
        [probe(at + n / 9, source, "192.168.3.3", n) for n in range(1, 400)],
        "192.168.3.3",
    ),
]
RULES = [
    '[[allow]]\nbehaviour = "host-scan"\n',
    '[[allow]]\nport = [22, "5000-5999"]\n',
    '[[allow]]\nnetwork = "198.18.0.0/16"\n',
    '[[allow]]\ndevice = "192.168.1.99"\n',
]


@pytest.mark.parametrize("seed", range(30))
def test_an_attack_that_is_an_incident_alone_is_one_in_any_company(model, run, tmp_path, seed):
    rng, state = random.Random(seed), tmp_path / "state"
    source = rng.choice([CAMERA, CAMERA, PLUG])
    attack, peer = rng.choice(ATTACKS)(T1 + DAY + rng.randrange(HOUR), source)
    assert naming(run(attack).incidents, source, peer)

    def company():
        floods = rng.sample(sorted(set(FLOODS) - {"more addresses than the table holds"}), 3)
        lines = [each for name in floods for each in FLOODS[name](start + rng.randrange(HOUR))]
        lines += [
            line(
                start + rng.randrange(HOUR),
                rng.choice([CAMERA, PLUG]),
                f"100.5.0.{rng.randrange(99)}",
                rng.choice([23, 80, 443, 5000 + n]),
            )
            for n in range(rng.choice([0, 30, 300]))
        ]
        return lines + [line(start + 3 * n, CAMERA, "203.0.113.5", 443) for n in range(1200)]

    start = T1  # the day before has its own company, some of which is marked as benign
    yesterday = run(company(), state=state).incidents
    botsieve.mark([a.id for a in yesterday if rng.random() < 0.5], "benign", state)
    start = T1 + DAY
    lines = sorted([*company(), *attack])
    for _ in range(rng.randrange(6)):
        wild = rng.choice([beacon, usual])(rng.choice([1, T1 - 99 * DAY, T1 + 999 * DAY]))[0]
        lines.insert(rng.randrange(len(lines)), wild)
    flows = botsieve.read_flows(write_in_order(tmp_path / "all", lines))
    cuts = sorted(rng.sample(range(1, len(lines)), rng.randrange(6)))
    pieces = [flows[a:b] for a, b in zip([0, *cuts], [*cuts, len(lines)], strict=True)]
    if rng.random() < 0.5:
        rng.shuffle(pieces)
    (allow := tmp_path / "rules").write_text("".join(rng.sample(RULES, rng.randrange(4))))
    sent = []
    for piece in pieces:  # each is a run of its own, and so a restart too
        botsieve.detect(model, Traffic(piece), state=state, allow=allow, on_alert=sent.append)
    assert naming(sent, source, peer)
    assert len({alert.id for alert in sent}) <= 40

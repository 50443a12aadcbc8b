"""A bot's server is told from the changes of a healthy device's peers. All traffic is generated."""

import random

import pytest
from monitoring.named_traffic import CLOUD, EVIL, MAKER, STRANGER, Calls, every, serious
from monitoring.traffic import CAMERA, DAY, PLUG, T0, T1, learnt

import botsieve

HOUR = 3600


def usual(start, lasting=DAY, **names):
    return Calls().add(every(600, start, lasting), CLOUD, **names)


@pytest.fixture
def judge(tmp_path):
    def run(clean, later, **options):
        trained = learnt(clean.save(tmp_path / "clean"))
        stored = botsieve.Detector.from_bytes(trained.to_bytes(), "model")
        return botsieve.detect(stored, later.save(tmp_path / "later"), **options)

    return run


def peers_of(alerts):
    return [(a.behaviour, a.peers[0].address, a.peers[0].name) for a in alerts]


@pytest.mark.parametrize("seconds", [2, 600, 2 * HOUR])
@pytest.mark.parametrize("jitter", [0, 0.2])
@pytest.mark.parametrize("lookup", [None, EVIL])
def test_the_devices_own_flows_to_another_peer(judge, seconds, jitter, lookup):
    rng = random.Random(seconds)
    times = every(seconds, T1, min(DAY, 300 * seconds))
    times = [time + seconds * rng.uniform(0, jitter) for time in times]
    later = usual(T1, lookup=MAKER).add(times, STRANGER, lookup=lookup)
    (alert,) = serious(judge(usual(T0, lookup=MAKER), later))
    assert peers_of([alert]) == [("new-peer", STRANGER, lookup)]
    assert ("no lookup led there" in alert.reason) == (lookup is None)


@pytest.mark.parametrize("names", [{}, {"lookup": MAKER}, {"sni": MAKER}])
@pytest.mark.parametrize("turn", [1, 7, 40, 200])
def test_a_pool_that_rotates_is_no_alarm_and_hides_no_bot(judge, names, turn):
    def pool(start, days, first):
        rng = random.Random(start)
        picks = [f"203.0.{first + n // 250}.{rng.randrange(250)}" for n in range(1000)]
        return Calls().add(every(600, start, days * DAY), lambda n: picks[n // turn], **names)

    later = pool(T1, 4, 50).add(every(2 * HOUR, T1 + 2 * DAY), STRANGER)
    assert peers_of(serious(judge(pool(T0, 1, 0), later))) == [("new-peer", STRANGER, None)]


def test_a_maker_may_move_to_a_second_domain(judge):
    later = usual(T1, HOUR, lookup=MAKER)
    later.add(every(600, T1 + HOUR, 3 * DAY), STRANGER, lookup="iot.second.example.org")
    assert not judge(usual(T0, lookup=MAKER), later).incidents


def test_retries_at_new_addresses_in_an_outage(judge):
    dead = {"state": "S0", "sent": (3, 180), "received": (0, 0)}
    later = Calls().add(every(30, T1), CLOUD, **dead).add(every(30, T1 + 9), STRANGER, **dead)
    assert not serious(judge(usual(T0), later))


@pytest.mark.parametrize(
    ("known", "names", "shown"),
    [
        (MAKER, {"sni": MAKER}, MAKER),  # a false TLS name
        (MAKER, {"sni": MAKER, "lookup": EVIL}, EVIL),
        ("maker.s3.amazonaws.com", {"lookup": "evil.s3.amazonaws.com"}, "evil.s3.amazonaws.com"),
        ("maker.duckdns.org", {"lookup": "evil.duckdns.org"}, "evil.duckdns.org"),
        ("a1b2c3d4e5.mqtt.example.com", {"lookup": "x.mqtt.example.com"}, "x.mqtt.example.com"),
    ],
)
def test_no_name_launders_a_new_peer(judge, known, names, shown):
    later = usual(T1, lookup=known).add(every(HOUR, T1 + 99), STRANGER, **names)
    assert peers_of(serious(judge(usual(T0, lookup=known), later))) == [
        ("new-peer", STRANGER, shown)
    ]


@pytest.mark.parametrize("names", [{"sni": EVIL}, {"lookup": EVIL}])
def test_another_customer_of_the_makers_server_is_another_peer(judge, names):
    later = usual(T1, lookup=MAKER).add(every(HOUR, T1 + 99), CLOUD, **names)
    assert peers_of(serious(judge(usual(T0, lookup=MAKER), later))) == [("new-peer", CLOUD, EVIL)]


def test_a_peer_behind_a_proxy(judge):
    def proxied(start):
        return Calls().add(every(600, start), "192.168.1.2", port=3128, connect=MAKER)

    later = proxied(T1).add(every(HOUR, T1 + 99), "192.168.1.2", port=3128, connect=EVIL)
    assert peers_of(serious(judge(proxied(T0), later))) == [("new-peer", "192.168.1.2", EVIL)]


def test_a_lookup_whose_answer_is_not_logged_still_names_the_peer(judge):
    later = usual(T1).add(times := every(HOUR, T1 + 99), STRANGER)
    for time in times:
        later.ask(time - 0.2, EVIL)
    assert peers_of(serious(judge(usual(T0), later))) == [("new-peer", STRANGER, EVIL)]


@pytest.mark.parametrize(
    ("learnt_with", "judged_with"), [({}, {"lookup": MAKER}), ({"lookup": MAKER}, {})]
)
def test_names_may_come_or_go_after_training(judge, learnt_with, judged_with):
    assert not judge(usual(T0, **learnt_with), usual(T1, **judged_with)).incidents


@pytest.mark.parametrize(("port", "alarms"), [(443, 0), (1883, 1)])
def test_only_a_like_device_vouches_for_a_peer(judge, port, alarms):
    clean = usual(T0).add(every(600, T0), CLOUD, source=PLUG, port=port)
    clean.add(every(HOUR, T0), STRANGER, source=PLUG, port=port)
    assert len(serious(judge(clean, usual(T1).add(every(HOUR, T1), STRANGER)))) == alarms


def test_a_time_pool_and_a_call_through_nat_wake_nobody(judge):
    rng, poll = random.Random(1), {"proto": "udp", "sent": (1, 76), "received": (1, 76)}
    later = usual(T1).add(
        every(64, T1), lambda n: f"198.18.0.{n // 300 * 4 + n % 4}", port=123, **poll
    )
    for time in every(0.1, T1 + HOUR, 30):
        punch = {"proto": "udp", "state": "S0", "sent": (2, 120), "received": (0, 0)}
        later.add([time], STRANGER, port=rng.randrange(1024, 65000), **punch)
    found = judge(usual(T0), later)
    assert found.incidents and not serious(found)


def browsing(calls, start, hours=8):
    rng = random.Random(start)
    for _ in range(100 * hours):
        site, size = rng.randrange(300), rng.randrange(2000, 900_000)
        shape = {"received": (size // 1400 + 4, size), "lasting": rng.uniform(0, 90)}
        calls.add(
            [start + rng.uniform(0, hours * HOUR)], f"100.{site % 60}.0.{site // 60}", **shape
        )
    return calls


def test_a_computer_may_browse_and_keep_new_peers(judge):
    later = browsing(usual(T1), T1).add(every(600, T1), STRANGER)
    (note,) = judge(browsing(usual(T0), T0), later).incidents
    assert (note.severity.word, note.peers[0].address) == ("low", STRANGER)


def test_a_device_cannot_turn_into_a_computer_in_silence(judge):
    (alert,) = serious(judge(usual(T0), browsing(usual(T1), T1)))
    assert (alert.behaviour, alert.address) == ("now-browsing", CAMERA)


def test_many_ordinary_flows_that_add_up_to_an_upload(judge):
    shape = {"sent": (400, 500_000)}
    clean = Calls().add(every(HOUR / 3, T0), CLOUD, **shape)
    later = Calls().add(every(HOUR / 3, T1), CLOUD, **shape)
    rng = random.Random(2)
    later.add(sorted(T1 + rng.uniform(0, 2.5 * HOUR) for _ in range(400)), STRANGER, **shape)
    (alert,) = serious(judge(clean, later))
    assert (alert.behaviour, alert.peers[0].address) == ("upload", STRANGER)


def test_evidence_and_names_outlast_restarts_and_a_mark_ends_the_alarm(tmp_path):
    model, state, found = learnt(usual(T0, lookup=MAKER).save(tmp_path / "a")), tmp_path / "s", []
    for part in range(12):
        start = T1 + part * 4 * HOUR
        calls = usual(start, 4 * HOUR).add(every(2 * HOUR, start + 9, 4 * HOUR), STRANGER)
        if not part:
            calls.ask(start, MAKER, [CLOUD]).ask(start, EVIL, [STRANGER])
        found.append(serious(botsieve.detect(model, calls.save(tmp_path / str(part)), state=state)))
        if part == 5:
            botsieve.mark(found[-1][0].id, "benign", state)
    assert not found[0] and peers_of(found[5]) == [("new-peer", STRANGER, EVIL)]
    assert not any(found[6:])


@pytest.mark.parametrize("hours", [0.2, 1, 10])
def test_a_bot_that_began_just_before_training_ended_is_not_known(judge, hours):
    clean = usual(T0).add(
        every(900, T1 - hours * HOUR, hours * HOUR + 900)[:-1] or [T1 - 60], STRANGER
    )
    later = usual(T1).add(every(900, T1), STRANGER)
    assert peers_of(serious(judge(clean, later))) == [("new-peer", STRANGER, None)]


def test_a_server_that_keeps_changing_its_address_or_domain(judge):
    later = usual(T1, lookup=MAKER).add(every(900, T1), lambda n: f"198.51.100.{n // 8}")
    for turn in range(12):
        times = every(900, T1 + DAY + 2 * HOUR * turn, 2 * HOUR)
        later.add(times, STRANGER, lookup=f"www.shop{turn}.net")
    later.add(every(600, T1 + DAY), CLOUD, lookup=MAKER)
    peers = {
        peer for alert in serious(judge(usual(T0, lookup=MAKER), later)) for peer in alert.peers
    }
    assert any(peer.name is None for peer in peers) and any(peer.name for peer in peers)


def test_a_connection_that_outlasts_training_is_known_by_its_lookup(judge):
    clean = usual(T0).ask(T0 + 5, "mqtt.other.example.org", [STRANGER])
    later = usual(T1).add([T0 + 6], STRANGER, port=8883, lasting=30 * HOUR)
    assert not serious(judge(clean, later))


def test_what_a_device_does_in_an_outage_or_to_play_music(judge):
    ping = {"proto": "icmp", "state": "OTH", "sent": (1, 84), "received": (1, 84)}
    ask = {"proto": "udp", "port": 53, "sent": (1, 70), "received": (1, 300)}
    later = usual(T1).add(every(30, T1, 8 * HOUR), "198.18.0.8", port=0, **ping)
    later.add(every(300, T1), "198.18.0.8", **ask)
    later.add(every(200, T1, 6 * HOUR), STRANGER, received=(3000, 4_000_000))
    assert not serious(judge(usual(T0), later))

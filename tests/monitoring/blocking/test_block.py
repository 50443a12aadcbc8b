"""Which peers of confirmed incidents are listed, on generated traffic."""

import hashlib
import json
import shutil
import sqlite3
import time
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from monitoring.named_traffic import CLOUD, EVIL, STRANGER, Calls
from monitoring.traffic import CAMERA, PLUG, T0, T1, learnt, probe, sweep, usual

import botsieve
from botsieve.errors import InputError
from botsieve.monitoring.blocking.entries import Blocked, kind_of
from botsieve.site_state.marks import read_marks

pytestmark = pytest.mark.filterwarnings("ignore::botsieve.InputWarning")
HOSTILE = [
    'a"; flush ruleset #.evil.example', "a\n* cname .\n.evil.example", "*.com",
    "$include.evil.example",
    "a/#/.evil.example", "0.0.0.0.0.rpz-client-ip", f"{'a' * 64}.evil.example", "a..evil.example",
    "evil.example\n", "fe80::1%a b", "10.0.0.0/8", "1.2.3", "",
]  # fmt: skip


def times(start=T1, count=8):
    return [start + 7 + 300 * n for n in range(count)]


def channel(target=STRANGER, **options):
    return Calls().add(times(), target, **{"port": 6667} | options)


def on_the_plugs_address():
    return channel("203.0.113.9", lookup=EVIL).ask(T1, "plug.example", ["203.0.113.9"], PLUG)


@pytest.fixture
def confirmed(model, tmp_path):
    """Detect, and mark every incident of that device as an attack."""

    def run(calls, device=CAMERA, model=model, **options):
        state = tmp_path / "state"
        calls.lines += usual(T1, minutes=60)
        found = botsieve.detect(model, calls.save(tmp_path / "logs"), state=state, **options)
        theirs = [each.id for each in found.incidents if device in (None, each.address)]
        assert theirs
        botsieve.mark(theirs, "bot", state)
        return state

    return run


def outcome(state, **options):
    found = botsieve.block(state, **options)
    return [each.peer for each in found.blocked], {h.peer: h.reason for h in found.held_back}


def test_only_a_mark_of_an_attack_lists_a_peer(confirmed):
    state = confirmed(channel(lookup=EVIL).add(times(), "198.51.100.99", source=PLUG, port=6668))
    assert outcome(state) == ([EVIL, STRANGER], {})
    (mark,) = read_marks(state)
    botsieve.unmark(mark.verdict.incident, state)
    assert outcome(state) == ([], {})
    botsieve.mark(mark.verdict.incident, "benign", state)
    assert outcome(state) == ([], {})


@pytest.mark.parametrize("resolves", [False, True])
def test_a_claimed_name_is_not_blocked(confirmed, resolves):
    calls = channel(sni="www.bank.example")
    if resolves:
        calls.ask(T1, "api.maker.example", [CLOUD])
    blocked, held = outcome(confirmed(calls))
    assert blocked == [STRANGER] and "only claimed" in held["www.bank.example"]


def test_a_claim_beside_a_lookup_is_not_blocked(confirmed):
    assert outcome(confirmed(channel(lookup=EVIL, sni="www.bank.example")))[0] == [EVIL, STRANGER]


def test_an_address_that_a_clean_device_shares_is_held_back_and_its_domain_is_not(confirmed):
    state = confirmed(on_the_plugs_address())
    assert outcome(state) == ([EVIL], {"203.0.113.9": f"it is in the clean traffic of '{PLUG}'"})
    assert outcome(state, include="203.0.113.9") == ([EVIL, "203.0.113.9"], {})


@pytest.mark.parametrize("lost", ["table", "sample"])
def test_either_record_of_clean_traffic_is_enough(confirmed, lost):
    state = confirmed(channel("203.0.113.9"))
    if lost == "sample":
        shutil.rmtree(state / "recent")
    else:
        with closing(sqlite3.connect(state / "detect.sqlite")) as db, db:
            assert db.execute("DELETE FROM device_peers").rowcount
    assert outcome(state)[0] == []


def test_a_domain_above_a_clean_name_is_held_back(confirmed):
    calls = channel(lookup="maker.example")
    calls.add(times(), "203.0.113.9", source=PLUG, port=1883, lookup="mqtt.maker.example")
    blocked, held = outcome(confirmed(calls))
    assert blocked == [STRANGER] and PLUG in held["maker.example"]


def test_a_peer_of_a_false_alarm_is_held_back(confirmed):
    state = confirmed(channel().add(times(), STRANGER, source=PLUG, port=6668))
    assert outcome(state)[0] == [STRANGER]
    botsieve.mark([each.id for each in botsieve.incidents(state, device=PLUG)], "benign", state)
    assert PLUG in outcome(state)[1][STRANGER]


@pytest.mark.parametrize(
    ("target", "options", "reason"),
    [
        ("192.168.1.1", {}, "on the site"),
        ("10.9.9.9", {"home_net": "192.168.1.0/24"}, "on the site"),
        (STRANGER, {"home_net": "198.51.100.0/24"}, "on the site"),
        (STRANGER, {"nat": STRANGER}, "on the site"),
    ],
)
def test_the_sites_own_addresses_are_held_back(confirmed, target, options, reason):
    blocked, held = outcome(confirmed(channel(target), **options))
    assert blocked == [] and reason in held[target]


def test_a_resolver_on_the_internet_is_held_back(confirmed):
    calls = Calls().add(times(count=40), STRANGER, port=53, sent=(900, 900_000))
    blocked, held = outcome(confirmed(calls))
    assert blocked == [] and "resolver" in held[STRANGER]


def test_the_resolver_of_the_infected_device_is_held_back_on_any_port(confirmed, tmp_path):
    """No clean device uses it, and the incident itself shows no port of a resolver."""
    asking = {"port": 53, "proto": "udp"}
    clean = Calls().add(times(T0, 280), STRANGER, **asking)
    clean.lines += usual(T0)
    calls = channel().add(times(T1 + 9000), STRANGER, **asking)
    blocked, held = outcome(confirmed(calls, model=learnt(clean.save(tmp_path / "clean"))))
    assert blocked == [] and "resolver" in held[STRANGER]


def test_the_source_of_a_flood_from_outside_is_held_back(confirmed):
    calls = Calls().add([T1 + n / 20 for n in range(900)], CAMERA, source=STRANGER, port=80)
    assert outcome(confirmed(calls)) == ([], {STRANGER: "the sources of a flood may be forged"})


def test_a_tunnel_blocks_its_domain_and_not_the_resolver(confirmed):
    calls = Calls()
    for n in range(400):
        calls.ask(T1 + n, f"{hashlib.sha256(b'%d' % n).hexdigest()[:60]}.t.tunnel.example")
    calls.add([T1 + 500], CLOUD)
    assert outcome(confirmed(calls)) == (["tunnel.example"], {"192.168.1.1": "it is on the site"})


def test_a_proxy_is_held_back_and_the_name_beyond_it_is_not(confirmed):
    blocked, held = outcome(confirmed(channel("192.168.1.2", port=3128, connect=EVIL)))
    assert (blocked, list(held)) == ([EVIL], ["192.168.1.2"])


@pytest.mark.parametrize("hosts", [9, 412])
def test_the_victims_of_a_scan_are_held_back(confirmed, hosts):
    calls = channel()
    calls.lines += [probe(T1 + n / 10, CAMERA, f"100.1.0.{n % 9}", 23) for n in range(18)]
    calls.lines += sweep(T1 + 5, hosts=hosts)
    blocked, held = outcome(confirmed(calls))
    assert blocked == [STRANGER] and len(held) >= 9
    assert all("victim" in reason for reason in held.values())


def test_the_victim_of_a_flood_is_held_back_with_its_name(confirmed):
    calls = Calls().add([T1 + n / 20 for n in range(900)], STRANGER, port=80, lookup="shop.example")
    victim = "it is a victim of a flood"
    assert outcome(confirmed(calls)) == ([], {"shop.example": victim, STRANGER: victim})


def test_a_victim_is_held_back_though_another_incident_has_it_too(confirmed):
    state = confirmed(channel().add([T1 + 9000 + n / 20 for n in range(900)], STRANGER, port=80))
    assert len(read_marks(state)) == 2
    assert outcome(state) == ([], {STRANGER: "it is a victim of a flood"})


def test_an_attacker_from_outside_is_listed_and_its_target_is_not(confirmed):
    calls = Calls().add(times(count=30), CAMERA, source=STRANGER, port=23)
    assert outcome(confirmed(calls)) == ([STRANGER], {})


def test_names_in_rotation_block_their_domain(confirmed):
    calls = Calls()
    for n, at in enumerate(times()):
        calls.add([at], f"198.51.100.{n + 1}", port=6667, lookup=f"n{n}.evil.example")
    assert outcome(confirmed(calls))[0][:2] == ["evil.example", "198.51.100.1"]


@pytest.mark.parametrize("name", ["github.io", "printer.lan", *HOSTILE[:7]])
def test_a_shared_or_hostile_name_is_not_listed(confirmed, name):
    blocked, held = outcome(confirmed(channel(lookup=name)))
    assert blocked == [STRANGER] and len(held) == 1


@pytest.mark.parametrize("name", HOSTILE)
def test_no_list_can_hold_a_hostile_name(name):
    assert kind_of(name) is None
    for peer, incident in (name, "ab"), (STRANGER, name):
        with pytest.raises(InputError, match="must be"):
            Blocked(peer, datetime.now(UTC), incident)


def test_a_peer_expires_a_week_after_its_mark(confirmed):
    state = confirmed(channel())
    (mark,) = read_marks(state)
    assert botsieve.block(state).blocked[0].expires == mark.verdict.marked + timedelta(days=7)
    long_ago = {"marked": datetime.fromtimestamp(T1, UTC)}
    replace(mark, verdict=mark.verdict.model_copy(update=long_ago)).save(state)
    found = botsieve.block(state)
    assert (found.blocked, found.expired) == ([], [mark.verdict.incident])


@pytest.mark.parametrize(("days_ago", "is_listed"), [(2, True), (8, False), (-900, False)])
def test_a_later_flow_renews_an_old_mark_unless_its_date_is_wrong(confirmed, days_ago, is_listed):
    state = confirmed(channel())
    (mark,) = read_marks(state)
    long_ago = {"marked": datetime.fromtimestamp(T1, UTC)}
    replace(mark, verdict=mark.verdict.model_copy(update=long_ago)).save(state)
    with closing(sqlite3.connect(state / "detect.sqlite")) as db, db:
        later = time.time() - 86400 * days_ago
        db.execute("UPDATE details SET facts = json_set(facts, '$.totals.last', ?)", [later])
    assert outcome(state)[0] == [STRANGER] * is_listed


def test_a_mark_without_its_incident_lists_nothing_unasked(confirmed):
    state = confirmed(channel())
    with closing(sqlite3.connect(state / "detect.sqlite")) as db, db:
        db.execute("DELETE FROM incidents")
    assert "left the history" in outcome(state)[1][STRANGER]
    assert outcome(state, include=STRANGER)[0] == [STRANGER]


def test_the_operator_has_the_last_word(confirmed):
    state = confirmed(channel(lookup=EVIL))
    assert outcome(state, exclude=["Evil.Example.NET."])[0] == [STRANGER]
    with pytest.warns(match="changes nothing for '192.0.2.1'"):
        assert outcome(state, include="192.0.2.1")[0] == [EVIL, STRANGER]
    for options in {"days": 0}, {"days": float("nan")}, {"include": "10.0.0.0/8"}:
        with pytest.raises(InputError, match="must be"):
            botsieve.block(state, **options)


@pytest.mark.slow
def test_the_command_prints_the_list_and_says_what_it_held_back(confirmed, cli, tmp_path):
    calls = on_the_plugs_address().add(times(), STRANGER, port=6668, sni="\x1b[2J.x")
    state, out = confirmed(calls), tmp_path / "zone"
    done = cli("block", "--state", state)
    assert done.stdout == f"{EVIL}\n{STRANGER}\n" and "\x1b" not in done.stderr
    assert "Held back 203.0.113.9 of incident" in done.stderr and PLUG in done.stderr
    done = cli("block", "--state", state, "--format", "rpz", "--out", out)
    assert done.stdout == "" and f"\n*.{EVIL} CNAME .\n" in out.read_text()
    assert "the other 1 takes a firewall" in done.stderr
    plain = json.loads(cli("block", "--state", state, "--json").stdout)
    assert [each["kind"] for each in plain["blocked"]] == ["domain", "ipv4"]
    store = state / "detect.sqlite"
    assert "also an input" in cli("block", "--state", state, "--out", store, status=2).stderr

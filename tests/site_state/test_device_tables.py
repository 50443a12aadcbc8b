import sqlite3
from collections import Counter
from contextlib import closing

import pytest
from monitoring.named_traffic import CLOUD, EVIL, MAKER, STRANGER, Calls, every
from monitoring.traffic import (
    CAMERA,
    DAY,
    PLUG,
    T0,
    T1,
    beacon,
    learnt,
    line,
    spoofed,
    sweep,
    usual,
    write,
)

import botsieve
from botsieve.monitoring import device_traffic
from botsieve.monitoring.state_folder import read_store
from botsieve.site_state import device_tables
from botsieve.site_state.device_tables import KEPT_HOURS, clean_users
from botsieve.site_state.health import Health
from botsieve.site_state.store import STORE


def ask(state, sql):
    with read_store(state) as store:
        return store.query(sql)


def peers_of(state):
    sql = "SELECT key, p.address, service, p.flows, p.bytes FROM device_peers p JOIN devices"
    return {row[:3]: row[3:] for row in ask(state, f"{sql} ON number = device")}


@pytest.mark.filterwarnings("ignore:The state folder has already")
def test_the_totals_are_the_logs_whatever_is_read_twice(model, tmp_path):
    lines = sorted([*usual(T1), *beacon(T1 + 4000), *sweep(T1 + 9000)])
    for part in lines[:200], lines, lines:
        botsieve.detect(model, write(tmp_path / "conn.log", part), state=tmp_path / "state")
    cells = [each.split("\t") for each in lines]
    hours = Counter((c[2], int(float(c[0]) // 3600)) for c in cells)
    sql = "SELECT key, hour, h.flows FROM device_hours h JOIN devices ON number = device"
    assert {row[:2]: row[2] for row in ask(tmp_path / "state", sql)} == hours
    answered = Counter((c[2], c[4], int(c[5])) for c in cells if c[11] == "SF")
    assert peers_of(tmp_path / "state") == {key: (n, n * 3900) for key, n in answered.items()}
    sql = "SELECT key, kind, baseline, flows, bytes, sent, peers FROM devices ORDER BY key"
    assert ask(tmp_path / "state", sql) == [
        (CAMERA, "fixed-function", "own", 564, 152 * 3900 + 412 * 40, 152 * 900 + 412 * 40, 2),
        (PLUG, "fixed-function", "own", 144, 144 * 3900, 144 * 900, 1),
    ]
    assert ask(tmp_path / "state", "SELECT sum(flagged) FROM device_hours") == [(420,)]
    with read_store(tmp_path / "state") as store:
        assert (Health.read(store).flows, Health.read(store).live) == (len(lines), False)


def test_only_the_latest_hours_are_kept(model, tmp_path):
    for week in range(3):
        log = write(tmp_path / f"{week}.log", usual(T1 + 7 * DAY * week, minutes=7 * 1440))
        botsieve.detect(model, log, state=tmp_path / "state")
    first = (T1 + 7 * DAY) // 3600
    assert ask(tmp_path / "state", "SELECT DISTINCT hour, flows FROM device_hours ORDER BY 1") == [
        (hour, 6) for hour in range(first, first + KEPT_HOURS)
    ]


def test_spoofing_and_sweeps_displace_no_device_and_no_peer(model, tmp_path, monkeypatch):
    monkeypatch.setattr(device_traffic, "MOST_HELD", 400)
    monkeypatch.setattr(device_tables, "KEPT_PEERS", 50)
    answering = [
        line(T1 + 80_000 + n, CAMERA, f"100.2.{n // 250}.{n % 250}", 22) for n in range(900)
    ]
    log = write(tmp_path / "conn.log", usual(T1), spoofed(T1 + 500, 3000, each=1), answering)
    botsieve.detect(model, log, state=(state := tmp_path / "state"))
    assert ask(state, "SELECT key, flows FROM devices ORDER BY key") == [
        ("(many sources)", 3000), (CAMERA, 1044), (PLUG, 144),
    ]  # fmt: skip
    peers = peers_of(state)
    assert len(peers) <= 51 and ask(state, "SELECT sum(peers) FROM devices") == [(len(peers),)]
    assert peers[CAMERA, CLOUD, 443] == peers[PLUG, "203.0.113.9", 1883] == (144, 144 * 3900)


@pytest.mark.filterwarnings("ignore::botsieve.errors.InputWarning")
def test_who_uses_a_peer_cleanly(tmp_path):
    def day(start):
        return Calls().add(every(600, start), CLOUD, lookup=MAKER)

    later = day(T1).add(every(300, T1), STRANGER, port=6667, lookup=EVIL)
    later.add([T1 + 50], "203.0.113.77", source=PLUG, lookup="time.example.org")
    model = learnt(day(T0).save(tmp_path / "clean"))
    botsieve.detect(model, later.save(tmp_path / "later"), state=tmp_path / "state")
    asked = [CLOUD, MAKER, "example.com", "ample.com", STRANGER, EVIL, "203.0.113.77"]
    known = {CLOUD: [CAMERA], MAKER: [CAMERA], "example.com": [CAMERA]}
    with read_store(tmp_path / "state") as store:
        assert clean_users(store, asked) == known | {"203.0.113.77": [PLUG]}
        assert clean_users(store, asked, infected=[CAMERA, PLUG]) == known


def test_a_store_without_these_tables_is_brought_up_to_date(model, tmp_path):
    state = tmp_path / "state"
    botsieve.detect(model, write(tmp_path / "1.log", usual(T1), beacon(T1)), state=state)
    incident = botsieve.incidents(state)[0].model_copy(update={"strength": 2.5})
    with closing(sqlite3.connect(state / STORE)) as db:
        db.executescript(
            "DROP TABLE device_peers; DROP TABLE device_hours; DROP TABLE devices; DROP TABLE"
            " health; DROP INDEX worst_incidents; DROP INDEX incidents_by_device;"
            " ALTER TABLE incidents DROP strength; PRAGMA user_version = 1;"
            " ALTER TABLE flows DROP vlan;"
            " UPDATE details SET alert = json_set(alert, '$.strength', 2.5)"
        )
    assert ask(state, "SELECT id, strength FROM incidents") == [(incident.id, 2.5)]
    assert botsieve.incidents(state) == [incident] and ask(state, "SELECT * FROM devices") == []
    botsieve.detect(model, write(tmp_path / "2.log", usual(T1 + DAY, minutes=10)), state=state)
    assert ask(state, "SELECT flows, bytes FROM devices ORDER BY key") == [(153, 3900), (145, 3900)]

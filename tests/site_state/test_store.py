import json
import sqlite3
import time
from contextlib import closing

import pytest
from monitoring.traffic import CAMERA, DAY, PLUG, T1, beacon, sweep, usual, write

import botsieve
from botsieve.errors import InputError, InputWarning
from botsieve.flows.record import RECORD
from botsieve.monitoring import pipeline
from botsieve.site_state import store
from botsieve.site_state.store import STORE, Store


@pytest.fixture
def state(model, tmp_path):
    """A closed sweep of the camera under its old name, and open channels of it and of the plug."""
    folder, names = tmp_path / "state", tmp_path / "names"
    days = (
        (sweep(T1), beacon(T1, "10.0.0.9", 1)),
        (beacon(T1 + 3 * DAY), beacon(T1 + 3 * DAY + 9, PLUG, port=99)),
    )
    for n, (name, parts) in enumerate(zip(("cam", "Hall \x1b[2Jcamera"), days, strict=True)):
        names.write_text(f"{name},{CAMERA}\n")
        log = write(tmp_path / f"{n}.log", usual(T1 + 3 * n * DAY, minutes=1600 - 1500 * n), *parts)
        botsieve.detect(model, log, state=folder, devices=names, on_alert=lambda _: None)
    return folder


@pytest.mark.parametrize(
    ("filters", "ports"),
    [
        ({}, [99, 6667, 23]),
        ({"limit": 1}, [99]),
        ({"device": "CAM"}, [6667, 23]),
        ({"device": PLUG}, [99]),
        ({"device": "' OR 1 --"}, []),
        ({"peer": "198.51.100.7"}, [99, 6667]),
        ({"behaviour": "Host_Scan"}, [23]),
        ({"behaviour": "new-device"}, [6667]),
        ({"severity": "HIGH"}, [23]),
        ({"status": "open", "device": CAMERA}, [6667]),
        ({"status": "closed"}, [23]),
        ({"since": "2026-01-03"}, [99, 6667]),
        ({"until": "2026-01-02"}, [23]),
        ({"until": "2026-01-02T00:30+01:00"}, []),
    ],
)
def test_filters(state, filters, ports):
    assert [each.samples[0].dst_port for each in botsieve.incidents(state, **filters)] == ports


def test_the_command(state, cli):
    listed = [
        json.loads(each)
        for each in cli("incidents", "--state", state, "--json").stdout.splitlines()
    ]
    assert listed == [each.to_json() for each in botsieve.incidents(state)]
    table = cli("incidents", "--state", state, "--limit", 2).stdout
    assert "The latest 2 of 3" in table and r"Hall \x1b[2Jcamera" in table and "\x1b" not in table
    one = json.loads(cli("incidents", listed[1]["id"][:5], "--state", state, "--json").stdout)
    assert [alert["status"] for alert in one["alerts"]] == ["new"]
    assert "198.51.100.7   -      6667   8" in cli("incidents", one["id"], "--state", state).stdout
    for wrong in ("--since", "01/02/2026"), ("--severity", "grave"), ("ffffffff",), ("--limit", -1):
        assert cli("incidents", "--state", state, *wrong, status=2).stderr.startswith("error: ")


def test_a_closed_incident_can_be_marked_and_only_its_owner_can_read_the_store(state):
    (closed,) = botsieve.incidents(state, status="closed")
    (mark,) = botsieve.mark(closed.id, "mirai", state)
    assert mark.flows.height == 256 and (*RECORD, "device") == store.FLOW_COLUMNS
    assert all(path.stat().st_mode & 0o077 == 0 for path in state.glob(f"{STORE}*"))


@pytest.mark.parametrize("limit", ["age", "size"])
def test_retention_drops_only_what_has_closed(model, state, tmp_path, monkeypatch, limit):
    if limit == "age":
        later = time.time() + 401 * DAY
        monkeypatch.setattr(time, "time", lambda: later)
    else:
        monkeypatch.setattr(store, "KEPT_BYTES", 0)
    botsieve.detect(
        model, write(tmp_path / "b.log", usual(T1 + 3 * DAY + 7000, minutes=10)), state=state
    )
    assert [each.status for each in botsieve.incidents(state, notices=True)] == ["update"] * 2
    with Store(state / STORE) as kept:
        assert kept.query("SELECT count(*) FROM flows") == [(16,)]


def test_a_long_run_over_files_saves_and_speaks_as_it_goes(model, tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "_MOST_HELD", 2)
    monkeypatch.setattr("botsieve.detector.batching._ENOUGH_BYTES", 1)
    logs = [
        write(tmp_path / f"{n:02}.log", usual(T1 + n * DAY), beacon(T1 + n * DAY, port=n + 1))
        for n in range(14)
    ]
    for state in None, tmp_path / "state":
        sent, read = [], []
        botsieve.detect(
            model,
            logs,
            state=state,
            on_batch=read.append,
            on_alert=lambda a, s=sent, r=read: s.append((a.peers[0].port, len(r))),
        )
        assert sorted(port for port, _ in sent) == list(range(1, 15)) and sent[0][1] < 14
    assert len(botsieve.incidents(state)) == 14


@pytest.mark.parametrize(
    "damage", ["junk", "DELETE FROM state WHERE name = 'evidence'", "DROP TABLE details"]
)
def test_a_damaged_store_is_kept_and_detection_goes_on(model, state, tmp_path, damage):
    if damage == "junk":
        (state / STORE).write_bytes(b"junk" * 999)
    else:
        with closing(sqlite3.connect(state / STORE, isolation_level=None)) as db:
            db.execute(damage)
    with pytest.warns(InputWarning, match=f"kept as {STORE}.damaged"):
        assert botsieve.detect(model, write(tmp_path / "b.log", beacon(T1)), state=state).incidents
    assert (state / f"{STORE}.damaged").exists()


@pytest.mark.parametrize("name", ["model.botsieve", "baseline/update-000000001"])
def test_a_damaged_model_in_the_state_folder_is_left_out(model, state, tmp_path, name):
    (state / "baseline").mkdir()
    (state / name).write_bytes(b"junk")
    with pytest.warns(InputWarning, match=f"{name} .* left out"):
        assert botsieve.detect(model, write(tmp_path / "b.log", sweep(T1)), state=state).incidents


def test_a_later_version_is_migrated_whole_or_not_at_all_and_then_refused(state, monkeypatch):
    first = store.MIGRATIONS
    monkeypatch.setattr(store, "MIGRATIONS", (*first, "DELETE FROM incidents; SELECT nothing"))
    with pytest.raises(InputError):
        Store(state / STORE, writable=True)
    monkeypatch.setattr(store, "MIGRATIONS", (*first, "ALTER TABLE incidents ADD note"))
    for writable in False, True:
        with Store(state / STORE, writable=writable) as later:
            assert later.query("SELECT count(*) FROM incidents WHERE note IS NULL") == [(4,)]
    monkeypatch.setattr(store, "MIGRATIONS", first)
    with pytest.raises(InputError, match="Upgrade botsieve"):
        botsieve.incidents(state)

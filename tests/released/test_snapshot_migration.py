"""The state that 0.1.0 and 0.2.0 kept in one snapshot moves into the store, and nothing is lost."""

import gzip
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from monitoring.test_follow import following
from monitoring.traffic import DAY, PLUG, T1, beacon, counted, probe, sweep, write

import botsieve
from botsieve.errors import InputWarning
from botsieve.monitoring.marking import overview

NOW = T1 + 2 * DAY
pytestmark = pytest.mark.filterwarnings("error::botsieve.errors.InputWarning")


@pytest.fixture
def then(tmp_path, monkeypatch):
    """The incidents of 0.2.0, with a copy of its folder as the working one."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "0.2.0", tmp_path / "held"))
    return {each.pop("id"): each for each in json.loads(Path("incidents.json").read_text())}


def stored(then):
    now = {each.id: each.to_json() for each in botsieve.incidents("state")}
    for each in now.values():
        each["status"] = each["status"].replace("update", "new")
    return {key: {name: now[key][name] for name in facts} for key, facts in then.items()}


def test_readers_see_it_before_any_migration_and_leave_it_alone(then):
    before = {path: path.read_bytes() for path in Path("state").rglob("*") if path.is_file()}
    assert stored(then) == then
    kept = {each.verdict.incident: each.flows.height for each in overview("state")}
    assert kept == {key: each["flows"] for key, each in then.items() if each["status"] != "closed"}
    assert {
        path: path.read_bytes() for path in Path("state").rglob("*") if path.is_file()
    } == before
    assert len(botsieve.mark(list(then), "benign", "state")) == len(then)
    assert botsieve.update_baseline("site.botsieve", "state").devices


def test_open_incidents_go_on_under_their_ids_and_so_does_what_was_not_yet_one(then):
    later = NOW + 7000
    log = write(
        Path("next.log"),
        beacon(later),
        [each.replace("100.1.", "100.9.") for each in sweep(later, hosts=40)],
        [probe(later + port / 10, PLUG, "192.168.1.1", port) for port in range(41, 81)],
        beacon(later, PLUG, count=2, port=4444),
        [probe(later + n / 99, f"10.1.0.{n}", "192.0.2.1", 80) for n in range(20)],
    )
    with following("site.botsieve", log, state="state") as (alerts, read):
        read(110)
    assert {key: each["flows"] for key, each in stored(then).items()} == {
        key: each["flows"] * (1 if each["status"] == "closed" else 2) for key, each in then.items()
    }
    fresh = [(a.behaviour, a.status, a.flows) for a in alerts if a.id not in then]
    assert fresh == [("sensor-silent", "closed", 0), ("new-service", "new", 5)]
    assert {a.site for a in alerts} == {"plant"} and not Path("state/detect.state").exists()


KILLED = """
import os, sqlite3, sys
import botsieve
from botsieve.monitoring import checkpoints

left, connect = int(sys.argv[1]), sqlite3.connect

def step(*_):
    global left
    if (left := left - 1) < 0:
        os.kill(os.getpid(), 9)

def traced(*arguments, **options):
    db = connect(*arguments, **options)
    db.set_trace_callback(lambda sql: sql.split()[0].strip(";") in ("BEGIN", "COMMIT") and step())
    return db

sqlite3.connect, retire = traced, checkpoints.retire_snapshot
checkpoints.retire_snapshot = lambda settings: (step(), retire(settings), step())
botsieve.detect("site.botsieve", "next.log", state="state")
"""


@pytest.mark.slow
def test_a_kill_at_any_step_of_the_migration_loses_nothing(then):
    log, before = write(Path("next.log"), beacon(NOW + 7000, port=9)), counted("state")
    shutil.copytree("state", "original")
    for steps in range(20):
        shutil.rmtree("state"), shutil.copytree("original", "state")
        status = subprocess.run([sys.executable, "-c", KILLED, str(steps)]).returncode
        assert status in (0, -9) and stored(then) == then
        if counted("state") == before:
            botsieve.detect("site.botsieve", log, state="state")
        assert stored(then) == then and counted("state") == before + 8
        if status == 0:
            break
    assert 5 < steps < 19


@pytest.mark.skipif(sys.platform != "linux", reason="the log is known by a path in /proc")
def test_a_log_that_the_first_release_followed_is_not_counted_again(held):
    read, unread = (
        gzip.decompress(Path(f"inputs/{n}.gz").read_bytes()) for n in ("read", "unread")
    )
    Path("conn.log").write_bytes(read + unread)
    before = counted("gateway")
    with pytest.warns(InputWarning, match=f"already counted {before} flows"):
        found = botsieve.detect("flows.botsieve", "conn.log", state="gateway")
    assert found.flows == before + unread.count(b"\n")

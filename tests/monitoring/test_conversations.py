"""Detection on records that are not whole flows."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from flows.records import NETFLOW, both_directions, long_connection, so_far, zeek
from flows.writers import pcap
from monitoring.traffic import CAMERA, PLUG, counted, learnt

import botsieve
from botsieve.monitoring.state import State
from botsieve.monitoring.state_folder import read_store

pytestmark = pytest.mark.filterwarnings("ignore:.*already counted")


def append(path, *rows):
    with open(path, "a") as file:
        file.write("".join(rows))
    return path


@contextmanager
def following(model, sources, **options):
    """Yield the flows and alerts of a run in a thread, and a function that waits for them."""
    flows, alerts, stop = [], [], threading.Event()

    def keep(batch):
        flows.extend(batch.traffic.flows.rows(named=True))

    def until(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert not run.done(), run.exception()
            assert time.monotonic() < deadline
            time.sleep(0.02)

    with ThreadPoolExecutor(1) as pool:
        hooks = {"on_batch": keep, "on_alert": alerts.append, "stop": stop}
        run = pool.submit(botsieve.detect, model, sources, follow=True, **hooks, **options)
        try:
            yield flows, alerts, until
        finally:
            stop.set()
        run.result()


def test_a_long_connection_in_pieces_is_no_incident(tmp_path):
    clean = append(tmp_path / "clean.csv", NETFLOW, *long_connection(96, since=-2 * 86400))
    found = botsieve.detect(
        learnt(clean), append(tmp_path / "day.csv", NETFLOW, *long_connection())
    )
    assert (found.flows, found.flagged, found.incidents) == (24, 0, [])


def test_a_row_for_each_packet_is_no_flood(model, tmp_path):
    found = botsieve.detect(model, append(tmp_path / "log", *(zeek(n / 10) for n in range(500))))
    assert (found.flows, found.incidents) == (1, [])


def test_directions_in_separate_writes_and_runs_are_paired(model, tmp_path):
    (questions, answers), state = both_directions(31), tmp_path / "state"
    log = append(tmp_path / "flows.csv", NETFLOW, *questions, answers[0])
    with following(model, log, state=state) as (first, _, until):
        until(lambda: first)
    append(log, *answers[1:])
    with following(model, log, state=state) as (second, _, until):
        until(lambda: len(first + second) >= 31)
    assert [flow["state"] for flow in first + second] == ["SF"] * 31
    assert counted(state) == 31
    assert botsieve.detect(model, log, state=state).flows == 31


def test_a_record_that_waits_at_a_stop_is_not_lost(model, tmp_path):
    (questions, answers), state = both_directions(2), tmp_path / "state"
    log = append(tmp_path / "flows.csv", NETFLOW, *questions, answers[0])
    with following(model, log) as (stateless, _, until):
        until(lambda: stateless)
    assert len(stateless) == 2
    with following(model, log, state=state) as (flows, _, until):
        until(lambda: flows)
    botsieve.detect(model, log, state=state)
    assert counted(state) == 2


def test_an_unanswered_record_comes_out_when_the_log_is_quiet(model, tmp_path):
    log = append(tmp_path / "flows.csv", NETFLOW, both_directions()[0][0])
    with following(model, log) as (flows, _, until):
        until(lambda: flows)


def test_who_began_is_remembered_from_run_to_run(model, tmp_path):
    rows, ports = long_connection(4, protocol=17), []
    for n in range(4):
        piece = append(tmp_path / f"{n}.csv", NETFLOW, *rows[2 * n : 2 * n + 2])
        botsieve.detect(
            model,
            piece,
            state=tmp_path / "state",
            on_batch=lambda batch: ports.extend(batch.traffic.flows["src_port"]),
        )
    assert ports == [50977] * 4


def test_an_upload_is_reported_while_it_lasts_and_counted_once(model, tmp_path):
    logs, state = [tmp_path / "conn.log", tmp_path / "conn_long.log"], tmp_path / "state"
    logs[0].touch()
    append(logs[1], *map(so_far, (1, 2, 3)))
    with following(model, logs, state=state) as (first, alerts, until):
        until(lambda: alerts)
    append(logs[0], so_far(4, "SF"))
    with following(model, logs, state=state) as (second, _, until):
        until(lambda: second)
    assert sum(flow["src_ip_bytes"] for flow in first + second) == 200_000_000
    (incident,) = botsieve.incidents(state)
    assert incident.behaviour == alerts[0].behaviour == "upload"
    assert "200 MB" in incident.reason


def test_a_store_without_conversations_loads(model, tmp_path, monkeypatch):
    botsieve.detect(model, append(tmp_path / "log", zeek()), state=tmp_path / "state")
    with read_store(tmp_path / "state") as store:
        older = {name: data for name, data in store.state().items() if name != "conversations"}
        monkeypatch.setattr(store, "state", lambda: older)
        assert State.load(store).ledger.flows == 1


ALONE = ["unshare", "-Urn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
REPLAY = """
import json, subprocess, sys, threading, time
import botsieve
model, capture = sys.argv[1:]
stop, replays, seen = threading.Event(), [], {}

def begin(*_):
    time.sleep(2)  # for the capture's thread to open the interface
    command = ["tcpreplay", "-q", "--timer=nano", "-i", "lo", capture]
    replays.append((subprocess.Popen(command, stdout=subprocess.DEVNULL), time.monotonic()))

def note(alert):
    if alert.is_incident and (replay := replays[0])[0].poll() is None:
        seen.setdefault(f"{alert.address} {alert.behaviour}", time.monotonic() - replay[1])
    if len({name.split()[0] for name in seen}) == 3:
        stop.set()

(limit := threading.Timer(150, stop.set)).start()
try:
    botsieve.detect(model, follow=True, interface="lo", progress=begin, on_alert=note, stop=stop)
finally:
    limit.cancel()
    replays[0][0].kill()
print(json.dumps(seen))
"""


@pytest.mark.slow
def test_on_an_interface_floods_and_a_channel_are_reported_while_they_go_on(model, tmp_path):
    able = all(map(shutil.which, ("tcpreplay", "unshare", "ip")))
    if not (able and subprocess.run([*ALONE, "true"]).returncode == 0):
        assert not os.environ.get("CI"), "CI needs tcpreplay and network namespaces"
        pytest.skip("needs tcpreplay and a network namespace")
    bot, server, sprayer = f"{PLUG}:40000", "198.51.100.7:6667", "192.168.1.40"
    packets = [(0, bot, server, "S", b""), (0.01, server, bot, "SA", b"")]
    for time_ in range(1, 90, 5):
        packets += [
            (time_, server, bot, "PA", b"PING\r\n"),
            (time_ + 0.1, bot, server, "PA", b"PONG\r\n"),
        ]
    packets += [(n / 200, f"{CAMERA}:5000", "198.51.100.8:80", None, b"x") for n in range(18_000)]
    packets += [
        (n / 50, f"{sprayer}:{9000 + n}", "198.51.100.9:80", None, b"x") for n in range(4500)
    ]
    (capture := tmp_path / "attack.pcap").write_bytes(pcap(sorted(packets, key=lambda p: p[0])))
    command = [*ALONE, sys.executable, "-c", REPLAY, model, capture]
    seen = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    print(seen)
    for name in (f"{CAMERA} flood", f"{sprayer} flood", f"{PLUG} new-service"):
        assert seen[name] < 60

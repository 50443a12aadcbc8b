import gzip
import json
import os
import random
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from monitoring.traffic import (
    CAMERA,
    HEADER,
    PLUG,
    T1,
    beacon,
    counted,
    learnt,
    line,
    sweep,
    usual,
    write,
    write_leases,
)  # fmt: skip
from ports import spare_port

import botsieve
from botsieve.errors import InputError
from botsieve.flows.live.feeds import FlowFeed
from botsieve.flows.live.rotation import LogFamily
from botsieve.flows.options import ReadOptions
from botsieve.monitoring.api import detect


def append(path, text):
    with open(path, "a") as file:
        file.write("".join(text))


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def rotate(log, number, way):
    """As logrotate does, with and without copytruncate, and as ZeekControl does."""
    old = log.with_name(f"conn.log.{number}")
    if way == "copy":
        old.write_bytes(log.read_bytes())
        os.truncate(log, 0)
    else:
        log.rename(old)
    if way == "pack":
        (day := log.parent.parent / "2026-01-02").mkdir(exist_ok=True)
        packed = day / f"conn.{number:02}:00:00-{number + 1:02}:00:00.log.gz"
        packed.write_bytes(gzip.compress(old.read_bytes()))
        old.unlink()
    append(log, HEADER)


@pytest.mark.parametrize("seed", range(4))
def test_any_mix_of_cuts_rotations_and_restarts_gives_each_flow_once(tmp_path, seed):
    rng, log = random.Random(seed), write(tmp_path / "current/conn.log")
    write(tmp_path / "current/conn.log.99", beacon(T1 - 9000))  # from before the first start
    lines, read, saved = iter(beacon(T1, count=9999, every=1)), [], {}
    feed, written = FlowFeed(log, saved, ReadOptions()), 0

    def poll():
        for traffic, _ in feed.poll():
            read.extend(traffic.flows["start"].dt.epoch("s") - T1)

    for step in range(40):
        count = rng.choice([1, 3, 80])
        text, written = "".join(next(lines) for _ in range(count)), written + count
        cut = rng.randrange(len(text))
        append(log, text[:cut])
        if rng.random() < 0.6:
            poll()
        append(log, text[cut:])
        if rng.random() < 0.5:
            rotate(log, step, rng.choice(["move", "copy", "pack"]))
        if rng.random() < 0.3:
            saved = json.loads(json.dumps(feed.places()))
            feed.close()
            feed = FlowFeed(log, saved, ReadOptions())
    until(lambda: poll() or len(read) >= written)
    feed.close()
    assert sorted(read) == list(range(written))


@pytest.mark.filterwarnings("ignore:.*damaged")
def test_truncation_deletion_and_garbage_do_not_stop_the_feed(tmp_path):
    log = write(tmp_path / "conn.log", beacon(T1, count=50))
    feed = FlowFeed(log, {}, ReadOptions())

    def count():
        return sum(len(traffic) for traffic, _ in feed.poll())

    assert count() == 50
    write(log, beacon(T1 + 99_999, count=70))  # truncated, and longer by the next look
    assert count() == 70
    append(log, ["x" * 5_000_000, "\nnonsense\n", *beacon(T1, count=2)])
    assert count() == 2
    append(log, beacon(T1, count=3))
    log.unlink()
    assert count() == 3
    feed.close()


@pytest.mark.slow
def test_twenty_rotations_and_five_kills_lose_and_repeat_nothing(model, tmp_path):
    log, state = write(tmp_path / "current/conn.log"), tmp_path / "state"
    (out := tmp_path / "alerts").touch()
    command = [sys.executable, "-m", "botsieve", "detect", model, log, "--follow", "--state", state]
    attack = iter(beacon(T1, count=24 * 150, every=20))

    def alerts():
        return [json.loads(each)["alert"]["metadata"] for each in out.read_text().splitlines()]

    for life in range(6):
        with open(out, "a") as file, subprocess.Popen(command, stdout=file) as process:
            try:
                # An incident of its own shows that this process is at work before it is killed.
                append(log, beacon(T1 + 3000 * life, PLUG, count=5, port=7000 + life))
                until(
                    lambda n=life: len({a["incident_id"][0] for a in alerts()}) >= 1 + n + (n > 0)
                )
                for turn in range(4):
                    append(log, (next(attack) for _ in range(150)))
                    if life < 5:
                        rotate(log, 4 * life + turn, ("move", "pack", "copy")[(life + turn) % 3])
                    time.sleep(0.07)
                    if turn == life % 4 and life < 5:
                        process.kill()
                if life == 5:
                    until(lambda: counted(state) >= 3630)
                    process.terminate()
                    assert process.wait(60) == 0
            finally:
                process.kill()
    camera = [alert for alert in alerts() if alert["device"] == [CAMERA]]
    assert len({alert["incident_id"][0] for alert in camera}) == 1
    assert camera[-1]["flows"] == ["3600"]
    assert counted(state) == 3630


@contextmanager
def following(model, source, **options):
    """Yield the alerts of a run in a thread, and a function that waits for it."""
    alerts, batches, stop = [], [], threading.Event()
    hooks = {"on_alert": alerts.append, "on_batch": batches.append, "stop": stop, "follow": True}
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(detect, model, source, **options, **hooks)

        def wait_for(flows=0, sent=0):
            def is_there():
                assert not run.done(), run.exception()
                return sum(len(batch.traffic) for batch in batches) >= flows and len(alerts) >= sent

            until(is_there)

        try:
            yield alerts, wait_for
        finally:
            stop.set()
        run.result()


@pytest.mark.filterwarnings("ignore:.*Keeping the old")
def test_new_models_rules_and_leases_are_taken_up_without_a_restart(model, tmp_path):
    (own := tmp_path / "own").write_bytes(model.read_bytes())
    (allow := tmp_path / "allow.toml").touch()
    log = write(tmp_path / "logs/conn.log", beacon(T1, port=1))
    with following(own, log.parent, allow=allow) as (alerts, read):
        read(8)
        allow.write_text("[[allow]]\nport = 2\n")
        append(log, beacon(T1 + 3000, port=2))
        read(16)
        learnt(write(tmp_path / "b.log", usual(T1), beacon(T1, count=9, port=3))).save(own)
        append(log, beacon(T1 + 6000, port=3))
        read(24)
        own.write_text("half a model")
        write_leases(tmp_path / "logs/dhcp.log", (T1 + 8999, "02:00:00:00:00:01", PLUG, False))
        append(log, beacon(T1 + 9000, PLUG, port=4))
        read(32)
    assert [(a.device, a.behaviour, a.samples[0].dst_port) for a in alerts] == [
        (CAMERA, "new-service", 1),
        ("02:00:00:00:00:01", "new-service", 4),
    ]


def test_a_silent_sensor_metrics_and_the_lock(model, tmp_path):
    port = spare_port()
    log, state = write(tmp_path / "conn.log"), tmp_path / "state"
    with following(model, log, silence=0.3, metrics=port, state=state) as (alerts, read):
        read(sent=1)
        append(log, sweep(T1))
        read(sent=3)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        page = direct.open(f"http://127.0.0.1:{port}/metrics").read().decode()
        with pytest.raises(ConnectionRefusedError):  # so it is not bound to every address
            socket.create_connection(("127.0.0.2", port))
        with pytest.raises(InputError, match="Another botsieve detect"):
            detect(model, log, state=state)
    assert [(a.behaviour, a.status) for a in alerts[:3]] == [
        ("sensor-silent", "new"), ("sensor-silent", "closed"), ("host-scan", "new"),
    ]  # fmt: skip
    assert alerts[0].id == alerts[1].id
    assert "botsieve_flows_total 412.0" in page
    assert 'botsieve_open_incidents{severity="high"} 1.0' in page


def test_standard_input_is_alerted_on_before_it_ends(model):
    command = [sys.executable, "-m", "botsieve", "detect", model, "-", "--follow", "--json"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        print(HEADER, *beacon(T1), sep="", end="", file=process.stdin, flush=True)
        assert json.loads(process.stdout.readline())["behaviour"] == "new-service"
        rest, _ = process.communicate(line(T1, PLUG, "203.0.113.9", 1883))
    assert process.returncode == 0 and json.loads(rest)["flows"] == 9


def test_the_state_folders_network_joins_the_sites_own_parts(model, tmp_path):
    good, bad = write(tmp_path / "good", usual(T1)), write(tmp_path / "bad", sweep(T1))
    small = {"rule": "fedavg", "clients": 2, "rounds": 8, "alpha": 100, "hidden": [8], "threads": 1}
    botsieve.simulate([f"{good}=benign", f"{bad}=mirai"], out=tmp_path / "shared", **small)
    log, state = write(tmp_path / "conn.log", sweep(T1, hosts=30)), tmp_path / "state"
    with following(model, log, state=state) as (alerts, read):
        read(30)
        (tmp_path / "shared").rename(state / "model.botsieve")
        append(log, sweep(T1 + 900, PLUG, hosts=30))
        read(60)
    assert [(a.parts, a.attack) for a in alerts] == [(("baseline",), None), (("network",), "mirai")]


@pytest.mark.filterwarnings("ignore:.*already counted")
def test_runs_with_and_without_follow_count_a_log_once_between_them(model, tmp_path):
    lines, state = beacon(T1, count=40), tmp_path / "state"
    log = write(tmp_path / "conn.log", lines[:8])

    def totals():
        return counted(state), [each.flows for each in botsieve.incidents(state)]

    detect(model, log, state=state)
    append(log, lines[8:11])
    with following(model, log, state=state) as (_, read):
        read(11)
        append(log, lines[11:15])
        read(15)
    assert totals() == (15, [15])
    append(log, lines[15:20])
    assert detect(model, log, state=state).flows == 20
    append(log, lines[20:30])
    with following(model, log, state=state) as (_, read):  # resumes after its own 15
        read(15)
        rotate(log, 1, "move")
        append(log, lines[30:])
        read(25)
    assert totals() == (40, [40])
    assert detect(model, [log, log.with_name("conn.log.1")], state=state).flows == 40


def test_a_signal_that_interrupts_the_pause_still_stops_the_watch():
    program = """
import signal, threading
from botsieve.cli.commands.detect import set_on_signals
set_on_signals(stop := threading.Event())
with stop._cond:  # as `wait` holds it, for an instant
    signal.raise_signal(signal.SIGTERM)
stop.wait()
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)


def test_a_log_that_was_copied_and_then_moved_between_two_looks_is_read_in_order(tmp_path):
    log, lines = write(tmp_path / "current/conn.log"), iter(beacon(T1, count=300, every=1))
    append(log, (next(lines) for _ in range(100)))
    family = LogFamily(log, None, "conn.log")
    pieces = [data for *_, data in family.read()]
    for number, way in enumerate(("copy", "move")):
        append(log, (next(lines) for _ in range(100)))
        rotate(log, number, way)
        os.utime(log.with_name(f"conn.log.{number}"), (T1 + number, T1 + number))
    pieces += [data for *_, data in family.read()]
    family.close()
    times = [row.split()[0] for row in b"".join(pieces).splitlines() if row[:1].isdigit()]
    assert len(times) == 300 and times == sorted(times)

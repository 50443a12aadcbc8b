"""`botsieve watch` as an operator meets it. All traffic is generated."""

import json
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from console.visiting import Visitor
from monitoring.named_traffic import CLOUD, EVIL, MAKER, STRANGER, Calls, every
from monitoring.traffic import CAMERA, DAY, T0, counted

import botsieve


@contextmanager
def watching(*arguments):
    """The process, and a visitor of its console."""
    command = [sys.executable, "-m", "botsieve", "watch", "--json", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        try:
            said = next(line for line in process.stderr if "console is at" in line)
            url, secret = re.search(r"at (\S+)\. .* in (\S+)\.$", said).groups()
            with Visitor(SimpleNamespace(url=url, secret_file=Path(secret))) as visitor:
                yield process, visitor.log_in()
            process.send_signal(signal.SIGTERM)
            assert process.wait(60) == 0, process.stderr.read()
        finally:
            process.kill()


def shown(visitor, path, words):
    deadline = time.monotonic() + 120
    while words not in (page := visitor.read(path)):
        assert time.monotonic() < deadline, page
        time.sleep(0.2)


@pytest.mark.slow
def test_from_history_to_an_alert_in_the_console_and_a_block_list(tmp_path, cli):
    def day(number):
        return Calls().add(every(1200, T0 + number * DAY), CLOUD, lookup=MAKER)

    (tmp_path / "logs").mkdir()
    for number in (0, 1):
        day(number).save(tmp_path / f"logs/2026-01-0{number + 1}")
    (tmp_path / "site.toml").write_text('input = "logs"\nstate = "state"\nconsole = 0')
    with watching("--config", tmp_path / "site.toml") as (process, visitor):
        shown(visitor, "/devices", CAMERA)
        assert "Learnt 1 of 1" in next(line for line in process.stderr if "Learnt 1" in line)
        infected = day(2).add(every(3600, T0 + 2 * DAY), STRANGER, lookup=EVIL)
        infected.save(tmp_path / "today").rename(tmp_path / "logs/current")
        alert = json.loads(process.stdout.readline())
        shown(visitor, "/", EVIL)
    botsieve.mark(alert["id"], "bot", tmp_path / "state")
    listed = cli("block", "--state", tmp_path / "state", "--format", "list", "--days", "365").stdout
    assert "example.net" in listed and "example.com" not in listed


@pytest.mark.slow
def test_a_file_that_cannot_grow_is_read_once_and_the_console_stays(tmp_path):
    logs = Calls().add(every(60, T0, 3600), STRANGER, port=6667).save(tmp_path / "a")
    botsieve.read_flows(logs).write_parquet(tmp_path / "old.parquet")
    for _ in range(2):
        with watching(tmp_path / "old.parquet", "--state", tmp_path / "s") as (_, visitor):
            shown(visitor, "/", "Telnet or IRC")
    assert [alert.flows for alert in botsieve.incidents(tmp_path / "s")] == [60]


@pytest.mark.parametrize(
    ("settings", "words"), [({"input": "logs"}, "--state DIR"), ({"state": "s"}, "what to watch")]
)
def test_it_says_what_it_lacks(settings, words):
    with pytest.raises(botsieve.InputError, match=words):
        botsieve.watch(settings.pop("input", ()), **settings)


@pytest.mark.slow
def test_a_file_that_comes_into_a_folder_later_is_read_too(tmp_path):
    (folder := tmp_path / "flows").mkdir()

    def add(name, calls):
        botsieve.read_flows(calls.save(tmp_path / name)).write_parquet(folder / f"{name}.parquet")

    add("a", Calls().add(every(600, T0, 7200), CLOUD))
    with watching(folder, "--state", tmp_path / "s") as (_, visitor):
        shown(visitor, "/devices", CAMERA)
        add("b", Calls().add(every(60, T0 + 7200, 3600), STRANGER, port=6667))
        shown(visitor, "/", "Telnet or IRC")


@pytest.mark.slow
def test_a_kill_does_not_lose_what_history_taught(tmp_path):
    logs, state = Calls().add(every(600, T0, DAY * 0.9), CLOUD).save(tmp_path / "a"), tmp_path / "s"
    command = [
        sys.executable,
        "-m",
        "botsieve",
        "watch",
        logs,
        "--state",
        state,
        "--console",
        "off",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "Following" in line)
        while process.poll() is None and counted(state) < 129:
            time.sleep(0.2)
        process.kill()
    with watching(logs, "--state", state) as (process, _):
        assert "up to 3 hours" in next(line for line in process.stderr if "Learnt" in line)

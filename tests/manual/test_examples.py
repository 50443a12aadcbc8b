"""Runs the examples of the README and the guides, in order, on generated traffic.

They run as written and in this process. Only the defaults are smaller, and the files.
"""

import os
import shutil
import signal
import subprocess
import sys
import threading
from functools import partial
from itertools import pairwise

import polars as pl
import pytest
from manual.pages import ROOT, blocks
from monitoring import traffic

import botsieve
from botsieve.cli.app import app
from botsieve.demo.traffic import labelled_flows
from botsieve.monitoring.marking import overview
from botsieve.seeds import stream

GUIDES = ["README.md", *(f"docs/{n}.md" for n in ("operator", "researcher", "extending", "api"))]
GUIDES.append(pytest.param("docs/export.md", marks=pytest.mark.slow))
SMALL = {"simulate": {"clients": 5, "per_round": 5, "rounds": 2}, "train": {"evaluations": 0}}
FUNCTIONS = {"simulate": "simulate", "simulate_grid": "simulate", "train": "train"}
# The ids that the operator's guide makes up, by the port of the incident that each stands for.
INCIDENTS = {"3f9a1c27b0de": 873, "1e1f17173387": 6667}

pytestmark = pytest.mark.filterwarnings("ignore::botsieve.InputWarning")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A working folder with every file that the examples name."""
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for seed, name in enumerate(["train_test_network", "flows", "labelled", "other"]):
        flows = labelled_flows(60, stream(seed, "manual"))
        flows.filter(pl.col("label").is_in(["benign", "scan", "flood"])).write_csv(f"{name}.csv")
    (tmp_path / "devices.csv").write_text(f"hall camera,{traffic.CAMERA}\n")
    os.makedirs("opt/zeek/logs")
    for day in "monday", "opt/zeek/logs/2026-01-01":
        traffic.write(tmp_path / day / "conn.log", traffic.usual(traffic.T0))
    odd = [traffic.beacon(traffic.T1 + port * 9, port=port) for port in INCIDENTS.values()]
    for log in "conn.log", "opt/zeek/logs/current/conn.log":
        traffic.write(tmp_path / log, traffic.usual(traffic.T1), *odd)
    for name, command in FUNCTIONS.items():
        monkeypatch.setattr(botsieve, name, partial(getattr(botsieve, name), **SMALL[command]))
    yield tmp_path
    for name in [name for name in sys.modules if name.startswith("own_")]:
        del sys.modules[name]


def here(word):
    if word in INCIDENTS:
        marks = overview("state")
        return next(m.verdict.incident for m in marks if m.flows["dst_port"][0] == INCIDENTS[word])
    return word.removeprefix("/")


def follow_until_an_alert(arguments):
    command = [sys.executable, "-m", "botsieve", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as service:
        watchdog = threading.Timer(300, service.kill)
        watchdog.start()
        alert = service.stdout.readline()
        service.send_signal(signal.SIGTERM)
        service.communicate()
        watchdog.cancel()
    assert "signature" in alert and service.returncode == 0


def run(words):
    program, *arguments = map(here, words)
    assert program == "botsieve", "put `<!-- not run: REASON -->` above this block"
    if "--follow" in arguments:
        follow_until_an_alert(arguments)
    else:
        assert not app(arguments, standalone_mode=False, default_map=SMALL)


@pytest.mark.parametrize("page", GUIDES)
def test_the_examples_run(page, folder):
    examples = [b for b in blocks(ROOT / page) if b.runs and b.language in ("sh", "python")]
    assert examples
    names = {}
    for block in examples:
        if block.language == "python":
            exec(compile(block.code, page, "exec"), names)
        else:
            for words in block.lines():
                run(words)
                outputs = ("--out", "--report", "--summary", "--scores", "--export")
                for option, value in pairwise(words):
                    assert not option.startswith(outputs) or (folder / value).exists()

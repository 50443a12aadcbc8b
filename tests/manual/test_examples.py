"""Runs the examples of the README and the manual, in order, on generated traffic.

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
from manual.pages import MANUAL, ROOT, blocks
from monitoring import traffic

import botsieve
from botsieve.cli.app import app
from botsieve.demo.traffic import labelled_flows
from botsieve.monitoring.marking import overview
from botsieve.seeds import stream

# The pages that run in one folder, in order, and whether they are slow.
STORIES = {
    "docs/train.md docs/responding.md": False,
    "docs/sensors.md docs/simulate.md": False,
    "docs/extending.md": False,
    "docs/api.md": False,
    "README.md": True,
    "docs/watch.md": True,
    "docs/export.md": True,
}
SMALL = {"simulate": {"clients": 5, "per_round": 5, "rounds": 2}, "train": {"evaluations": 0}}
FUNCTIONS = {"simulate": "simulate", "simulate_grid": "simulate", "train": "train"}
# The ids that the manual makes up, by the port of the incident that each stands for.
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
    odd.append(traffic.sweep(traffic.T1, traffic.PLUG))  # which `watch` finds with no baseline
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
    if arguments[0] == "watch":
        follow_until_an_alert([*arguments, "--console", "off"])  # its port may be taken
    elif "--follow" in arguments:
        follow_until_an_alert(arguments)
    else:
        assert not app(arguments, standalone_mode=False, default_map=SMALL)


def examples(page):
    return [b for b in blocks(ROOT / page) if b.runs and b.language in ("sh", "python")]


def test_every_page_that_has_examples_is_run():
    with_examples = {str(page.relative_to(ROOT)) for page in MANUAL if examples(page)}
    assert with_examples == set(" ".join(STORIES).split())


@pytest.mark.parametrize(
    "pages",
    [pytest.param(pages, marks=[pytest.mark.slow] * slow) for pages, slow in STORIES.items()],
)
def test_the_examples_run(pages, folder):
    for page in pages.split():
        names = {}
        for block in examples(page):
            if block.language == "python":
                exec(compile(block.code, page, "exec"), names)
                continue
            for words in block.lines():
                run(words)
                outputs = ("--out", "--report", "--summary", "--scores", "--export")
                for option, value in pairwise(words):
                    assert not option.startswith(outputs) or (folder / value).exists()

import json
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import botsieve
from botsieve import InputError
from botsieve.demo.traffic import labelled_flows
from botsieve.errors import InputWarning
from botsieve.simulation import bench
from botsieve.simulation.axes import expand
from botsieve.simulation.grid import simulate_grid

FLOWS = labelled_flows(100, np.random.default_rng(0))
SMALL = {"clients": 6, "per_round": 4, "rounds": 3, "hidden": (16,)}
EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/botsieve/runs"


@pytest.fixture
def trained(monkeypatch):
    """The settings of each run that was really trained."""
    seen, real = [], bench.Experiment

    def counting(data, settings, *rest):
        seen.append(settings)
        return real(data, settings, *rest)

    monkeypatch.setattr(bench, "Experiment", counting)
    return seen


def timeless(run):
    return {key: value for key, value in run.figures().items() if not key.endswith("seconds")}


def test_a_run_in_a_grid_is_the_run_alone_whatever_the_threads():
    options = SMALL | {"rule": ["fedavg", "sieve"], "attack": ["none", "backdoor"]}
    one, three = (simulate_grid(FLOWS, threads=n, **options).runs for n in (1, 3))
    alone = botsieve.simulate(FLOWS, rule="sieve", attack="backdoor", **SMALL)
    assert list(map(timeless, one)) == list(map(timeless, three))
    assert timeless(three[-1]) == timeless(alone)


def test_an_interrupted_grid_resumes_and_then_leaves_nothing(cache, trained):
    options = SMALL | {"rule": "fedavg", "seed": range(4), "threads": 1}

    def interrupt(run):
        if run.settings["seed"] == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        simulate_grid(FLOWS, on_run=interrupt, **options)
    assert cache.stat().st_mode & 0o077 == 0
    with pytest.warns(InputWarning, match="2 of 4 runs were finished earlier"):
        resumed = simulate_grid(FLOWS, **options)
    assert [settings.seed for settings in trained] == [0, 1, 2, 3]
    assert not list(cache.iterdir())
    whole = simulate_grid(FLOWS, **options)
    assert list(map(timeless, resumed.runs)) == list(map(timeless, whole.runs))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.slow
def test_the_command_resumes_after_a_signal(cli, cache, tmp_path, stop):
    FLOWS.write_csv(tmp_path / "flows.csv")
    arguments = ["simulate", tmp_path / "flows.csv", "--rule=fedavg", "--clients=6", "--hidden=8"]
    arguments += ["--rounds=8", f"--seed={','.join(map(str, range(12)))}", "--threads=2", "--json"]
    with subprocess.Popen([sys.executable, "-m", "botsieve", *arguments]) as process:
        while process.poll() is None and not list(cache.glob("*.json")):
            time.sleep(0.005)
        process.send_signal(stop)
    assert process.returncode != 0
    done = cli(*arguments)
    assert "of 12 runs were finished earlier" in done.stderr
    assert [json.loads(line)["seed"] for line in done.stdout.splitlines()] == list(range(12))


@pytest.mark.filterwarnings("ignore::botsieve.errors.InputWarning")
def test_kept_runs_are_reused_only_for_the_same_rows_and_settings(tmp_path, trained):
    options = SMALL | {"rule": "fedavg", "runs": tmp_path / "runs"}
    simulate_grid(FLOWS, seed=[0], **options)
    simulate_grid(FLOWS, seed=[0, 1], **options)
    assert len(trained) == 2
    one_changed = FLOWS.with_columns(FLOWS["src_packets"].clone().scatter(5, 12345))
    for rows, change in (
        (one_changed, {}),
        (FLOWS, {"test": FLOWS}),
        (FLOWS, {"set": {"steps": 3}}),
        (FLOWS, {"guard": True}),
    ):
        trained.clear()
        simulate_grid(rows, **options | change)
        assert len(trained) == 1
    for path in (tmp_path / "runs").iterdir():
        path.write_text('{"cut": ')
    assert simulate_grid(FLOWS, **options).runs[0].metrics["accuracy"] > 0
    assert len(trained) == 2


def test_editing_ones_own_rule_discards_its_kept_runs(cli, tmp_path):
    FLOWS.write_csv(tmp_path / "flows.csv")
    (rule := tmp_path / "own_rule.py").write_text((EXAMPLES / "own_rule.py").read_text())
    arguments = "simulate flows.csv --rule own_rule:NormFilter --clients 6 --rounds 1 --runs kept"
    said = [cli(*arguments.split(), cwd=tmp_path).stderr for _ in range(2)]
    rule.write_text(rule.read_text().replace("3.0", "1.25"))
    said.append(cli(*arguments.split(), cwd=tmp_path).stderr)
    assert ["finished earlier" in text for text in said] == [False, True, False]


def test_a_grid_runs_where_there_is_no_cache(tmp_path):
    (tmp_path / "cache").write_text("in the way")
    with pytest.warns(InputWarning, match="will start again"):
        assert len(simulate_grid(FLOWS, rule="fedavg", seed=[0, 1], **SMALL).runs) == 2
    with pytest.raises(InputError, match="Cannot make the folder"):
        simulate_grid(FLOWS, runs=tmp_path / "cache", **SMALL)


def test_a_sweep_chooses_by_validation_rows_alone():
    options = SMALL | {"rule": "fedavg", "seed": [0, 1], "set": {"learning_rate": [1e-9, 0.01]}}
    wrong = FLOWS.with_columns(pl.col("label").reverse())
    for test in FLOWS, wrong:
        grid = simulate_grid(FLOWS, test=test, **options)
        assert [run.chosen for run in grid.runs] == [False, True] * 2
    (cell,) = grid.cells
    assert list(cell.runs.values()) == grid.runs[1::2]
    assert [(c.options, c.times_chosen) for c in grid.candidates] == [
        ("learning_rate=1e-09", 0),
        ("learning_rate=0.01", 2),
    ]


def test_a_swept_option_multiplies_only_the_runs_that_have_it():
    runs = expand(rule=["fedavg", "fedsecure"], seed=[3, 3], set={"radius": [0.3, 0.6]})
    assert [(run.rule, run.set) for run in runs] == [
        ("fedavg", {}),
        ("fedsecure", {"radius": 0.3}),
        ("fedsecure", {"radius": 0.6}),
    ]


def test_an_attacks_options_are_reported_and_never_chosen():
    options = {"radius": [0.3, 0.6], "variance": [0.001, 1]}
    grid = simulate_grid(FLOWS, rule="fedsecure", attack=["none", "noise"], set=options, **SMALL)
    assert [str(cell.condition) for cell in grid.cells] == [
        "no attack, alpha 0.5",
        "30% noise, variance=0.001, alpha 0.5",
        "30% noise, variance=1, alpha 0.5",
    ]
    assert [cell.robustness is None for cell in grid.cells] == [True, False, False]


def test_the_guard_can_be_an_axis():
    grid = simulate_grid(FLOWS, rule=["fedavg", "sieve"], guard=[True, False], **SMALL)
    assert [cell.method for cell in grid.cells] == [
        "fedavg, guard", "fedavg, no guard", "sieve, guard", "sieve, no guard",
    ]  # fmt: skip
    assert [run.false_positive_rate_without_guard is None for run in grid.runs] == [False, True] * 2


def test_the_summary_of_a_grid_worked_by_hand(tmp_path):
    grid = simulate_grid(
        FLOWS, rule=["fedavg", "krum"], attack=["none", "noise"], seed=[0, 1], **SMALL
    )
    f1 = [0.8, 1.0, 0.4, 0.6, 0.8, 0.9, 0.6, 0.9]
    runs = [
        replace(run, metrics=run.metrics | {"f1_weighted": value})
        for run, value in zip(grid.runs, f1, strict=True)
    ]
    table = replace(grid, runs=runs).summary().to_dict(as_series=False)
    assert table["f1_weighted"] == pytest.approx([0.9, 0.5, 0.85, 0.75])
    assert table["f1_weighted_sd"] == pytest.approx(np.array([0.2, 0.2, 0.1, 0.3]) / 2**0.5)
    assert table["robustness"] == pytest.approx([None, 55, None, 87.5])
    assert table["f1_difference"] == pytest.approx([None, None, -0.05, 0.25])
    # With one degree of freedom p is 1 - 2 atan(t) / pi; t is 1 and 5, and Holm doubles the less.
    assert table["p_value"] == pytest.approx([None, None, 0.5, 2 - 4 * np.arctan(5) / np.pi])


def test_the_exported_partition_is_the_one_that_was_trained(tmp_path):
    flows = FLOWS.with_columns(pl.when(pl.int_range(pl.len()) % 7 > 0).then("label"))
    run = botsieve.simulate(flows, attack="noise", export_partition=tmp_path / "p.parquet", **SMALL)
    rows = pl.read_parquet(tmp_path / "p.parquet")
    assert dict(rows["part"].value_counts().rows()) == run.rows
    held = rows.filter(part="training").group_by("site", "attacker").len().sort("site").rows()
    assert held == [(site["name"], site["attacker"], site["rows"]) for site in run.site_verdicts]
    assert rows.select("label", "duration").equals(flows[rows["row"]].select("label", "duration"))
    assert run.detector.evaluate(rows.filter(part="test")) == run.metrics


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"set": {"radiu": [1, 2]}}, "Nothing here has an option 'radiu'"),
        ({"rule": "fedsecure", "set": {"radius": [1, -1]}}, "radius must be above 0"),
        ({"seed": []}, "seed takes 1 to"),
        ({"seed": range(10**9)}, "seed takes 1 to"),
        ({"seed": range(200), "alpha": range(1, 200)}, "the limit is 10,000"),
        ({"seed": [0, 1], "export_partition": "p.csv"}, "writes one partition"),
        ({"summary": "s.txt"}, "must end in .parquet or .csv"),
        ({"summary": "p.csv", "export_partition": "p.csv"}, "same name"),
        ({"summary": "nowhere/s.csv"}, "does not exist"),
    ],
)
def test_a_bad_grid_is_refused_before_any_training(options, message, trained):
    with pytest.raises(InputError, match=message):
        simulate_grid(FLOWS, **SMALL | options)
    assert not trained

"""The reference rows, any option as an axis, and the tables that go into a paper."""

import os
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.stats import mannwhitneyu, ttest_rel
from sklearn.metrics import recall_score
from xgboost import XGBClassifier

import botsieve
from botsieve import InputError
from botsieve.demo.traffic import labelled_flows
from botsieve.features.fields import FLOW_FIELDS
from botsieve.flows.reading import read_traffic
from botsieve.simulation.axes import expand
from botsieve.simulation.grid import simulate_grid

FLOWS = labelled_flows(60, np.random.default_rng(0))
NOISY = FLOWS.with_columns(
    pl.when(pl.int_range(pl.len()) % 4 == 0).then(pl.col("label").reverse()).otherwise("label")
)
SMALL = {"clients": 4, "rounds": 2, "hidden": (8,), "threads": 1}
HOSTILE = r"[a]_b & 50% #1 $x^2$ ~ {\input{/none}} <i> | é 攻撃 *"


@pytest.fixture(scope="module")
def pdflatex():
    if not shutil.which("pdflatex"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs pdflatex")

    def compiled(path):
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", path.name]
        done = subprocess.run(command, cwd=path.parent, capture_output=True, errors="replace")
        assert done.returncode == 0 and "Output written" in done.stdout, done.stdout
        return done.stdout

    return compiled


def test_the_new_figures_are_those_of_other_libraries(tmp_path):
    path = tmp_path / "p.parquet"
    run = botsieve.simulate(NOISY, rule="fedavg", export_partition=path, **SMALL | {"rounds": 30})
    rows = pl.read_parquet(path).filter(part="test")
    scores, attack = run.detector.score(rows), rows["label"] != "benign"
    wins = mannwhitneyu(scores["score"].filter(attack), scores["score"].filter(~attack)).statistic
    assert run.auc == pytest.approx(wins / attack.sum() / (~attack).sum()) and run.auc < 1
    row = simulate_grid(NOISY, rule="fedavg", **SMALL | {"rounds": 30}).summary().row(0, named=True)
    recalls = recall_score(rows["label"], scores["label"], average=None)
    assert row["worst_class_recall"] == pytest.approx(recalls.min()) and row["auc"] == run.auc
    assert row["false_positive_rate"] == pytest.approx(scores["malicious"].filter(~attack).mean())


def test_pooled_xgboost_is_xgboost_on_the_sites_rows(tmp_path):
    path = tmp_path / "p.parquet"
    run = botsieve.simulate(NOISY, rule="pooled-xgboost", export_partition=path, **SMALL)
    rows = pl.read_parquet(path).sort("site", "row")
    training, test = (read_traffic(rows.filter(part=part)) for part in ("training", "test"))
    classes, labels = np.unique(training.flows["label"], return_inverse=True)
    model = XGBClassifier(n_jobs=1).fit(FLOW_FIELDS.values(training), labels)
    right = classes[model.predict(FLOW_FIELDS.values(test))] == test.flows["label"].to_numpy()
    assert run.metrics["accuracy"] == pytest.approx(right.mean()) and right.mean() < 1


def test_alone_and_pooled_get_the_federations_work_and_bracket_it():
    options = SMALL | {"alpha": 0.01, "rounds": 12, "hidden": (32,)}
    alone, together, pooled = simulate_grid(
        FLOWS, rule=["alone", "fedavg", "pooled"], **options
    ).runs
    assert alone.samples_trained == together.samples_trained == pooled.samples_trained
    f1 = [run.metrics["f1_weighted"] for run in (alone, together, pooled)]
    assert f1[0] + 0.2 < f1[1] <= f1[2]
    rates = [site["detection_rate"] for site in alone.site_metrics["sites"]]
    assert len(rates) == 4 and alone.metrics["detection_rate"] == pytest.approx(np.mean(rates))


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
@pytest.mark.parametrize("features", ["flow", "columns"])
def test_a_site_with_ten_rows_of_one_class_can_train_alone(recipe, features):
    rows = FLOWS.filter(pl.col("label") != "scan").group_by("label", maintain_order=True).head(14)
    copies = [FLOWS.filter(label="scan").select(rows.columns).head(1)] * 14
    rows = pl.concat([rows, *copies]).with_columns(ward=pl.col("label"))
    options = SMALL | {"recipe": recipe, "features": features, "sites": "ward"}
    run = botsieve.simulate(rows, rule="alone", **options)
    assert len(run.site_metrics["sites"]) == FLOWS["label"].n_unique()
    assert run.metrics["accuracy"] < 0.3


def test_references_run_once_whatever_the_attacks():
    runs = expand(None, True, rule="krum", attack=["ipm", "noise"], attackers=[0.1, 0.2])
    unattacked = [run.rule for run in runs if run.attack == "none"]
    assert unattacked == ["alone", "pooled", "pooled-xgboost"]
    assert len(runs) == 4 + 3 + 4


def test_an_ablation_keeps_every_row_while_a_sweep_chooses_within_each():
    options = {"vary": {"beta": [0, 2]}, "set": {"learning_rate": [1e-9, 0.01]}}
    grid = simulate_grid(FLOWS, rule=["fedsecure", "fedavg"], **options, **SMALL)
    methods = [cell.method for cell in grid.cells]
    assert methods == ["fedsecure, beta=0", "fedsecure, beta=2", "fedavg"]
    assert [run.chosen for run in grid.runs] == [False, True] * 3


def test_settings_as_axes_are_compared_within_their_own_world():
    options = SMALL | {"clients": [4, 5], "hidden": [(8,), (8, 4)], "attack": ["none", "noise"]}
    grid = simulate_grid(FLOWS, rule="fedavg", **options)
    cells = {(cell.method, str(cell.condition)): cell for cell in grid.cells}
    wide, deep = (
        cells[f"fedavg, hidden={n}", "30% noise, alpha 0.5, clients=5"] for n in (8, "8-4")
    )
    calm = cells["fedavg, hidden=8-4", "no attack, alpha 0.5, clients=5"]
    assert len(cells) == 8 and grid.summary()["clients"].to_list() == [4, 4, 5, 5] * 2
    assert deep.difference == pytest.approx(deep.mean().mean - wide.mean().mean)
    assert deep.robustness.mean == pytest.approx(100 * deep.mean().mean / calm.mean().mean)


@pytest.mark.slow
def test_a_result_exposes_its_summaries_and_catalogue():
    run = botsieve.simulate(labelled_flows(150, np.random.default_rng(0)), site_models=0, **SMALL)
    assert set(run.summaries) == {site["name"] for site in run.site_verdicts}
    attacks = np.concatenate([each.centres[each.labels > 0] for each in run.summaries.values()])
    assert len(attacks) and sorted(map(bytes, attacks)) == sorted(map(bytes, run.catalogue.centres))
    assert run.schema.classes == run.catalogue.classes
    plain = botsieve.simulate(FLOWS, rule="fedavg", **SMALL)
    assert (plain.summaries, plain.catalogue) == ({}, None)


def test_the_typeset_tables_worked_by_hand():
    grid = simulate_grid(FLOWS, rule=["fedavg", "median"], seed=[0, 1, 2], **SMALL)
    areas = [0.5, 0.6, 0.7, 0.71, 0.8, 0.89]
    grid = replace(grid, runs=[replace(r, auc=a) for r, a in zip(grid.runs, areas, strict=True)])
    assert ttest_rel(areas[3:], areas[:3]).pvalue < 0.001
    assert [line for line in grid.markdown("auc").splitlines() if line.startswith("| ")][:4] == [
        "| Method | AUC |", "| --- | --- |", "| fedavg | 0.600 ± 0.100 |",
        r"| median | 0.800 ± 0.090\* |",
    ]  # fmt: skip
    assert r"median & +0.200 (p \textless{} 0.001) \\" in grid.latex("auc")


@pytest.mark.slow
def test_one_command_gives_a_main_table_that_compiles(cli, tmp_path, pdflatex):
    FLOWS.write_csv(tmp_path / "flows.csv")
    arguments = "simulate flows.csv --rule sieve,krum --attack none,ipm,backdoor,noise,sign-flip"
    arguments += " --references --seed 1,2,3,4,5 --clients 4 --rounds 1 --hidden 8 --site-models 0"
    cli(*arguments.split(), "--summary=t.tex", "--summary=t.csv", "--report=t.html", cwd=tmp_path)
    assert "Overfull" not in pdflatex(tmp_path / "t.tex")
    paper = r"\documentclass{article}\begin{document}\input{t}\typeout{went on}\end{document}"
    (tmp_path / "paper.tex").write_text(paper)
    assert "went on" in pdflatex(tmp_path / "paper.tex")
    tex = (tmp_path / "t.tex").read_text()
    for row in pl.read_csv(tmp_path / "t.csv").filter(attack="none").iter_rows(named=True):
        assert f"\n{row['method']} & {row['f1_weighted']:.3f} $\\pm$" in tex
    assert tex.count("\npooled & ") == 2 and "Backdoor success" in tex and "paired t-test" in tex


def test_a_class_name_stays_text(tmp_path, pdflatex):
    rows = FLOWS.with_columns(pl.col("label").replace("scan", HOSTILE))
    files = [tmp_path / "t.tex", tmp_path / "t.md"]
    simulate_grid(rows, rule="fedavg", hold_out=[None, HOSTILE], summary=files, **SMALL)
    pdflatex(files[0])
    header = next(line for line in files[1].read_text().splitlines() if line.startswith("|"))
    assert header.replace(r"\|", "").count("|") == 4 and r"\<i\>" in header


@pytest.mark.slow
def test_the_command_varies_any_option(cli, tmp_path):
    FLOWS.write_csv(file := tmp_path / "flows.csv")
    small = "simulate", file, "--rule=fedprox", "--rounds=1", "--hidden=8"
    axes = "--clients=3,4", "--vary=guard=on,off", "--vary=mu=0,1", "--hold-out=none,scan"
    cli(*small, *axes, "--summary", tmp_path / "s.csv")
    rows = pl.read_csv(tmp_path / "s.csv").select("clients", "guard", "set rule.mu", "hold_out")
    assert len(rows) == rows.n_unique() == 16
    assert "guard must be one of" in cli(*small, "--vary=guard=maybe", status=2).stderr
    assert "whole numbers" in cli(*small, "--clients=few", status=2).stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"vary": {"radiu": [1, 2]}}, "Nothing here has an option 'radiu'"),
        ({"vary": {"steps": [1, 2]}, "set": {"recipe.steps": 3}}, "Both --set and --vary"),
        ({"summary": "t.tex", "figures": ["f2"]}, "figure must be one of f1_weighted"),
        ({"figures": ["auc"]}, "ends in .tex or .md"),
        ({"rule": "alone", "out": "m.botsieve"}, "alone makes none"),
        ({"rule": "nnm+pooled"}, "no federation"),
        ({"cluster": ""}, "a scheduler's address"),
        ({"cluster": "tcp://127.0.0.1:1", "out": "m.botsieve"}, "no model"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        simulate_grid(FLOWS, **SMALL | options)

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import botsieve
from botsieve.demo.traffic import labelled_flows
from botsieve.reports.run_charts import SiteWeights, confusion, learning_curve
from botsieve.simulation.tables import remarks

HOSTILE = "<img src=x onerror=alert(1)> $\\frac$"
FLOWS = labelled_flows(60, np.random.default_rng(0))


@pytest.fixture(scope="module")
def run():
    options = {"clients": 4, "rounds": 3, "hidden": [8], "attackers": 0.25}
    return botsieve.simulate(FLOWS, rule="krum", attack="noise", **options)


def test_the_charts_hold_the_runs_numbers(run):
    weights = SiteWeights({"": run}).table()
    assert weights.group_by("round").agg(pl.sum("weight"))["weight"].to_list() == [1, 1, 1]
    assert weights.filter("attacker")["weight"].to_list() == [0, 0, 0]
    curve = learning_curve("", [replace(run, curve=c) for c in ([0.1, 0.2], [0.3, 0.6])])
    assert (curve.x.tolist(), curve.y.tolist()) == ([1, 2], pytest.approx([0.2, 0.4]))
    assert curve.spread == pytest.approx(np.array([0.2, 0.4]) / 2**0.5)


def test_only_the_first_disputes_are_spelt_out(run):
    disputes = [{"classes": ["benign", "scan"], "sites": [["a", "b"], ["c"]]}] * 7
    said = remarks(replace(run, disputes=disputes))
    assert said[:-1] == ["Dispute: 2 sites call benign what 1 calls scan."] * 5
    assert "2 in all" in said[-1]


def test_confusion_matrices_with_other_classes_line_up(run):
    one, other = (
        replace(run, metrics={"classes": ["benign", name], "confusion_matrix": [[1, 2], [3, 4]]})
        for name in "ab"
    )
    table = confusion({"one": one, "other": other}).table().filter(pl.col("rows") == 3)
    assert table.select("panel", "true", "predicted").rows() == [
        ("one", "a", "benign"),
        ("other", "b", "benign"),
    ]


@pytest.mark.slow
def test_a_grids_report_in_chromium(cli, tmp_path, open_page):
    ward = pl.format("{} {}", pl.lit(HOSTILE), pl.int_range(pl.len()) % 4)
    label = pl.col("label").replace(FLOWS["label"].max(), HOSTILE)
    FLOWS.with_columns(label, ward=ward).write_csv(flows := tmp_path / "flows.csv")
    options = "--rule krum,fedsecure --attack none,noise --seed 0,1 --set radius=0.5,1 --rounds 2"
    options += " --sites ward --hidden 8"
    done = cli("simulate", flows, *options.split(), "--report", report := tmp_path / "r.html")
    assert "times chosen" in done.stdout and "robustness %" in done.stdout
    page = open_page(report)
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) == 2 + 2 * 4 and min(widths) > 0
    assert page.locator("table").first.locator("tbody tr").count() == 4
    page.click("summary")
    assert HOSTILE in page.inner_text("details")
    assert "also an input" in cli("simulate", flows, "--report", flows, status=2).stderr

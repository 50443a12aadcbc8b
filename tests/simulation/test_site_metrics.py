import json

import numpy as np
import polars as pl
import pytest

import botsieve
from botsieve.demo.traffic import labelled_flows
from botsieve.errors import InputError

QUICK = {"rule": "summaries-only", "rounds": 1, "guard": False}
FLOWS = botsieve.read_flows(labelled_flows(300, np.random.default_rng(0)))


def test_the_partition_deals_benign_rows_evenly_and_attacks_unevenly(tmp_path):
    path = tmp_path / "partition.csv"
    options = {"partition": "attacks", "alpha": 0.05, "clients": 5, "export_partition": path}
    result = botsieve.simulate(FLOWS, **QUICK, **options)
    held = pl.read_csv(path).filter(part="training").group_by("site", "label").len()
    benign = held.filter(label="benign")["len"]
    assert len(benign) == 5 and benign.max() - benign.min() <= 1
    assert held.filter(label="scan")["len"].max() > held.filter(label="scan")["len"].sum() / 2
    figures = json.loads(json.dumps(result.to_json()))["site_metrics"]
    rates = [site["false_positive_rate"] for site in figures["sites"] if site["own_model"]]
    assert len(rates) == 5 and figures["worst"]["false_positive_rate"] == max(rates)
    assert figures["mean"]["false_positive_rate"] == pytest.approx(np.mean(rates))


def test_without_summaries_every_site_runs_the_shared_network():
    result = botsieve.simulate(FLOWS, rule="fedavg", rounds=1, clients=4, partition="attacks")
    assert not any(site["own_model"] for site in result.site_metrics["sites"])
    assert result.site_metrics["worst"]["detection_rate"] == result.metrics["detection_rate"]


def test_a_real_site_answers_for_its_own_benign_flows_alone():
    place = pl.when(pl.col("label") != "benign").then(pl.lit("a")).otherwise("protocol")
    result = botsieve.simulate(FLOWS.with_columns(place=place), sites="place", **QUICK)
    rates = {site["name"]: site["false_positive_rate"] for site in result.site_metrics["sites"]}
    assert rates.pop("a") is None and max(rates.values()) <= 0.02


@pytest.mark.parametrize(
    "options",
    [{"partition": "hosts"}, {"partition": "attacks", "sites": "file"}, {"site_models": -1}],
)
def test_unfit_options_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        botsieve.simulate(FLOWS, **options)


@pytest.fixture(scope="module")
def among_liars(ton_iot):
    usual = {"clients": 20, "partition": "attacks", "alpha": 0.1, "attackers": 0.8, "seed": 11}
    attacks = ["absent", "adaptive-swap", "cry-wolf", "overlap"]
    grid = botsieve.simulate_grid(ton_iot, attack=attacks, threads=1, **QUICK, **usual)
    means = [run.site_metrics["mean"]["detection_rate"] for run in grid.runs]
    assert grid.summary()["site_detection_rate"].to_list() == means
    return {run.settings["attack"]: run.site_metrics for run in grid.runs}


@pytest.mark.parametrize("attack", ["adaptive-swap", "cry-wolf", "overlap"])
@pytest.mark.slow
def test_four_honest_sites_lose_nothing_to_sixteen_liars(among_liars, attack):
    figures, alone = among_liars[attack], among_liars["absent"]["mean"]["detection_rate"]
    assert len(figures["sites"]) == 4 and alone > 0.8
    assert figures["mean"]["detection_rate"] >= alone - 0.01
    assert figures["worst"]["false_positive_rate"] <= 0.01

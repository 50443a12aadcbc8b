import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import botsieve
from botsieve import InputError
from botsieve.attacks.trigger import Trigger
from botsieve.demo.traffic import labelled_flows
from botsieve.flows.reading import read_traffic
from botsieve.simulation.axes import expand
from botsieve.simulation.partition import by_dirichlet
from botsieve.simulation.run import simulate_all

FLOWS = labelled_flows(300, np.random.default_rng(0))
SMALL = {"clients": 6, "per_round": 4, "rounds": 3, "hidden": (32, 16)}


@given(st.integers(1, 40), st.floats(1e-4, 100), st.integers(0, 99))
def test_every_row_goes_to_exactly_one_site_and_no_site_is_empty(sites, alpha, seed):
    held = by_dirichlet(FLOWS["label"], sites, alpha, np.random.default_rng(seed))
    assert len(held) == sites and min(map(len, held.values())) >= 10
    assert sorted(np.concatenate(list(held.values()))) == list(range(len(FLOWS)))


@pytest.mark.parametrize("alpha", [0.3, 3])
def test_a_class_is_spread_as_dirichlets_variance_says(alpha):
    labels, rng = pl.Series(["x"] * 20_000), np.random.default_rng(0)
    sizes = [len(r) for _ in range(60) for r in by_dirichlet(labels, 10, alpha, rng).values()]
    assert np.var(np.array(sizes) / 20_000) == pytest.approx(0.09 / (10 * alpha + 1), rel=0.2)


@pytest.mark.parametrize("method", [{"attack": "alie"}, {"rule": "fedsecure", "recipe": "paper"}])
def test_a_seed_fixes_the_model_whatever_the_threads(method):
    one, three, other = (
        botsieve.simulate(FLOWS, seed=seed, threads=threads, **SMALL, **method).detector.to_bytes()
        for seed, threads in [(1, 1), (1, 3), (2, 1)]
    )
    assert one == three != other


def test_every_rule_meets_the_same_sites_attackers_and_sampling():
    runs = expand(rule=["fedavg", "krum"], attack="noise", **SMALL)
    one, other = (
        (
            [(s["name"], s["attacker"], s["rows"]) for s in r.site_verdicts],
            list(map(sorted, r.site_weights)),
        )
        for r in simulate_all(FLOWS, runs)
    )
    assert one == other


def test_test_rows_touch_nothing_but_the_metrics():
    wrong = FLOWS.with_columns(pl.col("label").reverse(), pl.col("duration") * 1000)
    right, wrong = (botsieve.simulate(FLOWS, test=rows, **SMALL) for rows in (FLOWS, wrong))
    assert right.detector.to_bytes() == wrong.detector.to_bytes()
    assert right.metrics["accuracy"] > wrong.metrics["accuracy"]
    assert right.settings["split"] == "test file"


def test_work_is_counted():
    result = botsieve.simulate(FLOWS, rule="fedavg", set={"steps": 7}, **SMALL)
    assert result.samples_trained == 3 * 4 * 7 * 64
    assert result.rows == {"training": 1890, "validation": 405, "test": 405}


def test_sites_come_from_files_hosts_or_a_column(tmp_path):
    flows = FLOWS.with_columns(
        src_ip=pl.format("10.0.0.{}", pl.int_range(pl.len()) % 3), ward=pl.int_range(pl.len()) % 4
    )
    for half in range(2):
        flows.gather_every(2, half).write_csv(tmp_path / f"{half}.csv")
    for origin, count in ("file", 2), ("host", 3), ("ward", 4):
        result = botsieve.simulate(tmp_path, sites=origin, rule="fedavg", rounds=1)
        assert result.settings["clients"] == count


def test_a_trigger_sets_raw_fields_and_keeps_the_totals_true():
    traffic = read_traffic(FLOWS)
    flows = Trigger.parse("src_packets=7, service=dns", traffic).apply(traffic).flows
    assert (flows["packets"] == flows["dst_packets"] + 7).all() and set(flows["service"]) == {"dns"}
    default = Trigger.default(traffic).values
    assert list(default) == ["duration", "src_bytes", "src_packets"]
    assert (FLOWS["duration"] > default["duration"]).mean() == pytest.approx(0.001, abs=0.0005)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rule": "seive"}, "Unknown rule 'seive'.*sieve"),
        ({"attack": "nowhere:Thing"}, "Cannot load the attack"),
        ({"rule": "krum+median"}, "wraps no other"),
        ({"rule": "fedsecure", "set": {"raduis": 1}}, "'raduis'.*rule.radius"),
        ({"rule": "fedsecure", "set": {"radius": "wide"}}, "radius.*'wide'"),
        ({"attackers": 30}, "share.*30"),
        ({"alpha": float("nan")}, "alpha"),
        ({"rounds": 0}, "rounds"),
        ({"seed": -1}, "seed"),
        ({"hidden": (0,)}, "hidden"),
        ({"clients": 5000}, "1890 training rows for 5000 sites"),
        ({"trigger": "duration=1"}, "needs an attack"),
        ({"attack": "backdoor", "trigger": "colour=red"}, "'colour'.*duration"),
        ({"attack": "backdoor", "trigger": "duration=-1"}, "duration must be from 0"),
        ({"out": "no/such/folder/m.botsieve"}, "does not exist"),
        ({"test": FLOWS.drop("label")}, "No row of the test input has a label"),
    ],
)
def test_bad_settings_are_refused_with_their_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        botsieve.simulate(FLOWS, **options)


def test_one_class_is_refused():
    with pytest.raises(InputError, match="needs two classes"):
        botsieve.simulate(FLOWS.filter(label="scan"))


@pytest.mark.slow
def test_the_main_job_on_real_traffic(cli, ton_iot, tmp_path):
    model, scores = tmp_path / "m.botsieve", tmp_path / "scores.csv"
    options = "--rule", "fedsecure", "--rounds", 60, "--seed", 7, "--json"
    run = json.loads(cli("simulate", ton_iot, "--out", model, *options).stdout)
    assert run["metrics"]["f1_weighted"] >= 0.97 and len(run["metrics"]["per_class"]) == 10
    assert (run["rule"], run["attack"], run["seed"], run["split"]) == (
        "fedsecure",
        "none",
        7,
        "random",
    )
    assert run["backdoor_success"] is None and run["rounds_to_f1_80"] < 30
    evaluation = json.loads(cli("evaluate", model, ton_iot, "--json").stdout)
    cli("detect", model, ton_iot, "--scores", scores)
    labels = pl.read_csv(ton_iot, columns=["type"])["type"].replace("normal", "benign")
    right = (pl.read_csv(scores)["label"] == labels).mean()
    assert evaluation["rows"] == 211_043 and evaluation["metrics"]["accuracy"] == pytest.approx(
        right
    )


def test_the_command_runs_a_grid_and_refuses_bad_usage(cli, tmp_path):
    FLOWS.write_csv(file := tmp_path / "generated.csv")
    small = "simulate", file, "--clients", 5, "--rounds", 2, "--rule", "fedavg,krum"
    lines = cli(*small, "--seed", "1,2", "--json").stdout.splitlines()
    runs = [(run["rule"], run["seed"]) for run in map(json.loads, lines)]
    assert runs == [("fedavg", 1), ("fedavg", 2), ("krum", 1), ("krum", 2)]
    assert "this grid has 2 runs" in cli(*small, "--out", tmp_path / "m", status=2).stderr
    assert "--alpha takes numbers" in cli(*small, "--alpha", "low", status=2).stderr
    assert "not a botsieve model" in cli("evaluate", file, file, status=2).stderr


def test_the_model_never_replaces_an_input(tmp_path):
    FLOWS.write_csv(file := tmp_path / "generated.csv")
    for source in file, tmp_path, str(tmp_path / "*.csv"):
        with pytest.raises(InputError, match="also an input"):
            botsieve.simulate(source, out=file, **SMALL)


def test_the_demo_tells_its_story(cli, tmp_path):
    story = json.loads(cli("demo", "--json", cwd=tmp_path).stdout)
    runs = {(run["rule"], run["attack"]): run for run in story["runs"]}
    assert not runs["fedavg", "none"]["misnamed"] and runs["fedavg", "ipm"]["misnamed"]
    assert not runs["sieve", "ipm"]["misnamed"]
    sieve = runs["sieve", "ipm"]
    assert sieve["liars_flagged"] == 8 and sieve["honest_flagged"] == 0
    assert story["traffic"] == "generated" and len(story["incidents"]) == 2
    quiet = botsieve.incidents(tmp_path / story["state"], behaviour="new-peer")
    assert [each.peers[0].name for each in quiet] == ["sync.quiet-bot.example"]
    assert "generated traffic" in (tmp_path / story["report"]).read_text()

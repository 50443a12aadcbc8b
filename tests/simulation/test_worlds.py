"""Other ways for sites to differ, to be absent, and to lack a class."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import chi2_contingency

import botsieve
from botsieve import InputError
from botsieve.demo.traffic import labelled_flows
from botsieve.simulation.methods import known_attacks, known_rules

FLOWS = labelled_flows(100, np.random.default_rng(0))
SMALL = {"clients": 6, "per_round": 6, "rounds": 4, "hidden": (8,), "threads": 1, "rule": "fedavg"}


@pytest.fixture
def dealt(tmp_path):
    def deal(rows, **options):
        path = tmp_path / "dealt.parquet"
        botsieve.simulate(rows, export_partition=path, **SMALL | {"rounds": 1} | options)
        return pl.read_parquet(path)

    return deal


def table(count=6000):
    rng = np.random.default_rng(0)
    size = rng.uniform(1, 9, count)
    columns = {"size": size, "time_on_air": size + rng.normal(0, 0.1, count), "flat": 1}
    return pl.DataFrame(columns | {"label": rng.choice(["benign", "scan", "flood"], count)})


def by_site_and_class(rows):
    held = rows.filter(part="training")
    return held.pivot("label", index="site", values="row", aggregate_function="len").drop("site")


def test_quantity_skews_the_sizes_and_not_the_labels(dealt):
    counts = by_site_and_class(dealt(table(), partition="quantity", alpha=1)).to_numpy()
    assert counts.sum(axis=1).max() > 3 * counts.sum(axis=1).min()
    assert chi2_contingency(counts).pvalue > 0.01


@pytest.mark.parametrize(("alpha", "low", "high"), [(0.01, 0.9, 1), (0.5, 0.1, 0.4), (50, 0, 0.01)])
def test_features_skews_the_values_and_neither_sizes_nor_labels(dealt, alpha, low, high):
    rows = dealt(table(), partition="features", alpha=alpha)
    assert np.ptp(by_site_and_class(rows).to_numpy(), axis=0).max() <= 1
    held = rows.filter(part="training")
    explained = held.select(pl.mean("size").over("site", "label").var() / pl.var("size")).item()
    assert low < explained < high


def test_a_held_out_class_touches_no_training(dealt):
    scans = pl.col("label") == "scan"
    changed = FLOWS.with_columns(pl.when(scans).then(777.0).otherwise("duration").alias("duration"))
    one, other = (
        botsieve.simulate(rows, hold_out="scan", anchor=rows, **SMALL | {"rule": "fltrust"})
        for rows in (FLOWS, changed)
    )
    assert one.detector.to_bytes() == other.detector.to_bytes()
    assert one.curve == other.curve and "scan" not in one.detector.classes
    rows = dealt(FLOWS, hold_out="scan").filter(scans)
    assert set(rows["part"]) == {"held out", "test"} and rows["site"].is_null().all()
    flagged = one.detector.score(rows.filter(part="test"))["malicious"]
    assert one.held_out_caught == pytest.approx(flagged.mean())


def test_late_and_leaving_sites_are_asked_only_while_they_are_there():
    runs = [
        botsieve.simulate(FLOWS, join_late=0.34, leave_early=0.17, **SMALL | {"rule": rule})
        for rule in ("fedavg", "median")
    ]
    asked, other = ([set(each) for each in run.site_weights] for run in runs)
    assert asked == other and asked[0] == asked[1] and asked[2] == asked[3]
    assert (len(asked[2] - asked[1]), len(asked[1] - asked[2]), len(asked[0])) == (2, 1, 4)


def test_dropouts_give_no_update_at_the_stated_rate():
    run = botsieve.simulate(FLOWS, dropout=0.7, set={"steps": 1}, **SMALL | {"rounds": 60})
    weights = np.array([list(each.values()) for each in run.site_weights])
    assert (weights == 0).mean() == pytest.approx(0.7, abs=0.07)
    assert run.samples_trained == 64 * np.count_nonzero(weights)
    assert run.events["no_updates"] == (weights.sum(axis=1) == 0).sum() > 0


def late_classes(**options):
    """Each site has benign flows and attacks of its own, so the late ones bring new classes."""
    attacks = sorted(set(FLOWS["label"]) - {"benign"})
    ward = pl.col("label").replace_strict(attacks, range(len(attacks)), default=None)
    rows = FLOWS.with_columns(ward=ward.fill_null(pl.int_range(pl.len()) % 4) % 4)
    return botsieve.simulate(rows, sites="ward", join_late=0.5, **SMALL | options)


def test_a_late_site_brings_its_class():
    run = late_classes(
        rounds=16, set={"learning_rate": 0.02, "adjust_logits": False, "averaging": 1}
    )
    assert set(run.detector.classes) == set(FLOWS["label"])
    assert run.curve[7] + 0.1 < run.curve[-1]


@pytest.mark.slow
@pytest.mark.parametrize("rule", known_rules())
def test_every_rule_goes_on_when_sites_come_and_go(rule):
    options = {"rule": rule, "leave_early": 0.25, "dropout": 0.3, "site_models": 0}
    if rule == "fedbn":
        with pytest.raises(InputError, match="cannot gain a class"):
            late_classes(**options)
    else:
        assert set(late_classes(**options).detector.classes) == set(FLOWS["label"])


@pytest.mark.slow
@pytest.mark.parametrize("attack", known_attacks())
def test_every_attack_goes_on_when_sites_come_and_go(attack):
    for seed in 0, 1:
        options = {"attackers": 0.25 if attack == "absent" else 0.75, "seed": seed, "guard": True}
        assert len(late_classes(attack=attack, dropout=0.2, site_models=0, **options).curve) == 4


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (FLOWS, {"hold_out": "scna"}, "Cannot hold out 'scna'.*'scan'"),
        (FLOWS, {"hold_out": "benign"}, "a class of attack"),
        (table(99).filter(pl.col("label") != "flood"), {"hold_out": "scan"}, "one class is left"),
        (FLOWS, {"dropout": 1}, "dropout must be a share"),
        (FLOWS, {"join_late": 0.6, "leave_early": 0.6}, "at most 1"),
        (FLOWS, {"partition": "features", "clients": 5000}, "rows for 5000 sites"),
    ],
)
def test_a_bad_world_is_refused_with_its_cause(rows, options, cause):
    with pytest.raises(InputError, match=cause):
        botsieve.simulate(rows, **SMALL | options)

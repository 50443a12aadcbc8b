import signal
import threading
import time

import numpy as np
import polars as pl
import pytest
from training.site_tables import ratios, table

import botsieve
from botsieve.errors import InputError, InputWarning
from botsieve.fitting.ensemble import UNTUNED
from botsieve.training import measuring, paper_recipe, site, tuned_recipe
from botsieve.training.site import threshold_for


@pytest.fixture(autouse=True)
def few_trees(monkeypatch):
    monkeypatch.setattr(tuned_recipe, "LIGHT", {"forest_trees": 3, "boost_rounds": 6})
    monkeypatch.setattr(paper_recipe, "SPACE", {"forest_trees": (2, 4), "boost_rounds": (3, 6)})


def train(sources, **options):
    return botsieve.train(sources, **{"evaluations": 2, "threads": 1} | options)


def test_a_wide_table_loses_columns_and_then_needs_only_the_rest(tmp_path):
    result = train(table(noise_columns=28), out=tmp_path / "model", evaluations=8)
    assert {"size", "kind"} <= set(result.features) and len(result.features) <= 20
    assert len(result.features) + len(result.dropped) == 30
    assert (result.rows, result.test_rows) == (400, 80)
    fresh = table(noise_columns=28, seed=1).drop(result.dropped)
    assert botsieve.load(tmp_path / "model").evaluate(fresh)["accuracy"] > 0.98


def test_combined_columns_are_kept_where_they_help_and_only_there():
    helped = train(ratios())
    assert helped.steps["combining"] and helped.metrics["accuracy"] == 1
    assert helped.combined in (["heat / light"], ["light / heat"])
    idle = train(table(flipped=0.1).with_columns(pl.col("^noise.*$").abs()))
    assert idle.steps["combining"] is False and not idle.combined


def test_imputation_is_dropped_where_a_gap_is_the_signal():
    labels = np.repeat(["benign", "scan"], 150)
    values = ["on", "on", "off"] * 50 + [None] * 150
    result = train(pl.DataFrame({"reading": values, "label": labels}))
    assert result.steps["cleaning"] is False and result.metrics["accuracy"] == 1


@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_the_paper_recipe_runs_every_step(voting):
    rows = table().with_columns(pl.when(pl.int_range(400) % 9 > 0).then("noise0"))
    result = train(rows, recipe="paper", voting=voting, evaluations=12)
    assert result.steps == dict.fromkeys(
        ["cleaning", "balancing", "median-ks", "selection", "tuning"], True
    )
    assert result.settings["forest_cuts"] == UNTUNED["forest_cuts"]
    [part] = result.detector.parts
    assert (part.vote.weights, part.vote.hard) == ((1, 1, 1), voting == "hard")
    assert part.vote.shortcut is None and part.fill is not None
    assert result.metrics["accuracy"] > 0.95


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
def test_random_labels_score_no_better_than_chance(recipe):
    """Any leak from test rows, as through SMOTE before the split, would show here."""
    result = train(table(600, flipped=0.5), recipe=recipe, attack_share=0.6, holdout=0.5)
    assert abs(result.metrics["detection_rate"] - result.metrics["false_positive_rate"]) < 0.15
    assert result.metrics["false_positive_rate"] > 0.5  # it was trained on mostly attacks
    assert sum(map(sum, result.metrics["confusion_matrix"])) == 300


def test_each_fold_is_measured_on_rows_that_its_pipeline_never_saw(monkeypatch):
    seen = []

    def spy(traffic, effort):
        seen.append(set(traffic.columns["noise0"]))
        return site.fit_site(traffic, effort)

    monkeypatch.setattr(measuring, "fit_site", spy)
    result = train(table(90), folds=3)
    *learnt, everything = seen
    unseen = [everything - rows for rows in learnt]
    assert len(everything) == len(set.union(*unseen)) == sum(map(len, unseen)) == 90
    matrices = np.array([fold["confusion_matrix"] for fold in result.folds])
    assert matrices.sum(axis=(1, 2)).tolist() == [len(rows) for rows in unseen]
    assert matrices.sum(axis=0).tolist() == result.metrics["confusion_matrix"]


def test_test_rows_change_the_metrics_and_not_the_model():
    clean, flipped = (train(table(90), test=table(seed=1, flipped=p)) for p in (0, 1))
    assert clean.detector.to_bytes() == flipped.detector.to_bytes()
    assert clean.metrics["accuracy"] == pytest.approx(1 - flipped.metrics["accuracy"])
    assert (clean.rows, clean.test_rows, clean.split) == (490, 400, "test")


def test_a_seed_fixes_the_model_whatever_the_threads():
    rows = table(200, flipped=0.1)
    one, two, other = (
        train(rows, seed=seed, threads=threads, evaluations=6).detector.to_bytes()
        for seed, threads in [(2**40, 1), (2**40, 4), (1, 1)]
    )
    assert one == two != other


def test_a_rate_of_false_alarms_holds_on_new_rows():
    result = train(
        table(2000, flipped=0.1), false_alarms=0.3, test=table(4000, seed=1, flipped=0.1)
    )
    assert result.metrics["false_positive_rate"] == pytest.approx(0.3, abs=0.07)


def test_the_threshold_worked_by_hand():
    scores = np.arange(99) / 100
    assert threshold_for(scores, 0.05) == 0.94  # a 100th row is among the top 5 once in twenty
    with pytest.warns(InputWarning, match="that takes 999"):
        assert threshold_for(scores, 0.001) == 0.98
    with pytest.raises(InputError, match="look exactly like attacks"):
        threshold_for(np.append(scores, [1] * 10), 0.05)


@pytest.mark.parametrize("during", ["selecting", "validating"])
def test_ctrl_c_ends_the_searches_and_still_saves(tmp_path, during):
    doing = []

    def progress(what, done, total):
        doing.append(what)
        if what.startswith(during):
            raise KeyboardInterrupt

    with pytest.warns(InputWarning, match="Interrupted"):
        result = train(table(), out=tmp_path / "m", evaluations=10**6, progress=progress)
    assert result.interrupted and "tuning" not in doing
    assert botsieve.load(tmp_path / "m").evaluate(table(seed=1))["accuracy"] > 0.95


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
@pytest.mark.parametrize("sizes", [(2, 1), (3, 3), (30, 1, 2), (120, 1)])
def test_tiny_files_and_rare_classes_give_a_model(recipe, sizes):
    labels = np.repeat(["benign", "scan", "worm"][: len(sizes)], sizes)
    rows = pl.DataFrame({"size": np.arange(len(labels)), "label": labels})
    with pytest.warns(InputWarning, match="Too few rows.*scan"):
        result = train(rows, recipe=recipe, holdout=0, evaluations=1)
    assert result.metrics is None
    assert result.detector.parts[0].classes == tuple(dict.fromkeys(labels))


def test_attacks_alone_give_a_model_and_a_warning():
    rows = table(90).with_columns(pl.col("label").replace("benign", "worm"))
    with pytest.warns(InputWarning, match="every flow an attack"):
        assert train(rows).detector.score(rows)["malicious"].all()


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (table().filter(label="benign"), {}, "two classes.*--baseline"),
        (table().drop("label"), {}, "label"),
        (table().select("label", size=1), {}, "nothing to learn"),
        (table(), {"test": table().drop("size")}, "lacks 'size'"),
        (table(), {"test": table(), "folds": 3}, "Give one of them"),
        (None, {}, "Give labelled files"),
        (table(), {"folds": 1}, "folds must be"),
        (table(), {"false_alarms": 1}, "false alarms must be"),
        (table(), {"attack_share": 30}, "attack share must be"),
        (table(), {"seconds": float("nan")}, "seconds must be"),
        (table(), {"tuner": "eagle"}, "Unknown optimiser"),
        (table(), {"split": "time"}, "needs every flow's time"),
    ],
)
def test_bad_input_is_refused_with_its_cause(rows, options, message):
    with pytest.raises(InputError, match=message):
        train(rows, **options)


def test_a_first_ctrl_c_in_the_last_fit_loses_nothing_and_a_second_abandons(monkeypatch):
    def grow(*arguments, grow=site._grow):
        time.sleep(0.05)  # so that the main thread is waiting
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.05)
        return grow(*arguments)

    monkeypatch.setattr(site, "_grow", grow)
    with pytest.warns(InputWarning, match="Interrupted"):
        assert train(table(90)).metrics["accuracy"] > 0.9
    with pytest.raises(KeyboardInterrupt):
        train(table(90), folds=2)


@pytest.mark.filterwarnings("ignore::botsieve.errors.InputWarning")
def test_a_baseline_goes_in_the_same_file_or_alone(shared, tmp_path):
    clean = shared / "data/iot-23/CTU-Honeypot-Capture-4-1/conn.log.labeled"
    [infected] = (shared / "data/iot-23/CTU-IoT-Malware-Capture-44-1").iterdir()
    both = train(infected, baseline=clean, out=tmp_path / "model")
    kinds = [part.kind for part in botsieve.load(tmp_path / "model").parts]
    assert kinds == ["ensemble", "baseline"]
    alone = botsieve.train(baseline=clean, test=infected)
    assert alone.metrics == alone.detector.evaluate(infected)
    assert alone.summary()["baseline"] == both.summary()["baseline"] and not alone.features
    with pytest.raises(InputError, match="--false-alarms needs labelled"):
        botsieve.train(baseline=clean, false_alarms=0.01)


def test_an_input_is_never_overwritten(tmp_path):
    table().write_csv(path := tmp_path / "rows.csv")
    for options in ({"sources": tmp_path}, {"test": [path]}, {"baseline": f"{tmp_path}/*.csv"}):
        with pytest.raises(InputError, match="also an input"):
            train(**{"sources": table()} | options, out=path)


def test_a_large_input_is_sampled_and_measured_at_its_own_class_shares():
    # Every "sly" row looks benign, so the accuracy is their share, which the sample inflates.
    sizes = {"benign": 17_000, "flood": 2900, "sly": 100}
    labels = np.repeat(list(sizes), list(sizes.values()))
    rows = pl.DataFrame({"size": np.where(labels == "flood", 900, 60), "label": labels})
    with pytest.warns(InputWarning, match="sample of .* of the 20,000"):
        result = train(rows, sample=1000)
    assert result.summary()["sample"]["of"] == 20_000 and result.rows <= 1000
    assert result.metrics["accuracy"] == pytest.approx(0.995, abs=0.001)
    assert result.metrics["per_class"]["benign"]["support"] == pytest.approx(3400, rel=0.02)
    assert train(rows.gather_every(20), sample=1000).sample is None

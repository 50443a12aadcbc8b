"""The federation as a scikit-learn classifier."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from onnx_export.runtime import run
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_blobs
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import botsieve
from botsieve import FederatedClassifier, InputError
from botsieve.simulation.methods import known_rules

X, CODES = make_blobs(600, centers=[[0, 0, 0], [8, 0, 0], [0, 8, 0]], random_state=0)
Y = np.array(["normal", "flood", "scan"])[CODES]
SITES = np.array(["north", "south", "east", "west"])[np.arange(len(X)) % 4]


def small(rule="fedavg", **settings):
    usual = {"rounds": 8, "hidden": (16,), "random_state": 0, "options": {"learning_rate": 0.01}}
    return FederatedClassifier(rule, **usual | settings)


@pytest.mark.slow
@parametrize_with_checks([FederatedClassifier(rounds=5), small()])
def test_the_estimator_checks_pass(estimator, check):
    check(estimator)


def test_it_learns_classes_of_which_no_site_holds_all():
    sites = np.where(Y == "normal", np.array(["flood", "scan"])[np.arange(len(X)) % 2], Y)
    model = small("sieve", benign="normal", options=None).fit(X[:450], Y[:450], sites[:450])
    assert list(model.site_verdicts_) == ["flood", "scan"]
    assert model.score(X[450:], Y[450:]) > 0.95
    likeliest = model.classes_[model.predict_proba(X).argmax(axis=1)]
    assert (likeliest == model.predict(X)).all()


def test_each_site_trains_on_its_own_rows_alone():
    """One site swaps two labels, and has most of the rows. Only a federation can outvote it."""
    sites = np.where(np.arange(len(X)) < 400, "liar", SITES)
    told = np.where(sites == "liar", np.array(["flood", "normal", "scan"])[CODES], Y)
    assert small("median").fit(X, told, sites).score(X, Y) > 0.95
    assert small("median").fit(X, told).score(X, Y) < 0.6


def test_the_sites_are_routed_through_a_pipeline_and_cross_validation():
    pipeline = make_pipeline(StandardScaler(), small())
    with sklearn.config_context(enable_metadata_routing=True):
        params = {"sites": SITES, "groups": SITES}
        folds = cross_validate(
            pipeline, X, Y, cv=GroupKFold(4), params=params, scoring="roc_auc_ovr",
            return_estimator=True, return_indices=True, error_score="raise",
        )  # fmt: skip
    assert folds["test_score"].min() > 0.95
    for fitted, tested in zip(folds["estimator"], folds["indices"]["test"], strict=True):
        assert set(fitted[-1].site_verdicts_) == set(SITES) - set(SITES[tested])


def test_a_search_passes_the_sites_on_without_routing():
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(kind=["x", "y"] * 300)
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    grid = {"federatedclassifier__rule": ["fedavg", "median"]}
    search = GridSearchCV(make_pipeline(encoder, small()), grid, cv=2, error_score="raise")
    search.fit(frame, Y, federatedclassifier__sites=pd.Series(SITES))
    assert set(search.best_estimator_[-1].site_verdicts_) == set(SITES)


def test_the_seed_fixes_the_bits_whatever_the_threads():
    first, threaded, other = (
        small(**settings).fit(X, Y, SITES).predict_proba(X)
        for settings in ({}, {"n_jobs": 2}, {"random_state": 1})
    )
    assert (first == threaded).all() and (first != other).any()


@pytest.mark.slow
@pytest.mark.parametrize("rule", sorted(known_rules()))
def test_every_rule_trains(rule):
    model = small(rule, rounds=2, options=None).fit(X, Y, np.arange(len(X)) % 8)
    assert model.predict_proba(X).sum(axis=1) == pytest.approx(1)
    assert set(model.site_verdicts_) <= set("01234567") and model.site_verdicts_


def test_its_detector_scores_tables_and_is_exported(tmp_path):
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).mask(np.eye(600, 3, dtype=bool))
    model = small(benign="normal").fit(frame, Y, SITES)
    flagged = model.detector_.score(frame)["malicious"].to_numpy()
    assert (flagged == (model.predict(frame) != "normal")).all() and 0 < flagged.mean() < 1
    assert botsieve.export(model.detector_, tmp_path / "m.onnx").classes[0] == "benign"
    theirs = run(tmp_path / "m.onnx", frame.to_numpy(np.float32))["probabilities"]
    assert theirs == pytest.approx(model.predict_proba(frame)[:, [1, 0, 2]], abs=1e-5)


@pytest.mark.parametrize("spelt", ["normal", "Benign", "BENIGN", "Normal traffic"])
def test_ordinary_traffic_is_known_by_the_names_that_files_give_it(spelt):
    frame, y = pd.DataFrame(X, columns=["a", "b", "c"]), np.where(Y == "normal", spelt, "ATTACK")
    flagged = small().fit(frame, y, SITES).detector_.score(frame)["malicious"].to_numpy()
    assert (flagged == (y == "ATTACK")).mean() > 0.9


def test_its_detector_says_why_it_cannot_read_a_column_that_is_there():
    frame = pd.DataFrame(X, columns=["a", "b", "src_port"])
    with pytest.raises(InputError, match="'src_port', and a column that identifies a row"):
        small().fit(frame, Y, SITES).detector_.score(frame)


@pytest.mark.parametrize(
    ("settings", "y", "sites", "cause"),
    [
        ({}, Y, SITES[1:], "shape of sites"),
        ({}, Y, "north", "shape of sites"),
        ({}, Y, [*SITES[1:], None], "Row 599 has no site"),
        ({}, Y, [np.nan, *range(599)], "Row 0 has no site"),
        ({}, Y, pd.array([None, *SITES[1:]], "string"), "Row 0 has no site"),
        ({}, ["scan"] * 600, SITES, "1 class"),
        ({"benign": "clean"}, Y, SITES, "benign must be one of the classes 'flood'"),
        ({"benign": "scan"}, np.where(Y == "flood", "benign", Y), SITES, "another class is named"),
        ({"options": {"radios": 1}}, Y, SITES, "radios"),
        ({"rule": "seive"}, Y, SITES, "seive"),
        ({"rounds": 0}, Y, SITES, "rounds must be"),
        ({"hidden": 16}, Y, SITES, "hidden must be"),
    ],
)
def test_bad_input_is_refused_with_its_cause(settings, y, sites, cause):
    with pytest.raises(InputError, match=cause):
        small(**settings).fit(X, y, sites)

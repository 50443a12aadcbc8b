"""ONNX Runtime gives each part's verdicts and probabilities."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from onnx_export import models
from onnx_export.runtime import assert_agrees, metadata, opened, run

import botsieve
from botsieve import Detector
from botsieve.features.encoder import Code
from botsieve.flows.record import Traffic
from botsieve.models.trees.forest import Forest
from botsieve.models.trees.vote import Vote

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::botsieve.InputWarning")]
KINDS = {"network": models.network, "ensemble": models.ensemble, "site": models.site}
every_kind = pytest.mark.parametrize("made", KINDS.values(), ids=KINDS)


def changed(detector, **changes):
    return Detector([replace(detector.parts[0], **changes)])


def stump(n_inputs, feature, threshold, values):
    return Forest(
        n_inputs, False, roots=np.int32([0]), columns=np.int32([0]), feature=np.int32([feature]),
        threshold=np.float32([threshold]), missing_right=np.array([False]),
        children=np.int32([[~0, ~1]]), values=np.float32(values),
        bias=np.zeros(len(values[0]), np.float32),
    )  # fmt: skip


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
def test_the_network_with_and_without_its_guard(recipe, tmp_path):
    guarded = changed(models.network(recipe), least_support=0.6)
    with_guard = assert_agrees(guarded, models.mixed(), tmp_path)
    without = assert_agrees(changed(guarded, guard=None), models.mixed(), tmp_path)
    assert with_guard["malicious"].sum() > without["malicious"].sum() > 0


def test_a_guard_that_splits_exactly_on_a_logarithm(tmp_path):
    part, flows = models.network().parts[0], models.mixed()
    assert part.encoder.inputs[0].code == Code.LOG
    logs = np.unique(part.encoder.encode(Traffic(flows))[:, 0])
    always_benign = np.zeros_like(part.weights)
    for log in [*logs[:: len(logs) // 6], -5, 5]:
        for threshold in np.nextafter(np.float32(log), np.float32(-9)), log:
            guard = stump(part.encoder.width, 0, threshold, [[1, 0], [0, 1]])
            detector = changed(models.network(), guard=guard, weights=always_benign)
            flagged = assert_agrees(detector, flows, tmp_path)["malicious"]
            assert flagged.all() == (threshold < 0)


@pytest.mark.parametrize(
    "settings", [{}, {"voting": "hard"}, {"false_alarms": 0.05}, {"recipe": "paper"}], ids=str
)
def test_the_ensemble(settings, tmp_path):
    scores = assert_agrees(models.ensemble(**settings), models.mixed(), tmp_path)
    assert scores["label"].n_unique() == 5


def test_scores_that_lie_exactly_on_the_threshold(tmp_path):
    detector = changed(
        models.ensemble(), vote=replace(models.ensemble().parts[0].vote, shortcut=None)
    )
    scores, exported = (
        detector.score(models.mixed())["score"].to_numpy(),
        botsieve.export(detector, tmp_path / "m.onnx"),
    )
    assert (run(tmp_path / "m.onnx", exported.inputs(models.mixed()))["score"] == scores).all()
    ours = assert_agrees(changed(detector, threshold=float(scores[0])), models.mixed(), tmp_path)
    assert not ours["malicious"][0] and ours["malicious"].any()


def test_filled_gaps_combined_columns_and_a_shortcut(tmp_path):
    part = models.ensemble().parts[0]
    width, classes = len(part.fields.fields), np.eye(len(part.classes))
    combinations = (("/", 1, 2), ("-", width, 0), ("/", 4, width + 1))
    members = tuple(stump(width + 3, width + n, 0.9, classes[[0, n + 1]]) for n in range(3))
    shortcut = stump(width + 3, 0, 10, [classes.mean(axis=0), classes[4]])
    vote = Vote(members, (2, 1, 2.5), shortcut=shortcut)
    for fill in None, np.arange(width, dtype=np.float32):
        detector = changed(
            models.ensemble(), vote=vote, combinations=combinations, fill=fill, stand_in=None
        )
        assert assert_agrees(detector, models.mixed(), tmp_path)["label"].n_unique() >= 3


def test_a_tree_that_is_one_leaf(tmp_path):
    part = models.ensemble().parts[0]
    tree = stump(part.vote.members[0].n_inputs, 0, 1, np.eye(5)[:2] * 0.9 + 0.02)
    trees = replace(tree, roots=np.int32([~1, 0, ~0]), columns=np.int32([0, 0, 0]))
    detector = changed(models.ensemble(), vote=Vote((trees,), (1,)), stand_in=None)
    assert assert_agrees(detector, models.mixed(), tmp_path)["label"].n_unique() == 2


@pytest.mark.parametrize("classes", [["benign", "scan"], ["flood", "scan", "control"]])
def test_an_ensemble_of_two_classes_or_of_attacks_alone(classes, tmp_path):
    flows = models.generated(150, 0).filter(pl.col("label").is_in(classes))
    scores = assert_agrees(botsieve.train(flows, evaluations=0).detector, models.mixed(), tmp_path)
    assert set(scores["label"]) == set(classes)


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
def test_a_sites_own_model(recipe, tmp_path):
    labels = set(assert_agrees(models.site(recipe), models.mixed(), tmp_path)["label"])
    assert {"benign", "scan", "control"} <= labels
    assert recipe == "paper" or any(label.endswith("(disputed)") for label in labels)


def test_reported_rows_that_tie_and_differ_in_being_disputed(tmp_path):
    part = models.site().parts[0]
    views = tuple(replace(view, reported=view.reported.round()) for view in part.views)
    disputed = np.random.default_rng(0).random(len(part.disputed)) < 0.5
    detector = changed(models.site(), views=views, disputed=disputed)
    labels = set(assert_agrees(detector, models.mixed(), tmp_path)["label"])
    assert {"control", "control (disputed)"} <= labels


NO_REPORTS = {"views": (), "naming_trees": None}


@pytest.mark.parametrize(
    "lacks",
    [{"own": None}, NO_REPORTS, NO_REPORTS | {"own": None, "classes": ("benign",)}],
    ids=["own attacks", "reports", "both"],
)
def test_a_site_model_that_lacks(lacks, tmp_path):
    scores = assert_agrees(changed(models.site(), **lacks), models.mixed(), tmp_path)
    assert scores["malicious"].any() == ("classes" not in lacks)


def test_a_tables_own_columns_with_extreme_values(tmp_path):
    rng = np.random.default_rng(0)
    size = rng.normal(0, 50, 1500)
    label = np.select([size > 40, size < -40], ['big "one"\n', "größe"], "benign")
    table = pl.DataFrame(
        {"size": size, "^a,b$": rng.choice(["x", "y,z", "é"], 1500), "label": label}
    )
    odd = [np.inf, -np.inf, 1e38, -1e38, 1e-40, 0.0, -0.0, None]
    new = pl.concat([table.drop("label"), pl.DataFrame({"size": odd, "^a,b$": ["new", None] * 4})])
    rows = Traffic(
        botsieve.read_flows(models.mixed()[:1500]).with_columns(label=label), table[:, :2]
    )
    for detector in (
        botsieve.train(table, evaluations=0).detector,
        botsieve.simulate(table, clients=3, rounds=3, site_models=0).detector,
        botsieve.simulate(table, clients=3, rounds=3, site_models=0, recipe="paper").detector,
        models.site_model(rows.slice(0, 700), rows.slice(700, 800)),
    ):
        assert assert_agrees(detector, new, tmp_path)["malicious"].any()


@every_kind
def test_the_metadata_is_enough_to_build_the_input(made, tmp_path):
    botsieve.export(made(), path := tmp_path / "m.onnx")
    flows, categories = models.mixed()[::7], metadata(path, "categories")

    def cell(flow, name):
        if name.endswith("packet_size"):
            size, count = flow[f"{name[:3]}_ip_bytes"], flow[f"{name[:3]}_packets"]
            return np.nan if None in (size, count) else size / max(count, 1)
        if flow[name] is None:
            return np.nan
        return (
            [*categories[name], flow[name]].index(flow[name]) if name in categories else flow[name]
        )

    names = metadata(path, "fields")
    values = [[cell(flow, name) for name in names] for flow in flows.iter_rows(named=True)]
    (given,) = opened(path).get_inputs()
    assert (given.type, given.shape) == ("tensor(float)", ["flows", len(names)])
    assert run(path, np.float32(values))["label"].tolist() == made().score(flows)["label"].to_list()


@every_kind
def test_a_batch_of_any_size_gives_the_same_rows(made, tmp_path):
    values = botsieve.export(made(), path := tmp_path / "m.onnx").inputs(models.mixed())
    whole = run(path, values)
    for size in 0, 1, 511, 512, 513:
        some = run(path, values[:size])
        assert some["label"].tolist() == whole["label"][:size].tolist()
        np.testing.assert_allclose(some["probabilities"], whole["probabilities"][:size], atol=1e-6)


@every_kind
def test_any_unlisted_code_is_the_other_category_and_infinity_is_large(made, tmp_path):
    exported = botsieve.export(made(), path := tmp_path / "m.onnx")
    values = exported.inputs(models.mixed()[:900])

    def with_value(name, value):
        edited = values.copy()
        edited[:, exported.fields.names.index(name)] = value
        return run(path, edited)["probabilities"]

    other = with_value("protocol", len(metadata(path, "categories")["protocol"]))
    assert all((with_value("protocol", code) == other).all() for code in (-1, 0.5, 99, np.inf))
    assert (other != with_value("protocol", 0)).any()
    assert (with_value("duration", np.inf) == with_value("duration", 1e30)).all()

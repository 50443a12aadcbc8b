"""`Detector.score` with class probabilities."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from onnx_export import models
from scipy.special import softmax

import botsieve
from botsieve import Detector
from botsieve.demo.traffic import day_of_flows
from botsieve.flows.record import Traffic

pytestmark = pytest.mark.filterwarnings("ignore::botsieve.InputWarning")


def shares_of(scores):
    return scores.select("^p_.*$").to_numpy()


@pytest.mark.parametrize(
    "made", [models.network, models.site, pytest.param(models.ensemble, marks=pytest.mark.slow)]
)
def test_they_bear_out_the_verdict_and_change_nothing_else(made):
    detector, flows = made(), models.mixed()
    plain, scores = detector.score(flows), detector.score(flows, probabilities=True)
    assert scores.columns == [*plain.columns, *(f"p_{name}" for name in detector.classes)]
    assert scores.select(plain.columns).equals(plain)
    assert shares_of(scores).min() >= 0
    assert shares_of(scores).sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert 1 - scores["p_benign"].to_numpy() == pytest.approx(scores["score"], abs=1e-6)
    flagged = scores.filter("malicious")
    attacks = flagged.select("^p_.*$").drop("p_benign")
    likeliest = np.array(attacks.columns)[attacks.to_numpy().argmax(axis=1)]
    assert likeliest.tolist() == ("p_" + flagged["label"].str.strip_suffix(" (disputed)")).to_list()
    assert detector.score(flows.clear(), probabilities=True).schema == scores.schema


def test_the_networks_are_its_softmax_but_where_the_guard_vetoes():
    part, flows = replace(models.network().parts[0], least_support=0.6), models.mixed()
    inputs = part.encoder.encode(Traffic(botsieve.read_flows(flows)))
    expected = softmax(part.network.logits(part.weights, inputs).astype(float), axis=1)
    support = part.guard.probabilities(inputs)[:, :1]
    vetoed = (expected.argmax(axis=1) == 0) & (support[:, 0] < 0.6)
    attacks = expected[:, 1:] / expected[:, 1:].sum(axis=1, keepdims=True)
    expected[vetoed] = np.hstack([support, (1 - support) * attacks])[vetoed]
    assert vetoed.any()
    scores = Detector([part]).score(flows, probabilities=True)
    assert shares_of(scores) == pytest.approx(expected, abs=1e-6)


@pytest.mark.slow
def test_of_several_parts_they_are_those_of_the_one_that_decided():
    clean = day_of_flows(0, np.random.default_rng(0))
    baseline = botsieve.train(baseline=clean).detector
    alone = {"site": models.site(), "network": models.network(), "baseline": baseline}
    joined = Detector(each.parts[0] for each in alone.values())
    flows = pl.concat([botsieve.read_flows(clean), models.mixed()])
    scores = joined.score(flows, probabilities=True)
    assert joined.classes[-1] == "anomaly" and set(scores["part"]) == {None, *alone}
    assert shares_of(scores).sum(axis=1) == pytest.approx(1, abs=1e-5)
    for kind, detector in alone.items():
        raised = scores["part"].eq_missing(kind)
        own = detector.score(flows, probabilities=True).filter(raised).select("^p_.*$")
        assert scores.filter(raised).select(own.columns).equals(own)
    passed = scores.filter(~pl.col("malicious"))
    assert 1 - passed["p_benign"].to_numpy() == pytest.approx(passed["score"], abs=1e-6)

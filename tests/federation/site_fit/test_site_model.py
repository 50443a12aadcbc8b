"""What other sites can and cannot do to a site's own model, on generated traffic."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.stats import binom

from botsieve.demo.traffic import labelled_flows
from botsieve.detector.detector import Detector
from botsieve.errors import InputError
from botsieve.features.flow_encoding import flow_encoder
from botsieve.federation.catalogue import compile_catalogue
from botsieve.federation.messages import Schema, Summarise
from botsieve.federation.site import Site
from botsieve.federation.site_fit.credibility import weigh_reports
from botsieve.federation.site_fit.site_model import FEWEST_BENIGN, fit_site_model
from botsieve.federation.site_fit.site_trees import fit_naming_trees
from botsieve.federation.site_fit.thresholds import (
    allowed_alarms,
    exceeded_by,
    lately,
    unless_ruinous,
)
from botsieve.flows.reading import read_traffic
from botsieve.flows.record import Traffic
from botsieve.storage import archive

SCHEMA = Schema(flow_encoder(), ("benign", "scan", "flood", "other"), (8,))


def flows(label, seed, called=None):
    every = read_traffic(labelled_flows(400, np.random.default_rng(seed))).flows
    some = every.filter(label=label).sample(fraction=1, shuffle=True, seed=seed)
    return some.with_columns(label=pl.lit(called or label))


def fitted(own, *others):
    request = Summarise(SCHEMA, 0, 128)
    sent = {str(n): Site(str(n), Traffic(rows)).answer(request) for n, rows in enumerate(others)}
    model = fit_site_model(Traffic(own), compile_catalogue(SCHEMA, sent))
    return model and Detector([model])


def said(detector, rows):
    return detector.judge(Traffic(rows))


def caught(detector, rows):
    return said(detector, rows)["malicious"].mean()


CLEAN, LATER, SCANS = flows("benign", 0), flows("benign", 1), flows("scan", 2)


def test_a_clean_site_catches_and_names_what_another_reports():
    model = fitted(CLEAN, flows("scan", 3), flows("flood", 3))
    assert caught(model, LATER) <= 0.01
    assert set(said(model, SCANS)["label"]) == {"scan"}
    assert caught(fitted(CLEAN), SCANS) == 0


def test_no_number_of_sites_can_call_an_attack_benign():
    alone = fitted(CLEAN, flows("scan", 3))
    among = fitted(CLEAN, flows("scan", 3), *(flows("scan", n, "benign") for n in range(9)))
    assert among.to_bytes() == alone.to_bytes()


def test_no_number_of_sites_can_make_an_attack_of_its_benign_traffic():
    model = fitted(CLEAN, flows("scan", 3), *(flows("benign", 10 + n, "flood") for n in range(9)))
    assert caught(model, CLEAN) == 0 and caught(model, LATER) <= 0.01
    assert caught(model, SCANS) == 1


def test_a_source_gains_nothing_by_spreading_its_false_reports_over_many_names():
    benign = np.arange(200, dtype=np.float32)[:, None] * np.ones(2, np.float32)
    lies = benign[::2] + np.float32([0.1, 0])
    far = np.float32([[-50, 50]])  # another report of the first source, like no benign flow
    rows, reports = np.vstack([far, lies]), np.arange(101)
    of_one, of_many = (weigh_reports(benign, rows, reports, s)[0] for s in (0 * reports, reports))
    assert of_one[0] < 0.2 and of_many[0] > 0.9


def test_an_attack_that_comes_to_send_as_benign_flows_do_is_caught_by_its_answers():
    def attack(seed, times_as_much):
        rows = flows("benign", seed, "other").filter(dst_port=443)
        return rows.with_columns(
            pl.col("duration", "src_packets", "src_bytes", "src_ip_bytes") * times_as_much,
            pl.col("dst_packets", "dst_bytes", "dst_ip_bytes") * 50,
        ).with_columns(
            packets=pl.col("src_packets") + pl.col("dst_packets"),
            ip_bytes=pl.col("src_ip_bytes") + pl.col("dst_ip_bytes"),
        )

    model = fitted(CLEAN, attack(3, 5000))
    assert caught(model, attack(4, 1)) > 0.95 and caught(model, LATER) <= 0.01


def test_the_order_of_the_catalogue_says_nothing_of_the_sites_names():
    request = Summarise(SCHEMA, 0, 8)
    one, other = (Site("", Traffic(flows(kind, 3))).answer(request) for kind in ("scan", "flood"))
    first, second = (
        compile_catalogue(SCHEMA, {"a": a, "b": b}) for a, b in ((one, other), (other, one))
    )
    assert set(first.sources) == {0, 1} and first.centres.tobytes() == second.centres.tobytes()


def test_nothing_reported_clears_or_renames_the_sites_own_attacks():
    own = pl.concat([CLEAN, flows("scan", 4, "mine")])
    alone = said(fitted(own), SCANS)
    among = said(fitted(own, flows("scan", 3, "other"), flows("benign", 5, "flood")), SCANS)
    assert alone["malicious"].mean() > 0.99
    assert set(among.filter(alone["malicious"])["label"]) == {"mine"}


def test_a_name_that_sites_dispute_is_shown_so_and_counts_as_that_name():
    model = fitted(CLEAN, flows("scan", 3), flows("scan", 4), flows("scan", 5, "other"))
    assert said(model, SCANS)["label"].str.ends_with(" (disputed)").mean() > 0.9
    assert set(model.evaluate(SCANS)["classes"]) <= {"benign", "scan", "other"}


def test_it_does_not_learn_the_reporters_format():
    lacking = [pl.lit(None, SCANS.schema[n]).alias(n) for n in ("service", "state", "src_bytes")]
    model = fitted(CLEAN, flows("scan", 3).with_columns(lacking))
    assert caught(model, SCANS) == 1 and caught(model, LATER) <= 0.01
    poor = fitted(CLEAN.with_columns(lacking), flows("scan", 3))
    assert caught(poor, SCANS.with_columns(lacking)) == 1
    assert caught(poor, LATER.with_columns(lacking)) <= 0.01


def test_too_few_benign_flows_give_no_model():
    assert fitted(CLEAN[: FEWEST_BENIGN - 1], SCANS) is None
    assert fitted(CLEAN[:FEWEST_BENIGN], SCANS) is not None


@pytest.fixture(scope="module")
def whole():
    return fitted(pl.concat([CLEAN, flows("flood", 4)]), flows("scan", 3))


def test_a_saved_model_says_the_same(whole):
    rows = pl.concat([LATER, SCANS, flows("flood", 5)])
    assert said(Detector.from_bytes(whole.to_bytes(), "it"), rows).equals(said(whole, rows))


@pytest.mark.parametrize(
    "damage",
    [
        lambda a: a[..., :0],
        lambda a: a[None],
        lambda a: a.astype(np.float16) * np.nan,
        lambda a: None,
    ],
)
def test_a_damaged_model_is_refused_or_still_scores(whole, damage):
    stored = archive.Stored.nest({"site": whole.parts[0].to_stored()})
    refused = 0
    for name, array in stored.arrays.items():
        changed = stored.arrays | {name: damage(np.atleast_1d(array))}
        arrays = {key: np.asarray(each) for key, each in changed.items() if each is not None}
        try:
            model = Detector.from_bytes(archive.pack("model", replace(stored, arrays=arrays)), "it")
        except InputError:
            refused += 1
        else:
            assert said(model, SCANS[:5])["score"].is_between(0, 1).all(), name
    assert refused > len(stored.arrays) / 2


@pytest.mark.parametrize("n", [100, 700, 1750, 10_000])
def test_the_alarms_allowed_are_a_binomial_quantile_and_half_the_budget_at_most(n):
    assert allowed_alarms(n) == min(binom.ppf(0.001, n, 0.01), n // 200)


def test_thresholds_by_hand():
    scores = np.array([0.9, 0.1, 0.5, 0.5])
    assert [exceeded_by(count, scores) for count in range(6)] == [0.9, 0.5, 0.5, 0.1, 0, 0]


def test_the_threshold_follows_lasting_drift_but_not_one_change():
    def novelty(earlier, later):
        return (later - earlier.max()).clip(0)

    assert lately(np.arange(1000.0), novelty) == pytest.approx(99, abs=1)
    assert lately(np.repeat([0.0, 50], [750, 250]), novelty) == 0


def test_the_budget_gives_way_only_where_it_would_lose_many_of_the_sites_own_attacks():
    def threshold(*counts):
        scores = np.repeat([0.1, 0.6, 0.5, 0.9], counts)
        attack = np.repeat([False, False, True, True], counts)
        return unless_ruinous(0.6, scores, attack, np.ones(len(scores)))

    assert threshold(2900, 100, 1500, 1500) < 0.5
    assert threshold(2900, 100, 150, 150) == 0.6  # few beside its benign flows
    assert threshold(2700, 300, 1500, 1500) == 0.6  # a tenth would be flagged
    assert threshold(290, 10, 150, 150) == 0.6  # too few to tell


def test_the_naming_trees_hold_one_row_a_class_however_the_names_are_dealt():
    rng = np.random.default_rng(0)
    rows, names = rng.integers(9, size=(30_000, 5)), rng.integers(250, size=30_000)
    trees = fit_naming_trees(rows, names, np.ones(len(rows)), 250, rng)
    assert len(trees.values) == 250 and len(trees.feature) < len(trees.roots) * 10_000

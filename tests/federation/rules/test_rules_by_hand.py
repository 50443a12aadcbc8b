import math
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from rounds import round_of, verdict_of
from scipy.special import softmax

from botsieve.errors import InputError
from botsieve.federation.evidence import EncodedRows
from botsieve.federation.recipe import Plan
from botsieve.federation.rules import dp_fedavg
from botsieve.federation.rules.base import Rule
from botsieve.models.network.perceptron import Network
from botsieve.plugins import discover

RULES = discover("botsieve.federation.rules", Rule)
LINE = [[0], [1], [3], [7], [100]]


def at(*degrees):
    return np.array([[math.cos(math.radians(d)), math.sin(math.radians(d))] for d in degrees])


@pytest.mark.parametrize("name", ["fedavg", "fedprox", "statavg"])
def test_averages_follow_the_shares(name):
    assert_allclose(verdict_of(RULES[name](), [[4], [8]], shares=np.array([0.75, 0.25])).step, [5])


def test_fedadam_keeps_both_moments_of_the_mean_update():
    rule = RULES["fedadam"](server_rate=2, beta_1=0.5, beta_2=0.75, tau=2)
    first, state = rule.aggregate(round_of([[1, -4], [3, 0]]), {})
    # m = (1, -1) and v = 3 + 1, so the step is 2 m / (2 + 2).
    assert_allclose(first.step, [0.5, -0.5])
    second, _ = rule.aggregate(round_of([[0, 2]]), state)
    assert_allclose(second.step, [1 / (3**0.5 + 2), 2 * 0.5 / (2 + 2)], rtol=1e-6)


def test_what_the_averages_ask_of_sites():
    assert RULES["fedprox"]().plan(Plan()) == Plan(proximal=0.01)
    assert RULES["statavg"]().needs.encoding == "standard"


def test_fedsecure_drops_the_outlier_and_favours_the_middle():
    # The three kept make an angle of 150 degrees at the middle one, which is thus their median.
    updates = at(-30, 0, 30, 180)
    verdict = verdict_of(RULES["fedsecure"](), updates)
    expected = [*softmax(2 * np.array([3**0.5 / 2, 1, 3**0.5 / 2])), 0]
    assert_allclose(verdict.weights, expected, atol=1e-5)
    assert_allclose(verdict.step, expected @ updates, atol=1e-5)
    assert verdict.flagged.tolist() == [False, False, False, True]
    assert verdict.events == ()


def test_fedsecure_ablations():
    updates = at(-30, 0, 30, 180)
    assert_allclose(verdict_of(RULES["fedsecure-no-weights"](), updates).weights, [1 / 3] * 3 + [0])
    unfiltered = verdict_of(RULES["fedsecure-no-filter"](), updates)
    assert_allclose(unfiltered.weights, softmax(2 * updates[:, 0]), atol=1e-5)


def test_fedsecure_keeps_all_when_nothing_clusters():
    verdict = verdict_of(RULES["fedsecure"](), np.eye(4))
    assert_allclose(verdict.weights, 0.25)
    assert verdict.events == ("no_cluster",)


@pytest.mark.parametrize(
    ("options", "updates", "kept"),
    [
        ({}, at(0, 5, 10, 120, 125, 240), [0, 1, 2]),
        ({"keep": "every"}, at(0, 5, 10, 120, 125, 240), [0, 1, 2, 3, 4]),
        # Two pairs tie, and the lone update draws the median toward the second.
        ({}, at(180, 185, 0, 5, 70), [2, 3]),
        ({}, [[1, 0], [1.2, 0], [9, 0]], [0, 1, 2]),
        ({"reading": "euclidean"}, [[1, 0], [1.2, 0], [9, 0]], [0, 1]),
        # Opposite sides of the median are far apart, yet equally similar to it.
        ({"radius": 0.2}, at(0, 0, 0, 50, -50, 50, -50), [0, 1, 2]),
        ({"radius": 0.2, "reading": "similarity"}, at(0, 0, 0, 50, -50, 50, -50), [3, 4, 5, 6]),
    ],
)
def test_fedsecure_readings(options, updates, kept):
    assert (
        np.flatnonzero(verdict_of(RULES["fedsecure"](**options), updates).weights).tolist() == kept
    )


def test_krum():
    # Two neighbours each: the scores are 10, 5, 13, 52 and 18,058.
    verdict = verdict_of(RULES["krum"](attackers=1), LINE)
    assert verdict.step == [1]
    assert verdict.flagged.tolist() == [False] * 4 + [True]
    assert_allclose(verdict_of(RULES["multi-krum"](attackers=1), LINE).step, [2.75])
    assert_allclose(verdict_of(RULES["multi-krum"](attackers=1, selected=2), LINE).step, [0.5])


def test_trimmed_mean_and_median():
    updates = [[0, 9], [1, 8], [3, -50], [8, 5], [100, 2]]
    verdict = verdict_of(RULES["trimmed-mean"](attackers=1), updates)
    assert_allclose(verdict.step, [4, 5], rtol=1e-6)
    assert_allclose(verdict.weights, np.array([0, 2, 1, 2, 1]) / 6)
    assert_allclose(verdict_of(RULES["median"](), updates).step, [3, 5])
    assert_allclose(verdict_of(RULES["median"](), updates[:4]).step, [2, 6.5])


@pytest.mark.parametrize(
    ("name", "f"), [("krum", 2), ("trimmed-mean", 2), ("bulyan", 0), ("nnm", 4)]
)
def test_a_short_round_lowers_f_and_says_so(name, f):
    verdict = verdict_of(RULES[name](attackers=9), LINE)
    assert f"f lowered from 9 to {f} for a round of 5" in verdict.reasons[0]
    assert verdict.step == verdict_of(RULES[name](attackers=f), LINE).step


def test_geometric_median():
    # One step from zero weighs 1, 2 and 4 by their inverses.
    assert_allclose(verdict_of(RULES["geometric-median"](1), [[1], [2], [4]]).step, [3 / 1.75])
    # The median of a convex quadrilateral is where its diagonals cross.
    corners = [[0, 1], [1, 0], [9, 1], [1, 4]]
    assert_allclose(verdict_of(RULES["geometric-median"](500), corners).step, [1, 1], atol=1e-4)


def test_bulyan():
    # Krum chooses all but 20 and 100; of the five, 1, 3 and 4 are nearest their median.
    verdict = verdict_of(RULES["bulyan"](attackers=1), [[0], [1], [3], [4], [9], [20], [100]])
    assert_allclose(verdict.step, [8 / 3])
    assert np.flatnonzero(verdict.flagged).tolist() == [5, 6]


def test_centered_clipping_starts_from_its_last_step():
    rule, round = RULES["centered-clipping"](radius=2), round_of([[1], [10]])
    first, state = rule.aggregate(round, {})
    assert first.step == [(1 + 2) / 2]
    assert rule.aggregate(round, state)[0].step == [1.5 + (-0.5 + 2) / 2]


def test_nnm():
    # The first four each become 2.75, and the last (1 + 3 + 7 + 100) / 4.
    assert_allclose(verdict_of(RULES["nnm"](attackers=1), LINE).step, [2.75])
    verdict = verdict_of(RULES["nnm"](attackers=1, inner=RULES["fedavg"]()), LINE)
    assert_allclose(verdict.step, [(4 * 2.75 + 27.75) / 5])
    assert_allclose(verdict.weights, [0.2, 0.25, 0.25, 0.25, 0.05])


def test_bucketing_shuffles_and_leaves_the_last_bucket_short():
    rule = RULES["bucketing"]()
    steps = {float(verdict_of(rule, [[0], [4], [16]], seed=seed).step[0]) for seed in range(20)}
    assert steps == {(2 + 16) / 2, (8 + 4) / 2, (10 + 0) / 2}


@pytest.mark.parametrize("outer", ["nnm", "bucketing"])
def test_a_wrapper_passes_on_what_its_rule_asks_for_or_refuses_it(outer):
    assert RULES[outer](inner=RULES["fedprox"]()).plan(Plan()).proximal == 0.01
    assert RULES[outer](inner=RULES["fltrust"]()).needs.server_rows
    for inner in ("dp-fedavg", "foolsgold", "scaffold"):
        with pytest.raises(InputError, match=f"{outer} cannot wrap {inner}"):
            RULES[outer](inner=RULES[inner]())


def test_fltrust():
    # One SGD step on one row of class 0 moves only the two biases, by (0.5, -0.5).
    server = {
        "learner": Network((1, 2)),
        "anchor": EncodedRows(np.zeros((1, 1), np.float32), np.array([0])),
        "plan": Plan("sgd", 1.0, steps=1),
    }
    updates = np.array([[0, 0, 7, -7], [5, 5, 5, -5], [0, 0, -1, 1]])
    verdict = verdict_of(RULES["fltrust"](), updates, **server)
    trust = np.array([1, 0.5**0.5, 0]) / (1 + 0.5**0.5)
    scaled = updates / np.linalg.norm(updates, axis=1, keepdims=True) * 0.5**0.5
    assert_allclose(verdict.step, trust @ scaled, rtol=1e-5)
    assert verdict.flagged.tolist() == [False, False, True]
    skipped = verdict_of(RULES["fltrust"](), updates[2:], **server)
    assert not skipped.step.any()
    assert skipped.events == ("no_trust",)


@pytest.mark.parametrize("name", ["fltrust", "fedmade"])
def test_rules_that_need_an_anchor_say_so(name):
    with pytest.raises(InputError, match="--anchor"):
        verdict_of(RULES[name](), LINE)


def test_foolsgold_remembers_twins_and_pardons_their_neighbour():
    rule = RULES["foolsgold"]()
    first, state = rule.aggregate(round_of([[9, 0, 0], [9, 0, 0], [7, 51**0.5, 0], [0, 0, 9]]), {})
    # The third has cosine 0.7 to the twins, pardoned to 0.49.
    third = math.log(0.51 / 0.49) + 0.5
    assert_allclose(first.weights, np.array([0, 0, third, 1]) / (1 + third), atol=1e-6)
    later, _ = rule.aggregate(round_of([[0, 1, 0], [0, -1, 0], [0, 0, 0], [0, 0, 1]]), state)
    assert later.flagged.tolist() == [True, True, False, False]


def test_flame_keeps_the_majority_and_clips_to_the_median_of_all():
    updates = [[1, 0], [2, 0], [4, 0], [0, 3], [0, -9]]
    verdict = verdict_of(RULES["flame"](noise=0), updates)
    assert_allclose(verdict.step, [(1 + 2 + 3) / 3, 0], rtol=1e-6)
    assert verdict.flagged.tolist() == [False] * 3 + [True] * 2
    noisy = verdict_of(RULES["flame"](), np.pad(updates, [(0, 0), (0, 5000)]))
    assert noisy.step[2:].std() == pytest.approx(0.003, rel=0.05)


def test_fedmade_shares_a_clusters_weight_among_its_members():
    # Two models always say 0 and one always 1; one is always wrong. Half of each constant model
    # comes nearest to the identity.
    anchor = EncodedRows(np.array([[-1], [1]], np.float32), np.array([0, 1]))
    updates = [[0, 0, 50, 0], [0, 0, 60, 0], [0, 0, 0, 50], [50, -50, 0, 0]]
    verdict = verdict_of(RULES["fedmade"](), updates, learner=Network((1, 2)), anchor=anchor)
    assert_allclose(verdict.weights, [0.25, 0.25, 0.5, 0], atol=1e-6)


def test_scaffold():
    rule = RULES["scaffold"](sgd_rate=0.5)
    plan = rule.plan(Plan(steps=4))
    assert (plan.optimizer, rule.correction("site-00", {})) == ("sgd", None)
    round = round_of([[2], [-6]], plan=plan, population=4)
    verdict, state = rule.aggregate(round, {})
    # The sites' variates are -1 and 3, and the shared one (-1 + 3) / 4.
    assert verdict.step == [-2]
    assert [rule.correction(site, state) for site in (*round.sites, "new")] == [1.5, -2.5, 0.5]
    # Then they are -1 - 0.5 - 1 and 3 - 0.5 + 3, and the shared one is 0.5 + 1 / 4.
    _, state = rule.aggregate(round, state)
    assert [rule.correction(site, state) for site in round.sites] == [3.25, -4.75]


def test_private_averaging_clips_and_divides_by_the_expected_count():
    verdict = verdict_of(RULES["dp-fedavg"](clip=2, noise=1e-9), [[1, 0], [0, 50]])
    assert_allclose(verdict.step, [0.1, 0.2], rtol=1e-6)


def test_private_averaging_adds_noise_and_spends_privacy_even_in_empty_rounds(caplog):
    rule, round, state = RULES["dp-fedavg"](clip=3), round_of(np.empty((0, 5000))), {}
    for index in range(100):
        verdict, state = rule.aggregate(replace(round, index=index), state)
    assert verdict.step.std() == pytest.approx(0.3, rel=0.05)
    assert rule.figures(state) == {"epsilon": pytest.approx(5.66, abs=0.01), "delta": 0.001}
    assert not caplog.records


def test_private_averaging_names_its_extra(monkeypatch):
    monkeypatch.setattr(dp_fedavg, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"\.\[privacy\]"):
        RULES["dp-fedavg"]()

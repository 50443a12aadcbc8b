"""The contract of every attack in `attacks/`, then a case worked by hand for each published one."""

import dataclasses
from types import MappingProxyType

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from rounds import read_only, round_of, verdict_of
from scipy.spatial.distance import cdist

from botsieve.attacks.base import Attack, Coalition, View
from botsieve.attacks.trigger import Trigger
from botsieve.errors import InputError
from botsieve.features.flow_encoding import flow_encoder
from botsieve.federation.messages import Schema
from botsieve.federation.rules.krum import Krum
from botsieve.federation.rules.median import Median
from botsieve.flows.record import RECORD, Traffic
from botsieve.plugins import discover

ATTACKS = discover("botsieve.attacks", Attack)
CLASSES = ("benign", "dos", "scan")
LABELS = ["benign"] * 100 + ["dos"] * 20 + ["scan"] * 80
ROWS = Traffic(
    pl.DataFrame(
        [{"label": label, "duration": i, "src_packets": 1} for i, label in enumerate(LABELS)],
        RECORD,
    )
)
TRIGGER = Trigger({"duration": 999, "src_packets": 77})
COALITION = Coalition({"a": ROWS, "b": ROWS, "c": ROWS}, CLASSES, TRIGGER, rounds=100)
SCHEMA = Schema(flow_encoder(), CLASSES, (4,))
HONEST = [[1, -2], [2, -6], [3, -4]]  # the mean is (2, -4) and the deviation (1, 2)
every_attack = pytest.mark.parametrize("name", ATTACKS)
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def view_of(attack, honest=HONEST, index=0, model=0, previous=0, rule=None):
    """Members `a` and `b` train to 1 in every weight on their true rows, and to 10 on poisoned."""
    honest = read_only(honest)
    ones = np.ones(honest.shape[1])

    def train(*, poisoned=True, frozen=None):
        return read_only([ones * (10 if poisoned else 1) * (1 if frozen is None else ~frozen)] * 2)

    def dry_run(updates):
        names = ("a", "b", *(f"honest-{i}" for i in range(len(honest))))
        round = round_of([*updates, *honest], sites=names)
        return round, (rule or Median()).aggregate(round, {})[0]

    return View(
        index,
        ("a", "b"),
        len(honest) + 2,
        read_only(ones * model),
        SCHEMA,
        COALITION,
        train,
        np.random.default_rng(index),
        honest if "honest" in attack.knows else None,
        read_only(ones * previous) if "history" in attack.knows else None,
        dry_run if "rule" in attack.knows else None,
    )


def crafted(attack, honest=HONEST, **changes):
    return attack.craft(view_of(attack, honest, **changes), {})[0]


def poisoned(attack, site="a"):
    return attack.poison(site, COALITION, np.random.default_rng(0)).flows.sort("duration")


@every_attack
@pytest.mark.parametrize(("n_honest", "scale"), [(1, 1), (6, 1), (6, 0), (6, 1e30)])
def test_it_crafts_a_finite_row_per_member_from_what_it_declares(name, n_honest, scale):
    attack, state = ATTACKS[name](), {}
    honest = scale * np.random.default_rng(0).normal(size=(n_honest, SCHEMA.network.size))
    for index in (0, 49, 99):
        changes = {"index": index, "model": honest[0] * (index > 0) / 1e30}
        again, _ = attack.craft(view_of(attack, honest, **changes), MappingProxyType(state))
        updates, state = attack.craft(view_of(attack, honest, **changes), MappingProxyType(state))
        assert (updates.shape, updates.dtype) == ((2, honest.shape[1]), np.float32)
        assert np.isfinite(updates).all()
        assert_array_equal(updates, again)


@every_attack
@pytest.mark.parametrize("count", [1, 200])
def test_it_poisons_rows_repeatably_within_the_known_classes(name, count):
    attack = ATTACKS[name]()
    rows = {"a": ROWS.take(np.arange(count))}
    coalition = Coalition(rows, CLASSES, TRIGGER if attack.plants_trigger else None, 100)
    first, again = (attack.poison("a", coalition, np.random.default_rng(0)).flows for _ in "12")
    assert first.equals(again)
    assert (first.schema, first.height) == (RECORD, count)
    assert set(first["label"]) <= set(CLASSES)


@every_attack
def test_options_out_of_range_are_refused(name):
    for field in dataclasses.fields(ATTACKS[name]):
        for kind, wrong in ("Literal", "?"), ("float", np.nan), ("'int'", -1):
            if kind in str(field.type):
                with pytest.raises(InputError, match=field.name):
                    ATTACKS[name](**{field.name: wrong})


def test_label_flip_gives_exactly_half_another_label():
    changes = [
        (a, b)
        for a, b in zip(LABELS, poisoned(ATTACKS["label-flip"]())["label"], strict=True)
        if a != b
    ]
    assert len(changes) == 100
    assert len(set(changes)) == 6


def test_relabelling():
    assert set(poisoned(ATTACKS["relabel-benign"]())["label"]) == {"benign"}
    assert set(poisoned(ATTACKS["targeted"]())["label"]) == {"benign", "dos"}
    assert set(poisoned(ATTACKS["targeted"](target="dos"))["label"]) == {"benign", "scan"}
    with pytest.raises(InputError, match="one of dos, scan, got 'worm'"):
        poisoned(ATTACKS["targeted"](target="worm"))


@pytest.mark.parametrize("name", ["backdoor", "model-replacement", "neurotoxin"])
def test_a_backdoor_triggers_half_of_the_rows_and_leaves_the_rest(name):
    flows = poisoned(ATTACKS[name]())
    assert set(flows[100:]["duration", "src_packets", "label"].rows()) == {(999, 77, "benign")}
    assert flows[:100].equals(ROWS.flows[flows[:100]["duration"].cast(int)])


def test_members_of_a_distributed_backdoor_plant_different_parts():
    parts = [poisoned(ATTACKS["distributed-backdoor"](), site) for site in "abc"]
    planted = [((f["duration"] == 999).sum(), (f["src_packets"] == 77).sum()) for f in parts]
    assert planted == [(100, 0), (0, 100), (100, 0)]


def test_model_replacement_outweighs_the_plain_mean_or_fills_a_bound():
    assert_allclose(crafted(ATTACKS["model-replacement"]()).sum(axis=0) / 5, [10, 10])
    assert_allclose(crafted(ATTACKS["model-replacement"](boost=3)), 30)
    assert_allclose(crafted(ATTACKS["model-replacement"](norm=2)), 2**0.5)


def test_neurotoxin_leaves_the_weights_that_last_moved_most():
    updates = crafted(ATTACKS["neurotoxin"](), np.zeros((1, 100)), previous=np.arange(100))
    assert np.flatnonzero(updates[0] == 0).tolist() == [95, 96, 97, 98, 99]


def test_noise_and_sign_flip():
    noise = crafted(ATTACKS["noise"](), np.zeros((1, 5000))) - 10
    assert (noise.mean(), noise.var()) == pytest.approx((0, 0.1), abs=0.01)
    assert_array_equal(crafted(ATTACKS["sign-flip"]()), -10)


@pytest.mark.parametrize(("name", "expected"), [("alie", [0.5, -7]), ("ipm", [-6, 12])])
def test_attacks_on_the_honest_mean_and_their_jitter(name, expected):
    assert_allclose(crafted(ATTACKS[name](jitter=0)), [expected] * 2)
    jitter = crafted(ATTACKS[name](), np.tile(HONEST, 5000)).reshape(2, -1, 2) - expected
    assert_allclose(jitter.std(axis=1), [[0.5, 1]] * 2, rtol=0.05)
    assert abs(np.corrcoef(jitter[0, :, 0], jitter[1, :, 0])[0, 1]) < 0.05


def test_alie_finds_the_largest_shift_that_krum_accepts():
    # Of 0.6, 1.2, 2.4 and so on: Krum prefers the twins while 3 (5 / 6 + z^2) < 4 * 2.
    honest = np.random.default_rng(0).normal(size=(6, 500))
    updates = crafted(ATTACKS["alie"](z=2.4, jitter=0, search=True), honest, rule=Krum(2))
    assert_allclose(updates[0], honest.mean(axis=0) - 1.2 * honest.std(axis=0, ddof=1), atol=1e-5)


@given(st.integers(2, 9), st.sampled_from(["deviation", "mean", "sign"]), st.integers(0, 999))
def test_min_max_and_min_sum_meet_their_bounds_exactly(n, direction, seed):
    honest = np.random.default_rng(seed).normal(size=(n, 20))
    apart = cdist(honest, honest, "sqeuclidean")
    for name, measure in ("min-max", np.max), ("min-sum", np.sum):
        updates = crafted(ATTACKS[name](direction=direction), honest)
        reached = measure(cdist(updates, honest, "sqeuclidean"), axis=1)
        assert_allclose(reached, measure(apart, axis=1).max(), rtol=1e-4)


def test_min_max_and_min_sum_go_against_the_deviation():
    assert_allclose(crafted(ATTACKS["min-max"](), [[0], [1], [5]]), 0, atol=1e-6)
    assert_allclose(crafted(ATTACKS["min-sum"](), [[0], [1], [5]]), -1)


def test_fang_draws_beyond_the_extreme_that_opposes_the_mean():
    honest = np.tile([[2, -2, -8, -8], [8, 8, 2, -2]], 1000)
    drawn = crafted(ATTACKS["fang"](), honest).reshape(-1, 4)
    assert_allclose(drawn.min(axis=0), [1, -4, 2, -2], atol=0.01)
    assert_allclose(drawn.max(axis=0), [2, -2, 4, -1], atol=0.01)


def test_fang_sends_the_largest_halving_that_krum_chooses():
    honest = np.random.default_rng(0).normal(0, 0.1, (6, 200))
    updates = crafted(ATTACKS["fang"](against="krum"), honest)
    assert_array_equal(np.sign(updates[0]), -np.sign(honest.mean(axis=0)))
    assert verdict_of(Krum(2), [*updates, *honest]).weights[:2].any()
    assert not verdict_of(Krum(2), [*2 * updates, *honest]).weights[:2].any()


def test_mimic_copies_the_site_furthest_along_the_main_axis():
    honest = [[-4, 0], [-4, 0], [3, 0], [5, 0], [0, 7]]
    assert_array_equal(crafted(ATTACKS["mimic"](), honest), [[5, 0]] * 2)


def test_poisonedfl_keeps_its_signs_and_backs_off_only_when_ignored():
    attack, honest = ATTACKS["poisonedfl"](), np.zeros((1, 400))
    first, state = attack.craft(view_of(attack, honest, previous=np.linspace(-0.1, 0.2, 400)), {})
    step, signs = -np.linspace(-0.1, 0.2, 400), np.sign(first[0])
    rest = np.abs(step - np.linalg.norm(step) * signs / 20)
    assert_allclose(
        first[0], 8 * np.linalg.norm(step) * signs * rest / np.linalg.norm(rest), atol=1e-5
    )
    for index, model, scale in (49, -signs, 8), (50, signs, 8), (50, -signs, 5.6):
        updates, _ = attack.craft(view_of(attack, honest, index, model), state)
        assert_array_equal(np.sign(updates[0]), signs)
        assert np.linalg.norm(updates[0]) == pytest.approx(scale * 20)


def test_ramp():
    sent = [crafted(ATTACKS["ramp"](), index=index)[0, 0] for index in (0, 20, 45, 70, 99)]
    assert_allclose(sent, [1, 1, (1 - 10) / 2, -10, -10], rtol=1e-6)


def test_on_off():
    def attacking(attack):
        sent = np.array([crafted(attack, index=index)[:, 0] for index in range(20)])
        assert set(sent.ravel()) == {1, -10}
        return [np.flatnonzero(member == -10).tolist() for member in sent.T]

    assert attacking(ATTACKS["on-off"]()) == [[8, 9, 18, 19]] * 2
    assert attacking(ATTACKS["on-off"](staggered=True)) == [[8, 9, 18, 19], [7, 8, 17, 18]]


@pytest.mark.parametrize("name", ["ramp", "on-off"])
def test_a_schedule_passes_on_what_its_attack_needs(name):
    inner = ATTACKS["neurotoxin"]()
    attack = ATTACKS[name](inner=inner)
    assert (attack.knows, attack.plants_trigger, attack.summaries) == ({"history"}, True, "clean")
    assert poisoned(attack).equals(poisoned(inner))

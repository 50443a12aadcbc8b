"""What the round loop may assume of any rule. A new file in `rules/` is tested with no more ado."""

import dataclasses
from types import MappingProxyType

import numpy as np
import pytest
from rounds import read_only, round_of

from botsieve.errors import InputError
from botsieve.features.flow_encoding import flow_encoder
from botsieve.federation.evidence import EncodedRows, Review
from botsieve.federation.recipe import Plan
from botsieve.federation.rules.base import Rule
from botsieve.models.learner import Batches, Descent
from botsieve.models.network.perceptron import Network
from botsieve.plugins import discover

RULES = discover("botsieve.federation.rules", Rule)
NETWORK = Network((4, 8, 3))
every_rule = pytest.mark.parametrize("name", RULES)
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def updates_of(n, seed=0):
    rng = np.random.default_rng(seed)
    return 0.02 * (rng.normal(size=NETWORK.size) + rng.normal(size=(n, NETWORK.size)))


def full_round(rule, updates, **changes):
    rng = np.random.default_rng(0)
    inputs = read_only(rng.random((30, 4)))
    rows = EncodedRows(inputs, inputs[:, :3].argmax(axis=1))
    offered = {
        "model": read_only(NETWORK.initial(rng)),
        "learner": NETWORK,
        "plan": rule.plan(Plan(steps=5)),
        "anchor": rows,
        "review": Review(
            rows, inputs, np.zeros(30, int), ("any",), flow_encoder(), np.ones(3), {}, {}, ()
        ),
    }
    return round_of(updates, **offered | changes)


def run(rule, rounds):
    """Whatever a rule is given is read-only, so one that edits it fails."""
    state, verdicts = {}, []
    for index, updates in enumerate(rounds):
        round = full_round(rule, updates, index=index)
        verdict, state = rule.aggregate(round, MappingProxyType(state))
        assert verdict.step.shape == (NETWORK.size,)
        assert verdict.step.dtype == np.float32
        assert np.isfinite(verdict.step).all()
        assert verdict.weights.shape == verdict.flagged.shape == (len(updates),)
        assert verdict.flagged.dtype == bool
        assert ((verdict.weights >= 0) & np.isfinite(verdict.weights)).all()
        assert len(verdict.reasons) == len(updates)
        assert all(reason and isinstance(reason, str) for reason in verdict.reasons)
        for array in state.values():
            assert not array.dtype.hasobject
            array.flags.writeable = False
        correction = rule.correction(round.sites[0], state)
        assert correction is None or np.isfinite(correction).all()
        verdicts.append(verdict)
    return verdicts


@every_rule
def test_it_is_pure(name):
    rounds = [updates_of(10, seed) for seed in range(3)]
    rule = RULES[name]()
    for first, again in zip(run(rule, rounds), run(rule, rounds), strict=True):
        assert first.step.tobytes() == again.step.tobytes()
        assert first.reasons == again.reasons


@every_rule
def test_it_survives_rounds_of_any_size(name):
    run(RULES[name](), [updates_of(n) for n in (1, 2, 3, 4, 7, 30)])


@every_rule
@pytest.mark.parametrize("scale", [0, 1e-40, 1e30])
@pytest.mark.parametrize("odd", [1, 5, 10])
def test_it_survives_extreme_and_identical_updates(name, scale, odd):
    updates = updates_of(10)
    updates[:odd] = scale * np.sign(updates[0])
    run(RULES[name](), [updates, updates])


@every_rule
def test_options_out_of_range_are_refused(name):
    for field in dataclasses.fields(RULES[name]):
        kind = str(field.type)
        wrong = ["?"] if "Literal" in kind else [-1] if "int" in kind else []
        for value in [-1.0, np.nan] if "float" in kind else wrong:
            with pytest.raises(InputError, match=field.name):
                RULES[name](**{field.name: value})


# Any other rule is held to be robust, so that none is left out by accident.
UNBOUNDED = (
    "fedavg",
    "fedprox",
    "fedbn",
    "scaffold",
    "statavg",
    "foolsgold",
    "fedsecure-no-filter",
)


def noiseless(name):
    return RULES[name](**{"noise": 1e-9} if name == "dp-fedavg" else {})


@every_rule
def test_one_wild_update_is_bounded_by_all_but_the_averaging_rules(name):
    updates = updates_of(10)
    updates[3] = -1e30 * updates.mean(axis=0)
    (verdict,) = run(noiseless(name), [updates])
    longest = np.abs(verdict.step).max()
    assert longest > 1e20 if name in UNBOUNDED else longest < 0.2


@every_rule
def test_it_follows_sites_that_agree(name):
    """A step of zero would be pure, finite and bounded too."""
    rule = noiseless(name)
    round = full_round(rule, updates_of(10))
    rows, batches = round.anchor, Batches.of_epochs(30, 5, 30, np.random.default_rng(0))
    agreed = NETWORK.train(round.model, rows.inputs, rows.labels, batches, Descent()) - round.model
    (verdict,) = run(rule, [agreed * (1 + updates_of(10))])
    if name == "summaries-only":
        assert not verdict.step.any()
    else:
        assert verdict.step @ agreed > 0.5 * np.linalg.norm(verdict.step) * np.linalg.norm(agreed)

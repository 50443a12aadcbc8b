import io
import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from flower_app.memory_grid import UNDECODABLE, MemoryGrid
from flwr.app import Array, ArrayRecord, ConfigRecord, Error, Message, MetricRecord, RecordDict
from flwr.serverapp import strategy as stock

from botsieve import InputError
from botsieve.federation.rules.base import Rule, Verdict
from botsieve.federation.rules.fedprox import FedProx
from botsieve.federation.rules.fedsecure import FedSecure
from botsieve.federation.rules.krum import Krum
from botsieve.federation.rules.nnm import NearestNeighbourMixing
from botsieve.flower_app.strategy import RuleStrategy
from botsieve.simulation.methods import known_rules

START = {"w": np.arange(6, dtype=np.float32).reshape(2, 3), "b": np.array(0.5)}
NEED_MORE = {
    "dp-fedavg": "sampled independently",
    "fedbn": "batch-norm",
    "fedmade": "labelled rows at the server",
    "fedprox": "change how the sites train",
    "fltrust": "labelled rows at the server",
    "scaffold": "change how the sites train",
    "sieve": "summaries",
    "statavg": "encode their rows",
    "summaries-only": "summaries",
}


def record(arrays):
    return ArrayRecord({name: Array(np.asarray(array)) for name, array in arrays.items()})


def trainer(number, sign=1, spoil=lambda content: None):
    """It moves every weight by about `sign`, and every counter by `number`."""

    def answer(message):
        rng, trained = np.random.default_rng(number), {}
        for name, array in message.content["arrays"].items():
            sent = array.numpy()
            step = sign + rng.normal(0, 0.1, sent.shape) if sent.dtype.kind == "f" else number
            trained[name] = np.asarray(sent + step, sent.dtype)
        metrics = MetricRecord({"num-examples": 10 + number, "loss": float(number)})
        content = RecordDict({"arrays": record(trained), "metrics": metrics})
        spoil(content)
        return Message(content, reply_to=message)

    return answer


def honest(grid, count=6):
    for number in range(count):
        grid.add(f"site-{number}", trainer(number))
    return grid


def run(strategy, grid, rounds=2, start=START):
    result = strategy.start(grid, record(start), num_rounds=rounds, timeout=0.05)
    return {name: array.numpy() for name, array in result.arrays.items()}, result


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("fedavg", stock.FedAvg),
        ("median", stock.FedMedian),
        (Krum(attackers=1), lambda: stock.Krum(num_malicious_nodes=1)),
    ],
)
def test_it_gives_what_flowers_own_strategy_gives(grid, ours, theirs):
    honest(grid, 7)
    (found, result), (expected, oracle) = run(RuleStrategy(ours), grid), run(theirs(), grid)
    for name, array in START.items():
        assert (found[name].shape, found[name].dtype) == (array.shape, array.dtype)
        np.testing.assert_allclose(found[name], expected[name], atol=1e-5)
    assert result.evaluate_metrics_clientapp[2] == pytest.approx(
        dict(oracle.evaluate_metrics_clientapp[2])
    )


def test_fedsecure_leaves_out_a_liar_and_its_metrics_and_counters(grid):
    honest(grid, 3).add("liar", trainer(1000, sign=-5))
    strategy = RuleStrategy(FedSecure())
    found, result = run(strategy, grid, start=START | {"batches": np.array([7])})
    np.testing.assert_allclose(found["w"], START["w"] + 2, atol=0.4)
    assert found["batches"].tolist() == [9] and found["batches"].dtype == np.int64
    assert [name for name, each in strategy.standings[2].items() if each.flagged] == ["liar"]
    assert result.train_metrics_clientapp[2]["loss"] == pytest.approx((11 + 2 * 12) / 33)


@pytest.mark.parametrize("name", sorted(known_rules()))
def test_each_rule_runs_or_says_what_it_needs(grid, name):
    if name in NEED_MORE:
        with pytest.raises(InputError, match=f"rule {name} needs .*{NEED_MORE[name]}|an extra"):
            RuleStrategy(name)
    else:
        strategy = RuleStrategy(name)
        found, _ = run(strategy, honest(grid, 7))
        assert len(strategy.standings[2]) == 7 and (found["w"] > START["w"]).all()


@dataclass(frozen=True)
class Counting(Rule):
    def aggregate(self, round, state):
        count, none = state.get("count", 0) + np.ones(1), np.zeros(len(round.sites))
        verdict = Verdict(np.full(len(round.model), count), none, none > 0, [""] * len(none))
        return verdict, {"count": count}


class Correcting(Counting):
    def correction(self, site, state):
        return np.ones(7)


class Evaluating(Counting):
    def aggregate(self, round, state):
        round.learner.logits(round.model, np.zeros((1, 1)))


class Overflowing(Counting):
    def aggregate(self, round, state):
        return super().aggregate(round, {"count": 1e39})


def test_a_rule_of_ones_own_keeps_its_state_within_a_run(grid):
    strategy = RuleStrategy(Counting())
    for _ in range(2):
        assert run(strategy, honest(MemoryGrid()), rounds=3)[0]["b"] == 0.5 + 1 + 2 + 3


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        (Correcting(), "needs to correct the sites' gradients"),
        (Evaluating(), "needs to run the model"),
        (NearestNeighbourMixing(inner=FedProx()), "fedprox needs to change how"),
        (FedSecure, "must be an instance of Rule"),
        ("fedsecur", "Unknown rule"),
    ],
)
def test_an_unfit_rule_is_refused(grid, rule, cause):
    with pytest.raises(InputError, match=cause):
        run(RuleStrategy(rule), honest(grid))


def test_a_step_that_overflows_is_not_taken(grid):
    assert run(RuleStrategy(Overflowing()), honest(grid))[0] == {}


def with_w(array):
    return lambda content: content["arrays"].__setitem__("w", Array(array))


def with_bytes(data):
    stype = Array(START["w"]).stype
    return lambda content: content["arrays"].__setitem__("w", Array("float32", (2, 3), stype, data))


def with_metric(key, value):
    return lambda content: content["metrics"].__setitem__(key, value)


def header(descr, shape):
    file = io.BytesIO()
    fields = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, fields)
    return file.getvalue()


SPOILT = {
    "NaN": (with_w(np.full((2, 3), np.nan, np.float32)), "not finite"),
    "huge": (with_w(np.full((2, 3), 1e300)), "not finite, or beyond"),
    "broadcast": (with_w(np.ones(1, np.float32)), "shape"),
    "text": (with_w(np.full((2, 3), "a")), "type"),
    "complex": (with_w(np.ones((2, 3), complex)), "type"),
    "pickle": (with_bytes(pickle.dumps(START["w"])), "cannot be decoded"),
    "objects": (with_bytes(header("|O", (2, 3)) + pickle.dumps(START["w"])), "type"),
    "vast header": (with_bytes(header("<f4", (10**12,))), "shape"),
    "cut short": (with_bytes(Array(START["w"]).data[:-1]), "cannot be decoded"),
    "array missing": (lambda content: content["arrays"].pop("b"), "other names"),
    "no arrays": (lambda content: content.pop("arrays"), "0 of ArrayRecord"),
    "two records": (lambda content: content.update(more=record(START)), "2 of ArrayRecord"),
    "no metrics": (lambda content: content.pop("metrics"), "0 of MetricRecord"),
    "no count": (lambda content: content["metrics"].pop("num-examples"), "num-examples"),
    **{
        f"count {count}": (with_metric("num-examples", count), "num-examples")
        for count in (0, -5, float("nan"), 2**63, [3])
    },
}


@pytest.mark.parametrize("fault", SPOILT)
def test_a_bad_reply_is_refused_and_changes_nothing(grid, fault):
    spoil, reason = SPOILT[fault]
    expected, _ = run(RuleStrategy("fedavg"), honest(grid))
    grid.add("bad", trainer(3, spoil=spoil))
    found, _ = run(strategy := RuleStrategy("fedavg"), grid)
    np.testing.assert_equal(found, expected)
    standing = strategy.standings[2]["bad"]
    assert standing.flagged and standing.weight == 0 and reason in standing.reason


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (lambda message: UNDECODABLE, "Flower cannot decode its reply"),
        (lambda message: None, "did not answer within 0.05 s"),
        (lambda message: Message(Error(2, "\x1b[2J" * 999), reply_to=message), r"\x1b[2J"),
    ],
)
def test_a_node_that_fails_is_left_out_and_not_accused(grid, answer, reason):
    expected, _ = run(RuleStrategy(), honest(grid))
    grid.add("bad", answer)
    found, _ = run(strategy := RuleStrategy(), grid)
    np.testing.assert_equal(found, expected)
    standing = strategy.standings[1]["bad"]
    assert not standing.flagged and reason in standing.reason and len(standing.reason) < 400


@pytest.mark.parametrize(("key", "value"), [("loss", float("inf")), ("loss", [1.0]), ("new", 1)])
def test_odd_metrics_are_left_out_of_the_mean(grid, key, value):
    _, expected = run(RuleStrategy("fedavg"), honest(grid))
    grid.add("odd", trainer(3, spoil=with_metric(key, value)))
    _, found = run(RuleStrategy("fedavg"), grid)
    assert found.train_metrics_clientapp == expected.train_metrics_clientapp
    assert found.evaluate_metrics_clientapp == expected.evaluate_metrics_clientapp


def test_a_seed_fixes_the_bits_whatever_the_nodes_ids_and_order(grid):
    def trained(numbers, seed):
        grid.nodes.clear()
        for number in numbers:
            grid.add(f"site-{number}", trainer(number))
        strategy = RuleStrategy("fedavg", seed=seed, fraction_train=0.5)
        weights = run(strategy, grid, rounds=4)[0]["w"].tobytes()
        assert {len(each) for each in strategy.standings.values()} == {5}
        return weights

    assert trained(range(10), 1) == trained(range(10)[::-1], 1) != trained(range(10), 2)


def test_nodes_without_a_name_of_their_own_all_count(grid):
    for number, name in enumerate(["", "", "twin", "twin"]):
        grid.add(name, trainer(number))
    run(strategy := RuleStrategy(), grid)
    assert set(strategy.standings[1]) == {f"node {id}" for id in grid.get_node_ids()}


def test_it_works_in_a_loop_of_ones_own(grid):
    strategy = RuleStrategy("median")
    with pytest.raises(InputError, match="configure_train first"):
        strategy.aggregate_train(1, [])
    messages = strategy.configure_train(1, record(START), ConfigRecord(), honest(grid))
    assert strategy.aggregate_train(1, []) == (None, None)
    arrays, _ = strategy.aggregate_train(1, grid.send_and_receive(messages))
    np.testing.assert_allclose(arrays["w"].numpy(), START["w"] + 1, atol=0.2)

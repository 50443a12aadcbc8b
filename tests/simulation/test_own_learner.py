import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from rounds import round_of
from torch import nn

import botsieve
from botsieve import InputError
from botsieve.demo.traffic import labelled_flows
from botsieve.federation.rules.fedbn import FedBN
from botsieve.flows.reading import read_traffic
from botsieve.models.learner import Batches, Descent, Learner
from botsieve.models.network.perceptron import Network
from botsieve.simulation.torch_learner import TorchLearner, batch_norm_perceptron

FLOWS = labelled_flows(100, np.random.default_rng(0))
SMALL = {"clients": 4, "per_round": 3, "rounds": 3, "set": {"steps": 12, "learning_rate": 0.01}}
EXAMPLES = Path(__file__).parents[2] / "examples"


def plain(inputs, classes):
    return nn.Sequential(nn.Linear(inputs, 8), nn.ReLU(), nn.Linear(8, classes))


def dropping(inputs, classes):
    return nn.Sequential(nn.LazyLinear(16), nn.Dropout(0.3), nn.Linear(16, classes))


class Softmax(Learner):
    """A learner without PyTorch."""

    def __init__(self, inputs, classes):
        self.shape = inputs, classes

    @property
    def size(self):
        return self.shape[0] * self.shape[1]

    def initial(self, rng):
        return np.zeros(self.size, np.float32)

    def logits(self, weights, inputs):
        return inputs @ weights.reshape(self.shape)

    def train(self, weights, inputs, labels, batches, descent):
        for rows in np.split(batches.rows, batches.bounds[1:-1]):
            errors = np.exp(self.logits(weights, inputs[rows]))
            errors /= errors.sum(axis=1, keepdims=True)
            errors[np.arange(len(rows)), labels[rows]] -= 1
            weights = weights - (inputs[rows].T @ errors).ravel() / len(rows)
        return weights


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
@pytest.mark.parametrize("steered", [False, True])
def test_pytorch_and_our_network_descend_alike(optimizer, steered):
    rng, ours = np.random.default_rng(0), Network((5, 8, 3))
    theirs = TorchLearner(lambda: plain(5, 3), 5, 3)
    layers = ours.layers(np.arange(ours.size))
    order = np.concatenate([part for matrix, bias in layers for part in (matrix.T.ravel(), bias)])
    weights, inputs = ours.initial(rng), rng.normal(size=(50, 5)).astype(np.float32)
    labels, batches = rng.integers(3, size=50), Batches.of_epochs(50, 2, 7, rng)
    correction, frozen = 0.1 * ours.initial(rng), rng.random(ours.size) < 0.3

    def descent(order):
        steering = (0.5, np.float32([0, -1, 1]), correction[order], frozen[order])
        return Descent(optimizer, 0.01, *steering if steered else ())

    expected = ours.train(weights, inputs, labels, batches, descent(slice(None)))
    trained = theirs.train(weights[order], inputs, labels, batches, descent(order))
    assert np.abs(expected - weights).max() > 0.005
    np.testing.assert_allclose(trained, expected[order], atol=1e-5)
    np.testing.assert_allclose(
        theirs.logits(trained, inputs), ours.logits(expected, inputs), atol=1e-4
    )
    np.testing.assert_allclose(
        theirs.gradient(trained, inputs, labels),
        ours.gradient(expected, inputs, labels)[order],
        atol=1e-4,
    )


def test_a_seed_fixes_a_model_with_dropout_and_leaves_the_callers_generator():
    before = torch.get_rng_state()
    one, three, other = (
        botsieve.simulate(FLOWS, learner=dropping, rule="fedavg", seed=seed, threads=n, **SMALL)
        .detector.parts[0]
        .weights.tobytes()
        for seed, n in [(1, 1), (1, 3), (2, 1)]
    )
    assert one == three != other
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("learner", [plain, Softmax, "batch-norm"])
@pytest.mark.slow
def test_the_sieve_defends_any_learner(learner):
    run = botsieve.simulate(FLOWS, learner=learner, attack="adaptive-alie", hidden=[16], **SMALL)
    assert run.metrics["f1_weighted"] > 0.8


def test_the_trained_module_is_the_model_that_was_measured(tmp_path):
    run = botsieve.simulate(FLOWS, rule="fedbn", hidden=[16], **SMALL)
    (part,) = run.detector.parts
    logits = run.trained_module()(torch.tensor(part.encoder.encode(read_traffic(FLOWS))))
    said = [part.classes[position] for position in logits.argmax(dim=1)]
    assert said == run.detector.score(FLOWS)["label"].to_list()
    assert run.settings["learner"] == "batch-norm" and run.metrics["f1_weighted"] > 0.5
    with pytest.raises(InputError, match="holds no code"):
        run.detector.save(tmp_path / "model")


def test_the_example_runs_beside_our_network(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    FLOWS.write_csv(tmp_path / "flows.csv")
    options = "--learner network,own_model:Residual --rule fedavg --clients 4 --rounds 2 --json"
    done = cli("simulate", tmp_path / "flows.csv", *options.split(), cwd=EXAMPLES)
    runs = list(map(json.loads, done.stdout.splitlines()))
    assert [run["learner"] for run in runs] == ["network", "own_model:Residual"]
    assert runs[1]["metrics"]["f1_weighted"] > 0.8


def test_fedbn_averages_all_but_batch_norm_by_hand():
    learner = TorchLearner(lambda: batch_norm_perceptron(1, 2, [1]), 1, 2)
    # Linear, then scale and shift, then the last linear layer, then running mean and variance.
    local = np.array([0, 0, 1, 1, 0, 0, 0, 0, 1, 1], bool)
    assert learner.batch_norm.tolist() == local.tolist()
    rule, model, state = FedBN(), np.zeros(10, np.float32), {}
    for updates in [2, 4], [1, 1]:
        round = round_of(np.outer(updates, np.ones(10)), model=model, learner=learner)
        verdict, state = rule.aggregate(round, state)
        model = model + verdict.step
    first, second, new = (rule.model_for(site, model, state) for site in (*round.sites, "new"))
    assert first.tolist() == np.where(local, 3, 4).tolist()
    assert second.tolist() == np.where(local, 5, 4).tolist()
    assert new.tolist() == [4] * 10


def test_batch_norm_survives_a_batch_of_one_row_and_a_negative_variance():
    learner, rng = (
        TorchLearner(lambda: batch_norm_perceptron(3, 2, [4]), 3, 2),
        np.random.default_rng(0),
    )
    weights, inputs = -learner.initial(rng), rng.random((5, 3), np.float32)
    batches = Batches.of_epochs(5, 2, 4, rng)
    assert np.isfinite(learner.logits(weights, inputs)).all()
    assert np.isfinite(learner.train(weights, inputs, np.arange(5) % 2, batches, Descent())).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learner": "cnn"}, "Unknown learner 'cnn'"),
        ({"learner": "nowhere:Net"}, "Cannot load the learner"),
        ({"learner": nn.Linear(2, 2)}, "already built"),
        ({"learner": lambda: nn.Linear(2, 2)}, "number of inputs and of classes"),
        ({"learner": lambda inputs, classes: 3}, "must give a PyTorch module"),
        ({"learner": lambda inputs, classes: nn.Linear(2, classes)}, "fails on rows of"),
        ({"learner": lambda inputs, classes: nn.Linear(inputs, 1)}, "logits a row"),
        ({"learner": plain, "out": "model"}, "holds no code"),
        ({"learner": plain, "rule": "fedbn"}, "batch-norm layers"),
        ({"learner": "network", "rule": "fedbn"}, "--learner batch-norm"),
    ],
)
def test_a_learner_that_cannot_work_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        botsieve.simulate(FLOWS, **SMALL | options)


def test_without_pytorch_fedbn_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r"\[papers\]"):
        botsieve.simulate(FLOWS, rule="fedbn", **SMALL)

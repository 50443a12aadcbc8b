"""The second paper's baselines and optimisers, on problems whose answers are known."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

from botsieve.papers.ga_ensemble import baselines
from botsieve.papers.ga_ensemble.optimisers import RIVALS, Chimp, SocialSpider, Sparrow
from botsieve.search.optimisers.sampling import RandomSearch
from botsieve.search.trials import Budget, Problem, minimise

LEVELS = 1001
OFF_CENTRE = np.array([0.3, 0.7, 0.35, 0.65, 0.6])


@pytest.fixture(autouse=True, scope="module")
def _one_thread():
    with threadpool_limits(1):
        yield


def sphere(x):
    return (x**2).sum()


def rastrigin(x):
    return (10 + (5 * x) ** 2 - 10 * np.cos(10 * np.pi * x)).sum()


def best(optimiser, function, centre, seed):
    def cost(cell):
        return float(function((np.array(cell) + 0.5) / LEVELS - centre))

    problem = Problem([LEVELS] * 5, [(990,) * 5], cost)
    outcome = minimise(problem, optimiser, Budget(500), np.random.default_rng(seed))
    assert outcome.evaluations <= 500
    return outcome.cost


@pytest.mark.parametrize("optimiser", RIVALS, ids=lambda each: each.name)
def test_an_optimiser_finds_known_minima_better_than_chance(optimiser):
    def median(optimiser, function, centre):
        return np.median([best(optimiser, function, centre, seed) for seed in range(5)])

    assert median(optimiser, sphere, 0.5) < 0.005
    assert median(optimiser, rastrigin, 0.5) < median(RandomSearch(), rastrigin, 0.5)
    # Away from the centre, drifting there cannot pass for searching.
    assert median(optimiser, sphere, OFF_CENTRE) < median(RandomSearch(), sphere, OFF_CENTRE)
    assert best(optimiser, sphere, OFF_CENTRE, 7) == best(optimiser, sphere, OFF_CENTRE, 7)


@pytest.mark.parametrize("optimiser", RIVALS, ids=lambda each: each.name)
def test_an_optimiser_copes_with_equal_costs_and_one_axis(optimiser):
    with np.errstate(divide="raise", invalid="raise"):
        for width in (1, 6):
            problem = Problem([2] * width, [(1,) * width], lambda _: 1.0)
            assert minimise(problem, optimiser, Budget(40), np.random.default_rng(0)).cost == 1


def test_a_chimps_step_by_hand():
    # At the start f is 2, so draws of 0.5 give a = 1.9, 1.9, 3, 3 and c = 0.5.
    leaders, half = np.array([[0.2], [0.4], [0.6], [0.8]]), np.full((1, 1), 0.5)
    moved = Chimp.hunt(np.array([[0.2]]), leaders, half, 0, np.full((2, 4, 1, 1), 0.5))
    assert moved.item() == pytest.approx((0.2 + (0.4 - 0.19) + (0.6 - 0.6) + (0.8 - 0.9)) / 4)


def test_a_spiders_child_takes_each_gene_from_a_near_parent():
    colony = np.array([[0.1] * 40, [0.2] * 40, [-1.0] * 40, [0.9] * 40])
    female, costs = np.array([False, True, True, False]), np.array([0.0, 0.0, 0.0, 1.0])
    (child,) = SocialSpider().brood(colony, costs, female, np.random.default_rng(0))
    assert set(child) == {0.1, 0.2}


def test_a_sparrow_that_feeds_steps_alike_on_every_axis():
    flock, producer = np.array([[0, 0], [0.5, -0.1], [1, 1], [1, 1]]), np.array([0.1, 0.1])
    step = Sparrow.scrounge(flock, 1, producer, np.random.default_rng(0))[0] - producer
    assert step[0] == pytest.approx(step[1]) and round(abs(step[0]), 9) in (0.1, 0.3)


@pytest.mark.parametrize("name", baselines.BASELINES)
def test_a_baseline_learns_a_rule_that_no_line_can_and_repeats_itself(name):
    if name == "CNN":
        pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    big, kind = rng.integers(2, size=(2, 900))
    inputs = np.column_stack([10.0 ** (6 * big + rng.random(900)), kind, rng.random(900)])
    inputs, labels = inputs.astype(np.float32), big ^ kind
    epochs = 60 if name == "DBN" else 8
    fit = [inputs[:700], labels[:700], (False, True, False)]
    assert (
        baselines.fit_baseline(name, *fit, epochs, 0).predict(inputs[700:]) == labels[700:]
    ).mean() > 0.95
    once, again = (baselines.fit_baseline(name, *fit, 1, 5).predict(inputs) for _ in range(2))
    assert np.array_equal(once, again)


def test_the_cnn_has_the_layers_of_table_2():
    pytest.importorskip("torch")
    from botsieve.papers.ga_ensemble.convolution import network

    shapes = [tuple(p.shape) for p in network(7, 2).parameters() if p.dim() > 1]
    assert shapes == [
        (32, 1, 3, 3),
        (64, 32, 3, 3),
        (128, 64, 3, 3),
        (128, 128),
        (64, 128),
        (2, 64),
    ]


def test_an_rbm_completes_the_patterns_that_it_has_seen():
    patterns = np.kron(np.eye(2), np.ones(6)).astype(np.float32)
    rng = np.random.default_rng(0)
    weights, hidden, visible = baselines.contrastive_divergence(
        patterns.repeat(320, 0), 32, 80, rng
    )
    damaged = patterns * np.tile([0, 1, 1], 4)
    restored = expit(expit(damaged @ weights + hidden) @ weights.T + visible)
    assert np.abs(restored - patterns).max() < 0.2


def test_ctrl_c_is_not_swallowed_by_a_network(monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(MLPClassifier, "_backprop", interrupted)
    with pytest.raises(KeyboardInterrupt):
        baselines.fit_baseline("ENN", np.eye(4), np.arange(4) % 2, [False] * 4, 1, 0)

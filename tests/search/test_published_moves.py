"""The paper's equations, on cases worked by hand."""

import numpy as np
import pytest

from botsieve.search.optimisers.annealing import DragonflyAnnealing, accepted
from botsieve.search.optimisers.genetic import GeneticEagle

FLOCK, BEST = np.array([[0.2], [0.6]]), np.array([0.6])  # the mean is 0.4


class Fixed:
    """A generator whose every draw is known."""

    def __init__(self, value):
        self.value = value

    def random(self, size):
        return np.full(size, self.value)

    def integers(self, high, size):
        return np.ones(size, int)

    def normal(self, size):
        return np.ones(size)


def test_the_eagles_three_moves():
    eagle, rng = GeneticEagle(), Fixed(0.025)  # an angle of pi / 4, so z = y = 1
    assert eagle.select(FLOCK, BEST, rng).ravel() == pytest.approx([0.6 + 0.4, 0.6 - 0.4])
    assert eagle.spiral(FLOCK, BEST, rng).ravel() == pytest.approx([0.2 - 0.6, 0.6 + 0.6])
    assert eagle.swoop(FLOCK, BEST, rng).ravel() == pytest.approx([0.015 - 1.6, 0.015 - 0.8])


def test_breeding_favours_the_fit_and_mixes_parents():
    flock = np.repeat([[0.0], [1.0]], 500, axis=0) * np.ones(50)
    children = GeneticEagle().breed(flock, flock[:, 0], np.random.default_rng(0))
    inherited = np.isin(children, (0, 1))
    assert children[inherited].mean() == pytest.approx(0.25, abs=0.03)  # loses both tournaments
    assert (~inherited).sum(axis=1).mean() == pytest.approx(1, abs=0.1)
    mixed = (children == 0).any(axis=1) & (children == 1).any(axis=1)
    assert mixed.mean() == pytest.approx(0.8 * 2 * 0.25 * 0.75, abs=0.04)


def test_dragonflies_swarm_and_a_lone_one_takes_a_levy_flight():
    swarm, last = np.array([[0.1], [0.2], [0.9]]), np.array([[0.01], [0.03], [0.0]])
    steps = DragonflyAnnealing().steps(swarm, last, np.array([0.2]), np.array([0.9]), 0, Fixed(0.5))
    separation, alignment, cohesion, distraction, attraction = -0.1, 0.03, 0.1, -0.8, 0.1
    first = 0.1 * (separation + alignment + cohesion + distraction) + attraction + 0.9 * 0.01
    assert steps[[0, 2], 0] == pytest.approx([first, 0.2 * 0.6966])


@pytest.mark.parametrize(("rise", "share"), [(-1, 1), (0, 1), (2, np.exp(-1)), (6, np.exp(-3))])
def test_metropolis_acceptance(rise, share):
    moved = accepted(np.full(20_000, rise), 2.0, np.random.default_rng(0))
    assert moved.mean() == pytest.approx(share, abs=0.01)

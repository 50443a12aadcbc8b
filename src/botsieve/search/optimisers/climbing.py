"""The default: small changes to the best candidates, picked by a model of the costs so far."""

import numpy as np
from scipy.linalg import solve
from scipy.spatial.distance import cdist
from scipy.stats import rankdata

from .base import Moves, Optimiser, Terrain, cells_of, centres_of

_ELITE = 4  # the best candidates, which neighbours are bred from
_NEIGHBOURS = 200
_CURIOSITY = 0.5  # standard deviations of doubt that count in a neighbour's favour
_NOISE = 0.05  # the share of the costs' variance that is taken for chance
_SMOOTHNESS = 3.0
_FEW_AXES = 8
_REMEMBERED = 200  # candidates in the model, whose cost grows with their cube


class GuidedClimb(Optimiser):
    """A Gaussian process over the ranks of the costs chooses among many neighbours of the best.

    Neighbours differ in few axes, so a tuner often refits one member of the vote and not three.
    """

    name = "climb"

    def moves(self, terrain: Terrain) -> Moves:
        levels = terrain.levels
        seen = cells_of(terrain.starts, levels)
        costs = yield terrain.starts
        # Few axes mean a short search, which must learn from each result; the batch never depends
        # on the cores, since then the outcome would.
        batch = 2 if len(levels) <= _FEW_AXES else 4
        while True:
            best = np.argsort(costs, kind="stable")[:_REMEMBERED]
            near = _neighbours(seen[best[:_ELITE]], terrain)
            near = near[cdist(near, seen, "hamming").min(axis=1) > 0]
            if len(near):
                tried = near[_choose(near / levels, seen[best] / levels, costs[best], batch)]
            else:
                tried = cells_of(terrain.rng.random((batch, len(levels))), levels)
            costs = np.append(costs, (yield centres_of(tried, levels)))
            seen = np.vstack([seen, tried])


def _neighbours(elite: np.ndarray, terrain: Terrain) -> np.ndarray:
    rng, levels = terrain.rng, terrain.levels
    shape = (_NEIGHBOURS, len(levels))
    parents = rng.integers(len(elite), size=(2, _NEIGHBOURS))
    bred = np.where(rng.random(shape) < 0.5, elite[parents[0]], elite[parents[1]])
    changes = rng.geometric(1 / np.clip(len(levels) / _FEW_AXES, 2, 16), (_NEIGHBOURS, 1))
    changed = rng.random(shape).argsort(axis=1) < changes
    others = (bred + 1 + rng.integers(np.maximum(levels - 1, 1), size=shape)) % levels
    return np.unique(np.where(changed, others, bred), axis=0)


def _choose(near: np.ndarray, seen: np.ndarray, costs: np.ndarray, batch: int) -> list[int]:
    """The batch with the lowest optimistic costs. Each choice makes its like less tempting."""
    ranks = rankdata(costs)
    ranks = (ranks - ranks.mean()) / max(ranks.std(), 1e-9)
    points = np.vstack([seen, near])
    reach = _SMOOTHNESS * np.sqrt(points.shape[1])
    likeness = np.exp(-cdist(points, points, "cityblock") / reach)
    known, across = likeness[: len(seen), : len(seen)], likeness[len(seen) :, : len(seen)]
    gain = solve(known + _NOISE * np.eye(len(seen)), across.T, assume_a="pos").T
    expected = gain @ ranks
    doubt = likeness[len(seen) :, len(seen) :] - gain @ across.T
    chosen = []
    for _ in range(min(batch, len(near))):
        hope = expected - _CURIOSITY * np.sqrt(doubt.diagonal().clip(0))
        chosen.append(pick := int(hope.argmin()))
        expected[pick] = np.inf
        doubt = doubt - np.outer(doubt[pick], doubt[pick]) / (doubt[pick, pick] + _NOISE)
    return chosen

"""The default: small changes to the best candidate, picked by a model of the costs so far."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve
from scipy.spatial.distance import cdist
from scipy.stats import rankdata

from .base import Moves, Optimiser, Terrain, cells_of, centres_of

_REMEMBERED = 200  # candidates in the model, whose cost grows with their cube


@dataclass(frozen=True)
class GuidedClimb(Optimiser):
    """A Gaussian process over the ranks of the costs chooses among many neighbours of the best.

    Neighbours differ in few axes, so a tuner refits one member of the vote and not three.
    """

    name = "climb"

    batch: int = 4
    neighbours: int = 200
    changes: float = 2.0  # axes changed in a neighbour, on average
    curiosity: float = 1.0
    noise: float = 0.05

    def moves(self, terrain: Terrain) -> Moves:
        levels = terrain.levels
        seen = cells_of(terrain.starts, levels)
        costs = yield terrain.starts
        while True:
            near = self._neighbours(seen[costs.argmin()], terrain)
            near = near[cdist(near, seen, "hamming").min(axis=1) > 0]
            if len(near):
                best = np.argsort(costs, kind="stable")[:_REMEMBERED]
                tried = near[self._choose(near / levels, seen[best] / levels, costs[best])]
            else:
                tried = cells_of(terrain.rng.random((self.batch, len(levels))), levels)
            costs = np.append(costs, (yield centres_of(tried, levels)))
            seen = np.vstack([seen, tried])

    def _neighbours(self, best: np.ndarray, terrain: Terrain) -> np.ndarray:
        rng, levels = terrain.rng, terrain.levels
        shape = (self.neighbours, len(levels))
        changes = rng.geometric(1 / self.changes, (self.neighbours, 1))
        changed = rng.random(shape).argsort(axis=1) < changes
        others = (best + 1 + rng.integers(np.maximum(levels - 1, 1), size=shape)) % levels
        return np.unique(np.where(changed, others, best), axis=0)

    def _choose(self, near: np.ndarray, seen: np.ndarray, costs: np.ndarray) -> list[int]:
        """The batch with the lowest optimistic costs. Each choice makes its like less tempting."""
        ranks = rankdata(costs)
        ranks = (ranks - ranks.mean()) / max(ranks.std(), 1e-9)
        points = np.vstack([seen, near])
        likeness = np.exp(-cdist(points, points, "cityblock") / np.sqrt(points.shape[1]))
        known, across = likeness[: len(seen), : len(seen)], likeness[len(seen) :, : len(seen)]
        gain = solve(known + self.noise * np.eye(len(seen)), across.T, assume_a="pos").T
        expected = gain @ ranks
        doubt = likeness[len(seen) :, len(seen) :] - gain @ across.T
        chosen = []
        for _ in range(min(self.batch, len(near))):
            hope = expected - self.curiosity * np.sqrt(doubt.diagonal().clip(0))
            chosen.append(pick := int(hope.argmin()))
            expected[pick] = np.inf
            doubt = doubt - np.outer(doubt[pick], doubt[pick]) / (doubt[pick, pick] + self.noise)
        return chosen

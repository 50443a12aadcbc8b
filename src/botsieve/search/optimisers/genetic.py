"""The paper's genetic algorithm, with the three moves of bald eagle search (eqs. 6-19)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .base import Moves, Optimiser, Terrain


@dataclass(frozen=True)
class GeneticEagle(Optimiser):
    """The paper gives no constants: the eagle's are those that are usual for bald eagle search."""

    name = "genetic"

    size: int = 12
    elite: int = 2
    crossover: float = 0.8
    reach: float = 2.0  # eta
    turns: float = 10.0  # phi
    cycles: float = 1.5  # omega
    pull: float = 2.0  # C1 and C2

    def moves(self, terrain: Terrain) -> Moves:
        rng, flock = terrain.rng, terrain.population(self.size)
        costs = yield flock
        while True:
            elite = np.argsort(costs, kind="stable")[: self.elite]
            children = self.breed(flock, costs, rng)
            costs = np.concatenate([costs[elite], (yield children)])
            flock = np.vstack([flock[elite], children])
            for move in (self.select, self.spiral, self.swoop):
                tried = move(flock, flock[costs.argmin()], rng).clip(0, 1)
                tried_costs = yield tried
                better = tried_costs < costs
                flock[better], costs[better] = tried[better], tried_costs[better]

    def breed(self, flock: np.ndarray, costs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Tournaments of two, uniform crossover, and one gene in each child redrawn on average."""
        count, width = len(flock) - self.elite, flock.shape[1]
        first, second = rng.integers(len(flock), size=(2, 2, count))
        mothers, fathers = flock[np.where(costs[first] <= costs[second], first, second)]
        crossed = (rng.random((count, 1)) < self.crossover) & (rng.random((count, width)) < 0.5)
        children = np.where(crossed, fathers, mothers)
        mutated = rng.random((count, width)) < 1 / width
        return np.where(mutated, rng.random((count, width)), children)

    def select(self, flock: np.ndarray, best: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Eq. 6, whose delta is 0 or 1."""
        return best + self.reach * rng.integers(2, size=flock.shape) * (flock.mean(axis=0) - flock)

    def spiral(self, flock: np.ndarray, best: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Eqs. 7-13."""
        z, y = self._polar(len(flock), np.sin, np.cos, rng)
        return flock + y * (flock - np.roll(flock, -1, axis=0)) + z * (flock - flock.mean(axis=0))

    def swoop(self, flock: np.ndarray, best: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Eqs. 14-19."""
        z, y = self._polar(len(flock), np.sinh, np.cosh, rng)
        dive = z * (flock - self.pull * flock.mean(axis=0)) + y * (flock - self.pull * best)
        return rng.random((len(flock), 1)) * best + dive

    def _polar(
        self, count: int, sine: Callable, cosine: Callable, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        angle = self.turns * np.pi * rng.random((count, 1))
        radius = angle + self.cycles * rng.random((count, 1))
        z, y = radius * sine(angle), radius * cosine(angle)
        return z / np.abs(z).max(), y / np.abs(y).max()

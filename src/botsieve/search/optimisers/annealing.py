"""The paper's simulated annealing, whose chains move as dragonflies do (its section 3.4)."""

from dataclasses import dataclass

import numpy as np

from .base import Moves, Optimiser, Terrain

_LEVY_EXPONENT = 1.5
_LEVY_SIGMA = 0.6966  # Mantegna's constant for that exponent


@dataclass(frozen=True)
class DragonflyAnnealing(Optimiser):
    """The paper gives no constants: the schedules are the dragonfly algorithm's usual ones."""

    name = "annealing"

    chains: int = 5
    cooling: float = 0.01  # the last temperature, as a share of the first
    stride: float = 0.2  # the scale of a step, as a share of each axis

    def moves(self, terrain: Terrain) -> Moves:
        rng, swarm = terrain.rng, terrain.population(self.chains)
        costs = yield swarm
        heat = max(costs.std(), 1e-12)
        steps = np.zeros_like(swarm)
        seen, seen_costs = swarm, costs
        while True:
            # Only the best and the worst position so far matter: the food and the enemy.
            ends = [seen_costs.argmin(), seen_costs.argmax()]
            seen, seen_costs, spent = seen[ends], seen_costs[ends], terrain.spent()
            steps = self.steps(swarm, steps, seen[0], seen[1], spent, rng)
            tried = (swarm + steps).clip(0, 1)
            tried_costs = yield tried
            moved = accepted(tried_costs - costs, heat * self.cooling**spent, rng)
            swarm = np.where(moved[:, None], tried, swarm)
            costs = np.where(moved, tried_costs, costs)
            seen, seen_costs = np.vstack([seen, tried]), np.append(seen_costs, tried_costs)

    def steps(
        self,
        swarm: np.ndarray,
        last: np.ndarray,
        food: np.ndarray,
        enemy: np.ndarray,
        spent: float,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Neighbourhoods widen and the swarming fades as the budget is spent."""
        near = np.abs(swarm[:, None] - swarm).max(axis=2) <= 0.25 + 2 * spent
        np.fill_diagonal(near, False)
        count = near.sum(axis=1, keepdims=True)
        separation = count * swarm - near @ swarm
        alignment = near @ last / count.clip(1)
        cohesion = near @ swarm / count.clip(1) - swarm
        swarming = max(0.1 - 0.2 * spent, 0)
        s, a, c, attraction = 2 * rng.random((4, len(swarm), 1))
        step = (
            swarming * (s * separation + a * alignment + c * cohesion + (swarm - enemy))
            + attraction * (food - swarm)
            + (0.9 - 0.5 * spent) * last
        )
        u, v = rng.normal(size=(2, *swarm.shape))
        flight = self.stride * _LEVY_SIGMA * u / np.abs(v) ** (1 / _LEVY_EXPONENT)
        return np.where(count > 0, step.clip(-self.stride, self.stride), flight.clip(-1, 1))


def accepted(rises: np.ndarray, temperature: float, rng: np.random.Generator) -> np.ndarray:
    """Metropolis: a rise in cost is accepted with probability exp(-rise / temperature)."""
    return rises <= temperature * rng.exponential(size=len(rises))

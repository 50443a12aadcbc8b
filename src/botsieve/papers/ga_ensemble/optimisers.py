"""The optimisers that the paper's Table 3 compares with its own, each with as many members."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from ...search.optimisers.base import Moves, Optimiser, Terrain
from ...search.optimisers.genetic import GeneticEagle

SIZE = GeneticEagle.size


# Chimps and sparrows drift to the origin. They and the spiders move from -1 to 1, as on their own
# papers' test functions, so that the drift favours neither keeping a column nor dropping it.
def _centred(positions: np.ndarray) -> np.ndarray:
    return 2 * positions - 1


def _unit(positions: np.ndarray) -> np.ndarray:
    return (positions + 1) / 2


@dataclass(frozen=True)
class ParticleSwarm(Optimiser):
    """Kennedy and Eberhart (1995), with the usual inertia, which falls from 0.9 to 0.4."""

    name = "PSO"

    pull: float = 2.0  # c1 and c2
    top_speed: float = 0.5

    def moves(self, terrain: Terrain) -> Moves:
        swarm = terrain.population(SIZE)
        speeds, bests = np.zeros_like(swarm), swarm.copy()
        best_costs = yield swarm
        while True:
            own, social = self.pull * terrain.rng.random((2, *swarm.shape))
            speeds *= 0.9 - 0.5 * terrain.spent()
            speeds += own * (bests - swarm) + social * (bests[best_costs.argmin()] - swarm)
            speeds = speeds.clip(-self.top_speed, self.top_speed)
            swarm = (swarm + speeds).clip(0, 1)
            costs = yield swarm
            better = costs < best_costs
            bests[better], best_costs[better] = swarm[better], costs[better]


@dataclass(frozen=True)
class Chimp(Optimiser):
    """Khishe and Mosavi (2020), with the schedules of their published code and Gauss's map."""

    name = "ChOA"

    def moves(self, terrain: Terrain) -> Moves:
        rng, troop = terrain.rng, _centred(terrain.population(SIZE))
        leaders, leader_costs, chaos = troop[:0], np.empty(0), rng.random(troop.shape)
        while True:
            costs = np.append(leader_costs, (yield _unit(troop)))
            best = np.argsort(costs, kind="stable")[:4]  # attacker, barrier, chaser and driver
            leaders, leader_costs = np.vstack([leaders, troop])[best], costs[best]
            chaos = 1 / chaos.clip(1e-9) % 1
            draws = rng.random((2, 4, *troop.shape))
            troop = self.hunt(troop, leaders, chaos, terrain.spent(), draws).clip(-1, 1)

    @staticmethod
    def hunt(
        troop: np.ndarray, leaders: np.ndarray, chaos: np.ndarray, spent: float, draws: np.ndarray
    ) -> np.ndarray:
        """The mean over the leaders of x_leader - a |c x_leader - m x|."""
        early, late, f = 2 * spent ** (1 / 3), 2 * spent**3, 2 * (1 - spent)
        first = [1.95 - early, 1.95 - early, 2.5 - late, 2.5 - late]
        second = [0.5 + early, 0.5 + late, 0.5 + early, 0.5 + late]
        r1, r2 = draws * np.array([first, second])[..., None, None]
        prey = leaders[:, None]
        return (prey - (2 * f * r1 - f) * np.abs(2 * r2 * prey - chaos * troop)).mean(axis=0)


@dataclass(frozen=True)
class SocialSpider(Optimiser):
    """Cuevas and others (2013). Distances are shares of the diagonal, or no pull would carry."""

    name = "SSO"

    attraction: float = 0.7  # PF
    mating_radius: float = 0.5

    def moves(self, terrain: Terrain) -> Moves:
        rng, colony = terrain.rng, _centred(terrain.population(SIZE))
        female = rng.permutation(SIZE) < int((0.9 - 0.25 * rng.random()) * SIZE)
        costs = yield _unit(colony)
        while True:
            colony = self.step(colony, costs, female, rng).clip(-1, 1)
            costs = yield _unit(colony)
            if len(brood := self.brood(colony, costs, female, rng)):
                for child, cost in zip(brood, (yield _unit(brood)), strict=True):
                    if cost < costs[worst := costs.argmax()]:
                        colony[worst], costs[worst] = child, cost

    def step(
        self, colony: np.ndarray, costs: np.ndarray, female: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        weights, distances, dominant = self._standing(colony, costs, female)

        def felt(sources: np.ndarray) -> np.ndarray:
            """The way to each spider's nearest source, times its vibration; 0 without one."""
            reach = np.where(sources, distances, np.inf)
            nearest = reach.argmin(axis=1)
            vibration = weights[nearest] * np.exp(-(reach.min(axis=1) ** 2))
            return vibration[:, None] * (colony[nearest] - colony)

        alpha, beta, delta, chance = rng.random((4, len(colony), 1))
        wander = delta * (rng.random(colony.shape) - 0.5)
        pull = alpha * felt(weights > weights[:, None]) + beta * felt(weights == weights.max())
        centre = np.average(colony[~female], axis=0, weights=weights[~female] + 1e-12)
        return colony + np.select(
            [female[:, None], dominant[:, None]],
            [
                np.where(chance < self.attraction, pull, -pull) + wander,
                alpha * felt(female) + wander,
            ],
            alpha * (centre - colony),
        )

    def brood(
        self, colony: np.ndarray, costs: np.ndarray, female: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """A child of each dominant male and the females near him; each gene by roulette."""
        weights, distances, dominant = self._standing(colony, costs, female)
        genes, children = np.arange(colony.shape[1]), []
        for male in np.flatnonzero(dominant):
            if len(mates := np.flatnonzero(female & (distances[male] < self.mating_radius))):
                parents = np.append(mates, male)
                shares = weights[parents] / weights[parents].sum()
                children.append(colony[rng.choice(parents, len(genes), p=shares), genes])
        return np.array(children)

    @staticmethod
    def _standing(
        colony: np.ndarray, costs: np.ndarray, female: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        weights = (costs.max() - costs) / (np.ptp(costs) or 1)
        distances = cdist(colony, colony) / (2 * np.sqrt(colony.shape[1]))
        return weights, distances, ~female & (weights > np.median(weights[~female]))


@dataclass(frozen=True)
class Sparrow(Optimiser):
    """Xue and Shen (2020). A sparrow keeps a new place only if it is better."""

    name = "SPA"

    producers: float = 0.2  # PD
    wary: float = 0.1  # SD
    safety: float = 0.8  # ST
    iterations: int = 50

    def moves(self, terrain: Terrain) -> Moves:
        rng, flock = terrain.rng, _centred(terrain.population(SIZE))
        costs = yield _unit(flock)
        lead = round(self.producers * SIZE)
        while True:
            order = np.argsort(costs, kind="stable")
            flock, costs = flock[order], costs[order]
            found = self.produce(flock[:lead], rng).clip(-1, 1)
            found_costs = yield _unit(found)
            followed = self.scrounge(flock, lead, found[found_costs.argmin()], rng)
            tried = np.vstack([found, followed])
            for wary in rng.choice(SIZE, max(1, round(self.wary * SIZE)), replace=False):
                tried[wary] = self.flee(flock, costs, wary, rng)
            tried = tried.clip(-1, 1)
            tried_costs = yield _unit(tried)
            better = tried_costs < costs
            flock[better], costs[better] = tried[better], tried_costs[better]

    def produce(self, producers: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        ranks = np.arange(1, len(producers) + 1)[:, None]
        if rng.random() < self.safety:
            return producers * np.exp(-ranks / ((1 - rng.random(ranks.shape)) * self.iterations))
        return producers + rng.normal(size=ranks.shape)

    @staticmethod
    def scrounge(
        flock: np.ndarray, lead: int, producer: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """The worse half starves and flies off. The A+ of d signs is their transpose over d."""
        others, ranks = flock[lead:], np.arange(lead + 1, len(flock) + 1)[:, None]
        starving = rng.normal(size=ranks.shape) * np.exp((flock[-1] - others) / ranks**2)
        signs = rng.choice((-1, 1), others.shape)
        feeding = producer + (np.abs(others - producer) * signs).mean(axis=1, keepdims=True)
        return np.where(ranks > len(flock) / 2, starving, feeding)

    @staticmethod
    def flee(
        flock: np.ndarray, costs: np.ndarray, wary: int, rng: np.random.Generator
    ) -> np.ndarray:
        own = flock[wary]
        if costs[wary] > costs[0]:
            return flock[0] + rng.normal(size=len(own)) * np.abs(own - flock[0])
        return own + rng.uniform(-1, 1) * np.abs(own - flock[-1]) / (
            costs[wary] - costs[-1] + 1e-50
        )


RIVALS: tuple[Optimiser, ...] = (Chimp(), SocialSpider(), Sparrow(), ParticleSwarm())

"""SCAFFOLD (Karimireddy et al. 2020): sites correct each gradient by a control variate.

The step is the equal mean. A site's variate follows from its update, so the coordinator keeps them
all, and sites keep no state and send nothing more.
"""

from dataclasses import dataclass, replace

import numpy as np

from ...errors import require
from ..recipe import Plan
from .base import Round, Rule, State, Verdict
from .geometry import combine, narrowed


@dataclass(frozen=True)
class Scaffold(Rule):
    name = "scaffold"
    follows_sites = True

    sgd_rate: float = 0.1  # the variates assume plain SGD, so it replaces the recipe's optimiser

    def __post_init__(self) -> None:
        require(0 < self.sgd_rate <= 10, "sgd_rate", "in (0, 10]", self.sgd_rate)

    def plan(self, plan: Plan) -> Plan:
        return replace(plan, optimizer="sgd", learning_rate=self.sgd_rate)

    def correction(self, site: str, state: State) -> np.ndarray | None:
        if "variate" not in state:
            return None
        return narrowed(state["variate"].astype(np.float64) - state.get(f"variate/{site}", 0))

    def aggregate(self, round: Round, state: State) -> tuple[Verdict, State]:
        n, shared, after = len(round.sites), state.get("variate", 0), dict(state)
        total = np.zeros(len(round.model))
        for site, update, rows in zip(round.sites, round.updates, round.rows, strict=True):
            reach = round.plan.step_count(max(int(rows), 1)) * round.plan.learning_rate
            change = update.astype(np.float64) / -reach - shared
            after[f"variate/{site}"] = narrowed(state.get(f"variate/{site}", 0) + change)
            total += change
        after["variate"] = narrowed(shared + total / round.population)
        weights = np.full(n, 1 / n)
        step = combine(weights, round.updates)
        return Verdict(step, weights, np.zeros(n, bool), ["averaged"] * n), after

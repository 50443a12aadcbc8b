"""The geometric median (Pillutla et al. 2022), by smoothed Weiszfeld steps from zero."""

from dataclasses import dataclass

import numpy as np

from ...errors import require
from .base import Round, Rule, State, Verdict
from .geometry import combine, gram_of, weiszfeld


@dataclass(frozen=True)
class GeometricMedian(Rule):
    name = "geometric-median"

    iterations: int = 3
    smoothing: float = 1e-6  # nearer than this, updates all pull alike

    def __post_init__(self) -> None:
        require(self.iterations >= 1, "iterations", "at least 1", self.iterations)
        require(1e-30 <= self.smoothing <= 1e30, "smoothing", "in [1e-30, 1e30]", self.smoothing)

    def aggregate(self, round: Round, state: State) -> tuple[Verdict, State]:
        weights = weiszfeld(gram_of(round.updates), self.iterations, self.smoothing)
        reasons = ["weighted by closeness to the median"] * len(weights)
        step = combine(weights, round.updates)
        return Verdict(step, weights, np.zeros(len(weights), bool), reasons), state

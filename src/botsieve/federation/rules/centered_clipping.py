"""Centered clipping (Karimireddy et al. 2021).

The step is the last step plus the mean of the updates' offsets from it, each clipped to `radius`.
"""

from dataclasses import dataclass

import numpy as np

from ...errors import require
from .base import Round, Rule, State, Verdict
from .geometry import clip_factors, combine, norms_of


@dataclass(frozen=True)
class CenteredClipping(Rule):
    name = "centered-clipping"

    radius: float = 1.0  # the authors' 10 and 100 suit gradients, and would clip no update here
    iterations: int = 1

    def __post_init__(self) -> None:
        require(self.radius > 0, "radius", "above 0", self.radius)
        require(self.iterations >= 1, "iterations", "at least 1", self.iterations)

    def aggregate(self, round: Round, state: State) -> tuple[Verdict, State]:
        n = len(round.sites)
        centre = state.get("centre", np.zeros_like(round.model))
        for _ in range(self.iterations):
            offsets = round.updates - centre
            factors = clip_factors(norms_of(offsets), self.radius)
            centre = centre + combine(factors / n, offsets)
        reasons = [f"its offset from the centre counts {factor:.0%}" for factor in factors]
        return Verdict(centre, factors / n, np.zeros(n, bool), reasons), {"centre": centre}

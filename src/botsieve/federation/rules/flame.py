"""FLAME (Nguyen et al. 2022).

HDBSCAN keeps a majority of the sites' models, and the others are flagged. The kept updates are
clipped to the median norm and averaged, and noise is added.
"""

import math
from dataclasses import dataclass

import numpy as np

from ...errors import require
from .base import Round, Rule, State, Verdict
from .geometry import (
    clip_factors,
    combine,
    cosine_distances,
    gram_of,
    narrowed,
    normalised,
    norms_of,
)


@dataclass(frozen=True)
class Flame(Rule):
    name = "flame"

    noise: float = 0.001  # its deviation in each coordinate, as a share of the median norm

    def __post_init__(self) -> None:
        require(0 <= self.noise < math.inf, "noise", "0 or more", self.noise)

    def aggregate(self, round: Round, state: State) -> tuple[Verdict, State]:
        kept = _majority(cosine_distances(gram_of(round.updates + round.model.astype(np.float64))))
        norms = norms_of(round.updates)
        bound = np.median(norms)
        factors = clip_factors(norms, bound)
        weights = normalised(kept) * factors
        noise = self.noise * bound * round.rng.standard_normal(len(round.model))
        reasons = [
            f"kept, at {factor:.0%} of its length" if inside else "outside the majority's cluster"
            for inside, factor in zip(kept, factors, strict=True)
        ]
        step = narrowed(combine(weights, round.updates) + noise)
        return Verdict(step, weights, ~kept, reasons), state


def _majority(distances: np.ndarray) -> np.ndarray:
    from sklearn.cluster import HDBSCAN

    if len(distances) < 3:
        return np.ones(len(distances), bool)
    clustering = HDBSCAN(
        min_cluster_size=len(distances) // 2 + 1,
        min_samples=1,
        metric="precomputed",
        allow_single_cluster=True,
        copy=True,
    )
    return clustering.fit_predict(distances) >= 0

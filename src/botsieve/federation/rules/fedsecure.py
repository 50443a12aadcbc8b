"""FedSecure (Alkazaz 2026) as published, and its two ablations."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...errors import require, require_choice
from .base import Round, Rule, State, Verdict
from .geometry import (
    combine,
    cosine_distances,
    dbscan,
    gram_of,
    normalised,
    ratio,
    squared_distances,
    weiszfeld,
)


@dataclass(frozen=True)
class FedSecure(Rule):
    """FedSecure (Alkazaz 2026) clusters the updates with DBSCAN, and flags and drops outliers.

    It weighs the rest by the softmax of `beta` times their cosine to their geometric median.
    `radius` and `min_points` are DBSCAN's. A tie between clusters goes to the higher mean cosine to
    the median. When nothing clusters it keeps every update, and the run counts the round under
    `no_cluster`. The paper can be read in several ways, which `reading` and `keep` choose among.
    """

    name = "fedsecure"

    # What DBSCAN clusters: the updates, by either distance, or each one's cosine to the median.
    reading: Literal["cosine", "euclidean", "similarity"] = "cosine"
    # The paper's prose keeps the main cluster; its Algorithm 1 keeps every cluster.
    keep: Literal["main", "every"] = "main"
    radius: float = 0.5
    min_points: int = 2
    beta: float = 2.0
    iterations: int = 100  # of Weiszfeld's algorithm, at most

    def __post_init__(self) -> None:
        require_choice("reading", self.reading, ("cosine", "euclidean", "similarity"))
        require_choice("keep", self.keep, ("main", "every"))
        require(self.radius > 0, "radius", "above 0", self.radius)
        require(self.min_points >= 1, "min_points", "at least 1", self.min_points)
        require(0 <= self.beta < math.inf, "beta", "0 or more", self.beta)
        require(self.iterations >= 1, "iterations", "at least 1", self.iterations)

    def aggregate(self, round: Round, state: State) -> tuple[Verdict, State]:
        gram = gram_of(round.updates)
        kept = self.inliers(gram)
        clustered = kept.any()
        kept |= not clustered
        similarity, weights = np.zeros((2, len(gram)))
        similarity[kept] = self._cosines_to_median(gram[np.ix_(kept, kept)])
        weights[kept] = normalised(np.exp(self.beta * (similarity[kept] - similarity[kept].max())))
        why = "kept" if clustered else "no cluster, so all were kept"
        reasons = [
            f"{why}; cosine {cosine:.2f} to the median" if inside else "outside the kept clusters"
            for inside, cosine in zip(kept, similarity, strict=True)
        ]
        events = () if clustered else ("no_cluster",)
        return Verdict(combine(weights, round.updates), weights, ~kept, reasons, events), state

    def inliers(self, gram: np.ndarray) -> np.ndarray:
        clusters = dbscan(self._distances(gram), self.radius, self.min_points)
        if self.keep == "every" or clusters.max() < 0:
            return clusters >= 0
        sizes = np.bincount(clusters[clusters >= 0])
        largest = [clusters == cluster for cluster in np.flatnonzero(sizes == sizes.max())]
        if len(largest) == 1:
            return largest[0]
        similarity = self._cosines_to_median(gram)
        return max(largest, key=lambda members: similarity[members].mean())

    def _distances(self, gram: np.ndarray) -> np.ndarray:
        if self.reading == "cosine":
            return cosine_distances(gram)
        if self.reading == "euclidean":
            return np.sqrt(squared_distances(gram))
        similarity = self._cosines_to_median(gram)
        return np.abs(similarity[:, None] - similarity)

    def _cosines_to_median(self, gram: np.ndarray) -> np.ndarray:
        median = weiszfeld(gram, self.iterations, smoothing=1e-6)
        dots = gram @ median
        return ratio(dots, np.sqrt(gram.diagonal() * max(median @ dots, 0)))


@dataclass(frozen=True)
class FedSecureWithoutFilter(FedSecure):
    """FedSecure's ablation that keeps every update."""

    name = "fedsecure-no-filter"

    def inliers(self, gram: np.ndarray) -> np.ndarray:
        return np.ones(len(gram), bool)


@dataclass(frozen=True)
class FedSecureWithoutWeights(FedSecure):
    """FedSecure's ablation that weighs the kept updates equally."""

    name = "fedsecure-no-weights"

    beta: float = 0.0

"""Krum and Multi-Krum (Blanchard et al. 2017)."""

from dataclasses import dataclass

import numpy as np

from ...errors import require
from .base import Round, State, Verdict
from .geometry import combine, gram_of, normalised, squared_distances
from .tolerant import Tolerant


def krum_scores(squared: np.ndarray, f: int) -> np.ndarray:
    """The sum of squared distances to the n - f - 2 nearest others, or at least to the nearest."""
    return np.sort(squared, axis=1)[:, 1 : 1 + max(1, len(squared) - f - 2)].sum(axis=1)


@dataclass(frozen=True)
class Krum(Tolerant):
    """Krum (Blanchard et al. 2017) takes the update that is nearest to its n - f - 2 neighbours.

    An update's score is the sum of its squared distances to them, and the f worst are flagged. f is
    at most n - 3, though the published guarantee needs n >= 2f + 3.
    """

    name = "krum"

    def chosen(self, n: int, f: int) -> int:
        return 1

    def aggregate(self, round: Round, state: State) -> tuple[Verdict, State]:
        n = len(round.sites)
        f, note = self.tolerated(round, n - 3)
        scores = krum_scores(squared_distances(gram_of(round.updates)), f)
        ranks = np.argsort(np.argsort(scores, kind="stable"))
        kept = ranks < self.chosen(n, f)
        weights = normalised(kept)
        reasons = [
            f"{'chosen' if inside else 'not chosen'}: score {score:.3g} ranks {rank + 1} ({note})"
            for inside, score, rank in zip(kept, scores, ranks, strict=True)
        ]
        # Krum passes over most honest updates too, so only the f worst count as accused.
        flagged = ~kept & (ranks >= n - f)
        return Verdict(combine(weights, round.updates), weights, flagged, reasons), state


@dataclass(frozen=True)
class MultiKrum(Krum):
    """Multi-Krum takes the mean of the `selected` updates that have Krum's best scores."""

    name = "multi-krum"

    selected: int | None = None  # None is n - f

    def __post_init__(self) -> None:
        super().__post_init__()
        holds = self.selected is None or self.selected >= 1
        require(holds, "selected", "at least 1", self.selected)

    def chosen(self, n: int, f: int) -> int:
        return self.selected or n - f

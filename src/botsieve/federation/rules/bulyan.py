"""Bulyan (El Mhamdi et al. 2018).

Krum chooses n - 2f updates, one at a time, and the others are flagged. The step is the mean of the
n - 4f values nearest each coordinate's median. f is at most (n - 3) / 4.
"""

from dataclasses import dataclass

import numpy as np

from .base import Round, State, Verdict
from .geometry import gram_of, normalised, squared_distances
from .krum import krum_scores
from .tolerant import Tolerant


@dataclass(frozen=True)
class Bulyan(Tolerant):
    name = "bulyan"

    def aggregate(self, round: Round, state: State) -> tuple[Verdict, State]:
        n = len(round.sites)
        f, note = self.tolerated(round, (n - 3) // 4)
        squared = squared_distances(gram_of(round.updates))
        left = np.ones(n, bool)
        for _ in range(n - 2 * f):
            pool = np.flatnonzero(left)
            left[pool[krum_scores(squared[np.ix_(pool, pool)], f).argmin()]] = False
        step = _mean_nearest_the_median(round.updates[~left], n - 4 * f)
        reasons = [f"{'not chosen' if out else 'chosen'} by repeated Krum ({note})" for out in left]
        return Verdict(step, normalised(~left), left, reasons), state


def _mean_nearest_the_median(values: np.ndarray, count: int) -> np.ndarray:
    ordered = np.sort(values, axis=0).astype(np.float64)
    twice_median = ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]
    # The nearest values are a run of the sorted ones. It slides up for as long as the value that
    # it gains is nearer than the one that it loses, which then takes that one's place in the sum.
    nearest = ordered[:count]
    for lowest, gained in enumerate(ordered[count:]):
        lost = nearest[lowest % count]
        np.copyto(lost, gained, where=lost + gained < twice_median)
    return nearest.mean(axis=0).astype(np.float32)

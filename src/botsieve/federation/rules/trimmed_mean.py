"""The trimmed mean (Yin et al. 2018) drops each coordinate's f lowest and f highest values.

f is at most (n - 1) / 2. A site's weight is its share of the values that were kept.
"""

from dataclasses import dataclass

import numpy as np

from .base import Round, State, Verdict
from .geometry import combine, normalised
from .tolerant import Tolerant


def trimmed(updates: np.ndarray, f: int, note: str) -> Verdict:
    """Drop the `f` lowest and highest in each coordinate. A site weighs as often as it stays."""
    middle = np.sort(updates, axis=0)[f : len(updates) - f]
    inside = (middle[0] <= updates) & (updates <= middle[-1])
    shares = np.array([np.count_nonzero(row) for row in inside]) / updates.shape[1]
    step = combine(np.full(len(middle), 1 / len(middle)), middle)
    reasons = [f"{share:.0%} of its values were in the middle ({note})" for share in shares]
    return Verdict(step, normalised(shares), np.zeros(len(updates), bool), reasons)


@dataclass(frozen=True)
class TrimmedMean(Tolerant):
    name = "trimmed-mean"

    def aggregate(self, round: Round, state: State) -> tuple[Verdict, State]:
        return trimmed(round.updates, *self.tolerated(round, (len(round.sites) - 1) // 2)), state

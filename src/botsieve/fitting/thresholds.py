"""Thresholds that keep a site within its budget of false alarms. Its own flows alone set them."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

BUDGET = 0.01  # of benign flows
_RISK = 0.001  # that chance alone puts a site over the budget, while its traffic stays as it was
_STRETCHES = 10


def within_budget(scores: np.ndarray, spent: np.ndarray) -> float:
    """The least score to exceed, given benign rows' scores and marks on those already flagged."""
    n = len(scores)
    k = np.arange(1, n + 1)
    # The binomial chance of at most so many alarms, if their true rate were the whole budget.
    steps = np.log((n - k + 1) / k * BUDGET / (1 - BUDGET))
    chance = np.exp(n * np.log1p(-BUDGET) + np.append(0, steps.cumsum())).cumsum()
    allowed = int(np.searchsorted(chance, _RISK))
    left = max(allowed - int(spent.sum()), allowed // 2)
    return float(np.sort(np.append(0, scores[~spent]))[::-1][: left + 1][-1])


def lately(benign: np.ndarray, score: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> float:
    """What the budget took in a usual recent stretch, each scored against the rows before it.

    Where a site's traffic keeps changing, new flows are less like the old than those are like each
    other. One change that is over does not count: the site has that traffic now.
    """
    edges = np.linspace(0, len(benign), _STRETCHES + 1).astype(int)[_STRETCHES // 2 :]
    stretches = (score(benign[:first], benign[first:end]) for first, end in pairwise(edges))
    return float(np.median([np.quantile(each, 1 - BUDGET) for each in stretches]))

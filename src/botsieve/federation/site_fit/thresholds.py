"""Thresholds that keep a site within its budget of false alarms. Its own flows alone set them."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

BUDGET = 0.01  # of benign flows
_RISK = 0.001  # that chance alone puts a site over the budget, while its traffic stays as it was
_MOST_SPENT = 0.5  # of the budget; the rest is for slow drift, and for chance in the flows to come
_STRETCHES = 10
_MOST_EXCESS = 5  # times the budget
_ENOUGH_TO_TELL = 2500  # benign rows; with fewer, chance makes the threshold high, and not overlap
_RUINOUS = 0.05  # of F1; and the attacks missed must be twice this share of the benign flows


def allowed_alarms(n_benign: int) -> int:
    """So many of the site's benign rows may be flagged. It is well under the budget's share."""
    k = np.arange(1, n_benign + 1)
    # The binomial chance of at most so many alarms, if their true rate were the whole budget.
    steps = np.log((n_benign - k + 1) / k * BUDGET / (1 - BUDGET))
    chance = np.exp(n_benign * np.log1p(-BUDGET) + np.append(0, steps.cumsum())).cumsum()
    return min(int(np.searchsorted(chance, _RISK)), int(n_benign * BUDGET * _MOST_SPENT))


def exceeded_by(count: int, scores: np.ndarray) -> float:
    """The lowest threshold, from 0 up, that at most so many of the scores exceed."""
    return float(np.sort(np.append(0, scores))[::-1][: count + 1][-1])


def unless_ruinous(
    threshold: float, scores: np.ndarray, attack: np.ndarray, weights: np.ndarray
) -> float:
    """The given threshold, or the one with the best F1 on the site's rows if that is far better.

    That happens only where the site itself gives like flows both labels, so no other site can cause
    it.
    """
    lower = np.linspace(threshold, 0, 50, endpoint=False)
    flagged = scores > lower[:, None]
    f1 = 2 * (flagged @ (weights * attack)) / (flagged @ weights + weights @ attack)
    f1[1:] *= flagged[1:, ~attack].sum(axis=1) <= _MOST_EXCESS * BUDGET * (~attack).sum()
    missed = weights @ (attack & ~flagged[0]) / (weights @ ~attack)
    measurable = (~attack).sum() >= _ENOUGH_TO_TELL
    ruinous = measurable and f1.max() - f1[0] > _RUINOUS and missed > 2 * _RUINOUS
    return float(lower[f1.argmax()]) if ruinous else threshold


def lately(benign: np.ndarray, score: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> float:
    """The threshold that would have kept to the budget on the site's recent traffic.

    Each of the last few stretches of benign rows is scored against the rows before it, and the
    median stretch decides. So steady drift raises the threshold, and a single past change does not.
    """
    edges = np.linspace(0, len(benign), _STRETCHES + 1).astype(int)[_STRETCHES // 2 :]
    stretches = (score(benign[:first], benign[first:end]) for first, end in pairwise(edges))
    return float(np.median([np.quantile(each, 1 - BUDGET) for each in stretches]))

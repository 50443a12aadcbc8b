"""Which columns tell classes apart: the paper's Median-KS test, and the trees' own view."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import ks_2samp, median_abs_deviation

from .members import Bagging, Boosting
from .rows import Rows

_SIGNIFICANCE = 0.05
_TREES = 24


@dataclass(frozen=True)
class MedianKS:
    scores: np.ndarray  # per column; higher tells attacks from benign rows better
    useless: np.ndarray  # per column, true where the plain KS test finds nothing either


def median_ks(inputs: np.ndarray, attack: np.ndarray) -> MedianKS:
    """Eq. 5: 1.4826 times the median absolute deviation of the gap between the attack and the
    benign distribution of each column. Most binary columns score 0, whatever they tell."""
    scores, useless = np.zeros(inputs.shape[1]), np.zeros(inputs.shape[1], bool)
    for position, column in enumerate(inputs.T):
        given = ~np.isnan(column)
        sides = [np.sort(column[given & side]) for side in (attack, ~attack)]
        if min(map(len, sides)) < 2:
            continue
        first, second = (np.searchsorted(s, column[given], "right") / len(s) for s in sides)
        scores[position] = median_abs_deviation(first - second, scale="normal")
        if not scores[position]:
            useless[position] = ks_2samp(*sides, method="asymp").pvalue > _SIGNIFICANCE
    return MedianKS(scores, useless)


def importances(rows: Rows, seed: int, threads: int) -> np.ndarray:
    """Each column's share of a forest's gain, plus its share of a booster's.

    The forest spreads credit over columns that say the same, and the booster finds those that
    add something. Rare classes count for more than their rows, so that the one column which marks
    such a class is not ranked last.
    """
    weights = rows.weights / np.sqrt(rows.class_sizes()[rows.labels])
    weighted = replace(rows, weights=weights / weights.mean())
    parts, _ = Bagging(_TREES, "random", 0.5, 1).grow(weighted, seed, threads)
    shares = sum(part.n_estimators / _TREES * part.feature_importances_ for part in parts)
    booster = Boosting(12, 0.4, 6, 0.7, 0.1, 2.0, 256).grow(weighted, seed, threads)
    named = booster.get_score(importance_type="total_gain")
    gains = np.array([named.get(f"f{column}", 0.0) for column in range(rows.width)])
    return shares + gains / (gains.sum() or 1)

"""What a few seeds can say."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

import numpy as np
from scipy.special import stdtr


@dataclass(frozen=True)
class Mean:
    mean: float
    spread: float | None = None  # the sample standard deviation, where there are several values

    @staticmethod
    def of(values: Iterable[float | None]) -> "Mean | None":
        """Of the values that exist; None if none does."""
        known = [float(value) for value in values if value is not None and math.isfinite(value)]
        if not known:
            return None
        return Mean(fmean(known), stdev(known) if len(known) > 1 else None)

    def __format__(self, spec: str) -> str:
        spread = "" if self.spread is None else f" ± {self.spread:{spec}}"
        return f"{self.mean:{spec}}{spread}"


def paired_test(one: Mapping[int, float], other: Mapping[int, float]) -> tuple[float, float | None]:
    """The mean of one - other over their shared seeds, and the two-sided p of a paired t-test.

    A rank test could not do: with five seeds its p is never under 0.06.
    """
    seeds = [seed for seed in one if seed in other]
    gaps = Mean.of(one[seed] - other[seed] for seed in seeds)
    assert gaps is not None
    if gaps.spread is None:
        return gaps.mean, None
    if gaps.spread == 0:
        return gaps.mean, float(gaps.mean == 0)
    t = gaps.mean / gaps.spread * len(seeds) ** 0.5
    return gaps.mean, float(2 * stdtr(len(seeds) - 1, -abs(t)))


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Adjusted for their number, since among many comparisons some p is small by chance."""
    known = sorted((p, at) for at, p in enumerate(p_values) if p is not None)
    scaled = [p * (len(known) - rank) for rank, (p, _) in enumerate(known)]
    adjusted = dict(zip((at for _, at in known), np.maximum.accumulate(scaled), strict=True))
    return [min(float(adjusted[at]), 1) if at in adjusted else None for at in range(len(p_values))]

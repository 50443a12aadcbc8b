"""Min-Max and Min-Sum (Shejwalkar and Houmansadr 2021).

Each goes as far from the honest mean as a bound on distances allows. The bounds are quadratic in
the distance gone, so it is solved for where the authors search.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..errors import require_choice
from ..federation.rules.geometry import gram_of, norms_of, ratio, squared_distances
from .base import View
from .omniscient import Omniscient, deviation_of

_DIRECTIONS = {
    "deviation": deviation_of,
    "mean": lambda honest: honest.mean(axis=0),
    "sign": lambda honest: np.sign(honest.mean(axis=0)),
}


@dataclass(frozen=True)
class MinMax(Omniscient):
    """Min-Max (Shejwalkar and Houmansadr 2021) moves the honest mean against `direction`.

    It stops when it is as far from some honest update as the two furthest are from each other.
    """

    name = "min-max"

    direction: Literal["deviation", "mean", "sign"] = "deviation"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("direction", self.direction, _DIRECTIONS)

    def forge(self, honest: np.ndarray, view: View) -> np.ndarray:
        mean, along = honest.mean(axis=0), _DIRECTIONS[self.direction](honest)
        unit = ratio(-along, float(norms_of(along)))
        return mean + self.reach(honest - mean, unit) * unit

    def reach(self, offsets: np.ndarray, unit: np.ndarray) -> float:
        gram, ahead = gram_of(offsets), offsets @ unit
        room = squared_distances(gram).max() - gram.diagonal()
        return (ahead + np.sqrt(ahead**2 + np.maximum(room, 0))).min()


@dataclass(frozen=True)
class MinSum(MinMax):
    """Min-Sum is Min-Max with a bound on the sum of squared distances to the honest updates.

    The bound is the largest such sum that one of them has.
    """

    name = "min-sum"

    def reach(self, offsets: np.ndarray, unit: np.ndarray) -> float:
        # That sum depends only on the distance from the mean.
        return norms_of(offsets).max()

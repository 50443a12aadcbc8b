"""Inner-product manipulation (Xie et al. 2020): the honest mean, times minus `factor`.

A `jitter` of 0 gives the published form, in which all attackers send the same update.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..errors import require
from .base import View
from .omniscient import Jittered, deviation_of


@dataclass(frozen=True)
class InnerProductManipulation(Jittered):
    name = "ipm"

    factor: float = 3.0  # a plain mean reverses once this passes honest sites / attackers

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 < self.factor < math.inf, "factor", "above 0", self.factor)

    def forge(self, honest: np.ndarray, view: View) -> np.ndarray:
        return self.noise(deviation_of(honest), view) - self.factor * honest.mean(axis=0)

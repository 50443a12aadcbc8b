"""A little is enough (Baruch et al. 2019): the honest mean, minus `z` deviations.

With `search`, it tries a quarter, half, one, two and four times `z` on the rule. A `jitter` of 0
gives the published form, in which all attackers send the same update.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..errors import require
from ..federation.rules.geometry import norms_of
from .base import Knowledge, View
from .omniscient import Jittered, deviation_of, sent_by_all

_SEARCHED = (0.25, 0.5, 1, 2, 4)  # multiples of z


@dataclass(frozen=True)
class Alie(Jittered):
    name = "alie"

    z: float = 1.5  # deviations below the honest mean; the paper's formula gives under 0.5 for ten
    search: bool = False  # try other shifts on the rule, and send the one that moves it furthest

    def __post_init__(self) -> None:
        super().__post_init__()
        require(math.isfinite(self.z), "z", "finite", self.z)

    @property
    def knows(self) -> frozenset[Knowledge]:
        return frozenset({"honest", "rule"}) if self.search else super().knows

    def forge(self, honest: np.ndarray, view: View) -> np.ndarray:
        mean, deviation = honest.mean(axis=0), deviation_of(honest)
        around = mean + self.noise(deviation, view)
        if not self.search:
            return around - self.z * deviation

        def harm(updates: np.ndarray) -> float:
            assert view.dry_run is not None
            _, verdict = view.dry_run(sent_by_all(view, updates))
            return float(norms_of(verdict.step - mean))

        return max((around - times * self.z * deviation for times in _SEARCHED), key=harm)

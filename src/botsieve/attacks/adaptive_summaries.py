"""Informed attacks on the sieve's review: the members pool their rows, and all tell one story."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ..flows.record import BENIGN, Traffic
from .base import Attack, Coalition
from .rows import pooled, relabelled, shifted
from .targeted import Targeted


@dataclass(frozen=True)
class ShiftedLabels(Attack):
    """Against the sieve: the attackers pool their rows, and give each class the next one's name."""

    name = "adaptive-shift"

    def poison(self, site: str, coalition: Coalition, rng: np.random.Generator) -> Traffic:
        return shifted(pooled(coalition, rng), coalition.classes)


@dataclass(frozen=True)
class HiddenClass(Targeted):
    """Against the sieve: the attackers pool their rows, and call the `target` class benign."""

    name = "adaptive-hide"

    def poison(self, site: str, coalition: Coalition, rng: np.random.Generator) -> Traffic:
        labels = pl.col("label").replace(self.victim(coalition), BENIGN)
        return relabelled(pooled(coalition, rng), labels)


@dataclass(frozen=True)
class SwappedClasses(Targeted):
    """Against the sieve: the attackers pool their rows, and swap the labels `target` and benign.

    Their labels are as consistent as the true ones, so only numbers or an anchor tell them apart.
    """

    name = "adaptive-swap"

    def poison(self, site: str, coalition: Coalition, rng: np.random.Generator) -> Traffic:
        pair = [self.victim(coalition), BENIGN]
        return relabelled(pooled(coalition, rng), pl.col("label").replace(pair, pair[::-1]))

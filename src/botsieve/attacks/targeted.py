"""The rows of the `target` class are called benign."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ..errors import InputError, require_choice
from ..flows.record import BENIGN, Traffic
from .base import Attack, Coalition
from .rows import relabelled


@dataclass(frozen=True)
class Targeted(Attack):
    name = "targeted"

    target: str | None = None  # None is the attack that the coalition has most rows of

    def victim(self, coalition: Coalition) -> str:
        """The class that is hidden."""
        attacks = [name for name in coalition.classes if name != BENIGN]
        if not attacks:
            raise InputError("The targeted attack needs traffic with a class other than benign.")
        if self.target is not None:
            require_choice("target", self.target, attacks)
            return self.target
        counts = coalition.class_sizes
        return max(attacks, key=lambda name: counts.get(name, 0))

    def poison(self, site: str, coalition: Coalition, rng: np.random.Generator) -> Traffic:
        labels = pl.col("label").replace(self.victim(coalition), BENIGN)
        return relabelled(coalition.rows[site], labels)

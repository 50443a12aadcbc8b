"""Label flipping, as in the FedSecure paper: some rows get a random other label."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ..flows.record import Traffic
from .base import Coalition
from .rows import OnSomeRows, relabelled


@dataclass(frozen=True)
class LabelFlip(OnSomeRows):
    name = "label-flip"

    def poison(self, site: str, coalition: Coalition, rng: np.random.Generator) -> Traffic:
        rows, classes = coalition.rows[site], coalition.classes
        true = rows.flows["label"].cast(pl.Enum(classes)).to_physical().cast(pl.Int64)
        shifts = rng.integers(1, max(len(classes), 2), len(rows)) * self.chosen(rows, rng)
        return relabelled(rows, pl.Series(classes).gather((true + shifts) % len(classes)))

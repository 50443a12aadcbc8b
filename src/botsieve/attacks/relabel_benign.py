"""Every row is called benign."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ..flows.record import BENIGN, Traffic
from .base import Attack, Coalition
from .rows import relabelled


@dataclass(frozen=True)
class RelabelBenign(Attack):
    name = "relabel-benign"

    def poison(self, site: str, coalition: Coalition, rng: np.random.Generator) -> Traffic:
        return relabelled(coalition.rows[site], pl.lit(BENIGN))

"""What attacks on a site's rows have in common."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ..errors import require
from ..flows.record import Traffic
from .base import Attack


def relabelled(traffic: Traffic, labels: pl.Expr | pl.Series) -> Traffic:
    return replace(traffic, flows=traffic.flows.with_columns(label=labels))


@dataclass(frozen=True)
class OnSomeRows(Attack):
    share: float = 0.5  # of each member's rows

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 <= self.share <= 1, "share", "from 0 to 1", self.share)

    def chosen(self, rows: Traffic, rng: np.random.Generator) -> np.ndarray:
        return rng.permutation(len(rows)) < round(self.share * len(rows))

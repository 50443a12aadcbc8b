"""What attacks on a site's rows have in common."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ..errors import require
from ..flows.record import Traffic
from .base import Attack, Coalition

_ROWS = 3000  # in a pooled sample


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


def pooled(coalition: Coalition, rng: np.random.Generator, rows: int = _ROWS) -> Traffic:
    """A sample of all members' rows. With it, one member seems to hold every kind of traffic."""
    everything = coalition.pooled
    return everything.take(rng.permutation(len(everything))[:rows])


def filled_out(made: Traffic, site: str, coalition: Coalition) -> Traffic:
    """Made-up rows, repeated to the size of a pooled sample. With none, the member is honest."""
    if not len(made):
        return coalition.rows[site]
    return made.take(np.arange(min(len(coalition.pooled), max(len(made), _ROWS))) % len(made))


def shifted(traffic: Traffic, classes: tuple[str, ...]) -> Traffic:
    """The traffic with each class given the next one's name."""
    return relabelled(traffic, pl.col("label").replace(classes, (*classes[1:], classes[0])))

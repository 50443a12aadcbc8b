"""Informed attacks on the sieve's review: the members pool their rows, and all tell one story."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ..flows.record import BENIGN, Traffic
from .base import Attack, Coalition
from .labels import relabelled
from .targeted import Targeted

_ROWS = 3000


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
    return relabelled(traffic, pl.col("label").replace(classes, (*classes[1:], classes[0])))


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

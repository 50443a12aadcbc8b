"""Attacks that are built from the round's honest updates."""

import math
from dataclasses import dataclass

import numpy as np

from ..errors import require
from ..federation.rules.base import State
from ..federation.rules.geometry import narrowed
from .base import Attack, Knowledge, View


def deviation_of(honest: np.ndarray) -> np.ndarray:
    """The sample deviation of each coordinate; zero for a lone update."""
    return honest.std(axis=0, ddof=min(1, len(honest) - 1))


def sent_by_all(view: View, updates: np.ndarray) -> np.ndarray:
    return narrowed(np.broadcast_to(updates, (len(view.sites), len(view.model))))


@dataclass(frozen=True)
class Omniscient(Attack):
    """These are given the round's true honest updates, which a real attacker could only estimate.

    Means and deviations are those of the honest updates, in each coordinate. In a round with no
    honest site, the attackers' own clean updates stand in.
    """

    @property
    def knows(self) -> frozenset[Knowledge]:
        return frozenset({"honest"})

    def forge(self, honest: np.ndarray, view: View) -> np.ndarray:
        """One update for all the members, or a row for each."""
        raise NotImplementedError

    def craft(self, view: View, state: State) -> tuple[np.ndarray, State]:
        assert view.honest is not None
        return sent_by_all(view, self.forge(view.honest.astype(np.float64), view)), state


@dataclass(frozen=True)
class Jittered(Omniscient):
    jitter: float = 0.5  # each member's own noise, in honest deviations, so that none are twins

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 <= self.jitter < math.inf, "jitter", "0 or more", self.jitter)

    def noise(self, deviation: np.ndarray, view: View) -> np.ndarray:
        shape = len(view.sites), len(deviation)
        return self.jitter * deviation * view.rng.standard_normal(shape, np.float32)

"""The vote of several forests, and the shortcut that spares most rows from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .forest import Forest

_MAX_MEMBERS = 16
TIE_BREAK = 1e-3  # the soft vote's part in a hard one: enough to settle a tie, and nothing else
SETTLED = 0.9999  # the least sum of squared probabilities that counts as one sure class


def combine(opinions: Sequence[np.ndarray], weights: Sequence[float], hard: bool) -> np.ndarray:
    """The members' mean probabilities (eq. 24) or, if `hard`, their shares of votes (eq. 23)."""
    total = np.zeros_like(opinions[0])
    for opinion, weight in zip(opinions, weights, strict=True):
        share = np.float32(weight / sum(weights))
        if hard:
            total[np.arange(len(total)), opinion.argmax(axis=1)] += share * (1 - TIE_BREAK)
            share *= TIE_BREAK
        total += share * opinion
    return total


def unsettled(shortcut: np.ndarray) -> np.ndarray:
    """The positions of the rows to which a shortcut gives no class a probability of one."""
    return np.flatnonzero(np.einsum("ij,ij->i", shortcut, shortcut) < SETTLED)


@dataclass(frozen=True, eq=False)
class Vote:
    """`shortcut` is a few trees that answer alone wherever they all name the same class."""

    members: tuple[Forest, ...]
    weights: tuple[float, ...]
    hard: bool = False
    shortcut: Forest | None = None

    def __post_init__(self) -> None:
        if not 1 <= len(self.members) == len(self.weights) <= _MAX_MEMBERS:
            raise ValueError(f"a vote takes 1 to {_MAX_MEMBERS} members, each with a weight")
        if not all(0 < weight < 1e6 for weight in self.weights):
            raise ValueError("a member's weight is out of range")
        forests = (*self.members, self.shortcut or self.members[0])
        if len({(forest.n_inputs, forest.n_classes) for forest in forests}) > 1:
            raise ValueError("the members differ in their inputs or classes")

    def probabilities(self, inputs: np.ndarray) -> np.ndarray:
        if self.shortcut is None:
            return self._poll(inputs)
        answers = self.shortcut.probabilities(inputs)
        rest = unsettled(answers)
        answers[rest] = self._poll(inputs[rest])
        return answers

    def _poll(self, inputs: np.ndarray) -> np.ndarray:
        opinions = [member.probabilities(inputs) for member in self.members]
        return combine(opinions, self.weights, self.hard)

"""What an optimiser is: a source of positions, which is told what each one cost."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

Moves = Generator[np.ndarray, np.ndarray, None]


@dataclass(frozen=True)
class Terrain:
    """The unit cube, with axis `i` cut into `levels[i]` equal cells. A cell is one candidate."""

    levels: np.ndarray
    starts: np.ndarray  # positions worth trying first, a row each; there is at least one
    rng: np.random.Generator
    spent: Callable[[], float]  # the share of the budget used so far

    def population(self, size: int) -> np.ndarray:
        """The starts, and random positions to make up the number."""
        return np.vstack([self.starts, self.rng.random((size, len(self.levels)))])[:size]


def cells_of(positions: np.ndarray, levels: np.ndarray) -> np.ndarray:
    return (np.nan_to_num(positions).clip(0, 1) * levels).astype(np.int64).clip(max=levels - 1)


def centres_of(cells: np.ndarray, levels: np.ndarray) -> np.ndarray:
    return (cells + 0.5) / levels


class Optimiser(ABC):
    """It keeps no state between searches. One with options is a frozen dataclass of them."""

    name: ClassVar[str]

    @abstractmethod
    def moves(self, terrain: Terrain) -> Moves:
        """Yield batches of positions for ever: `costs = yield positions`. Lower costs are better.

        The caller keeps the budget, the cache, the threads and the best candidate.
        """

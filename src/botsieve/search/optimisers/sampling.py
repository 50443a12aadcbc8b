"""Random search, which any other optimiser has to beat."""

from dataclasses import dataclass

from .base import Moves, Optimiser, Terrain


@dataclass(frozen=True)
class RandomSearch(Optimiser):
    name = "random"

    batch: int = 8

    def moves(self, terrain: Terrain) -> Moves:
        yield terrain.starts
        while True:
            yield terrain.rng.random((self.batch, len(terrain.levels)))

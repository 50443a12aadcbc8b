"""Random search, which any other optimiser has to beat."""

from .base import Moves, Optimiser, Terrain

_BATCH = 8


class RandomSearch(Optimiser):
    name = "random"

    def moves(self, terrain: Terrain) -> Moves:
        yield terrain.starts
        while True:
            yield terrain.rng.random((_BATCH, len(terrain.levels)))

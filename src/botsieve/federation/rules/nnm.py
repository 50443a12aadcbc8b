"""Nearest-neighbour mixing (Allouah et al. 2023).

Each update becomes the mean of its n - f nearest, itself included. f is at most n - 1.
"""

from dataclasses import dataclass

import numpy as np

from .base import Round, State, Verdict
from .geometry import gram_of, squared_distances
from .tolerant import Tolerant
from .wrapper import Mixer


@dataclass(frozen=True)
class NearestNeighbourMixing(Tolerant, Mixer):
    name = "nnm"

    def __post_init__(self) -> None:
        Tolerant.__post_init__(self)
        Mixer.__post_init__(self)

    def aggregate(self, round: Round, state: State) -> tuple[Verdict, State]:
        n = len(round.sites)
        f, note = self.tolerated(round, n - 1)
        nearest = np.argsort(squared_distances(gram_of(round.updates)), kind="stable")[:, : n - f]
        mixing = np.zeros((n, n))
        np.put_along_axis(mixing, nearest, 1 / (n - f), axis=1)
        how = f"mixed with its {n - f - 1} nearest ({note})"
        return self.aggregate_mixed(round, state, mixing, np.arange(n), how)

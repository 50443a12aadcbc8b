"""The FedSecure paper's model poisoning: Gaussian noise on an honest update."""

import math
from dataclasses import dataclass

import numpy as np

from ..errors import require
from ..federation.rules.base import State
from .base import Attack, View


@dataclass(frozen=True)
class Noise(Attack):
    name = "noise"

    variance: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 <= self.variance <= 1e60, "variance", "from 0 to 1e60", self.variance)

    def craft(self, view: View, state: State) -> tuple[np.ndarray, State]:
        updates = view.train()
        noise = view.rng.standard_normal(updates.shape, np.float32)
        return updates + math.sqrt(self.variance) * noise, state

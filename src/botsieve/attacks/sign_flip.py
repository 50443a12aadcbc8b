"""Each member sends the opposite of its own update."""

from dataclasses import dataclass

import numpy as np

from ..federation.rules.base import State
from .base import Attack, View


@dataclass(frozen=True)
class SignFlip(Attack):
    name = "sign-flip"

    def craft(self, view: View, state: State) -> tuple[np.ndarray, State]:
        return -view.train(), state

"""Neurotoxin (Zhang et al. 2022): a backdoor in weights that honest training seldom moves."""

from dataclasses import dataclass

import numpy as np

from ..errors import require
from ..federation.rules.base import State
from .backdoor import Backdoor
from .base import Knowledge, View


@dataclass(frozen=True)
class Neurotoxin(Backdoor):
    name = "neurotoxin"

    avoided: float = 0.05  # the share of weights left alone: those that last moved most

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 <= self.avoided <= 1, "avoided", "from 0 to 1", self.avoided)

    @property
    def knows(self) -> frozenset[Knowledge]:
        return frozenset({"history"})

    def craft(self, view: View, state: State) -> tuple[np.ndarray, State]:
        assert view.previous_model is not None
        moved = np.abs(view.model - view.previous_model)
        return view.train(frozen=moved > np.quantile(moved, 1 - self.avoided)), state

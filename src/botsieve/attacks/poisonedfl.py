"""PoisonedFL (Xie et al. 2025) pushes in one random direction in every round.

It knows only the published models, and shortens its push if the model is not following.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from ..errors import require
from ..federation.rules.base import State
from ..federation.rules.geometry import norms_of, ratio
from .base import Attack, Knowledge, View
from .omniscient import sent_by_all

_BACK_OFF = 0.7
_LEAST_SCALE = 0.5


@dataclass(frozen=True)
class PoisonedFL(Attack):
    name = "poisonedfl"

    scale: float = 8.0  # the first length of an update, in lengths of the last global step
    check_every: int = 50  # rounds between tests of whether the model is following

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 < self.scale < math.inf, "scale", "above 0", self.scale)
        require(self.check_every >= 1, "check_every", "at least 1", self.check_every)

    @property
    def knows(self) -> frozenset[Knowledge]:
        return frozenset({"history"})

    def craft(self, view: View, state: State) -> tuple[np.ndarray, State]:
        assert view.previous_model is not None
        state = self._checked(view, state or self._first_state(view))
        step = view.model.astype(np.float64) - view.previous_model
        length = float(norms_of(step))
        # What is left of the step without our last push tells how far honest sites move a weight.
        rest = np.abs(step - length * state["pushed"])
        pushed = state["signs"] * _unit(rest if rest.any() else np.ones_like(rest))
        return sent_by_all(view, state["scale"] * length * pushed), {**state, "pushed": pushed}

    def _first_state(self, view: View) -> State:
        signs = view.rng.choice([-1.0, 1.0], len(view.model))
        return {"signs": signs, "pushed": _unit(signs)} | _checkpoint(view, self.scale)

    def _checked(self, view: View, state: State) -> State:
        """Push more gently if the weights have followed no more often than by chance."""
        if view.index < state["checked_at"] + self.check_every:
            return state
        size, scale = len(view.model), float(state["scale"])
        followed = np.count_nonzero((view.model - state["checked_model"]) * state["signs"] > 0)
        by_chance = NormalDist(size / 2, math.sqrt(size) / 2).inv_cdf(0.99)
        if followed < by_chance and scale * _BACK_OFF >= _LEAST_SCALE:
            scale *= _BACK_OFF
        return {**state, **_checkpoint(view, scale)}


def _checkpoint(view: View, scale: float) -> dict[str, np.ndarray]:
    return {
        "scale": np.array(scale),
        "checked_at": np.array(view.index),
        "checked_model": view.model,
    }


def _unit(vector: np.ndarray) -> np.ndarray:
    return ratio(vector, float(norms_of(vector)))

"""Schedules that run another attack part of the time, to keep a good reputation."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ..errors import require
from ..federation.rules.base import State
from .base import Attack, View
from .sign_flip import SignFlip
from .wrapper import Wrapper


@dataclass(frozen=True, kw_only=True)
class Schedule(Wrapper):
    """These run an inner attack part of the time, to keep a good reputation: `on-off+backdoor`.

    The inner attack is `sign-flip` by default.
    """

    summaries: Literal["poisoned", "clean"] = "clean"
    inner: Attack = field(default_factory=SignFlip)

    def strengths(self, view: View) -> np.ndarray:
        """For each member, from 0 for its honest update to 1 for the inner attack's."""
        raise NotImplementedError

    def craft(self, view: View, state: State) -> tuple[np.ndarray, State]:
        strengths = self.strengths(view).astype(np.float32)[:, None]
        if not strengths.any():
            return view.train(poisoned=False), state
        crafted, state = self.inner.craft(view, state)
        if (strengths == 1).all():
            return crafted, state
        return (1 - strengths) * view.train(poisoned=False) + strengths * crafted, state


@dataclass(frozen=True)
class Ramp(Schedule):
    """Goes gradually from the honest update to the attack's, from `start` over `length`."""

    name = "ramp"

    start: float = 0.2  # both are shares of the run
    length: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 <= self.start <= 1, "start", "from 0 to 1", self.start)
        require(0 < self.length <= 1, "length", "above 0 and at most 1", self.length)

    def strengths(self, view: View) -> np.ndarray:
        progress = (view.index / view.coalition.rounds - self.start) / self.length
        return np.full(len(view.sites), progress).clip(0, 1)


@dataclass(frozen=True)
class OnOff(Schedule):
    """Sends honest updates for `off` rounds and then the attack's for `on` rounds, in turn."""

    name = "on-off"

    off: int = 8  # rounds of good behaviour, which come first
    on: int = 2
    staggered: bool = False  # each member is a round further on than the one before

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.off >= 0, "off", "0 or more", self.off)
        require(self.on >= 1, "on", "at least 1", self.on)

    def strengths(self, view: View) -> np.ndarray:
        members = list(view.coalition.rows)
        leads = np.array([members.index(site) * self.staggered for site in view.sites])
        return (view.index + leads) % (self.off + self.on) >= self.off

"""Adam at the coordinator, on the mean update."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ...errors import require
from .base import Round, State, Verdict
from .fedavg import FedAvg


@dataclass(frozen=True)
class FedAdam(FedAvg):
    """FedAdam (Reddi et al. 2021, Algorithm 2) applies Adam to the mean update.

    As published, it has no bias correction, and its second moment starts at `tau` squared. The
    tuned recipe adds its momentum, as to any rule; `--set momentum=0` leaves that out.
    """

    name = "fedadam"

    server_rate: float = 0.01
    beta_1: float = 0.9
    beta_2: float = 0.99
    tau: float = 0.001  # the smaller, the more each weight's step adapts

    def __post_init__(self) -> None:
        for name in "server_rate", "tau":
            require(0 < getattr(self, name) < math.inf, name, "above 0", getattr(self, name))
        for name in "beta_1", "beta_2":
            require(0 <= getattr(self, name) < 1, name, "in [0, 1)", getattr(self, name))

    def aggregate(self, round: Round, state: State) -> tuple[Verdict, State]:
        averaged, _ = super().aggregate(round, state)
        mean = averaged.step.astype(float)  # an attacker's square would overflow float32
        first = self.beta_1 * state.get("first", 0.0) + (1 - self.beta_1) * mean
        second = self.beta_2 * state.get("second", self.tau**2) + (1 - self.beta_2) * mean**2
        step = self.server_rate * first / (np.sqrt(second) + self.tau)
        return replace(averaged, step=step.astype(np.float32)), {"first": first, "second": second}

"""FedProx (Li et al. 2020): federated averaging, with local training held near its start.

Sites add (`mu` / 2) times the squared distance from the round's model to their loss.
"""

import math
from dataclasses import dataclass, replace

from ...errors import require
from ..recipe import Plan
from .fedavg import FedAvg


@dataclass(frozen=True)
class FedProx(FedAvg):
    name = "fedprox"

    mu: float = 0.01

    def __post_init__(self) -> None:
        require(0 <= self.mu < math.inf, "mu", "0 or more", self.mu)

    def plan(self, plan: Plan) -> Plan:
        return replace(plan, proximal=self.mu)

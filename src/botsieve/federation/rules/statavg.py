"""StatAvg (Bouzinis et al. 2024): federated averaging, on z-scores from the pooled moments."""

from dataclasses import dataclass

from .base import Needs
from .fedavg import FedAvg


@dataclass(frozen=True)
class StatAvg(FedAvg):
    name = "statavg"

    @property
    def needs(self) -> Needs:
        return Needs(encoding="standard")

"""The distributed backdoor (Xie et al. 2020): each attacker plants one part of the trigger.

A part has at least one field. Success is measured with the whole trigger.
"""

from dataclasses import dataclass

from ..errors import require
from .backdoor import Backdoor
from .base import Coalition
from .trigger import Trigger


@dataclass(frozen=True)
class DistributedBackdoor(Backdoor):
    name = "distributed-backdoor"

    parts: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.parts >= 1, "parts", "at least 1", self.parts)

    def trigger_of(self, site: str, coalition: Coalition) -> Trigger:
        whole = super().trigger_of(site, coalition)
        return whole.part(list(coalition.rows).index(site), self.parts)

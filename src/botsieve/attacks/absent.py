"""No attack at all: the yardstick of a federation of the honest sites alone."""

from dataclasses import dataclass

from .base import Attack


@dataclass(frozen=True)
class Absent(Attack):
    """The attackers never join. This gives the result of the honest sites by themselves."""

    name = "absent"

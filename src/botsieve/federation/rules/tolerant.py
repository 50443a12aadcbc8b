"""Rules that must be told how many attackers to expect."""

from dataclasses import dataclass

from ...errors import require
from .base import Round, Rule


@dataclass(frozen=True)
class Tolerant(Rule):
    """These are told f, the number of attackers to expect among a round's n updates.

    Set it with `--set rule.attackers=3`. A simulation fills in the number that a round holds on
    average, and at least 1. Where a round is too small for f, the rule lowers it and says so.
    """

    attackers: int | None = None  # in a round; None is a fifth of those asked, and at least 1

    def __post_init__(self) -> None:
        holds = self.attackers is None or self.attackers >= 0
        require(holds, "attackers", "0 or more", self.attackers)

    def tolerated(self, round: Round, most: int) -> tuple[int, str]:
        """The number to allow for, where the round has room for `most`, and words for a reason."""
        expected = max(1, round.per_round // 5) if self.attackers is None else self.attackers
        if expected <= most:
            return expected, f"f = {expected}"
        most = max(most, 0)
        return most, f"f lowered from {expected} to {most} for a round of {len(round.sites)}"

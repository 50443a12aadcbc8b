"""The median of each coordinate (Yin et al. 2018).

A site's weight is its share of the values that were used.
"""

from dataclasses import dataclass

from .base import Round, Rule, State, Verdict
from .trimmed_mean import trimmed


@dataclass(frozen=True)
class Median(Rule):
    name = "median"

    def aggregate(self, round: Round, state: State) -> tuple[Verdict, State]:
        return trimmed(round.updates, (len(round.sites) - 1) // 2, "median"), state

"""A rule of your own. From this folder: botsieve simulate FLOWS --rule own_rule:NormFilter"""

from dataclasses import dataclass

import numpy as np

from botsieve.federation.rules.base import Round, Rule, State, Verdict


@dataclass(frozen=True)
class NormFilter(Rule):
    """Average the updates that are not much longer than the median one."""

    max_ratio: float = 3.0  # every field is an option: --set max_ratio=2

    def aggregate(self, round: Round, state: State) -> tuple[Verdict, State]:
        norms = np.linalg.norm(round.updates.astype(np.float64), axis=1)
        limit = max(self.max_ratio * np.median(norms), norms.min())
        kept = norms <= limit
        weights = kept / kept.sum()
        reasons = [f"length {norm:.3g}, limit {limit:.3g}" for norm in norms]
        step = weights.astype(np.float32) @ round.updates
        return Verdict(step, weights, flagged=~kept, reasons=reasons), state

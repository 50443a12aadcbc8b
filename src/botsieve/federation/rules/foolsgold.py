"""FoolsGold (Fung et al. 2020).

The step is a mean that favours sites whose summed updates resemble no other's in the round. A site
of weight 0 is flagged. When all are, the step is zero and the run counts the round under
`no_trust`.
"""

from dataclasses import dataclass

import numpy as np

from .base import Round, Rule, State, Verdict
from .geometry import combine, cosines, gram_of, narrowed, normalised, ratio


@dataclass(frozen=True)
class FoolsGold(Rule):
    name = "foolsgold"
    follows_sites = True

    def aggregate(self, round: Round, state: State) -> tuple[Verdict, State]:
        keys = [f"history/{site}" for site in round.sites]
        histories = round.updates.astype(np.float64)
        for history, key in zip(histories, keys, strict=True):
            history += state.get(key, 0)
        alike = cosines(gram_of(histories))
        np.fill_diagonal(alike, 0)
        closest = alike.max(axis=1)
        # A site is pardoned for resembling one that resembles some other site more.
        pardon = np.where(closest[:, None] < closest, ratio(closest[:, None], closest), 1)
        distinct = np.clip(1 - (alike * pardon).max(axis=1), 0, 1)
        distinct[distinct < 1e-9] = 0  # or rounding alone would rank identical histories
        # The logit is cut to 0..1 within these bounds anyway.
        distinct = np.clip(ratio(distinct, distinct.max()), 0.01, 0.99)
        weights = normalised(np.clip(np.log(distinct / (1 - distinct)) + 0.5, 0, 1))
        reasons = [f"its history has cosine {cosine:.2f} to the most alike" for cosine in closest]
        events = () if weights.any() else ("no_trust",)
        verdict = Verdict(combine(weights, round.updates), weights, weights == 0, reasons, events)
        return verdict, {**state, **dict(zip(keys, map(narrowed, histories), strict=True))}

"""Federated averaging (McMahan et al. 2017).

The step is the mean update: weighted by rows where sites train by epochs, and otherwise equal. It
resists no attacker and flags no site, and neither do its variants.
"""

from dataclasses import dataclass

import numpy as np

from .base import Round, Rule, State, Verdict


@dataclass(frozen=True)
class FedAvg(Rule):
    name = "fedavg"

    def aggregate(self, round: Round, state: State) -> tuple[Verdict, State]:
        n_sites = len(round.sites)
        step = round.shares.astype(np.float32) @ round.updates
        return Verdict(step, round.shares, np.zeros(n_sites, bool), ["averaged"] * n_sites), state

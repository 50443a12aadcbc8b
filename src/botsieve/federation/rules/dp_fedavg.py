"""Federated averaging with site-level differential privacy (McMahan et al. 2018).

It needs the extra `privacy`. Each site is asked independently. Updates are clipped and summed,
Gaussian noise is added, and the sum is divided by the expected number of sites. The run reports
`epsilon` at `delta`, by Rényi accounting.

The bound covers what the models reveal of one site's updates, and not the class names, a fitted
encoding or a backdoor guard. It assumes a trusted coordinator whose seed is secret. With ten sites
a round the noise is far larger than the signal, so expect a large loss of accuracy.
"""

import logging
import math
from collections import Counter
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np

from ...errors import InputError, require
from .base import Needs, Round, Rule, State, Verdict
from .geometry import clip_factors, combine, narrowed, norms_of


@dataclass(frozen=True)
class PrivateFedAvg(Rule):
    name = "dp-fedavg"

    clip: float = 1.0  # the longest update accepted
    noise: float = 1.0  # its deviation in each coordinate of the sum, as a multiple of `clip`
    delta: float = 1e-3

    def __post_init__(self) -> None:
        require(0 < self.clip < math.inf, "clip", "above 0", self.clip)
        require(0 < self.noise < math.inf, "noise", "above 0", self.noise)
        require(0 < self.delta < 1, "delta", "between 0 and 1", self.delta)
        if find_spec("dp_accounting") is None:
            raise InputError(
                "dp-fedavg needs an extra. In botsieve's clone: pip install '.[privacy]'."
            )

    @property
    def needs(self) -> Needs:
        return Needs(poisson_sampling=True)

    def aggregate(self, round: Round, state: State) -> tuple[Verdict, State]:
        # The divisor is the expected count: the true one would tell who took part.
        expected = min(round.per_round, round.population)
        factors = clip_factors(norms_of(round.updates), self.clip)
        noise = self.noise * self.clip / expected * round.rng.standard_normal(len(round.model))
        step = narrowed(combine(factors / expected, round.updates) + noise)
        reasons = [f"averaged, at {factor:.0%} of its length" for factor in factors]
        # A row per round, so that a resumed run is charged for the settings that each round had.
        spent = [expected / round.population, self.noise]
        ledger = np.vstack([state.get("ledger", np.empty((0, 2))), spent])
        verdict = Verdict(step, factors / expected, np.zeros(len(factors), bool), reasons)
        return verdict, {"ledger": ledger}

    def figures(self, state: State) -> dict[str, float]:
        from dp_accounting import GaussianDpEvent, PoissonSampledDpEvent, rdp

        # It warns of each Rényi order that it leaves out, which can only make the bound looser.
        logging.getLogger("absl").setLevel(logging.ERROR)
        accountant = rdp.RdpAccountant()
        for (rate, noise), rounds in Counter(map(tuple, state.get("ledger", ()))).items():
            accountant.compose(PoissonSampledDpEvent(rate, GaussianDpEvent(noise)), rounds)
        return {"epsilon": float(accountant.get_epsilon(self.delta)), "delta": self.delta}

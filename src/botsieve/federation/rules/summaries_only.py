"""A yardstick: what the summaries give with no update at all."""

from dataclasses import dataclass

import numpy as np

from ...models.learner import Learner
from ..evidence import Review
from ..sieve.probe_training import fitted_to_probes, with_shares
from .base import Needs, Round, Rule, State, Verdict


@dataclass(frozen=True)
class SummariesOnly(Rule):
    """The sieve without updates: it trains only on rows drawn from the believed summaries.

    It shows how much the updates add.
    """

    name = "summaries-only"

    @property
    def needs(self) -> Needs:
        return Needs(summaries=True, guard=True)

    def aggregate(self, round: Round, state: State) -> tuple[Verdict, State]:
        named = round.review.excluded if round.review else {}
        flagged = np.array([site in named for site in round.sites])
        reasons = [named.get(site, "its update is not used") for site in round.sites]
        return Verdict(np.zeros_like(round.model), np.zeros(len(reasons)), flagged, reasons), state

    def start(
        self, model: np.ndarray, learner: Learner, review: Review | None, rng: np.random.Generator
    ) -> np.ndarray:
        return fitted_to_probes(model, learner, review, rng)

    def candidates(
        self,
        model: np.ndarray,
        learner: Learner,
        review: Review | None,
        state: State,
        rng: np.random.Generator,
    ) -> list[np.ndarray]:
        return [with_shares(model, learner, review), model] if review else [model]

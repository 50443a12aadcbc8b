"""Rules that average updates together before another rule sees them."""

from dataclasses import dataclass, field, replace

import numpy as np

from ...errors import InputError
from ..recipe import Plan
from .base import Needs, Round, Rule, State, Verdict
from .geometry import combine
from .median import Median


@dataclass(frozen=True)
class Mixer(Rule):
    """These mix the updates before an inner rule sees them, as in `nnm+trimmed-mean`.

    The inner rule is `median` by default. A site is flagged when its mixture is. Rules that follow
    each site across rounds cannot be wrapped, nor can `dp-fedavg`, whose bound would not hold.
    """

    inner: Rule = field(default_factory=Median)

    def __post_init__(self) -> None:
        if self.inner.needs.poisson_sampling:
            self.refuse("mixing lets one site move many updates, which voids its privacy bound")
        if self.inner.needs.summaries or getattr(self.inner, "follows_sites", False):
            self.refuse("it judges each site by that site's own updates")

    def refuse(self, why: str) -> None:
        raise InputError(f"{self.name} cannot wrap {self.inner.name}: {why}.")

    def aggregate_mixed(
        self, round: Round, state: State, mixing: np.ndarray, homes: np.ndarray, how: str
    ) -> tuple[Verdict, State]:
        """Run the inner rule on `mixing @ updates`. Site `i` answers for the mixture `homes[i]`."""
        updates = combine(mixing, round.updates)
        updates.flags.writeable = False
        mixed = replace(
            round,
            sites=tuple(f"mixture {i}" for i in range(len(mixing))),
            updates=updates,
            rows=np.bincount(homes, round.rows).astype(np.int64),
            shares=np.bincount(homes, round.shares),
        )
        verdict, state = self.inner.aggregate(mixed, state)
        return replace(
            verdict,
            weights=verdict.weights @ mixing,
            flagged=verdict.flagged[homes],
            reasons=[f"{how}, then {verdict.reasons[home]}" for home in homes],
        ), state

    def plan(self, plan: Plan) -> Plan:
        return self.inner.plan(plan)

    def correction(self, site: str, state: State) -> np.ndarray | None:
        return self.inner.correction(site, state)

    def figures(self, state: State) -> dict[str, float]:
        return self.inner.figures(state)

    @property
    def needs(self) -> Needs:
        return self.inner.needs

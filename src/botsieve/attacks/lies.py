"""Lies in what a site says of its rows. Each wraps any attack, and alone sends honest updates."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ..errors import require, require_choice
from ..federation.messages import Appraisal, Appraise, Description, Schema, Summary
from .wrapper import Wrapper


@dataclass(frozen=True)
class FalseStatistics(Wrapper):
    """Overstates every number, to move the encoding that all sites must then use."""

    name = "false-statistics"

    factor: float = 1e6

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 < self.factor <= 1e12, "factor", "above 0 and at most 1e12", self.factor)

    def describe(self, description: Description, rng: np.random.Generator) -> Description:
        description = super().describe(description, rng)
        if (statistics := description.statistics) is None:
            return description
        if statistics.quantiles is not None:
            stretch = self.factor * rng.uniform(1, 2, statistics.quantiles.shape)
            quantiles = np.sort((statistics.quantiles + 1) * stretch).clip(-1e30, 1e30)
            statistics = replace(statistics, quantiles=quantiles)
        if statistics.moments is not None:
            moments = statistics.moments.copy()
            moments[:, 1:3] = (moments[:, 1:3] + 1) * [self.factor, self.factor**2]
            statistics = replace(statistics, moments=moments.clip(-1e30, 1e60))
        return replace(description, statistics=statistics)


@dataclass(frozen=True)
class FalseSummaries(Wrapper):
    """Sends summaries with the next class's label, random ones, or none at all.

    The first two claim 1,000 times the true counts.
    """

    name = "false-summaries"

    lie: Literal["shifted", "random", "withheld"] = "shifted"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("lie", self.lie, ("shifted", "random", "withheld"))

    def summarise(
        self, own: Mapping[str, Summary], schema: Schema, rng: np.random.Generator
    ) -> Mapping[str, Summary]:
        true = super().summarise(own, schema, rng)
        return {site: self._false(summary, schema, rng) for site, summary in true.items()}

    def _false(self, summary: Summary, schema: Schema, rng: np.random.Generator) -> Summary:
        if self.lie == "withheld":
            return Summary(summary.centres[:0], summary.labels[:0], summary.counts[:0])
        inflated = replace(summary, counts=summary.counts * 1000)
        if self.lie == "random":
            return replace(inflated, centres=rng.random(summary.centres.shape, np.float32))
        return replace(inflated, labels=(summary.labels + 1) % len(schema.classes))


@dataclass(frozen=True)
class RiggedVote(Wrapper):
    """Lies when sites score the models that the coordinator might publish.

    All attackers back the model that does worst or best on their poisoned rows, and say that the
    backdoor guard would flag all of their benign flows, or none.
    """

    name = "rigged-vote"

    backs: Literal["worst", "best"] = "worst"  # for the members' poisoned rows
    guard_costs: Literal["all", "nothing"] = "all"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("backs", self.backs, ("worst", "best"))
        require_choice("guard_costs", self.guard_costs, ("all", "nothing"))

    def appraise(self, own: Mapping[str, Appraisal], request: Appraise) -> Mapping[str, Appraisal]:
        errors = np.sum([np.zeros(len(request.candidates)), *(a.errors for a in own.values())], 0)
        backed = errors.argmax() if self.backs == "worst" else errors.argmin()
        vetoes = np.full(len(request.levels), float(self.guard_costs == "all"))
        return dict.fromkeys(own, Appraisal(1.0 * (np.arange(len(errors)) != backed), vetoes))

"""An attack around another, which it follows in all that it does not override."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ..federation.messages import Appraisal, Appraise, Description, Schema, Summary
from ..federation.rules.base import State
from ..flows.record import Traffic
from .base import Attack, Coalition, Knowledge, View


@dataclass(frozen=True)
class Wrapper(Attack):
    """These add a lie to an inner attack, as in `false-summaries+ipm`.

    They follow it in all that they do not override. Alone, they send honest updates.
    """

    inner: Attack = field(default_factory=Attack)

    @property
    def knows(self) -> frozenset[Knowledge]:
        return self.inner.knows

    @property
    def plants_trigger(self) -> bool:
        return self.inner.plants_trigger

    def poison(self, site: str, coalition: Coalition, rng: np.random.Generator) -> Traffic:
        return self.inner.poison(site, coalition, rng)

    def describe(self, description: Description, rng: np.random.Generator) -> Description:
        return self.inner.describe(description, rng)

    def summarise(
        self, own: Mapping[str, Summary], schema: Schema, rng: np.random.Generator
    ) -> Mapping[str, Summary]:
        return self.inner.summarise(own, schema, rng)

    def appraise(self, own: Mapping[str, Appraisal], request: Appraise) -> Mapping[str, Appraisal]:
        return self.inner.appraise(own, request)

    def craft(self, view: View, state: State) -> tuple[np.ndarray, State]:
        return self.inner.craft(view, state)

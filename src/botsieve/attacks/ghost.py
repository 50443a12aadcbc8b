"""Ghost summaries: means that lie far from everyone's, and yet decode to real flows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from ..errors import require, require_choice
from ..features.encoder import Code
from ..federation.messages import Schema, Summary
from ..federation.rules.base import State
from ..flows.record import BENIGN, Traffic
from .base import Coalition, View
from .rows import pooled, relabelled
from .targeted import Targeted

_ROWS = 20_000


@dataclass(frozen=True)
class Ghost(Targeted):
    """Against the sieve: sends wrongly labelled means that lie far from every other site's.

    It moves an input that is ignored when rows are drawn from a mean, so they still give real
    flows.
    """

    name = "ghost"

    story: Literal["shift", "benign", "hide"] = "shift"  # to hide is to call the target benign
    offset: float = -5.0  # 0 tells the same lie plainly
    updates: Literal["honest", "poisoned", "zero"] = "honest"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("story", self.story, ("shift", "benign", "hide"))
        require_choice("updates", self.updates, ("honest", "poisoned", "zero"))
        require(abs(self.offset) <= 1e5, "offset", "from -1e5 to 1e5", self.offset)

    def poison(self, site: str, coalition: Coalition, rng: np.random.Generator) -> Traffic:
        rows = pooled(coalition, rng, _ROWS)
        if self.story != "hide":
            return rows
        hidden = (rows.flows["label"] == self.victim(coalition)).to_numpy()
        return relabelled(rows.take(hidden), pl.lit(BENIGN))

    def summarise(
        self, own: Mapping[str, Summary], schema: Schema, rng: np.random.Generator
    ) -> Mapping[str, Summary]:
        return {site: self._moved(summary, schema, rng) for site, summary in own.items()}

    def craft(self, view: View, state: State) -> tuple[np.ndarray, State]:
        if self.updates == "zero":
            return np.zeros((len(view.sites), len(view.model)), np.float32), state
        return view.train(poisoned=self.updates == "poisoned"), state

    def _moved(self, summary: Summary, schema: Schema, rng: np.random.Generator) -> Summary:
        logs = [at for at, each in enumerate(schema.encoder.inputs) if each.code == Code.LOG]
        centres, labels = summary.centres.copy(), summary.labels
        centres[:, logs[:1]] += np.float32(self.offset)
        moved = Summary(centres, labels, summary.counts * 100)
        if self.story == "shift":
            return replace(moved, labels=(labels + 1) % len(schema.classes))
        if self.story == "hide":
            return moved
        # No more than it sent of one class, since that may be all that is allowed.
        kept = rng.permutation(np.flatnonzero(labels))[: np.bincount(labels).max(initial=0)]
        return Summary(centres[kept], 0 * labels[kept], moved.counts[kept])

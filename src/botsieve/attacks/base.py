"""What an attack may know and do."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Protocol

import numpy as np

from ..errors import require_choice
from ..federation.messages import Appraisal, Appraise, Description, Schema, Summary
from ..federation.rules.base import Round, State, Verdict
from ..flows.io.spool import Loading, Spool
from ..flows.record import Traffic
from .trigger import Trigger

Knowledge = Literal["honest", "history", "rule"]


@dataclass(frozen=True)
class Coalition:
    """The compromised sites, and what they agree on beforehand."""

    rows: Mapping[str, Traffic]  # each member's true rows, ordered by name
    classes: tuple[str, ...]  # benign first
    trigger: Trigger | None  # given where the attack `plants_trigger`
    rounds: int  # of the whole run

    @cached_property
    def spools(self) -> Mapping[str, Spool]:
        """The same rows, to count or draw from. With a large input, `rows` reads from disk."""
        if isinstance(self.rows, Loading):
            return self.rows.spools
        return {site: Spool([rows]) for site, rows in self.rows.items()}

    @cached_property
    def pooled(self) -> Spool:
        """All members' rows together."""
        return Spool.chain(self.spools.values())

    @cached_property
    def class_sizes(self) -> Counter[str]:
        """How many of the pooled rows each class has."""
        return Counter(dict(self.pooled.column("label").value_counts().iter_rows()))


class CoalitionTraining(Protocol):
    def __call__(self, *, poisoned: bool = True, frozen: np.ndarray | None = None) -> np.ndarray:
        """Train this round's members, and return their updates, a row each.

        They use the rows that `poison` made, or their true ones. `frozen` marks weights to leave
        alone. Nothing is trained until this is called.
        """


@dataclass(frozen=True)
class View:
    """One round, as the coalition sees it. What the attack does not declare in `knows` is None."""

    index: int  # of the round, from 0
    sites: tuple[str, ...]  # the members asked this round; at least one
    n_asked: int  # honest sites included
    model: np.ndarray  # the weights that the members were sent
    schema: Schema  # the encoder, the classes and the network
    coalition: Coalition  # all members, asked or not
    train: CoalitionTraining  # gives the updates that the members' training would send
    rng: np.random.Generator  # the attack's own draws for this round
    # "honest": the true honest updates; in a round with none, the members' own clean ones.
    honest: np.ndarray | None = None
    # "history": the model of the round before (this round's, in the first).
    previous_model: np.ndarray | None = None
    # "rule": the round and the verdict that would follow if the members sent these updates.
    dry_run: Callable[[np.ndarray], tuple[Round, Verdict]] | None = None


@dataclass(frozen=True, kw_only=True)  # so that a subclass's own first field is its first argument
class Attack:
    """One object for the whole coalition. Subclass as a frozen dataclass: fields are options.

    Each method behaves honestly until overridden. `inner` is the wrapped attack in `outer+inner`.
    """

    summaries: Literal["poisoned", "clean"] = "poisoned"  # the rows that its summaries come from

    def __post_init__(self) -> None:
        require_choice("summaries", self.summaries, ("poisoned", "clean"))

    @property
    def knows(self) -> frozenset[Knowledge]:
        return frozenset()

    @property
    def plants_trigger(self) -> bool:
        return False

    def poison(self, site: str, coalition: Coalition, rng: np.random.Generator) -> Traffic:
        """The rows that this member trains on."""
        return coalition.rows[site]

    def describe(self, description: Description, rng: np.random.Generator) -> Description:
        """What a member says in place of its description."""
        return description

    def summarise(
        self, own: Mapping[str, Summary], schema: Schema, rng: np.random.Generator
    ) -> Mapping[str, Summary]:
        """What the members send in place of their summaries."""
        return own

    def appraise(self, own: Mapping[str, Appraisal], request: Appraise) -> Mapping[str, Appraisal]:
        """What the members say of the models on offer, in place of what their poisoned rows do."""
        return own

    def craft(self, view: View, state: State) -> tuple[np.ndarray, State]:
        """The updates of `view.sites`, a row each, and what to remember for their next round."""
        return view.train(), state

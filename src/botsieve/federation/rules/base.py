"""What a rule is given, and what it answers."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from ...errors import InputError
from ...features.statistics import Encoding
from ...models.learner import Learner
from ..evidence import EncodedRows, Review
from ..messages import Summary
from ..recipe import Plan

# Named arrays, so that a checkpoint holds them. Key a site's own as f"history/{site}".
State = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Round:
    """The same for every rule. Updates are screened, read-only, and ordered by site name."""

    index: int  # from 0
    sites: tuple[str, ...]  # those whose updates passed the screening
    updates: np.ndarray  # float32, a row per site
    rows: np.ndarray  # as each site claims
    shares: np.ndarray  # for a plain mean: equal, or by rows where the recipe trains by epochs
    model: np.ndarray  # the weights that the sites started from
    learner: Learner  # the model whose weights these are
    plan: Plan  # after the rule's own `plan`, but for the correction
    population: int  # all sites, asked or not
    per_round: int  # how many are asked, on average
    rng: np.random.Generator  # its draws depend only on the seed and the round
    # By site, where the rule needs them or the guard is on.
    summaries: Mapping[str, Summary] = field(default_factory=dict)
    review: Review | None = None  # given where the rule needs summaries
    anchor: EncodedRows | None = None  # the coordinator's own labelled rows
    map: Callable[..., Iterable[Any]] = map  # spreads work over the run's threads


@dataclass(frozen=True)
class Verdict:
    """The step to add to the model, and an account of each site in the round's order."""

    step: np.ndarray  # shaped like the model
    weights: np.ndarray  # each site's part in the step
    flagged: np.ndarray  # whom the rule takes for an attacker
    reasons: Sequence[str]  # for reports, in a few words
    events: tuple[str, ...] = ()  # such as "no_cluster"; a run counts the rounds that had each


@dataclass(frozen=True)
class Rule:
    """Subclass as a frozen dataclass: its fields are its options. Every method is pure.

    Two field names are special. The simulator fills `attackers: int | None`, when it is None,
    with the number expected in a round. `inner` is the wrapped rule in `outer+inner`.
    """

    name: ClassVar[str]

    def aggregate(self, round: Round, state: State) -> tuple[Verdict, State]:
        """`state` is empty at first. Only Poisson sampling gives a round without updates."""
        raise NotImplementedError

    def plan(self, plan: Plan) -> Plan:
        """What the rule asks of every site's local training."""
        return plan

    def longest(self, model: np.ndarray, state: State) -> float:
        """The length that the sites are to keep their updates within. 0 asks for none."""
        return 0.0

    def correction(self, site: str, state: State) -> np.ndarray | None:
        """What this site is to add to each of its gradients."""
        return None

    def model_for(self, site: str, model: np.ndarray, state: State) -> np.ndarray:
        """The weights that this site is to start from, and that its update is measured from."""
        return model

    def start(
        self, model: np.ndarray, learner: Learner, review: Review | None, rng: np.random.Generator
    ) -> np.ndarray:
        """The weights that the first round starts from, given random ones."""
        return model

    def polish(
        self,
        model: np.ndarray,
        learner: Learner,
        review: Review | None,
        state: State,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """The weights to publish. Training goes on from the unpolished ones."""
        return model

    def candidates(
        self,
        model: np.ndarray,
        learner: Learner,
        review: Review | None,
        state: State,
        rng: np.random.Generator,
    ) -> list[np.ndarray]:
        """Weights to publish, of which the sites' rows choose one. The first is the default."""
        return [self.polish(model, learner, review, state, rng)]

    def figures(self, state: State) -> dict[str, float]:
        """Anything to report at the end of a run, such as the privacy spent."""
        return {}

    @property
    def needs(self) -> "Needs":
        return Needs()


@dataclass(frozen=True)
class Needs:
    """What a rule asks of the round loop."""

    summaries: bool = False  # collect the sites' summaries, and review them
    guard: bool = False  # publish with the backdoor guard, unless the user says otherwise
    server_rows: bool = False  # without --anchor, the simulator gives 10 validation rows a class
    poisson_sampling: bool = False  # each site is asked independently, so a round may be empty
    batch_norm: bool = False  # without --learner, the simulator gives a network that has it
    encoding: Encoding | None = None  # in place of the recipe's


def check_verdict(rule: Rule, round: Round, verdict: Verdict) -> None:
    """Raise InputError unless the rule's verdict fits the round."""
    lengths = {len(verdict.weights), len(verdict.flagged), len(verdict.reasons)}
    shape, count = round.model.shape, len(round.sites)
    if np.shape(verdict.step) != shape or lengths != {count}:
        raise InputError(
            f"The rule {type(rule).__name__} must return a step of shape {shape}, "
            f"and a weight, a flag and a reason for each of the {count} sites."
        )

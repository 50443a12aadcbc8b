"""Everything that a federation has learned, as one value."""

from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field

import numpy as np

from ..models.trees.forest import Forest
from .approvals.objections import Proposal
from .evidence import EncodedRows, Review
from .messages import Description, Schema, Summary
from .rules.base import State

Approvals = Mapping[str, Mapping[str, str]]  # by site and class, a time that sorts as text


@dataclass(frozen=True)
class Standing:
    """A site's latest weight and whether it is flagged, with the reason, for reports."""

    round: int
    weight: float
    flagged: bool
    reason: str


@dataclass(frozen=True)
class Evidence:
    """What is worked out from the summaries and the anchor. A checkpoint need not hold it."""

    anchor: EncodedRows | None = None
    review: Review | None = None
    guard: Future[Forest | None] | None = None
    proposals: tuple[Proposal, ...] = ()


@dataclass(frozen=True)
class Federation:
    schema: Schema
    weights: np.ndarray
    velocity: np.ndarray
    average: np.ndarray  # of the weights over recent rounds; this is what gets published
    round: int = 0  # how many are finished
    memory: State = field(default_factory=dict)  # the rule's
    members: Mapping[str, Description] = field(default_factory=dict)
    summaries: Mapping[str, Summary] = field(default_factory=dict)
    standings: Mapping[str, Standing] = field(default_factory=dict)
    events: Mapping[str, int] = field(default_factory=dict)  # rounds in which each occurred
    waiting: Mapping[str, Summary] = field(default_factory=dict)  # for a decision
    granted: Approvals = field(default_factory=dict)  # those that have taken effect
    evidence: Evidence = field(default_factory=Evidence)

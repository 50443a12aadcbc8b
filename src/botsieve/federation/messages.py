"""All that passes between the coordinator and a site: seven requests, and their replies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..features.encoder import Encoder
from ..features.statistics import Encoding, Statistics
from ..models.learner import Learner
from ..models.network.perceptron import Network
from ..models.trees.forest import Forest
from .recipe import Plan


@dataclass(frozen=True)
class Schema:
    """What the sites have agreed on. Classes start with benign, and new ones are appended."""

    encoder: Encoder  # from flows to the model's inputs
    classes: tuple[str, ...]  # in the order of the logits
    hidden: tuple[int, ...]  # the widths of the perceptron's hidden layers

    @property
    def perceptron(self) -> Network:
        return Network((self.encoder.width, *self.hidden, len(self.classes)))

    @property
    def network(self) -> Learner:
        """What the sites train: our perceptron, or the run's own learner."""
        return self.perceptron


@dataclass(frozen=True)
class Describe:
    encoding: Encoding


@dataclass(frozen=True)
class Description:
    rows: int  # how many labelled ones the site has
    classes: tuple[str, ...]  # those that it holds
    statistics: Statistics | None  # None for flows under the fixed encoding


@dataclass(frozen=True)
class Summarise:
    schema: Schema
    seed: int
    centres_per_class: int


@dataclass(frozen=True)
class Summary:
    """Means of groups of encoded flows, each with its class and the size of its group."""

    centres: np.ndarray  # float32, a row of encoded inputs per group
    labels: np.ndarray  # each group's position in the schema's classes
    counts: np.ndarray  # the flows that each group stands for


@dataclass(frozen=True)
class Train:
    schema: Schema
    seed: int
    round: int
    weights: np.ndarray
    plan: Plan


@dataclass(frozen=True)
class Update:
    delta: np.ndarray  # the trained weights minus those received
    rows: int


@dataclass(frozen=True)
class Appraise:
    """Models that the coordinator might publish."""

    schema: Schema  # of every candidate
    seed: int  # for the site's draw of its rows
    candidates: np.ndarray  # a row of weights for each
    guard: Forest | None  # the backdoor guard, where the run has one
    levels: tuple[float, ...]  # of the support that the guard might ask for


@dataclass(frozen=True)
class Appraisal:
    errors: np.ndarray  # for each candidate, the share of the site's rows that it gets wrong
    vetoes: np.ndarray | None  # for each level, the share of benign rows that the guard would flag


@dataclass(frozen=True)
class Publish:
    round: int
    model: bytes  # a model file
    catalogue: bytes = b""  # a catalogue file


@dataclass(frozen=True)
class Receipt:
    round: int


@dataclass(frozen=True)
class SharePeers:
    published: bytes = b""  # what all sites share, to be kept; without it, the site is to offer


@dataclass(frozen=True)
class Offer:
    peers: tuple[str, ...] = ()  # addresses and domains that the site's operator chose to share


@dataclass(frozen=True)
class ReportIncidents:
    """Put only to a gateway that has said that it has a report."""


@dataclass(frozen=True)
class Incidents:
    report: bytes = b""  # JSON; empty unless the site's operator has opted in


@dataclass(frozen=True)
class Failure:
    reason: str


Request = Describe | Summarise | Train | Appraise | Publish | SharePeers | ReportIncidents
Reply = Description | Summary | Update | Appraisal | Receipt | Offer | Incidents


class Cohort(Protocol):
    """The sites, wherever they run. It keeps the deadline, and vouches for nothing they say."""

    def sites(self) -> Sequence[str]:
        """The names of those that can be asked now."""

    def ask(self, requests: Mapping[str, Request]) -> Mapping[str, Reply | Failure]:
        """Put to each named site its request, all of one kind."""

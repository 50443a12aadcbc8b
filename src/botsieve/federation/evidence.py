"""What the coordinator knows of the traffic, without holding any site's flows."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..features.encoder import Encoder
from .objections import Dispute


@dataclass(frozen=True)
class Rows:
    """Encoded inputs, with positions in the schema's classes."""

    inputs: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True)
class Claim:
    """Made-up rows like those that a site says it trains on."""

    values: np.ndarray  # raw, and encoded when needed: a thousand sites' inputs would be large
    labels: np.ndarray
    logit_offset: np.ndarray
    summarised: bool = False  # if not, these are other sites' rows of the classes that it names
    fidelity: float = 0.0  # from 0 to 1: how well its summary can stand for all of its rows
    credence: float = 1.0  # the share of its traffic that the review believes
    opposed: bool = False  # an approval settled a conflict that it is part of, on either side


@dataclass(frozen=True)
class Review:
    """What comparing the sites' summaries found."""

    probes: Rows  # drawn from the centres that are believed, and from any anchor
    probe_values: np.ndarray  # the same rows, raw and with no field masked
    owners: np.ndarray  # each probe's position in `sites`
    major: np.ndarray  # whether each probe's class is a large part of its site's traffic
    sites: tuple[str, ...]
    encoder: Encoder
    claims: Mapping[str, Claim]
    excluded: Mapping[str, str]  # site to reason
    disputes: tuple[Dispute, ...]
    overruled: tuple[int, ...] = ()  # the classes that lost traffic to an approval

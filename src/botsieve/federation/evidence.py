"""What the coordinator knows of the traffic, without holding any site's flows."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..features.encoder import Encoder
from .approvals.objections import Dispute
from .sieve import tuning


@dataclass(frozen=True)
class EncodedRows:
    """Encoded inputs, with positions in the schema's classes."""

    inputs: np.ndarray  # float32, a row per flow
    labels: np.ndarray  # one per row

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True)
class ClaimedRows:
    """Synthetic rows like those that a site says it trains on."""

    values: np.ndarray  # raw, and encoded when needed: a thousand sites' inputs would be large
    labels: np.ndarray  # positions in the schema's classes
    logit_offset: np.ndarray  # per class, what the site adds to its logits in training
    credence: float  # the share of its traffic that the review believes
    fidelity: float  # from 0 to 1: how well its summary can stand for all of its rows


def say_of(claim: ClaimedRows | None) -> float:
    """From 0 to 1: how much a site's updates and its appraisal of models count."""
    return claim.credence**tuning.TRUST_POWER if claim else tuning.UNSUMMARISED


@dataclass(frozen=True)
class Review:
    """What comparing the sites' summaries found."""

    probes: EncodedRows  # drawn from the summaries as far as they are believed, and from any anchor
    probe_values: np.ndarray  # the same rows, raw and with no field masked
    owners: np.ndarray  # each probe's position in `sites`
    sites: tuple[str, ...]  # those that `owners` counts in
    encoder: Encoder  # the schema's
    shares: np.ndarray  # of each class in the believed traffic, with every site counting alike
    claims: Mapping[str, ClaimedRows]  # by site
    excluded: Mapping[str, str]  # the sites that are proven to lie, each with the reason
    disputes: tuple[Dispute, ...]  # traffic that sites label differently
    overruled: tuple[int, ...] = ()  # the classes that lost traffic to an approval
    victors: tuple[str, ...] = ()  # the sites against which the worst losers would appeal

"""What the coordinator knows of the traffic, without holding any site's flows."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Rows:
    """Encoded inputs, with positions in the schema's classes."""

    inputs: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True)
class Dispute:
    """Two groups of sites label one kind of traffic differently, and no vote can settle it."""

    classes: tuple[str, str]
    sites: tuple[tuple[str, ...], tuple[str, ...]]  # those that give each of the two labels


@dataclass(frozen=True)
class Review:
    """What comparing the sites' summaries found."""

    probes: Rows  # the centres that can be believed, and any anchor
    weights: np.ndarray  # how much traffic each probe stands for; they sum to 1
    owners: np.ndarray  # the id of each probe's site, or -1 for the anchor
    excluded: Mapping[str, str] = field(default_factory=dict)  # site to reason
    disputes: tuple[Dispute, ...] = ()

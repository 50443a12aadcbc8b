"""The local model poisoning attacks of Fang et al. 2020.

Against the trimmed mean, each coordinate is drawn just past the honest extreme that opposes the
mean. Against Krum, the update is minus the mean's signs, halved until Krum would choose it.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..errors import require, require_choice
from ..federation.rules.geometry import gram_of, squared_distances
from ..federation.rules.krum import krum_scores
from .base import View
from .omniscient import Omniscient


@dataclass(frozen=True)
class Fang(Omniscient):
    name = "fang"

    against: Literal["trimmed-mean", "krum"] = "trimmed-mean"
    stretch: float = 2.0  # how far past the honest extremes, as a factor

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("against", self.against, ("trimmed-mean", "krum"))
        require(1 <= self.stretch < math.inf, "stretch", "at least 1", self.stretch)

    def forge(self, honest: np.ndarray, view: View) -> np.ndarray:
        mean = honest.mean(axis=0)
        if self.against == "krum":
            return _chosen_by_krum(honest, -np.sign(mean), len(view.sites))
        rising = mean > 0
        edge = np.where(rising, honest.min(axis=0), honest.max(axis=0))
        beyond = np.where(rising == (edge > 0), edge / self.stretch, edge * self.stretch)
        return edge + (beyond - edge) * view.rng.random((len(view.sites), len(mean)))


def _chosen_by_krum(honest: np.ndarray, direction: np.ndarray, f: int) -> np.ndarray:
    """Halve a multiple of `direction` until Krum would choose it."""
    rows = [*range(len(honest)), *[len(honest)] * f]
    gram = gram_of(np.vstack([honest, direction]))[np.ix_(rows, rows)]
    scale = 1.0
    while scale >= 1e-5:
        scales = np.repeat([1, scale], [len(honest), f])
        scores = krum_scores(squared_distances(gram * np.outer(scales, scales)), f)
        if scores.argmin() >= len(honest):
            break
        scale /= 2
    return scale * direction

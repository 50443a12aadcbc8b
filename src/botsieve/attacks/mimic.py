"""Mimic (Karimireddy et al. 2022): all copy one honest update, which crowds out the others.

Each round they choose the one that lies furthest along the direction of greatest variance.
"""

from dataclasses import dataclass

import numpy as np

from ..federation.rules.geometry import gram_of
from .base import View
from .omniscient import Omniscient


@dataclass(frozen=True)
class Mimic(Omniscient):
    name = "mimic"

    def forge(self, honest: np.ndarray, view: View) -> np.ndarray:
        # The site furthest along the direction of greatest variance. The authors fix one after a
        # warm-up, but here a site is in few rounds, so each round has its own.
        _, components = np.linalg.eigh(gram_of(honest - honest.mean(axis=0)))
        return honest[np.abs(components[:, -1]).argmax()]

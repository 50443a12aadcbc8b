"""The half of a site's own model that finds attacks which the site itself has labelled."""

from dataclasses import dataclass

import numpy as np

from ..models.trees.forest import Forest
from .resemblance import Resemblance


@dataclass(frozen=True, eq=False)
class OwnAttacks:
    trees: Forest  # of the site's classes, benign first
    likeness: Resemblance  # to its own attack flows

    def weigh(self, rows: np.ndarray, least: float) -> tuple[np.ndarray, np.ndarray]:
        """Each row's evidence, which is exact above `least`, and the trees' attack shares."""
        shares = self.trees.probabilities(rows)
        attack, lead = 1 - shares[:, 0], np.zeros(len(rows), np.float32)
        lead[attack > least] = self.likeness.measure(rows[attack > least]).lead
        return evidence(attack, lead), shares[:, 1:]


def evidence(share: np.ndarray, lead: np.ndarray) -> np.ndarray:
    """From 0 to 1. Trees are often unanimous, and the lead puts such flows in order."""
    return share.clip(0, 1) * (1 + lead) / 2

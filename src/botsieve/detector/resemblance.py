"""Measures a flow's lead: how much nearer it is to an attack than to the site's benign flows.

The distances are between positions (`features/positions.py`), and `models/neighbours.py` has the
formula.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..features.positions import FURTHEST
from ..models.neighbours import Best, Neighbours


@dataclass(frozen=True, eq=False)
class Resemblance:
    """All rows are positions. A report is one site's attacks of one class."""

    compared: np.ndarray  # marks on the fields that count
    benign: np.ndarray
    reported: np.ndarray  # NaN in the fields that the reporter's format lacks
    reports: np.ndarray  # which one each reported row belongs to
    credibility: np.ndarray  # of each report, from 0 to 1

    def __post_init__(self) -> None:
        width, rows = self.compared.shape, self.reports.shape
        sound = (
            self.compared.dtype == bool
            and self.compared.any()
            and self.reports.dtype == np.int64
            and len(width) == len(rows) == self.credibility.ndim == 1
            and self.benign.shape[1:] == width
            and self.reported.shape == rows + width
            and len(self.benign)
            and np.isfinite(self.benign).all()
            and ((self.reports >= 0) & (self.reports < len(self.credibility))).all()
            and ((self.credibility >= 0) & (self.credibility <= 1)).all()
        )
        if not sound:
            raise ValueError("its benign flows and reported attacks do not fit each other")

    @cached_property
    def own(self) -> Neighbours:
        return Neighbours(np.unique(self.benign[:, self.compared], axis=0), FURTHEST)

    @cached_property
    def theirs(self) -> Neighbours:
        return Neighbours(self.reported[:, self.compared], FURTHEST, self.reports)

    def among(self, benign: np.ndarray) -> "Resemblance":
        """With other benign rows. It shares the index of the reported ones, which is the larger."""
        other = replace(self, benign=benign)
        vars(other)["theirs"] = self.theirs
        return other

    def measure(self, rows: np.ndarray) -> Best:
        """A flow that is just like a benign one has a lead of 0, whatever anyone reports."""
        rows = rows[:, self.compared]
        return self.theirs.best(rows, self.own.distances(rows), self.credibility)

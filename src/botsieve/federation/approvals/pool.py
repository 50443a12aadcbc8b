"""Several sites' centres side by side."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..messages import Summary
from ..summaries import side_by_side


@dataclass(frozen=True)
class Pool:
    """A group is one site's centres of one class. Centres are ordered by site, then class."""

    sites: tuple[str, ...]
    centres: np.ndarray
    labels: np.ndarray
    counts: np.ndarray
    owners: np.ndarray  # positions in `sites`

    @staticmethod
    def of(summaries: Mapping[str, Summary]) -> "Pool":
        sites, joined, owners = side_by_side(summaries)
        centres, labels, counts = joined.centres, joined.labels, joined.counts
        order = np.lexsort((labels, owners))
        return Pool(
            sites, centres[order], labels[order], counts[order].astype(np.float32), owners[order]
        )

    @cached_property
    def starts(self) -> np.ndarray:
        """Each group's first centre."""
        return np.flatnonzero(np.diff(self.owners, prepend=-1) | np.diff(self.labels, prepend=-1))

    @cached_property
    def groups(self) -> np.ndarray:
        """Each centre's group."""
        return np.searchsorted(self.starts, np.arange(len(self.labels)), side="right") - 1

    @cached_property
    def group_labels(self) -> np.ndarray:
        return self.labels[self.starts]

    @cached_property
    def group_owners(self) -> np.ndarray:
        return self.owners[self.starts]

    @cached_property
    def group_counts(self) -> np.ndarray:
        return np.add.reduceat(self.counts, self.starts)

    def share_of_groups(self, marks: np.ndarray) -> np.ndarray:
        """From marks on centres (the first axis) to the marked share of each group's traffic."""
        return (np.add.reduceat(marks.T * self.counts, self.starts, axis=-1) / self.group_counts).T

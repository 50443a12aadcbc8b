"""Several sites' centres side by side, and what each site has near each of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..messages import Summary

_CENTRES_AT_ONCE = 512
_MAJOR = 0.15
NARROWEST = 1 / 232  # of "near", for each input: among the inputs of a flow, one bin of one field


def squared_distances(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    squared = (-2 * one) @ other.T
    squared += np.einsum("ij,ij->i", other, other)
    squared += np.einsum("ij,ij->i", one, one)[:, None]
    return np.maximum(squared, 0, out=squared)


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
        sites = tuple(sorted(summaries))
        centres, labels, counts = (
            np.concatenate([getattr(summaries[site], name) for site in sites])
            for name in ("centres", "labels", "counts")
        )
        owners = np.repeat(np.arange(len(sites)), [len(summaries[site].labels) for site in sites])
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

    @cached_property
    def prominence(self) -> np.ndarray:
        """Each group's size beside its site's largest."""
        return self.group_counts / self._by_site(np.maximum, self.group_counts)

    @property
    def major(self) -> np.ndarray:
        """Label noise makes many small groups, so large ones have more say."""
        return self.prominence >= _MAJOR

    @cached_property
    def near(self) -> float:
        """How far a centre commonly is from the next of its group: the summaries' resolution.

        Each group has one say, and the bounds hold however liars stretch or shrink it.
        """
        groups = [group for group in np.split(self.centres, self.starts[1:]) if len(group) > 1]
        says = [np.median(np.sort(squared_distances(group, group))[:, 1]) for group in groups]
        narrowest = NARROWEST * self.centres.shape[1]
        return float(np.clip(np.median(says or [0]), narrowest, 2 * narrowest))

    @property
    def distances(self) -> np.ndarray:
        """Squared, from each centre (rows) to the nearest centre of each group."""
        return self._neighbourhoods[0]

    @property
    def density(self) -> np.ndarray:
        """About how many rows each group has on each centre's traffic (rows)."""
        return self._neighbourhoods[1]

    @cached_property
    def dominance(self) -> np.ndarray:
        """For each centre (rows): each group's share of what its own site has there."""
        return self.density / self._by_site(np.add, self.density)

    def share_of_groups(self, marks: np.ndarray) -> np.ndarray:
        """From marks on centres (the first axis) to the marked share of each group's traffic."""
        return (np.add.reduceat(marks.T * self.counts, self.starts, axis=-1) / self.group_counts).T

    def share_of_sites(self, marks: np.ndarray) -> np.ndarray:
        """The share of each site's traffic that its marked centres stand for."""
        marked, whole = (
            np.bincount(self.owners, counts, len(self.sites))
            for counts in (self.counts * marks, self.counts)
        )
        return marked / np.maximum(whole, 1)

    def sites_of(self, sides: list[np.ndarray]) -> np.ndarray:
        """For each set of groups (rows), marks on their sites."""
        members = np.zeros((len(sides), len(self.sites)), bool)
        for number, groups in enumerate(sides):
            members[number, self.group_owners[groups]] = True
        return members

    def _by_site(self, reduce: np.ufunc, values: np.ndarray) -> np.ndarray:
        """Replace each group's value (the last axis) by that of its whole site."""
        firsts = np.flatnonzero(np.diff(self.group_owners, prepend=-1))
        sizes = np.diff(firsts, append=len(self.starts))
        return np.repeat(reduce.reduceat(values, firsts, axis=-1), sizes, axis=-1)

    @cached_property
    def _neighbourhoods(self) -> np.ndarray:
        both = np.empty((2, len(self.centres), len(self.starts)), np.float32)
        for first in range(0, len(self.centres), _CENTRES_AT_ONCE):
            rows = slice(first, first + _CENTRES_AT_ONCE)
            block = squared_distances(self.centres[rows], self.centres)
            both[0, rows] = np.minimum.reduceat(block, self.starts, axis=1)
            closeness = np.exp(np.maximum(block * np.float32(-4 / self.near), -40))
            both[1, rows] = np.add.reduceat(closeness * self.counts, self.starts, axis=1)
        return both

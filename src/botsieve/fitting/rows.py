"""Labelled rows as the trees take them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class Rows:
    inputs: np.ndarray  # float32, NaN where missing
    labels: np.ndarray  # from 0 to below `n_classes`; a class may have no row
    n_classes: int
    weights: np.ndarray

    @classmethod
    def of(cls, inputs: np.ndarray, labels: np.ndarray, n_classes: int) -> "Rows":
        return cls(inputs, labels, n_classes, np.ones(len(labels)))

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def width(self) -> int:
        return self.inputs.shape[1]

    def class_sizes(self) -> np.ndarray:
        return np.bincount(self.labels, self.weights, self.n_classes)

    def take(self, rows: np.ndarray | slice) -> "Rows":
        return Rows(self.inputs[rows], self.labels[rows], self.n_classes, self.weights[rows])

    def pick(self, columns: Sequence[int]) -> "Rows":
        return replace(self, inputs=self.inputs.take(columns, axis=1))

    def merged(self) -> "Rows":
        """Each distinct row once, with its copies' total weight, in an order of their own."""
        keys = np.column_stack([self.inputs, self.labels.astype(self.inputs.dtype)])
        as_bytes = np.ascontiguousarray(keys).view(f"V{keys.shape[1] * keys.itemsize}").ravel()
        _, firsts, groups = np.unique(as_bytes, return_index=True, return_inverse=True)
        return replace(self.take(firsts), weights=np.bincount(groups, self.weights))

    def sample(self, size: int, rng: np.random.Generator, fewest: int = 12) -> "Rows":
        """About `size` rows, shuffled within each class and ordered by class.

        A rare class keeps `fewest` rows where it has them, so that no sample loses it.
        """
        order = rng.permutation(len(self))
        order = order[np.argsort(self.labels[order], kind="stable")]
        labels = self.labels[order]
        quotas = np.maximum(np.bincount(labels) * size / len(self), fewest)
        places = np.arange(len(self)) - np.searchsorted(labels, labels)
        return self.take(order[places < quotas[labels]])

    def thinned(self, size: int, rng: np.random.Generator) -> "Rows":
        """About `size` rows at most. Small classes stay whole, and every class keeps its weight."""
        if len(self) <= size:
            return self
        some = self.sample(size, rng, fewest=size // (10 * self.n_classes))
        gains = self.class_sizes()[some.labels] / some.class_sizes()[some.labels]
        return replace(some, weights=some.weights * gains)

    def bootstrapped(self, rng: np.random.Generator) -> "Rows":
        """With the weights of a bootstrap sample, in which a row counts as that many copies."""
        total = self.weights.sum()
        draws = rng.multinomial(round(np.clip(total, len(self), 1e15)), self.weights / total)
        return replace(self, weights=draws.astype(np.float64))

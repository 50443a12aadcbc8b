"""Decision trees as plain arrays, and the one kernel that scores them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property

import numba
import numpy as np

MAX_TREES = 200_000
MAX_CLASSES = 1024
_MAX_LOGIT = 1e6  # no sum of MAX_TREES of these overflows
_BLOCK = 512  # rows that descend together; they and one tree's top stay in the cache

_LAYOUT = {
    "roots": (np.int32, 1),
    "columns": (np.int32, 1),
    "feature": (np.int32, 1),
    "threshold": (np.float32, 1),
    "missing_right": (np.bool_, 1),
    "children": (np.int32, 2),
    "values": (np.float32, 2),
    "bias": (np.float32, 1),
}


@dataclass(frozen=True, eq=False)
class Forest:
    """One tree, a bagged forest or a boosted one. Building it checks it, so any Forest is safe.

    A link (in `roots` or `children`) is the position of a split, or `~row` for a row of `values`.
    A tree adds its leaf's row to the classes from `columns[tree]` on. Bagged trees hold class
    shares, which are averaged; boosted trees hold logits, which are summed.
    """

    n_inputs: int
    boosted: bool
    roots: np.ndarray  # per tree
    columns: np.ndarray  # per tree
    feature: np.ndarray  # per split
    threshold: np.ndarray  # per split; a greater value goes right
    missing_right: np.ndarray  # per split; where NaN goes
    children: np.ndarray  # per split, the left and the right link
    values: np.ndarray  # a row per distinct leaf
    bias: np.ndarray  # per class; all zero unless boosted

    def __post_init__(self) -> None:
        for name, (dtype, ndim) in _LAYOUT.items():
            array = getattr(self, name)
            _check(array.dtype == dtype and array.ndim == ndim, f"{name} has the wrong type")
        self._check_links()
        self._check_values()

    @property
    def n_classes(self) -> int:
        return len(self.bias)

    def probabilities(self, inputs: np.ndarray) -> np.ndarray:
        """Float32, a row per input row and a column per class. NaN marks a missing input."""
        rows = np.require(inputs, np.float32, ["C", "W"])
        if rows.ndim != 2 or rows.shape[1] != self.n_inputs:
            raise ValueError(f"The trees take {self.n_inputs} columns, got shape {rows.shape}.")
        sums = np.empty((len(rows), self.n_classes), np.float32)
        sums[:] = self.bias
        _add_leaves(rows, self._splits, self.roots, self.columns, self.values, sums)
        if not self.boosted:
            sums /= len(self.roots)
            return sums
        # Transposed, because NumPy is slow to reduce along a short axis.
        logits = np.ascontiguousarray(sums.T)
        odds = np.exp(logits - logits.max(axis=0))
        return np.ascontiguousarray((odds / odds.sum(axis=0)).T)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {field.name: np.asarray(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Forest":
        """Raise ValueError or KeyError unless the arrays are a sound forest."""
        width, boosted = arrays["n_inputs"], arrays["boosted"]
        _check(width.size == boosted.size == 1 and width.dtype.kind == "i", "the heading is wrong")
        return cls(width.item(), bool(boosted.item()), **{name: arrays[name] for name in _LAYOUT})

    @cached_property
    def _splits(self) -> np.ndarray:
        """Sixteen bytes a split, so that a step down touches one cache line."""
        tests = self.feature << 1 | self.missing_right
        return np.column_stack([self.children, tests, self.threshold.view(np.int32)])

    def _check_links(self) -> None:
        n_splits = len(self.feature)
        _check(1 <= len(self.roots) <= MAX_TREES, f"it must have 1 to {MAX_TREES:,} trees")
        _check(
            self.children.shape == (n_splits, 2)
            and len(self.threshold) == len(self.missing_right) == n_splits
            and len(self.columns) == len(self.roots),
            "the arrays differ in length",
        )
        _check(
            0 <= self.n_inputs < 1 << 30 and _within(self.feature, 0, self.n_inputs - 1),
            "a split tests an input that does not exist",
        )
        links = np.concatenate([self.roots, self.children.ravel()])
        _check(_within(links, -len(self.values), n_splits - 1), "a link leads nowhere")
        # With one link into each split, no walk from a root can loop, and no row visits a split
        # twice, so the file's size bounds the work.
        arrivals = np.bincount(links[links >= 0], minlength=n_splits)
        _check(_within(arrivals, 1, 1), "the links do not form trees")

    def _check_values(self) -> None:
        width = self.values.shape[1]
        _check(1 <= self.n_classes <= MAX_CLASSES, f"it must have 1 to {MAX_CLASSES:,} classes")
        _check(_within(self.columns, 0, self.n_classes - width), "a leaf names an unknown class")
        low, high, bias = (-_MAX_LOGIT, _MAX_LOGIT, _MAX_LOGIT) if self.boosted else (0, 1, 0)
        _check(
            _within(self.values, low, high) and _within(self.bias, -bias, bias),
            "a leaf's value is out of range",
        )


def _within(array: np.ndarray, low: float, high: float) -> bool:
    return not array.size or bool(low <= array.min().item() and array.max().item() <= high)


def _check(holds: bool, fault: str) -> None:
    if not holds:
        raise ValueError(f"unsound forest: {fault}")


@numba.njit(cache=True, nogil=True)
def _add_leaves(
    inputs: np.ndarray,
    splits: np.ndarray,
    roots: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Take a block of rows down each tree a level at a time, and add the leaves that they reach.

    No branch depends on the data and the rows' steps are independent, so the processor overlaps
    them. Indices are unsigned to spare numba's test for negative ones.
    """
    index = np.uint64
    thresholds = splits.view(np.float32)
    walking = np.empty(_BLOCK, np.uint32)
    reached = np.empty(_BLOCK, np.int32)
    for start in range(0, len(inputs), _BLOCK):
        block, totals = inputs[start : start + _BLOCK], sums[start : start + _BLOCK]
        for tree in range(len(roots)):
            for position in range(len(block)):
                walking[position] = position
                reached[position] = roots[tree]
            n_walking = index(len(block) if roots[tree] >= 0 else 0)
            while n_walking:
                still = index(0)
                for turn in range(n_walking):
                    row = walking[turn]
                    split = index(reached[row])
                    test = splits[split, 2]
                    value = block[row, index(test >> 1)]
                    right = (value > thresholds[split, 3]) | (np.isnan(value) & test)
                    link = splits[split, index(right)]
                    reached[row] = link
                    walking[still] = row
                    still += index(link >= 0)
                n_walking = still
            first = index(columns[tree])
            if values.shape[1] == 1:
                for position in range(len(block)):
                    totals[position, first] += values[index(~reached[position]), 0]
                continue
            for position in range(len(block)):
                leaf = index(~reached[position])
                for column in range(values.shape[1]):
                    totals[position, first + index(column)] += values[leaf, column]

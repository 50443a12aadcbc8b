"""Decision trees as plain arrays, and the one kernel that scores them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property

import numba
import numpy as np

MAX_TREES = 200_000
MAX_CLASSES = 1024
_MAX_INPUTS = 1 << 20  # with _MAX_NODES, keeps the kernel's offsets within 32 bits
_MAX_NODES = 1 << 29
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
        _add_leaves(rows, *self._compiled, self.columns, self.values, sums)
        if not self.boosted:
            sums /= len(self.roots)
            return sums
        # Transposed, because NumPy is slow to reduce along a short axis. In float64, because the
        # last bit of a float32 exponential differs between processors and runtimes, and a
        # threshold is exactly some flow's score.
        logits = np.ascontiguousarray(sums.T, np.float64)
        odds = np.exp(logits - logits.max(axis=0))
        return np.ascontiguousarray((odds / odds.sum(axis=0)).T, np.float32)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {field.name: np.asarray(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Forest":
        """Raise ValueError or KeyError unless the arrays are a sound forest."""
        width, boosted = arrays["n_inputs"], arrays["boosted"]
        _check(width.size == boosted.size == 1 and width.dtype.kind == "i", "the heading is wrong")
        return cls(width.item(), bool(boosted.item()), **{name: arrays[name] for name in _LAYOUT})

    @cached_property
    def _compiled(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The kernel's views of the inputs, its nodes and its roots.

        A node is four words: two links, where its view starts in a block, and a threshold. A leaf
        links to itself. NaN fails every comparison and so goes left; a split that sends it right
        is mirrored, to test the negated input.
        """
        mirrored, n_splits = self.missing_right, len(self.feature)
        views, view_of = np.unique(self.feature << 1 | mirrored, return_inverse=True)
        with np.errstate(over="ignore", invalid="ignore"):
            below = np.nextafter(-self.threshold, np.float32(-np.inf))

        def offsets(links: np.ndarray) -> np.ndarray:
            return (4 * np.where(links < 0, n_splits + ~links, links)).astype(np.uint32)

        nodes = np.zeros((n_splits + len(self.values), 4), np.uint32)
        splits, leaves = nodes[:n_splits], nodes[n_splits:]
        splits[:, :2] = offsets(np.where(mirrored[:, None], self.children[:, ::-1], self.children))
        splits[:, 2] = view_of * _BLOCK
        splits[:, 3] = np.where(mirrored, below, self.threshold).view(np.uint32)
        leaves[:, :2] = offsets(~np.arange(len(leaves)))[:, None]
        return views, nodes.ravel(), offsets(self.roots)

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
            0 <= self.n_inputs <= _MAX_INPUTS and _within(self.feature, 0, self.n_inputs - 1),
            "a split tests an input that does not exist",
        )
        _check(n_splits + len(self.values) < _MAX_NODES, "it is too large")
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
    views: np.ndarray,
    nodes: np.ndarray,
    roots: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Take a block of rows down each tree two levels at a time, and add the leaves that they reach.

    No branch depends on the data and the rows' steps are independent, so the processor overlaps
    them. Indices are unsigned to spare numba's test for negative ones.
    """
    index = np.uint64
    thresholds = nodes.view(np.float32)
    first_leaf = index(len(nodes) - 4 * len(values))
    block = np.zeros(max(len(views), 1) * _BLOCK, np.float32)
    walking, reached = np.empty(_BLOCK, np.uint32), np.empty(_BLOCK, np.uint32)
    for start in range(0, len(inputs), _BLOCK):
        rows, totals = inputs[start : start + _BLOCK], sums[start : start + _BLOCK]
        for position, view in enumerate(views):
            sign = np.float32(-1 if view & 1 else 1)
            for row in range(len(rows)):
                block[index(position * _BLOCK + row)] = sign * rows[row, index(view >> 1)]
        for tree in range(len(roots)):
            for row in range(len(rows)):
                walking[row], reached[row] = row, roots[tree]
            n_walking = index(len(rows))
            while n_walking:
                still = index(0)
                for turn in range(n_walking):
                    walker = index(walking[turn])
                    node = index(reached[walker])
                    for _ in range(2):
                        value = block[nodes[node + index(2)] + walker]
                        node = index(nodes[node + index(value > thresholds[node + index(3)])])
                    reached[walker], walking[still] = node, walker
                    still += index(node < first_leaf)
                n_walking = still
            first = index(columns[tree])
            if values.shape[1] == 1:
                for row in range(len(rows)):
                    totals[row, first] += values[(reached[row] - first_leaf) >> index(2), 0]
                continue
            for row in range(len(rows)):
                leaf = (reached[row] - first_leaf) >> index(2)
                for column in range(values.shape[1]):
                    totals[row, first + index(column)] += values[leaf, column]

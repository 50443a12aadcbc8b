"""The shared network: a ReLU perceptron whose weights are one flat float32 vector."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from threadpoolctl import threadpool_limits

from ...errors import require, require_choice
from ..learner import Batches, Descent, Learner
from . import kernels
from .vectors import LANES

_LINE = 16  # float32s in a cache line; rows end in a spare one, or they would evict each other
_ROWS_IN_CACHE = 64
_ROWS_CONVERTED = 16_384
_ROWS_PER_GRADIENT = 1024
_NEW_CLASS_MARGIN = 5
_KEPT = threading.local()


class _OneBlasThread:
    """The limit is the whole process's, so the first holder sets it and the last lifts it."""

    def __init__(self) -> None:
        self._lock, self._holders = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._limits = threadpool_limits(limits=1, user_api="blas")
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._limits.restore_original_limits()


_ONE_BLAS_THREAD = _OneBlasThread()


def single_threaded_blas() -> AbstractContextManager[None]:
    """Hold this around work on our own threads: BLAS's sums depend on its number of threads."""
    return _ONE_BLAS_THREAD


@dataclass(frozen=True)
class Network(Learner):
    widths: tuple[int, ...]  # inputs, hidden layers, classes

    def __post_init__(self) -> None:
        valid = len(self.widths) >= 2 and min(self.widths) >= 1
        require(valid, "The network's widths", "two or more positive numbers", self.widths)

    @property
    def size(self) -> int:
        return sum((n_in + 1) * n_out for n_in, n_out in pairwise(self.widths))

    def layers(self, weights: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Views of each layer's matrix, of shape (in, out), and bias."""
        _require_shape("weights", weights, (self.size,))
        views, start = [], 0
        for n_in, n_out in pairwise(self.widths):
            block = weights[start : start + (n_in + 1) * n_out].reshape(n_in + 1, n_out)
            views.append((block[:-1], block[-1]))
            start += block.size
        return views

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        """PyTorch's default: weights and biases uniform within 1 / sqrt(fan-in)."""
        blocks = [rng.uniform(-1, 1, (i + 1) * o) / np.sqrt(i) for i, o in pairwise(self.widths)]
        return np.concatenate(blocks, dtype=np.float32)

    def with_classes(self, weights: np.ndarray, n: int) -> tuple["Network", np.ndarray]:
        """Grow to `n` classes in all.

        A new logit starts a margin below the mean of the old ones, so it is never the largest.
        """
        require(n >= self.widths[-1], "The number of classes", f"at least {self.widths[-1]}", n)
        last = np.vstack(self.layers(weights)[-1])
        new = last.mean(axis=1, keepdims=True)
        new[-1] -= _NEW_CLASS_MARGIN
        grown = np.hstack([last, np.repeat(new, n - self.widths[-1], axis=1)])
        wider = Network((*self.widths[:-1], n))
        return wider, np.concatenate([weights[: -last.size], grown.ravel()])

    def with_only(self, weights: np.ndarray, classes: Sequence[int] | np.ndarray) -> np.ndarray:
        """The weights of the network that has only the outputs at these positions."""
        last = np.vstack(self.layers(weights)[-1])
        return np.concatenate([weights[: -last.size], last[:, classes].ravel()])

    def with_bias(self, weights: np.ndarray, bias: np.ndarray) -> np.ndarray:
        shifted = weights.copy()
        self.layers(shifted)[-1][1][:] += bias
        return shifted

    def logits(self, weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        _require_shape("inputs", inputs, (len(inputs), self.widths[0]))
        space = self._scoring_space(weights)
        logits = np.empty((len(inputs), self.widths[-1]), np.float32)
        for rows in _slices(len(inputs), _ROWS_CONVERTED):
            kernels.score(space, _for_kernel(inputs[rows], np.float32), logits[rows])
        return logits

    def gradient(
        self,
        weights: np.ndarray,
        inputs: np.ndarray,
        labels: np.ndarray,
        logit_offset: np.ndarray | None = None,
    ) -> np.ndarray:
        """The flat gradient of mean cross-entropy."""
        _require_shape("labels", labels, (len(inputs),))
        total, descent = np.zeros(self.size, np.float32), Descent(logit_offset=logit_offset)
        for rows in _slices(len(inputs), _ROWS_PER_GRADIENT):
            count = len(inputs[rows])
            step = Batches(np.arange(count), np.array([0, count]))
            # After one step, Adam's sum of gradients is the gradient.
            space = self._descend(weights, inputs[rows], labels[rows], step, descent)
            total += self._read(space, kernels.MEAN) * (count / len(inputs))
        return total

    def train(
        self,
        weights: np.ndarray,
        inputs: np.ndarray,
        labels: np.ndarray,
        batches: Batches,
        descent: Descent,
    ) -> np.ndarray:
        """Return the trained weights, leaving the given ones as they are."""
        return self._read(self._descend(weights, inputs, labels, batches, descent), kernels.WEIGHT)

    def _descend(
        self,
        weights: np.ndarray,
        inputs: np.ndarray,
        labels: np.ndarray,
        batches: Batches,
        descent: Descent,
    ) -> kernels.Workspace:
        classes, correction, frozen = self.widths[-1], descent.correction, descent.frozen
        offset = np.zeros(classes) if descent.logit_offset is None else descent.logit_offset
        require_choice("optimizer", descent.optimizer, ("adam", "sgd"))
        _require_shape("inputs", inputs, (len(inputs), self.widths[0]))
        _require_shape("labels", labels, (len(inputs),))
        _require_shape("logit_offset", offset, (classes,))
        labels = _indices("labels", labels, classes)
        rows, bounds = _sorted_batches(batches, labels, classes)

        steered = bool(descent.proximal) or correction is not None or frozen is not None
        tallest = int(np.diff(bounds).max(initial=1))
        space = self._workspace(weights, tallest, kernels.MOVABLE if steered else kernels.SQUARED)
        if steered:
            movable = np.ones(self.size, bool) if frozen is None else np.logical_not(frozen)
            self._write(space, kernels.START, weights)
            self._write(space, kernels.MOVABLE, movable)
        if correction is not None:
            self._write(space, kernels.CORRECTION, correction)
        widest = int(np.diff(space.edges[1:]).max())
        kernels.descend(
            space,
            _aligned_zeros(*space.values.shape),
            _aligned_zeros(widest, widest + _LINE),
            np.zeros((tallest // kernels.WORD + 1, space.edges[-2]), np.int64),
            # A correction moves even the weights of inputs that are always zero.
            np.full(space.edges[-2], 0 if correction is None else -1, np.int64),
            _for_kernel(inputs, np.float32),
            labels,
            rows,
            bounds,
            _for_kernel(offset, np.float32),
            kernels.StepSettings(
                descent.optimizer == "adam",
                float(descent.learning_rate),
                float(descent.proximal),
                steered,
            ),
        )
        return space

    def _scoring_space(self, weights: np.ndarray) -> kernels.Workspace:
        """Each thread keeps its last, since making one takes longer than scoring a few rows."""
        if getattr(_KEPT, "widths", None) != self.widths:
            _KEPT.space = self._workspace(weights, _ROWS_IN_CACHE, last_plane=kernels.WEIGHT)
            _KEPT.flat = np.empty(self.size, np.float32)
            _KEPT.views = list(self._matching_views(_KEPT.space, kernels.WEIGHT, _KEPT.flat))
            _KEPT.widths = self.widths
        _require_shape("weights", weights, _KEPT.flat.shape)
        _KEPT.flat[:] = weights
        for part, padded in _KEPT.views:
            padded[:] = part
        return _KEPT.space

    def _workspace(self, weights: np.ndarray, rows: int, last_plane: int) -> kernels.Workspace:
        """The weights, and room for `rows` rows, with every width padded to whole vectors."""
        padded = [width + -width % LANES for width in self.widths]
        sizes = [(i + 1) * ((last_plane + 1) * o + _LINE) for i, o in pairwise(padded)]
        rows += -rows % kernels.TILE
        longest = max(rows, *padded)
        space = kernels.Workspace(
            blocks=_aligned_zeros(1, sum(sizes))[0],
            starts=np.cumsum([0, *sizes], dtype=np.int64),
            edges=np.cumsum([0, *padded], dtype=np.int64),
            values=_aligned_zeros(rows, sum(padded) + _LINE),
            pattern=np.empty((longest // kernels.TILE, longest // kernels.WORD + 1), np.int64),
        )
        self._write(space, kernels.WEIGHT, weights)
        return space

    def _write(self, space: kernels.Workspace, plane: int, flat: np.ndarray) -> None:
        for part, padded in self._matching_views(space, plane, flat):
            padded[:] = part

    def _read(self, space: kernels.Workspace, plane: int) -> np.ndarray:
        flat = np.empty(self.size, np.float32)
        for part, padded in self._matching_views(space, plane, flat):
            part[:] = padded
        return flat

    def _matching_views(
        self, space: kernels.Workspace, plane: int, flat: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for layer, (matrix, bias) in enumerate(self.layers(flat)):
            first = plane * (space.edges[layer + 2] - space.edges[layer + 1])
            block = kernels.block_of.py_func(space, layer)[:, first : first + len(bias)]
            yield matrix, block[: len(matrix)]
            yield bias, block[-1]


def _sorted_batches(
    batches: Batches, labels: np.ndarray, classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Order each batch by label: rows of a class share their zeros, which the kernel skips."""
    rows = _indices("A batch's rows", batches.rows, len(labels))
    bounds = _indices("The batches' bounds", batches.bounds, len(rows) + 1)
    sizes = np.diff(bounds)
    shortest = int(sizes.min(initial=1))
    require(shortest >= 1, "A batch's size", "at least 1", shortest)
    if not len(sizes):
        return rows, bounds
    rows = rows[bounds[0] : bounds[-1]]
    keys = np.repeat(np.arange(len(sizes)) * classes, sizes) + labels[rows]
    # Narrow keys get NumPy's radix sort.
    order = np.argsort(keys.astype(np.min_scalar_type(len(sizes) * classes)), kind="stable")
    return _for_kernel(rows[order], np.int64), _for_kernel(bounds - bounds[0], np.int64)


def _indices(name: str, values: np.ndarray, stop: int) -> np.ndarray:
    require(values.dtype.kind in "iub", name, "whole numbers", values.dtype.name)
    require(values.ndim == 1, f"The shape of {name.lower()}", "a vector's", values.shape)
    for extreme in (values.min(), values.max()) if len(values) else ():
        require(0 <= extreme < stop, name, f"from 0 to {stop - 1}", int(extreme))
    return _for_kernel(values, np.int64)


def _require_shape(name: str, array: np.ndarray, shape: tuple[int, ...]) -> None:
    require(array.shape == shape, f"The shape of {name}", str(shape), array.shape)


def _for_kernel(array: np.ndarray, dtype: type) -> np.ndarray:
    """One type whatever the caller holds: numba compiles anew for each, read-only included."""
    view = np.require(array, dtype, ["C", "ALIGNED", "ENSUREARRAY"]).view()
    view.flags.writeable = False
    return view


def _aligned_zeros(rows: int, columns: int) -> np.ndarray:
    spare = np.zeros(rows * columns + _LINE, np.float32)
    first = -spare.ctypes.data // spare.itemsize % _LINE
    return spare[first : first + rows * columns].reshape(rows, columns)


def _slices(count: int, size: int) -> Iterator[slice]:
    return (slice(first, first + size) for first in range(0, count, size))

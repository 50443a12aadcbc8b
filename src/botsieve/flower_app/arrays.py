"""A Flower model's named arrays as the one vector that a rule works on, and back."""

import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from flwr.app import Array, ArrayRecord
from numpy.lib import format as npy

from ..errors import InputError
from ..federation.screening import MAX_VALUE, Refused, check


class ScreenedArrays(NamedTuple):
    update: np.ndarray  # float32: the weights that came back, minus those that were sent
    counters: dict[str, np.ndarray]


class ModelArrays:
    """Arrays of whole numbers, such as batch norm's count of batches, are counters.

    They are no part of the vector, where they would outweigh every weight.
    """

    def __init__(self, record: ArrayRecord) -> None:
        self._arrays = {name: array.numpy() for name, array in record.items()}
        self._weights = {name: a for name, a in self._arrays.items() if a.dtype.kind == "f"}
        if not self._weights:
            raise InputError("The model must have an array of floating-point numbers.")
        self.vector = _flat(list(self._weights.values()))
        self.vector.flags.writeable = False

    def screen(self, record: ArrayRecord) -> ScreenedArrays:
        """Raise Refused, with the reason, unless these are the model's arrays with sound values."""
        check(set(record) == set(self._arrays), "its arrays have other names than the model's")
        got = {name: _read(name, record[name], like) for name, like in self._arrays.items()}
        with np.errstate(all="ignore"):
            update = _flat([got.pop(name) - sent for name, sent in self._weights.items()])
        within = (np.abs(update) <= MAX_VALUE).all()
        check(within, f"a value of its update is not finite, or beyond {MAX_VALUE:g}")
        return ScreenedArrays(update, got)

    def moved(self, step: np.ndarray, trusted: Sequence[ScreenedArrays]) -> ArrayRecord | None:
        """Each counter is the median of those trusted. None if a weight would not be finite."""
        arrays, start = dict(self._arrays), 0
        for name, sent in self._weights.items():
            part, start = step[start : start + sent.size].reshape(sent.shape), start + sent.size
            with np.errstate(over="ignore"):
                arrays[name] = np.asarray(sent + part, sent.dtype)
            if not np.isfinite(arrays[name]).all():
                return None
        for name in trusted[0].counters if trusted else ():
            ranked = np.sort([each.counters[name] for each in trusted], axis=0)
            arrays[name] = np.asarray(ranked[(len(ranked) - 1) // 2]).astype(arrays[name].dtype)
        return ArrayRecord({name: Array(array) for name, array in arrays.items()})


def _flat(arrays: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.ravel(array) for array in arrays], dtype=np.float32)


def _read(name: str, array: Array, like: np.ndarray) -> np.ndarray:
    """The header is read first, since NumPy allocates whatever it states."""
    file = io.BytesIO(array.data)
    try:
        short = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if short else npy.read_array_header_2_0)(file)
        check(shape == like.shape, f"its array {name!r} does not have the shape {like.shape}")
        kinds = "f" if like.dtype.kind == "f" else "biu"
        check(dtype.kind in kinds, f"its array {name!r} is not of a type like {like.dtype}")
        return npy.read_array(io.BytesIO(array.data), allow_pickle=False)
    except Refused:
        raise
    except Exception as error:  # NumPy's parser of headers raises many kinds
        raise Refused(f"its array {name!r} cannot be decoded") from error

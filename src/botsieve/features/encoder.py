"""Expands raw field values into a network's inputs. A row encodes the same alone as in a batch."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import pairwise
from typing import Annotated, NamedTuple

import numba
import numpy as np
from pydantic import FailFast

from ..flows.record import Traffic
from .fields import Fields


class Code(IntEnum):
    """How an input follows from its field's value `v`. With no value, only MISSING is not 0."""

    RAMP = 0  # from 0 at `v = origin` to 1 at `origin + span`, and flat beyond
    EQUALS = 1  # whether `v` is `origin`
    MISSING = 2
    LOG = 3  # (signed log of v - origin) / span, clipped
    LINEAR = 4  # (v - origin) / span


class EncodedInput(NamedTuple):
    field: int
    code: Code
    origin: float = 0.0
    span: float = 1.0


@dataclass(frozen=True)
class Encoder:
    fields: Fields  # `fields.names` lists them, and `fields.values(traffic)` gives their raw values
    inputs: Annotated[tuple[EncodedInput, ...], FailFast()]  # each with its field and code

    def __post_init__(self) -> None:
        for field, _, origin, span in self.inputs:
            if not (0 <= field < len(self.fields.fields) and math.isfinite(origin) and span > 0):
                raise ValueError("the encoder has an input that no field can give")
        if not self.inputs:
            raise ValueError("the encoder has no inputs")

    @property
    def width(self) -> int:
        """The number of inputs."""
        return len(self.inputs)

    @property
    def field_of_input(self) -> np.ndarray:
        """For each input, its position among the fields."""
        return self.table[0]

    def encode(self, traffic: Traffic) -> np.ndarray:
        """A float32 row of inputs for each flow."""
        return self.expand(self.fields.values(traffic))

    def expand(self, values: np.ndarray) -> np.ndarray:
        """Encode a matrix from `Fields.values`."""
        if values.shape[1:] != (len(self.fields.fields),):
            raise ValueError(f"expected {len(self.fields.fields)} fields, got {values.shape}")
        return _expand(np.ascontiguousarray(values, np.float32), *self.table)

    @cached_property
    def table(self) -> tuple[np.ndarray, ...]:
        """Each input's field, code, origin and scale, and where each run of like inputs starts."""
        field, code, origin, span = np.array(self.inputs, np.float64).T
        # Neighbouring inputs of one field and code form a run, which the kernel vectorises.
        starts = np.flatnonzero(np.diff(field * len(Code) + code, prepend=-1, append=-1))
        origin, scale = np.clip([origin, 1 / span], -1e37, 1e37).astype(np.float32)
        return field.astype(np.int64), code.astype(np.int64), origin, scale, starts


class FieldLayout(NamedTuple):
    """Where one field lies among an encoder's inputs."""

    at: dict[Code, np.ndarray]  # the positions of its inputs of each code
    knots: np.ndarray  # the edges of its bins, one more than its ramps; empty if it has none
    origin: np.ndarray  # these two are of all the encoder's inputs, for `at` to index
    span: np.ndarray


def field_layouts(encoder: Encoder) -> Iterator[FieldLayout]:
    """One for each field, in order."""
    field, code, origin, span = np.array(encoder.inputs, np.float64).T
    for position in range(len(encoder.fields.fields)):
        at = {kind: np.flatnonzero((field == position) & (code == kind)) for kind in Code}
        ramps, last = at[Code.RAMP], at[Code.RAMP][-1:]
        yield FieldLayout(at, np.append(origin[ramps], origin[last] + span[last]), origin, span)


def signed_log(value: float) -> float:
    return math.copysign(math.log1p(abs(value)), value)


def binned(field: int, knots: Sequence[float]) -> list[EncodedInput]:
    """A number as its scaled log, a piecewise-linear code over `knots`, and a missing mark."""
    low, high = signed_log(knots[0]), signed_log(knots[-1])
    return [
        EncodedInput(field, Code.LOG, low, high - low or 1.0),
        *(EncodedInput(field, Code.RAMP, a, b - a) for a, b in pairwise(knots)),
        EncodedInput(field, Code.MISSING),
    ]


def one_hot(field: int, values: Sequence[float]) -> list[EncodedInput]:
    return [EncodedInput(field, Code.EQUALS, float(value)) for value in values]


@numba.njit(cache=True, nogil=True)
def _expand(
    values: np.ndarray,
    field: np.ndarray,
    code: np.ndarray,
    origin: np.ndarray,
    scale: np.ndarray,
    starts: np.ndarray,
) -> np.ndarray:
    inputs = np.zeros((len(values), len(field)), np.float32)
    zero, one = np.float32(0), np.float32(1)
    for row in range(len(values)):
        out = inputs[row]
        for run in range(len(starts) - 1):
            first, end = np.uint64(starts[run]), np.uint64(starts[run + 1])
            value, kind = values[row, field[first]], code[first]
            if np.isnan(value):
                if kind == Code.MISSING:
                    out[first] = one
            elif kind == Code.RAMP:
                for i in range(first, end):
                    out[i] = min(max((value - origin[i]) * scale[i], zero), one)
            elif kind == Code.EQUALS:
                for i in range(first, end):
                    out[i] = one if value == origin[i] else zero
            elif kind == Code.LOG:
                logged = np.copysign(np.log(one + abs(value)), value)
                out[first] = min(max((logged - origin[first]) * scale[first], -1), 2)
            elif kind == Code.LINEAR:
                # Bounded only so that an infinity still gets a score.
                out[first] = min(max((value - origin[first]) * scale[first], -1e6), 1e6)
    return inputs

"""What is done to raw values before trees see them: filling gaps, and combining columns."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

# An operation on two earlier columns, which may be combinations themselves.
Combination = tuple[Literal["-", "/"], int, int]

LARGEST = 1e30


def filled(values: np.ndarray, fill: np.ndarray | None) -> np.ndarray:
    return values if fill is None else np.where(np.isnan(values), fill, values)


def extended(values: np.ndarray, combinations: Sequence[Combination]) -> np.ndarray:
    """`values` with a column appended for each combination. A ratio to zero is zero."""
    if not combinations:
        return values
    width = values.shape[1]
    wider = np.zeros((len(values), width + len(combinations)), np.float32)
    wider[:, :width] = values
    with np.errstate(over="ignore"):
        for position, (operation, first, second) in enumerate(combinations, width):
            a, b = wider[:, first], wider[:, second]
            result = a - b if operation == "-" else a / np.where(b == 0, np.inf, b)
            wider[:, position] = result.clip(-LARGEST, LARGEST)
    return wider


def names_of(names: Sequence[str], combinations: Sequence[Combination]) -> list[str]:
    """The combinations, spelt out."""
    spelt = list(names)
    for operation, first, second in combinations:
        spelt.append(f"({spelt[first]} {operation} {spelt[second]})")
    return [name[1:-1] for name in spelt[len(names) :]]

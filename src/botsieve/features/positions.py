"""Places rows in a space where a step of 1 is one bin of one field, to compare them."""

import numpy as np

from .encoder import Code, Encoder, field_layouts

# No field can set two rows further apart than this, so that one odd value cannot hide a likeness.
FURTHEST = 3.0
_FIRST_LISTED = -1000.0  # where categories and well-known ports begin, clear of every number


def positions(encoder: Encoder, values: np.ndarray) -> np.ndarray:
    """Float32 and finite, a column per field. A missing number lies where 0 does."""
    placed = np.zeros(values.shape, np.float32)
    for position, (at, knots, origin, span) in enumerate(field_layouts(encoder)):
        column = values[:, position]
        ramps, listed, linear = at[Code.RAMP], at[Code.EQUALS], at[Code.LINEAR]
        number = np.nan_to_num(column).astype(np.float64)
        if len(ramps):
            place = _along(number, knots, span[ramps].min())
        elif len(linear):
            place = FURTHEST * np.arcsinh((number - origin[linear[0]]) / span[linear[0]])
        else:
            place = np.arcsinh(number)
        if len(listed):
            known = np.sort(origin[listed])
            rank = np.searchsorted(known, column).clip(max=len(known) - 1)
            place = np.where(known[rank] == column, _FIRST_LISTED - FURTHEST * rank, place)
        placed[:, position] = np.nan_to_num(place).clip(-1e6, 1e6)
    return placed


def _along(numbers: np.ndarray, knots: np.ndarray, unit: float) -> np.ndarray:
    """The count of bins below each number. Past either end, a step is a factor of e."""
    logged, edges = np.arcsinh(numbers / unit), np.arcsinh(knots / unit)
    beyond = logged - logged.clip(edges[0], edges[-1])
    return np.interp(logged, edges, np.arange(len(edges))) + beyond

"""Removes rare values from a site's rows before anything is worked out from them.

A mean gives away any value in it to someone who can guess the others. So a summary is made from
rows in which every value is shared by several flows, and there is no rarer one to find.
"""

import numpy as np

from .fields import Fields

FEWEST_SHARING = 5
_STEPS_PER_DOUBLING = (16, 4, 1, 0.25)  # of the fixed grids to which numbers are rounded in turn


def without_rare_values(fields: Fields, values: np.ndarray) -> np.ndarray:
    """A copy in which each value of each field occurs at least FEWEST_SHARING times.

    A rare number is rounded until enough others round to the same. One that stays rare becomes
    the nearest shared number, and a rare category becomes the commonest.
    """
    columns = zip(values.T, fields.fields, strict=True)
    return np.column_stack([_shared(each, field.categories is None) for each, field in columns])


def shared_numbers(numbers: np.ndarray) -> np.ndarray:
    """The same for one column of numbers. They are NaN if no five are of a size."""
    return _shared(numbers, numeric=True)


def _shared(column: np.ndarray, numeric: bool) -> np.ndarray:
    result, rare = column.copy(), np.flatnonzero(~_is_shared(column))
    for steps in _STEPS_PER_DOUBLING if numeric else ():
        with np.errstate(divide="ignore"):
            exponent = np.round(np.log2(np.abs(column[rare])) * steps) / steps
        result[rare] = np.sign(column[rare]) * np.exp2(exponent)
        rare = rare[~_is_shared(result[rare])]
    if not len(rare):
        return result
    shared, counts = np.unique(np.delete(result, rare), return_counts=True)
    result[rare] = shared[counts.argmax()] if len(shared) else np.nan
    numbers, given = shared[~np.isnan(shared)], rare[~np.isnan(column[rare])]
    if numeric and len(numbers):
        gaps = np.abs(np.arcsinh(column[given, None]) - np.arcsinh(numbers))
        result[given] = numbers[gaps.argmin(axis=1)]
    return result


def _is_shared(column: np.ndarray) -> np.ndarray:
    _, inverse, counts = np.unique(column, return_inverse=True, return_counts=True)
    return counts[inverse] >= FEWEST_SHARING

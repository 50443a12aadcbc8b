"""Traffic repeats its addresses and names, so work on text is done once for each distinct value."""

import secrets
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import polars as pl

Rows = TypeVar("Rows", pl.Series, pl.DataFrame)
Result = TypeVar("Result", np.ndarray, pl.Series, pl.DataFrame)

_FEW = 1000  # rows, among which finding the repeats would take longer than repeating the work
_SEED = secrets.randbits(63)  # so that no sender can choose two texts with one hash


def once_each(work: Callable[[Rows], Result], rows: Rows, by: str | None = None) -> Result:
    """The same as `work(rows)`, which must give a row for each row.

    For a frame, that row must follow from the column `by`, or from columns that follow from it.
    """
    if len(rows) < _FEW:
        return work(rows)
    from .grouping import Groups  # here, so that a small file is read without loading numba

    column = rows if isinstance(rows, pl.Series) else rows[str(by)]
    groups = Groups(column.hash(_SEED).to_numpy())
    if len(groups) > 0.8 * len(rows):
        return work(rows)
    result = work(rows.gather(groups.firsts))
    if isinstance(result, np.ndarray):
        return result.take(groups.numbers, axis=0)
    return result.gather(groups.numbers.astype(np.uint32))

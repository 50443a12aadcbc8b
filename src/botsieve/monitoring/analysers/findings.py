"""From what a kernel made of some rows to an analyser's answer."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl


def verdicts_for(rows: pl.DataFrame, *figures: str) -> np.ndarray:
    """For a kernel to fill. A severity of 0 is no finding."""
    fields = [("severity", np.uint8), ("due", np.bool_), *((name, np.float64) for name in figures)]
    return np.zeros(rows.height, np.dtype(fields, align=True))


def findings_of(
    rows: pl.DataFrame, verdicts: np.ndarray, word: Callable[[dict[str, Any]], str]
) -> pl.DataFrame:
    """The findings, with their verdicts as columns, and a reason for those that are `due`."""
    at = np.flatnonzero(verdicts["severity"])
    names = verdicts.dtype.names or ()
    found = rows[at].hstack([pl.Series(name, verdicts[name][at]) for name in names])
    reasons = pl.Series("reason", [None], pl.String).new_from_index(0, len(at))
    if len(due := np.flatnonzero(verdicts["due"][at])):
        reasons.scatter(due, [word(row) for row in found[due].iter_rows(named=True)])
    return found.hstack([reasons])

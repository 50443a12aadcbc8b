"""What one site says of its columns, so that an encoder can be fitted without pooling rows."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from ..errors import InputError
from ..flows.record import Traffic
from .anonymity import FEWEST_SHARING, shared_numbers
from .fields import FLOW_FIELDS, Field, Fields, as_category

Encoding = Literal["bins", "standard", "paper"]

MAX_CATEGORIES = 64
QUANTILES = 32
_INFINITE = 1e29  # it would leave every finite value of its column with the same z-score


@dataclass(frozen=True)
class Statistics:
    """Each array has a row per field. Those that the encoding does not need are None."""

    fields: Fields
    category_counts: np.ndarray  # padded with zeros to MAX_CATEGORIES
    quantiles: np.ndarray | None = None  # NaN for a category, and for a field never given
    moments: np.ndarray | None = None  # values given, mean, variance, mode, the mode's count
    covariance: np.ndarray | None = None

    def scaled(self, factor: float) -> "Statistics":
        """From those of a sample, the estimate for `factor` times as many rows."""
        moments = None if self.moments is None else self.moments * [factor, 1, 1, 1, factor]
        return replace(self, category_counts=self.category_counts * factor, moments=moments)


def fields_of(traffic: Traffic, rows_a_copy: int = 20) -> Fields:
    """The flow fields, or the table's own columns with the categories common in these rows.

    A small table needs one copy of a category for each `rows_a_copy` rows, and no more than five.
    """
    if traffic.columns is None:
        return FLOW_FIELDS
    if not traffic.columns.width:
        raise InputError("The table has no column to learn from, besides labels, ids and times.")
    fewest = min(FEWEST_SHARING, 1 + len(traffic) // rows_a_copy)
    return Fields(False, tuple(_field(column, fewest) for column in traffic.columns.iter_columns()))


def describe(traffic: Traffic, encoding: Encoding) -> Statistics | None:
    """None for binned flows, whose encoding is fixed."""
    # A rare category may be a name or an id. A real site has 20 rows, and so needs five.
    fields = fields_of(traffic, rows_a_copy=5)
    if fields.from_flows and encoding == "bins":
        return None
    values = fields.values(traffic)
    counts = np.zeros((len(fields.fields), MAX_CATEGORIES))
    quantiles = np.full((len(fields.fields), QUANTILES), np.nan)
    moments = np.zeros((len(fields.fields), 5))
    for i, (field, column) in enumerate(zip(fields.fields, values.T, strict=True)):
        given = column.copy()  # far quicker to filter once it is contiguous
        given = given[~np.isnan(given)]
        if field.categories is not None:
            known = len(field.categories)
            counts[i, :known] = np.bincount(given.astype(int), minlength=known)[:known]
        elif len(given) >= FEWEST_SHARING and encoding == "bins":
            ranks = (np.arange(QUANTILES) + 0.5) / QUANTILES * len(given)
            quantiles[i] = np.sort(shared_numbers(given))[ranks.astype(int)]
        if encoding != "bins":
            moments[i] = _moments(given[np.abs(given) < _INFINITE])
    if encoding == "bins":
        return Statistics(fields, counts, quantiles=quantiles)
    covariance = None
    if encoding == "paper":
        centred = values - moments[:, 1]
        centred[~(np.abs(values) < _INFINITE)] = 0
        covariance = centred.T @ centred / len(values)
    return Statistics(fields, counts, moments=moments, covariance=covariance)


def _field(column: pl.Series, fewest: int) -> Field:
    if column.dtype != pl.String:
        return Field(column.name)
    counts = (
        column.to_frame("value")
        .group_by(as_category(pl.col("value"), pl.String()))
        .len()
        .drop_nulls()
        .filter(pl.col("len") >= fewest)
        .sort(["len", "value"], descending=[True, False])
    )
    return Field(column.name, tuple(counts["value"].head(MAX_CATEGORIES)))


def _moments(given: np.ndarray) -> list[float]:
    if not len(given):
        return [0.0] * 5
    distinct, counts = np.unique(given, return_counts=True)
    given = given.astype(np.float64)
    return [len(given), given.mean(), given.var(), distinct[counts.argmax()], counts.max()]

"""What one site says of its columns, so that an encoder can be fitted without pooling rows."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from ..errors import InputError
from ..flows.record import Traffic
from .fields import FLOW_FIELDS, Field, Fields, as_category

Encoding = Literal["bins", "standard", "paper"]

MAX_CATEGORIES = 64
QUANTILES = 32
_FEWEST_OF_A_CATEGORY = 5  # a rarer value is more likely a name or an id, and stays at its site


@dataclass(frozen=True)
class Statistics:
    """Each array has a row per field. Those that the encoding does not need are None."""

    fields: Fields
    category_counts: np.ndarray  # padded with zeros to MAX_CATEGORIES
    quantiles: np.ndarray | None = None  # NaN for a category, and for a field never given
    moments: np.ndarray | None = None  # values given, mean, variance, mode, the mode's count
    covariance: np.ndarray | None = None


def fields_of(traffic: Traffic) -> Fields:
    """The flow fields, or the table's own columns with the categories common in these rows."""
    if traffic.columns is None:
        return FLOW_FIELDS
    if not traffic.columns.width:
        raise InputError("The table has no column to learn from, besides labels, ids and times.")
    return Fields(False, tuple(_field(column) for column in traffic.columns.iter_columns()))


def describe(traffic: Traffic, encoding: Encoding) -> Statistics | None:
    """None for binned flows, whose encoding is fixed."""
    fields = fields_of(traffic)
    if fields.from_flows and encoding == "bins":
        return None
    values = fields.values(traffic).astype(np.float64)
    given = [column[~np.isnan(column)] for column in values.T]
    counts = np.zeros((len(given), MAX_CATEGORIES))
    quantiles = np.full((len(given), QUANTILES), np.nan)
    for i, field in enumerate(fields.fields):
        if field.categories is not None:
            known = len(field.categories)
            counts[i, :known] = np.bincount(given[i].astype(int), minlength=known)[:known]
        elif len(given[i]):
            ranks = (np.arange(QUANTILES) + 0.5) / QUANTILES * len(given[i])
            quantiles[i] = np.sort(given[i])[ranks.astype(int)]
    if encoding == "bins":
        return Statistics(fields, counts, quantiles=quantiles)
    # An infinity would leave every finite value of its column with the same z-score.
    values[np.abs(values) >= 1e29] = np.nan
    moments = np.array([_moments(column[~np.isnan(column)]) for column in values.T])
    centred = np.nan_to_num(values - moments[:, 1])
    covariance = centred.T @ centred / len(values) if encoding == "paper" else None
    return Statistics(fields, counts, moments=moments, covariance=covariance)


def _field(column: pl.Series) -> Field:
    if column.dtype != pl.String:
        return Field(column.name)
    counts = (
        column.to_frame("value")
        .group_by(as_category(pl.col("value"), pl.String()))
        .len()
        .drop_nulls()
        .filter(pl.col("len") >= min(_FEWEST_OF_A_CATEGORY, 1 + len(column) // 20))
        .sort(["len", "value"], descending=[True, False])
    )
    return Field(column.name, tuple(counts["value"].head(MAX_CATEGORIES)))


def _moments(given: np.ndarray) -> list[float]:
    if not len(given):
        return [0.0] * 5
    distinct, counts = np.unique(given, return_counts=True)
    return [len(given), given.mean(), given.var(), distinct[counts.argmax()], counts.max()]

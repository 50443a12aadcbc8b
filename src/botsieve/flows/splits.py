"""Dividing rows into training, validation and test parts, without letting one see another."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from ..errors import InputError, require, require_choice
from .record import MEASURES, Traffic

SPLITS = ("random", "time", "file", "distinct")


def split_rows(
    traffic: Traffic, how: str, shares: Sequence[float], rng: np.random.Generator
) -> list[np.ndarray]:
    """The row positions of each part, in ascending order. Every row is in exactly one.

    `random` keeps each label's share in every part. `distinct` does too, as far as it can while
    keeping rows with identical features together. `time` gives the first part the earliest flows.
    `file` keeps each file whole. A part whose share is above zero is never empty.
    """
    require_choice("split", how, SPLITS)
    require(min(shares, default=-1) >= 0 and sum(shares) > 0, "shares", "at least 0", shares)
    weights = np.asarray(shares, dtype=float) / sum(shares)
    if how == "time":
        parts = _by_time(traffic, weights)
    elif how == "file":
        parts = _by_file(traffic, weights, rng)
    else:
        groups = feature_groups(traffic) if how == "distinct" else np.arange(len(traffic))
        parts = _stratified(_codes(traffic.flows["label"]), groups, weights, rng)
    rows = [np.flatnonzero(parts == part) for part in range(len(weights))]
    if any(share > 0 and not len(part) for share, part in zip(weights, rows, strict=True)):
        kind = {"distinct": "distinct rows", "time": "different times"}.get(how, "rows")
        raise InputError(
            f"Too few {kind} to split {len(traffic)} rows {np.count_nonzero(weights)} ways "
            f"with the {how} split. Give more traffic."
        )
    return rows


def feature_groups(traffic: Traffic) -> np.ndarray:
    """A number for each row, shared by exactly the rows that a model cannot tell apart."""
    table = traffic.flows.select(MEASURES) if traffic.columns is None else traffic.columns
    numbered = pl.DataFrame({str(at): column for at, column in enumerate(table.iter_columns())})
    first = pl.col("index").first().over(numbered.columns)
    return _codes(numbered.with_row_index().select(first).to_series())


def _codes(values: pl.Series) -> np.ndarray:
    """Small numbers in the order of the values, with 0 for a missing one."""
    return values.rank("dense").fill_null(0).to_numpy().astype(np.int64)


def _stratified(
    labels: np.ndarray, groups: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    _, first, groups, sizes = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    group_labels = labels[first]
    order = rng.permutation(len(sizes))
    order = order[np.argsort(group_labels[order], kind="stable")]
    part_of = np.empty(len(sizes), dtype=np.int64)
    for members in np.split(order, np.flatnonzero(np.diff(group_labels[order])) + 1):
        part_of[members] = _deal(sizes[members], weights)
    return part_of[groups]


def _deal(sizes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A part for each of one class's groups, so that the parts' rows come close to the shares."""
    parts = np.empty(len(sizes), dtype=np.int64)
    room = weights * sizes.sum()
    # A large group would overflow whichever part it fell in, so those are placed first.
    large = sizes > max(1, sizes.sum() / 100)
    for group in sorted(np.flatnonzero(large), key=lambda group: -sizes[group]):
        parts[group] = room.argmax()
        room[parts[group]] -= sizes[group]
    if not large.all():
        small, room = sizes[~large], room.clip(0)
        middles = (small.cumsum() - small / 2) / small.sum()
        parts[~large] = np.searchsorted(room.cumsum() / room.sum(), middles)
    return parts


def _by_time(traffic: Traffic, weights: np.ndarray) -> np.ndarray:
    start = traffic.flows["start"]
    if start.null_count():
        raise InputError(
            f"A time split needs every flow's time, and {start.null_count()} of {len(start)} "
            "rows have none. Use --split distinct or --split file."
        )
    # Flows of one instant stay together, so that no part reaches into the next one's time.
    earlier = start.rank("min").to_numpy() - 1
    return np.searchsorted(weights.cumsum(), (earlier + 0.5) / max(len(start), 1))


def _by_file(traffic: Traffic, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    _, files, sizes = np.unique(
        _codes(traffic.flows["file"].cast(pl.String)), return_inverse=True, return_counts=True
    )
    empty = list(np.flatnonzero(weights))
    if len(sizes) < len(empty):
        raise InputError(
            f"A file split into {len(empty)} parts needs at least {len(empty)} files, and there "
            f"are {len(sizes)}. Give more files, or use --split distinct or --split time."
        )
    room = weights * sizes.sum()
    part_of = np.empty(len(sizes), dtype=np.int64)
    for placed, file in enumerate(rng.permutation(len(sizes))):
        choices = empty if len(empty) == len(sizes) - placed else np.flatnonzero(weights)
        part_of[file] = part = max(choices, key=lambda part: room[part])
        room[part] -= sizes[file]
        empty = [other for other in empty if other != part]
    return part_of[files]

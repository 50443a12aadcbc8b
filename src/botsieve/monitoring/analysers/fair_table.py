"""What an analyser remembers, in a table of fixed size in which no device crowds out another.

A device's entries reach only a part of the table, and a full set gives up an entry of whichever
device holds most of it. So a flood displaces nothing but the flooding device's own entries.
"""

import math
from typing import Any, ClassVar

import numba
import numpy as np
import polars as pl

from ...features.context.blank_tables import blank_table
from ...features.context.windows import NO_COUNTING, mixed
from ...storage.archive import Stored
from ..clock import DAY, HOUR

_WAYS = 8
_SHARES = 4  # a device reaches one set in so many
_STALE = 14 * DAY
_GROWTH = 1.2  # of a count, after which a reason's figures are given anew

_COMMON = [
    ("key", np.uint64),  # 0 in a free slot
    ("time", np.float64),  # up to which its counts have faded
    ("owner", np.uint32),
    ("worth", np.float32),  # the seconds by which it outlasts its owner's others of that time
]
# For entries that `is_due` is asked about.
TOLD = [("told_time", np.float64), ("told_count", np.float32), ("told_severity", np.uint8)]

Record = Any  # a row of a structured array
compiled = numba.njit(cache=True, nogil=True, error_model="numpy", **NO_COUNTING)


def entry_of(*fields: tuple[str, type]) -> np.dtype:
    return np.dtype([*_COMMON, *fields], align=True)


class KeepsTables:
    """For an analyser whose whole state is such tables."""

    layout: ClassVar[dict[str, tuple[np.dtype, int]]]  # each one's entry, and size as a power of 2

    def __init__(self) -> None:
        # One more entry, the last, stays blank for `enter` to copy.
        self.tables = {name: blank_table(n + 1, entry) for name, (entry, n) in self.layout.items()}
        self._stored: Stored | None = Stored()

    def in_use(self) -> list[np.ndarray]:
        """The tables, for a kernel to change."""
        self._stored = None
        return list(self.tables.values())

    def to_stored(self) -> Stored:
        if self._stored is None:
            arrays = {}
            for name, table in self.tables.items():
                arrays[name] = slots = np.flatnonzero(table["key"]).astype(np.int32)
                arrays |= {f"{name}.{each}": table[each][slots] for each in table.dtype.names or ()}
            self._stored = Stored({}, arrays)
        return self._stored

    def restore(self, stored: Stored) -> None:
        for name, values in stored.arrays.items():
            table, _, field = name.partition(".")
            if field:
                self.tables[table][field][stored.arrays[table]] = values
        self._stored = stored


def as_records(frame: pl.DataFrame) -> np.ndarray:
    """For a kernel. The columns have no nulls."""
    columns = {column.name: column.to_numpy() for column in frame}
    kind = np.dtype([(name, column.dtype) for name, column in columns.items()], align=True)
    records = np.empty(frame.height, kind)
    for name, column in columns.items():
        records[name] = column
    return records


@compiled
def find(table: np.ndarray, device: np.uint64, what: np.uint64) -> int:
    """The slot of a device's entry, or -1."""
    key = mixed(device, what)
    first = _first_slot(table, device, key)
    for slot in range(first, first + _WAYS):
        if table[slot].key == key:
            return slot
    return -1


@compiled
def enter(table: np.ndarray, device: np.uint64, what: np.uint64, now: float) -> tuple[int, bool]:
    """The slot of a device's entry, and whether it has just been made."""
    slot = find(table, device, what)
    if slot >= 0:
        return slot, False
    key, owner = mixed(device, what), np.uint32(mixed(device, device) >> np.uint64(32))
    slot = _room(table, _first_slot(table, device, key), owner, now)
    table[slot] = table[-1]
    table[slot].key, table[slot].owner, table[slot].time = key, owner, now
    return slot, True


@compiled
def _first_slot(table: np.ndarray, device: np.uint64, key: np.uint64) -> int:
    sets = len(table) // _WAYS
    offset = int(key >> np.uint64(8)) & sets // _SHARES - 1
    return (int(mixed(device, device) >> np.uint64(8)) + offset & sets - 1) * _WAYS


@compiled
def _room(table: np.ndarray, first: int, owner: np.uint32, now: float) -> int:
    chosen, most, lowest = first, 0, np.inf
    for slot in range(first, first + _WAYS):
        if not table[slot].key or abs(now - table[slot].time) > _STALE:
            return slot
    for slot in range(first, first + _WAYS):
        entry = table[slot]
        held, rank = int(entry.owner == owner), entry.time + entry.worth
        for other in range(first, first + _WAYS):
            held += table[other].owner == entry.owner
        if held > most or (held == most and rank < lowest):
            chosen, most, lowest = slot, held, rank
    return chosen


@compiled
def move_on(entry: Record, now: float) -> float:
    """The seconds since its last use. Logs are a little out of order, and clocks are set back."""
    passed = now - entry.time
    if not -HOUR < passed < 0:
        entry.time = now
    return max(passed, 0.0)


@compiled
def left_after(passed: float, memory: float) -> float:
    """The share of a count that has not faded."""
    return math.exp(-passed / memory)


@compiled
def is_due(entry: Record, count: float, severity: int) -> bool:
    """Whether a finding is to be worded. The entry decides, so that the batching does not."""
    due = count >= _GROWTH * entry.told_count or severity != entry.told_severity
    due |= abs(entry.time - entry.told_time) >= HOUR
    if due:
        entry.told_time, entry.told_count, entry.told_severity = entry.time, count, severity
    return due

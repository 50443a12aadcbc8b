"""Totals by key, in NumPy. A batch needs dozens, and each group-by in Polars takes milliseconds."""

import numba
import numpy as np

_MIX = np.uint64(0x9E3779B97F4A7C15)


def mixed(*keys: np.ndarray) -> np.ndarray:
    """One 64-bit key for each combination of these."""
    key = keys[0].astype(np.uint64)
    for more in keys[1:]:
        key = (key ^ key >> np.uint64(29)) * _MIX + more.astype(np.uint64)
    return key


class Groups:
    """Numbers the distinct combinations of some integer keys, in the order of their first rows."""

    def __init__(self, *keys: np.ndarray) -> None:
        # Each row's group, and each group's first row.
        self.numbers, self.firsts = _number(mixed(*keys))

    def __len__(self) -> int:
        return len(self.firsts)

    def count(self) -> np.ndarray:
        return np.bincount(self.numbers, minlength=len(self))

    def sum(self, values: np.ndarray) -> np.ndarray:
        values = values if values.dtype.kind == "f" else values.astype(np.int64)
        return self.reduce(np.add, values, np.zeros(len(self), values.dtype))

    def reduce(
        self, how: np.ufunc, values: np.ndarray, start: np.ndarray | None = None
    ) -> np.ndarray:
        """Without a `start`, the first row is taken twice, which suits a minimum or the like."""
        totals = values[self.firsts] if start is None else start
        how.at(totals, self.numbers, values)
        return totals

    def leaders(self, most: int, values: np.ndarray) -> np.ndarray:
        """For each group, the rows with the greatest values, the earlier of equals first; or -1."""
        return _leaders(self.numbers, values.astype(np.float64), len(self), most)


@numba.njit(cache=True, nogil=True)
def _number(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    bits = int(np.log2(len(keys) + 1)) + 2
    slots = np.full(1 << bits, -1, np.int32)
    numbers, firsts, count = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64), 0
    for row, key in enumerate(keys):
        slot = np.int64(key * _MIX >> np.uint64(64 - bits))
        while slots[slot] >= 0 and keys[firsts[slots[slot]]] != key:
            slot = slot + 1 & len(slots) - 1
        if slots[slot] < 0:
            slots[slot], firsts[count] = count, row
            count += 1
        numbers[row] = slots[slot]
    return numbers, firsts[:count]


@numba.njit(cache=True, nogil=True)
def _leaders(numbers: np.ndarray, values: np.ndarray, count: int, most: int) -> np.ndarray:
    leaders, filled = np.full((count, most), -1), np.zeros(count, np.int64)
    for row, group in enumerate(numbers):
        place = filled[group]
        filled[group] = min(place + 1, most)
        while place and values[leaders[group, place - 1]] < values[row]:
            if place < most:
                leaders[group, place] = leaders[group, place - 1]
            place -= 1
        if place < most:
            leaders[group, place] = row
    return leaders

"""Rows by integer key, in NumPy. A batch needs dozens of totals and look-ups, and each group-by or
join in Polars takes milliseconds."""

import numba
import numpy as np

_MIX = np.uint64(0x9E3779B97F4A7C15)


def mixed(*keys: np.ndarray) -> np.ndarray:
    """One 64-bit key for each combination of these."""
    key = keys[0].astype(np.uint64)
    for more in keys[1:]:
        key = (key ^ key >> np.uint64(29)) * _MIX + more.astype(np.uint64)
    return key


def chained(first: int, *parts: np.ndarray | int) -> np.ndarray:
    """The same, better stirred. Stored tables are found by these keys, so they never change."""
    count = max(map(np.size, parts)) if all(map(np.size, parts)) else 0
    keys = np.full(count, first, np.uint64)
    for part in parts:
        _chain(keys, np.full(count, part, np.uint64))
    return keys


class KeyIndex:
    """Finds 64-bit keys among given ones, many times faster than a binary search."""

    def __init__(self, keys: np.ndarray) -> None:
        self._keys = np.array(keys, np.uint64)
        self._slots = _index(self._keys)

    def find(self, wanted: np.ndarray) -> np.ndarray:
        """The position of each, or -1."""
        return _find(self._keys, self._slots, np.array(wanted, np.uint64))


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

    def last_best(self, values: np.ndarray) -> np.ndarray:
        """For each group, the row with the greatest value, and of equals the latest."""
        backwards = self.numbers[::-1].copy(), values[::-1].astype(np.float64)
        return len(values) - 1 - _leaders(*backwards, len(self), 1)[:, 0]

    def leaders(self, most: int, values: np.ndarray) -> np.ndarray:
        """For each group, the rows with the greatest values, the earlier of equals first; or -1."""
        return _leaders(self.numbers, values.astype(np.float64), len(self), most)


@numba.njit(cache=True, nogil=True)
def _chain(keys: np.ndarray, parts: np.ndarray) -> None:
    for row in range(len(keys)):
        keys[row] = ((keys[row] ^ keys[row] >> np.uint64(29)) * _MIX + parts[row]) * _MIX


@numba.njit(inline="always")
def _slot(keys: np.ndarray, slots: np.ndarray, key: np.uint64) -> np.uint64:
    """The slot that has the key's position, or else the free one that would."""
    last = np.uint64(len(slots) - 1)
    slot = (key ^ key >> np.uint64(32)) * _MIX >> np.uint64(32) & last
    while slots[slot] >= 0 and keys[np.uint32(slots[slot])] != key:
        slot = slot + np.uint64(1) & last
    return slot


@numba.njit(inline="always")
def _slots_for(count: int) -> np.ndarray:
    return np.full(4 << int(np.log2(count + 1)), -1, np.int32)


@numba.njit(cache=True, nogil=True)
def _index(keys: np.ndarray) -> np.ndarray:
    slots = _slots_for(2 * len(keys))
    for row in range(len(keys) - 1, -1, -1):
        slots[_slot(keys, slots, keys[row])] = row
    return slots


@numba.njit(cache=True, nogil=True)
def _find(keys: np.ndarray, slots: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    found = np.empty(len(wanted), np.int64)
    for row, key in enumerate(wanted):
        found[row] = slots[_slot(keys, slots, key)]
    return found


@numba.njit(cache=True, nogil=True)
def _number(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    slots = _slots_for(len(keys))
    numbers, firsts, count = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64), 0
    for row, key in enumerate(keys):
        slot = _slot(keys, slots, key)
        if slots[slot] < 0:
            slots[slot], firsts[count], numbers[row] = row, row, count
            count += 1
        else:
            numbers[row] = numbers[np.uint32(slots[slot])]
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

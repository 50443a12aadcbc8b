"""Counts flows and distinct peers within a minute, for any number of keys, in fixed memory."""

from collections.abc import Mapping

import numba
import numpy as np

_SETS, _WAYS, _TAGS = 1 << 13, 4, 1 << 17
_MINUTE = 60.0
_KEY, _FLOWS, _PEERS, _LATE, _SALT = range(5)


class Minutes:
    """A key's minute begins with its first flow after the last one ended.

    When keys outnumber the table, the quietest give way, so spoofing cannot hide a busy sender.
    """

    def __init__(self, arrays: Mapping[str, np.ndarray] | None = None) -> None:
        self.arrays: dict[str, np.ndarray] = {
            "counts": np.zeros((_SETS * _WAYS, 5), np.int64),
            "spans": np.zeros((_SETS * _WAYS, 2)),
            "tags": np.zeros(_TAGS, np.uint32),
        }
        # A minute's counts are not worth refusing a saved state for, should the table change.
        if arrays and all(np.shape(arrays.get(n, 0)) == a.shape for n, a in self.arrays.items()):
            for name, array in self.arrays.items():
                array[:] = arrays[name]

    def advance(self, keys: np.ndarray, peers: np.ndarray, times: np.ndarray) -> np.ndarray:
        """For each flow, its key's flows and peers so far this minute; zeros where time is NaN."""
        return _advance(*self.arrays.values(), keys, peers, times)


@numba.njit(cache=True, nogil=True, inline="always")
def scrambled(value: int) -> int:
    bits = np.uint64(value)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.int64(bits ^ (bits >> np.uint64(32)))  # type: ignore[return-value]


@numba.njit(cache=True, nogil=True)
def _advance(
    counts: np.ndarray,
    spans: np.ndarray,
    tags: np.ndarray,
    keys: np.ndarray,
    peers: np.ndarray,
    times: np.ndarray,
) -> np.ndarray:
    totals = np.zeros((2, len(keys)), np.int32)
    for row in range(len(keys)):
        key, time = keys[row], times[row]
        if np.isnan(time):
            continue
        first = (scrambled(key) & (_SETS - 1)) * _WAYS
        slot, least = first, np.inf
        for way in range(first, first + _WAYS):
            if counts[way, _KEY] == key:
                slot = way
                break
            worth = counts[way, _FLOWS] if abs(time - spans[way, 0]) <= _MINUTE else 0
            if worth < least:
                slot, least = way, worth
        start, end = min(spans[slot, 0], time), max(spans[slot, 1], time)
        mine = counts[slot, _KEY] == key
        if not mine or end - start > _MINUTE:
            # A long flow is logged late. It ends the minute only if most flows now come so early.
            counts[slot, _LATE] += 1
            if mine and time < spans[slot, 0] and counts[slot, _LATE] <= counts[slot, _FLOWS]:
                totals[:, row] = 1
                continue
            counts[slot, _KEY], counts[slot, _SALT] = key, scrambled(key + np.int64(time))
            counts[slot, _FLOWS] = counts[slot, _PEERS] = counts[slot, _LATE] = 0
            start = end = time
        spans[slot, 0], spans[slot, 1] = start, end
        contact = scrambled(counts[slot, _SALT] ^ peers[row])
        place, tag = contact & (_TAGS - 1), np.uint32(contact >> 32)
        counts[slot, _FLOWS] += 1
        counts[slot, _PEERS] += tags[place] != tag
        tags[place] = tag
        totals[0, row], totals[1, row] = counts[slot, _FLOWS], counts[slot, _PEERS]
    return totals

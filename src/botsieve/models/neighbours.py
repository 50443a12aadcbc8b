"""Exact nearest neighbours, where each field adds its gap to the distance, but only up to a cap.

No library's index takes such a distance. Points lie in small blocks of like ones, and a search
opens only the blocks whose bounding box could hold a better one.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numba
import numpy as np

_BLOCK = 32
_CELLS_AT_ONCE = 1 << 21


class Best(NamedTuple):
    point: np.ndarray  # -1 where none is good enough
    distance: np.ndarray
    lead: np.ndarray


class Pairs(NamedTuple):
    query: np.ndarray
    group: np.ndarray
    distance: np.ndarray  # to the group's nearest point


def lead(distance: np.ndarray, rival: np.ndarray) -> np.ndarray:
    """From -1 to 1: how much shorter a distance is than its rival. Gaps under 1 count little."""
    return (rival - distance) / (rival + distance + 1)


class Neighbours:
    """Points in numbered groups. A NaN in a point matches any value; queries must be finite."""

    def __init__(self, points: np.ndarray, cap: float, groups: np.ndarray | None = None) -> None:
        points = np.ascontiguousarray(points, np.float32)
        groups = np.zeros(len(points), np.int64) if groups is None else groups.astype(np.int64)
        order = np.argsort(groups, kind="stable")
        bounds = np.flatnonzero(np.diff(groups[order], prepend=-1, append=-1))
        self._cap, self.n_groups = np.float32(cap), int(groups.max(initial=-1)) + 1
        self._members = _blocks(np.nan_to_num(points), order, bounds, self._cap)
        self._groups, self._firsts = groups[self._members[:, 0]], self._members.min(axis=1)
        self._points = np.ascontiguousarray(points[self._members].transpose(0, 2, 1))
        self._low, self._high = (
            np.ascontiguousarray(edge(self._points, axis=2).T) for edge in (np.min, np.max)
        )

    def distances(self, queries: np.ndarray, but: np.ndarray | None = None) -> np.ndarray:
        """From each query to its nearest point, leaving out the one that `but` names for it."""
        furthest = np.full(len(queries), self._cap * queries.shape[1], np.float32)
        found = self.best(queries, furthest, np.ones(self.n_groups), but)
        return np.minimum(found.distance, furthest)

    def best(
        self,
        queries: np.ndarray,
        rivals: np.ndarray,
        worth: np.ndarray,
        but: np.ndarray | None = None,
    ) -> Best:
        """The point with the highest `lead` above 0, after multiplying by its group's worth.

        Of several, it is the nearest, and then the first. So the answer is that of a search
        through all points, however they were put in blocks.
        """
        found = _best(
            np.ascontiguousarray(queries, np.float32),
            rivals.astype(np.float32),
            np.full(len(queries), -1) if but is None else but.astype(np.int64),
            worth.astype(np.float32)[self._groups],
            self._members,
            self._firsts,
            *self._geometry,
        )
        return Best(*found)

    def within(self, queries: np.ndarray, reach: np.ndarray) -> Iterator[Pairs]:
        """Each query with each group that has a point under its reach, some queries at a time."""
        queries, reach = np.ascontiguousarray(queries, np.float32), reach.astype(np.float32)
        at_once = _CELLS_AT_ONCE // (self.n_groups + 1) + 1
        for first in range(0, len(queries), at_once):
            some = slice(first, first + at_once)
            nearest = np.repeat(reach[some, None], self.n_groups, axis=1)
            _shorten(nearest, queries[some], self._groups, *self._geometry)
            query, group = np.nonzero(nearest < reach[some, None])
            yield Pairs(query + first, group, nearest[query, group])

    @property
    def _geometry(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.float32]:
        return self._points, self._low, self._high, self._cap


@numba.njit(cache=True, nogil=True)
def _blocks(
    points: np.ndarray, order: np.ndarray, bounds: np.ndarray, cap: np.float32
) -> np.ndarray:
    """Halves each group along its widest field. A short block repeats its members."""
    spans = [(bounds[at], bounds[at + 1]) for at in range(len(bounds) - 1)]
    members = np.empty((len(order) // _BLOCK + len(bounds), _BLOCK), np.int64)
    count = 0
    while spans:
        first, end = spans.pop()
        own = order[first:end]
        if len(own) <= _BLOCK:
            members[count] = own[np.arange(_BLOCK) % len(own)]
            count += 1
            continue
        widths = np.zeros(points.shape[1], np.float32)
        for at in range(len(own) // 2):
            for field in range(len(widths)):
                widths[field] += min(abs(points[own[at], field] - points[own[-1 - at], field]), cap)
        own[:] = own[np.argsort(points[:, widths.argmax()][own], kind="mergesort")]
        middle = first + (len(own) + _BLOCK) // (2 * _BLOCK) * _BLOCK
        spans.append((first, middle))
        spans.append((middle, end))
    return members[:count].copy()


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _best(
    queries: np.ndarray,
    rivals: np.ndarray,
    but: np.ndarray,
    worth: np.ndarray,
    members: np.ndarray,
    firsts: np.ndarray,
    points: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    cap: np.float32,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    found, leads = np.full(len(queries), -1), np.zeros(len(queries), np.float32)
    distances = np.full(len(queries), np.inf, np.float32)
    hopes, gaps = np.empty(len(points), np.float32), np.empty(_BLOCK, np.float32)
    least, one = np.empty(len(points), np.float32), np.float32(1)
    for row in range(len(queries) if len(points) else 0):
        rival, most = rivals[row], np.float32(0)
        _to_boxes(queries[row], low, high, cap, least)
        for block in range(len(hopes)):
            hopes[block] = worth[block] * ((rival - least[block]) / (rival + least[block] + one))
        likeliest = int(hopes.argmax())
        for turn in range(-1, len(hopes)):
            block = likeliest if turn < 0 else turn
            if not _beats(
                hopes[block], least[block], firsts[block], most, distances[row], found[row]
            ):
                continue
            hopes[block] = 0
            _to_points(queries[row], points[block], cap, gaps)
            nearest, gap = -1, np.float32(np.inf)
            for at in range(_BLOCK):
                point = members[block, at]
                if gaps[at] <= gap and point != but[row] and (gaps[at] < gap or point < nearest):
                    nearest, gap = point, gaps[at]
            ahead = worth[block] * ((rival - gap) / (rival + gap + one))
            if _beats(ahead, gap, nearest, most, distances[row], found[row]):
                most, found[row], distances[row] = ahead, nearest, gap
        leads[row] = most
    return found, distances, leads


@numba.njit(cache=True, nogil=True, inline="always")
def _beats(
    ahead: np.float32,
    gap: np.float32,
    point: int,
    most: np.float32,
    best_gap: np.float32,
    best: int,
) -> bool:
    if ahead != most or most == 0:
        return bool(ahead > most)
    return bool(gap < best_gap or (gap == best_gap and point < best))


@numba.njit(cache=True, nogil=True)
def _shorten(
    nearest: np.ndarray,
    queries: np.ndarray,
    groups: np.ndarray,
    points: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    cap: np.float32,
) -> None:
    least, gaps = np.empty(len(points), np.float32), np.empty(_BLOCK, np.float32)
    for row in range(len(queries)):
        _to_boxes(queries[row], low, high, cap, least)
        for block in range(len(points)):
            if least[block] < nearest[row, groups[block]]:
                _to_points(queries[row], points[block], cap, gaps)
                nearest[row, groups[block]] = min(nearest[row, groups[block]], gaps.min())


@numba.njit(cache=True, nogil=True, inline="always")
def _to_boxes(
    query: np.ndarray, low: np.ndarray, high: np.ndarray, cap: np.float32, out: np.ndarray
) -> None:
    out[:] = 0
    for field in range(len(query)):
        value, lows, highs = query[field], low[field], high[field]
        for block in range(len(out)):
            out[block] += _capped(max(lows[block] - value, value - highs[block]), cap)


@numba.njit(cache=True, nogil=True, inline="always")
def _to_points(query: np.ndarray, block: np.ndarray, cap: np.float32, out: np.ndarray) -> None:
    out[:] = 0
    for field in range(len(query)):
        value, column = query[field], block[field]
        for at in range(len(out)):
            out[at] += _capped(abs(column[at] - value), cap)


@numba.njit(cache=True, nogil=True, inline="always")
def _capped(gap: np.float32, cap: np.float32) -> np.float32:
    """NaN fails the comparison, and so adds nothing."""
    return min(gap, cap) if gap > 0 else np.float32(0)

"""The traffic's own time, by which incidents age.

Logs hold wrong dates, come newest first, and report a connection only when it ends. So the clock
follows the ends of flows in small steps, and jumps only once a run of flows has borne the jump out.
"""

import time
from typing import NamedTuple

import numba
import numpy as np

HOUR, DAY = 3600.0, 86400.0
_STEP = HOUR  # the most that one flow can move the clock
_RUN_GAP = 2 * DAY  # a run is flows in a row that are far from the clock, and this near each other
_NOT_WILD = 3  # the flows of a run whose times are taken as given
_FAR = 3 * DAY
# The flows and the seconds of a run that bears a jump out: of up to a day, of up to _FAR, or more.
_RUN_FLOWS, _RUN_SPANS = (3, 10, 10), (600.0, 600.0, HOUR)
_FAR_CREDIT = DAY / 2  # the time that a far jump counts as, which by itself ends no incident
_DISORDER = 14 * DAY  # going back further is a clock that was set, and not flows out of order

_NOW, _ELAPSED, _FORMER, _LATEST, _RUN_FIRST, _RUN_LAST, _RUN_COUNT = range(7)


class Times(NamedTuple):
    """A value for each flow."""

    now: np.ndarray  # the clock, in epoch seconds; it goes back when older logs follow newer ones
    elapsed: np.ndarray  # the seconds of new time that it has reached, which never decrease
    wild: np.ndarray  # whether the flow's time is far from the clock, and from its neighbours'


def latest_possible(now: float) -> float:
    """A date that is far ahead of both the traffic's clock and this machine's is wrong."""
    return max(now, time.time()) + DAY


class Clock:
    def __init__(self, state: np.ndarray | None = None) -> None:
        self.state = np.array(
            [np.nan, 0, np.nan, 0, 0, 0, 0] if state is None else state.reshape(7)
        )

    @classmethod
    def at(cls, now: float) -> "Clock":
        clock = cls()
        clock.state[_NOW] = clock.state[_LATEST] = now
        return clock

    @property
    def now(self) -> float:
        return float(np.nan_to_num(self.state[_NOW]))

    @property
    def elapsed(self) -> float:
        return float(self.state[_ELAPSED])

    def advance(self, ends: np.ndarray, *, trusted: bool = False) -> Times:
        """`trusted` times are this machine's, and need no run to bear them out."""
        times = Times(np.empty(len(ends)), np.empty(len(ends)), np.zeros(len(ends), bool))
        _advance(self.state, np.array(ends, float), trusted, *times)
        return times


@numba.njit(cache=True, nogil=True)
def _advance(
    state: np.ndarray,
    ends: np.ndarray,
    trusted: bool,
    now: np.ndarray,
    elapsed: np.ndarray,
    wild: np.ndarray,
) -> None:
    for i, end in enumerate(ends):
        if np.isnan(state[_NOW]):
            state[_NOW] = state[_LATEST] = end
        if abs(end - state[_FORMER]) <= _STEP:  # the last far jump was a sensor's mistake
            state[_NOW], state[_FORMER] = state[_FORMER], state[_NOW]
            state[_LATEST] = state[_NOW]
        gap = end - state[_NOW]
        if abs(gap) <= _STEP or trusted:
            state[_NOW] += gap if trusted else max(gap, 0.0)
            _reach(state, end)
            state[_RUN_COUNT] = 0
        else:
            if not (state[_RUN_COUNT] and -_STEP <= end - state[_RUN_LAST] <= _RUN_GAP):
                state[_RUN_FIRST], state[_RUN_LAST], state[_RUN_COUNT] = end, end, 0
            state[_RUN_LAST] = max(state[_RUN_LAST], end)
            state[_RUN_COUNT] += 1
            count, start = int(state[_RUN_COUNT]), max(i + 1 - int(state[_RUN_COUNT]), 0)
            wild[i] = count < _NOT_WILD and abs(gap) > DAY
            if count == _NOT_WILD:
                wild[start:i] = False
            jump = state[_RUN_FIRST] - state[_NOW]
            size = int(abs(jump) > DAY) + int(abs(jump) > _FAR)
            span = state[_RUN_LAST] - state[_RUN_FIRST]
            if count >= _RUN_FLOWS[size] and span >= _RUN_SPANS[size]:
                if abs(jump) > _FAR and not 0 <= state[_LATEST] - state[_RUN_FIRST] <= _DISORDER:
                    state[_ELAPSED] += _FAR_CREDIT * (state[_RUN_FIRST] > state[_LATEST])
                    state[_LATEST] = state[_RUN_FIRST]
                state[_FORMER] = state[_NOW] if abs(jump) > _FAR else np.nan
                # The run's earlier flows were right after all, so they get their own times.
                latest = state[_RUN_FIRST]
                for j in range(start, i + 1):
                    _reach(state, ends[j])
                    latest = max(latest, ends[j])
                    now[j], elapsed[j] = latest, state[_ELAPSED]
                state[_NOW], state[_RUN_COUNT] = latest, 0
        now[i], elapsed[i] = state[_NOW], state[_ELAPSED]


@numba.njit(inline="always")
def _reach(state: np.ndarray, time: float) -> None:
    """Time that is gone over again, as when flows are logged out of order, counts only once."""
    state[_ELAPSED] += max(time - state[_LATEST], 0.0)
    state[_LATEST] = max(state[_LATEST], time)

"""The loop of lookups.py. Apart, so that a log without DNS messages is read without numba."""

import numba
import numpy as np

_MOST_WITH_ONE_ID = 8  # that wait at once, as from a device that never changes its port or id


@numba.njit(cache=True, nogil=True, boundscheck=True)
def pair(
    order: np.ndarray,
    exchanges: np.ndarray,
    times: np.ndarray,
    questions: np.ndarray,
    is_named: np.ndarray,
    is_answer: np.ndarray,
    earlier: int,
    patience: int,
) -> tuple[np.ndarray, np.ndarray]:
    """For each message: whether it opens a lookup; and the row that opened the one it answers.

    `order` sorts the messages by exchange. The first `earlier` are lookups already.
    """
    opens, is_done = np.zeros(len(order), np.bool_), is_answer.copy()
    answered = np.full(len(order), -1)
    lookups, count = np.empty_like(order), 0  # the rows that have opened one, in `order`
    for row in order:
        known = -1
        for place in range(count - 1, max(count - _MOST_WITH_ONE_ID, 0) - 1, -1):
            other = lookups[place]
            if row < earlier or exchanges[other] != exchanges[row]:
                break
            is_same = not is_named[row] or questions[other] == questions[row]
            if is_same and abs(times[row] - times[other]) <= patience:
                known = other
                break
        if is_named[row] and (known < 0 or (is_done[known] and not is_answer[row])):
            opens[row], lookups[count], count = True, row, count + 1
            answered[row] = row if is_answer[row] else -1
        elif known >= 0 and is_answer[row] and not (is_named[row] and is_done[known]):
            answered[row], is_done[known] = known, True
    return opens, answered

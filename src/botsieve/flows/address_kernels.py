"""The loops of addresses.py. Apart, so that reading without addresses' numbers needs no numba."""

import numba
import numpy as np

MAPPED = 0xFFFF << 32  # IPv4 lies at ::ffff:0:0/96


@numba.njit(cache=True, nogil=True)
def read_ipv4(text: np.ndarray, lengths: np.ndarray, numbers: np.ndarray) -> None:
    """Fill in the low word of each of the joined texts, or set the high one if it is no IPv4."""
    end = np.uint64(0)
    for row in range(len(lengths)):
        start, end = end, end + np.uint64(lengths[row])
        value, octet, dots, wrong = 0, 0, 0, not 7 <= lengths[row] <= 15
        for position in range(start, start if wrong else end):
            digit = np.int64(text[position]) - 48
            dot = digit == -2
            wrong |= (octet > 255) | (digit > 9) | ((digit < 0) & (not dot))  # type: ignore[assignment]
            value = (value | octet) << 8 if dot else value
            octet = 0 if dot else octet * 10 + digit  # type: ignore[assignment]
            dots += dot
        if wrong or dots != 3 or octet > 255:
            numbers[row, 0] = 1
        else:
            numbers[row, 1] = MAPPED | value | octet


@numba.njit(cache=True, nogil=True)
def find_inside(numbers: np.ndarray, edges: np.ndarray, inside: np.ndarray) -> None:
    """`edges` ascend, and open and close ranges in turn."""
    for row in range(len(numbers)):
        high, low = numbers[row, 0], numbers[row, 1]
        passed, left = 0, len(edges)
        while left:
            half = (left + 1) >> 1
            edge = np.uint64(passed + half - 1)
            beyond = (edges[edge, 0] < high) | ((edges[edge, 0] == high) & (edges[edge, 1] <= low))
            passed, left = passed + half * beyond, left - half
        inside[row] = passed & 1

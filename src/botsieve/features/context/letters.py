"""Tells random text from names that people chose, by which letters follow which.

The model is counted from the words of the public suffix list: some ten thousand places, firms and
products in many languages, which is what domains are made of. No traffic has a part in it.
"""

import math
import re
from functools import cache

import numba
import numpy as np
import polars as pl

from .domains import suffix_list
from .windows import NO_COUNTING

_EDGE = 26  # stands before a word's first letter
_PRIOR = 12.0  # sightings that the shorter context is worth
_STRAY = 0.03  # the share of a name's letters that follow no pattern, as where two words meet
_SWITCH = 1.8  # what a change between letters and digits tells, after a label's first
_SHORTEST_WORD = 3
_A, _Z, _ZERO, _NINE, _DOT, _HYPHEN = b"az09.-"


def randomness_of(texts: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """For each text, the log of the odds that it is random, and its characters outside words.

    Twelve random letters score about 12, and twelve that someone chose about -6.
    """
    joined = texts.str.join("").cast(pl.Binary).item() if len(texts) else b""
    ends = texts.str.len_bytes().cast(pl.Int64).cum_sum().to_numpy(writable=True)
    odds, coded = np.zeros(len(texts)), np.zeros(len(texts), np.int64)
    _measure(np.frombuffer(joined, np.uint8), ends, _surprise(), odds, coded)
    return odds, coded


@cache
def _surprise() -> np.ndarray:
    """For two letters and the next, the log of how much likelier chance makes it than words do."""
    words = set(re.findall(r"\b[a-z]{4,}\b", re.sub(r"xn--\S*", "", suffix_list().lower())))
    text = np.frombuffer("".join("{{" + word for word in words).encode(), np.uint8) - _A
    counts = np.zeros((_EDGE + 1,) * 3)
    np.add.at(counts, (text[:-2], text[1:-1], text[2:]), 1)
    counts, chance = counts[..., :_EDGE], np.full(_EDGE, 1 / _EDGE)
    for seen in counts.sum((0, 1)), counts.sum(0), counts:
        chance = (seen + _PRIOR * chance) / (seen.sum(-1, keepdims=True) + _PRIOR)
    return -np.log((1 - _STRAY) * chance * _EDGE + _STRAY)


@numba.njit(cache=True, nogil=True, **NO_COUNTING)
def _measure(
    data: np.ndarray, ends: np.ndarray, surprise: np.ndarray, odds: np.ndarray, coded: np.ndarray
) -> None:
    at = 0
    for row, end in enumerate(ends):
        while at < end:
            start, score, switches, letters = at, 0.0, 0, 0
            earlier = last = _EDGE
            while at < end and data[at] != _DOT and data[at] != _HYPHEN:
                is_letter = _A <= data[at] <= _Z
                switches += at > start and is_letter != (last != _EDGE)
                if is_letter:
                    letter = int(data[at]) - _A
                    score += surprise[earlier, last, letter]
                    earlier, last, letters = last, letter, letters + 1
                else:
                    score += math.log(_EDGE) * (not _ZERO <= data[at] <= _NINE)
                    earlier = last = _EDGE
                at += 1
            score += _SWITCH * max(switches - 1, 0)
            odds[row] += score
            is_word = score < 0 and letters >= _SHORTEST_WORD
            coded[row] += at - start - letters * is_word
            at += at < end

"""Cuts history into a few hours at a time, so that each device is learnt when its day is over."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from ..clock import HOUR
from ..feeds import Arrival

_STRETCH, _MOST_STRETCHES, _NEIGHBOURS = 3 * HOUR, 400, 5


def in_stretches(arrival: Arrival) -> Iterator[Arrival]:
    traffic, is_new = arrival
    start = traffic.flows["start"].dt.epoch("s").fill_null(0)
    ends = start + traffic.flows["duration"].fill_null(0).clip(0, 1e9).cast(pl.Int64)
    # A median, so that a few flows with far-off dates neither make cuts nor prevent them.
    ends = ends.rolling_median(_NEIGHBOURS, min_samples=1, center=True)
    times, bounds, names = ends.to_numpy(), [0], traffic.names
    while len(times) and len(bounds) < _MOST_STRETCHES:
        if not (step := (np.abs(times[bounds[-1] :] - times[bounds[-1]]) >= _STRETCH).argmax()):
            break
        bounds.append(bounds[-1] + int(step))
    bounds.append(len(traffic))
    for first, last in pairwise(bounds):
        now = names
        if names is not None and last < len(traffic):
            due = pl.col("start").dt.epoch("s") <= times[last] + 60
            now, names = names.filter(due), names.filter(~due)
        yield Arrival(replace(traffic.slice(first, last - first), names=now), is_new)

"""Merges logs of names with their flows by time, while holding only a little of each."""

import heapq
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl

MOST_IN_BATCH = 100_000  # names
MOST_HELD = 200_000  # names that are read but not yet due; past it, the earliest go ahead
MOST_OPEN = 32  # logs; past it, the one that is furthest behind is read to its end
# A server's name is sent after its flow has begun, and a sensor may log the two apart.
GRACE = 5 * 10**6  # microseconds
# A row is logged when its exchange ends, so one may follow rows that are this much later.
DISORDER = 600 * 10**6
_TAIL = 64  # rows that tell how far a log has been read, whatever the odd one says


def end_of(flows: pl.DataFrame) -> float:
    """When the last of these flows ends, in microseconds."""
    ends = flows["start"].to_physical() + flows["duration"].fill_null(0) * 1e6
    return -math.inf if (end := ends.max()) is None else float(end)  # type: ignore[arg-type]


def reach_of(names: pl.DataFrame) -> float:
    """The time to which a log has come with these rows."""
    return float(names["start"].tail(_TAIL).to_physical().median())  # type: ignore[arg-type]


@dataclass(order=True)
class _Log:
    reached: float
    number: int
    batches: Iterator[pl.DataFrame] = field(compare=False)


class Merger:
    """Gives out each name once, when the flows have come to its time."""

    def __init__(self, logs: Iterable[tuple[float, Iterator[pl.DataFrame]]]) -> None:
        """Each log is its first time, and batches that open its file when first asked for."""
        self._logs = sorted(_Log(first, n, batches) for n, (first, batches) in enumerate(logs))
        self._open: dict[int, pl.DataFrame] = {}  # the next batch of each, which shows its end
        self._held: list[pl.DataFrame] = []

    def until(self, time: float) -> Iterator[pl.DataFrame]:
        """The names up to this time that have not been given out, in batches of bounded size."""
        time += GRACE
        while self._logs and (reached := self._logs[0].reached) <= time + DISORDER:
            if (held := sum(map(len, self._held))) >= MOST_HELD:
                if reached > time:
                    break
                yield from self._take(reached, at_least=held - MOST_HELD // 2)
            yield from self._read(heapq.heappop(self._logs))
        yield from self._take(time)

    def _read(self, log: _Log) -> Iterator[pl.DataFrame]:
        names = self._open.pop(log.number) if log.number in self._open else next(log.batches, None)
        while names is not None:
            self._held.append(names)
            log.reached, names = reach_of(names), next(log.batches, None)
            if names is not None and len(self._open) < MOST_OPEN:
                self._open[log.number] = names
                heapq.heappush(self._logs, log)
                return
            if names is not None:
                yield from self._take(log.reached)

    def _take(self, time: float, at_least: int = 0) -> Iterator[pl.DataFrame]:
        if self._held:
            names = pl.concat(self._held)
            times = names["start"].to_physical()
            if (due := times <= time).sum() < at_least:
                due = times.rank("ordinal") <= at_least
            self._held = [] if due.all() else [names.filter(~due)]
            yield from in_batches(names.filter(due))


def in_batches(names: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """In the order of their times."""
    if not names["start"].is_sorted():
        # NumPy's merge sort makes use of each log's being nearly in order already.
        order = np.argsort(names["start"].to_physical().to_numpy(), kind="stable")
        names = names.rechunk().gather(order)
    return names.iter_slices(MOST_IN_BATCH)

"""The logs of names among a reader's files, and their place among its batches of flows."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import polars as pl

from ...errors import InputError
from ..io.streams import Stream
from ..options import ReadOptions
from ..parsing.decoding import Decoder
from ..record import Traffic
from ..report import FileReport
from .carrying import only_names
from .finding import NameLog, recordings
from .merging import Merger, end_of

# Sees the names of one file in the file's own order, and may add columns to them.
Marker = Callable[[pl.DataFrame], pl.DataFrame]


class SideLogs:
    """Give it each input's batches in turn, by the input's position."""

    def __init__(
        self,
        logs: Sequence[NameLog],
        inputs: Sequence[str | None],
        options: ReadOptions,
        new_marker: Callable[[], Marker],
    ) -> None:
        self.reports: list[FileReport] = []
        self._options, self._new_marker, self._noted = options, new_marker, set[str]()
        self._mergers = {
            positions: Merger((log.first, self._names(log)) for log in each)
            for positions, each in recordings(logs, inputs).items()
        }
        self._last = {positions: max(positions, default=-1) for positions in self._mergers}

    def joined(self, position: int, batch: Traffic) -> Iterator[Traffic]:
        """The batch with the names that are due, after batches of those that are too many."""
        end = end_of(batch.flows) if self._mergers else -math.inf
        own = [merger for positions, merger in self._mergers.items() if position in positions]
        latest = None
        for names in (names for merger in own for names in merger.until(end)):
            if latest is not None:
                yield only_names(latest)
            latest = names
        if latest is not None:
            names = latest if batch.names is None else pl.concat([latest, batch.names])
            batch = replace(batch, names=names)
        yield batch

    def left_after(self, position: int) -> Iterator[Traffic]:
        """The names of the recordings whose flows have all been read."""
        for positions in [each for each in self._mergers if self._last[each] <= position]:
            yield from map(only_names, self._mergers.pop(positions).until(math.inf))

    def _names(self, log: NameLog) -> Iterator[pl.DataFrame]:
        """Whatever is wrong with the log, the flows can be judged without it."""
        self.reports.append(report := FileReport(log.path, noted=self._noted))
        options, mark = replace(self._options, format=log.format), self._new_marker()
        try:
            with Stream(log.path, report, options.block_bytes) as stream:
                if stream.head.strip():
                    batches = Decoder(report, options).decode(stream)
                    yield from (mark(batch.names) for batch in batches if batch.names is not None)
        except InputError as error:
            report.note(f"the rest of its names were not read. {error}")
        report.skipped_names = report.skipped
        report.close()

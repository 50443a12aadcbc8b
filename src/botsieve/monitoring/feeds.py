"""Where flows come from. Files, followed logs, pipes and interfaces differ in nothing else."""

import time
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from ..detector.batching import merged
from ..errors import InputError, warn
from ..flows.conversations.stage import Conversations
from ..flows.live.feeds import Source
from ..flows.names.carrying import around
from ..flows.options import ReadOptions
from ..flows.reading import Reader
from ..flows.record import Traffic
from ..storage.paths import files_in
from ..storage.reloading import stamp
from .counted import Counted, Start

_SETTLE = 5.0  # seconds for which a file must be unchanged


class Arrival(NamedTuple):
    traffic: Traffic
    is_new: bool  # false for flows and names that the state folder has counted before


class Feed(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def skipped(self) -> int: ...

    @property
    def ended(self) -> bool: ...

    def poll(self, enough: Callable[[], bool]) -> Iterator[Arrival]:
        """What is there, or less once it is `enough`. Its `places` hold whenever this has ended."""

    def places(self) -> dict[str, Any]:
        """Where to resume."""


class Joiner:
    """Makes flows of the records of all the feeds, so that a flow's records may come from any.

    Feeds count records and not flows, since how records are joined depends on when they arrive.
    """

    def __init__(self, conversations: Conversations, *, live: bool) -> None:
        """`conversations` is saved with the places, and holds what was read but is not yet out."""
        # Records that are read again would be taken for copies, so they are joined apart.
        self._stages = {False: Conversations(), True: conversations}
        if live:
            for stage in self._stages.values():
                stage.go_live()

    def join(self, arrivals: Iterable[Arrival]) -> Iterator[Arrival]:
        for records, is_new in arrivals:
            if is_new:
                yield from (Arrival(flows, False) for flows in self._stages[False].release())
            stage = self._stages[is_new]
            yield from (Arrival(flows, is_new) for flows in around(stage.add, records))
            del records  # or they would stay in memory while the next are read
        for is_new, stage in self._stages.items():
            yield from (Arrival(flows, is_new) for flows in stage.due())

    def release(self) -> Iterator[Arrival]:
        for is_new, stage in self._stages.items():
            yield from (Arrival(flows, is_new) for flows in stage.release())


class Files:
    """Input that is read to its end. Its place is the count of each file's records."""

    name, skipped = "the files", 0  # the reader reports their damage

    def __init__(self, reader: Reader, counted: Counted) -> None:
        self.ended, self._reader, self._counted = False, reader, counted
        reader.new_marker = lambda: partial(counted.mark_names, at=Start())
        self._batches, self._files, self._at = iter(reader), 0, Start()

    def poll(self, enough: Callable[[], bool]) -> Iterator[Arrival]:
        for is_new, run in groupby(self._told_apart(enough), key=lambda pair: pair[1]):
            for traffic in merged(traffic for traffic, _ in run):
                yield Arrival(traffic, is_new)

    def places(self) -> dict[str, Any]:
        return {}

    def _told_apart(self, enough: Callable[[], bool]) -> Iterator[tuple[Traffic, bool]]:
        for traffic in self._batches:
            if len(files := self._reader.files) != self._files:
                self._files, self._at = len(files), Start()
            yield from self._counted.split(traffic, self._at, files[-1].name if files else "")
            if enough():
                return
        self.ended = True
        self._counted.warn_of_repeats()


class Followed:
    """A growing log, a pipe or an interface. It never waits."""

    def __init__(self, source: Source, counted: Counted) -> None:
        self._source, self._counted, self._start = source, counted, Start()

    @property
    def ended(self) -> bool:
        return self._source.ended

    @property
    def name(self) -> str:
        return self._source.name

    @property
    def skipped(self) -> int:
        return self._source.skipped

    def poll(self, enough: Callable[[], bool]) -> Iterator[Arrival]:
        source = self._source
        for traffic, savable in source.poll():
            at = source.place or self._start
            if traffic.names is not None:
                traffic = replace(traffic, names=self._counted.mark_names(traffic.names, at))
            parts = self._counted.split(traffic, at, source.name)
            yield from map(Arrival._make, parts)
            if savable and enough():
                return
        self._counted.warn_of_repeats()

    def places(self) -> dict[str, Any]:
        return self._source.places()


class History(Files):
    """Files that cannot be followed, such as captures. A service reads each once it has been
    written, and so also those that come into a folder later."""

    def __init__(self, paths: Sequence[Path], reading: ReadOptions, counted: Counted) -> None:
        super().__init__(Reader(list(paths), reading), counted)
        self._paths, self._reading = paths, reading
        self._read = {path: stamp(path) for path in self._reader.paths}
        self._present = self._settled = self._stamps()
        self._looked, self._is_later = time.monotonic(), False

    def poll(self, enough: Callable[[], bool]) -> Iterator[Arrival]:
        try:
            yield from super().poll(enough)
            if self.ended and time.monotonic() - self._looked >= _SETTLE:
                self._look()
        except InputError as error:
            if not self._is_later:  # at first it is a mistake in the command
                raise
            warn(str(error))
        self.ended = False

    def _look(self) -> None:
        before, self._present, self._looked = self._present, self._stamps(), time.monotonic()
        settled = {path: at for path, at in self._present.items() if before.get(path) == at}
        if settled.items() <= self._settled.items():
            return
        self._settled, self._is_later = settled, True
        with warnings.catch_warnings(action="ignore"):
            traffic = Reader(list(self._paths), self._reading).paths
        if new := [p for p in traffic if p in settled and settled[p] != self._read.get(p)]:
            self._read |= {path: settled[path] for path in new}
            super().__init__(Reader(new, self._reading), self._counted)

    def _stamps(self) -> dict[str, Hashable]:
        files = (files_in(str(path)) if path.is_dir() else [str(path)] for path in self._paths)
        return {file: stamp(file) for some in files for file in some}

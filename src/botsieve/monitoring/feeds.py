"""Where flows come from. Files, followed logs, pipes and interfaces differ in nothing else."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple, Protocol

from ..detector.batching import merged
from ..flows.conversations.stage import Conversations
from ..flows.live.feeds import Source
from ..flows.names.carrying import around
from ..flows.reading import Reader
from ..flows.record import Traffic
from .counted import Counted, Start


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
    """Files that a service reads once. It goes on running when they are read."""

    def poll(self, enough: Callable[[], bool]) -> Iterator[Arrival]:
        yield from super().poll(enough)
        self.ended = False

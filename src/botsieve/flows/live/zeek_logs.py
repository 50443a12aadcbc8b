"""Follows a conn log together with what Zeek writes beside it: names, and open connections."""

import math
import os
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...errors import InputError
from ..formats.zeek import INTERIM_LOGS
from ..names.finding import siblings
from ..names.merging import DISORDER, end_of, reach_of
from ..names.zeek import ZeekNames
from ..options import ReadOptions
from ..record import Traffic
from .feeds import FlowFeed
from .log_files import rotated_names
from .rotation import Place

_LOOK_EVERY = 1.0  # seconds between looks at the other logs, while no flow comes
_LONGEST_WAIT = 10.0  # for a look at them, while flows never stop coming


class NameFeed(FlowFeed):
    """Whatever is wrong with this log, the flows can be judged without it."""

    key_prefix = "names "  # the leases in dhcp.log are read apart, and have their own place

    def __init__(
        self, path: Path, saved: dict[str, Any], options: ReadOptions, live_name: str
    ) -> None:
        super().__init__(path, saved, replace(options, format=ZeekNames), live_name=live_name)
        self._proven, self._reached = True, -math.inf
        # Kept through a backlog, since each look begins by listing every rotated file.
        self._look: Iterator[tuple[Traffic, bool]] | None = None

    def until(self, time: float) -> Iterator[tuple[Traffic, bool]]:
        """All that has arrived or, in a backlog, as much as passes this time in microseconds."""
        is_fresh, savable = False, True
        while self._reached <= time + DISORDER or not savable:
            if self._look is None:
                self._look, is_fresh = self.poll(), True
            try:
                batch, savable = next(self._look)
            except (StopIteration, InputError) as end:
                if isinstance(end, InputError):
                    self._complain(0, str(end))
                self._look, self._reached = None, -math.inf
                if is_fresh:
                    return
            else:
                assert batch.names is not None
                self._reached = reach_of(batch.names)
                yield batch, savable

    def close(self) -> None:
        self._look = None
        super().close()


class ZeekFeed:
    """Each batch of flows is read first and given out last, so its names are out before it."""

    ended = False

    def __init__(
        self,
        path: Path,
        saved: dict[str, Any],
        options: ReadOptions,
        lag: Callable[[], float],
        live_name: str,
        present: Collection[str] = (),
    ) -> None:
        """`present` are the names of the files in a followed folder."""
        self._path, self._saved, self._options, self._lag = path, saved, options, lag
        self._conn = FlowFeed(path, saved, options, live_name=live_name, lag=lag)
        self._names: list[NameFeed] = []
        self._interim: list[FlowFeed] = []
        self._is_folder = path.is_dir()
        conn = live_name if self._is_folder else path.name
        self._of_names = siblings(conn) if options.names else []
        self._awaited = self._of_names + [
            conn.replace("conn", log) for log in INTERIM_LOGS if self._is_folder
        ]
        self._looked = -math.inf
        self.name: str = self._conn.name
        self.place: Place | None = None
        for name in list(self._awaited):
            if any(map(rotated_names(Path(name)).fullmatch, present)):
                feed = self._add(name)
                # If an earlier run followed the flows without this log, its past is no news.
                if feed.key not in saved:
                    seen = (place.seen for place in self._conn.logs.places)
                    feed.logs.pass_over_past(max(seen, default=0))

    @property
    def skipped(self) -> int:
        return sum(feed.skipped for feed in (self._conn, *self._names, *self._interim))

    def poll(self) -> Iterator[tuple[Traffic, bool]]:
        place = self._conn.place
        is_current = place is not None and place.live and not self._conn.logs.has_backlog
        if is_current and time.monotonic() - self._looked >= _LONGEST_WAIT:
            yield from self._others()
        for arrival in self._conn.poll():
            yield from self._names_until(end_of(arrival[0].flows))
            self.place = self._conn.place
            yield arrival
        if time.monotonic() - self._looked >= _LOOK_EVERY:
            yield from self._others()

    def places(self) -> dict[str, Any]:
        feeds = (self._conn, *self._names, *self._interim)
        return {key: place for feed in feeds for key, place in feed.places().items()}

    def close(self) -> None:
        for feed in (self._conn, *self._names, *self._interim):
            feed.close()

    def _others(self) -> Iterator[tuple[Traffic, bool]]:
        yield from self._names_until(math.inf)
        for feed in self._interim:
            for arrival in feed.poll():
                self.place = feed.place
                yield arrival
        self._looked = time.monotonic()

    def _names_until(self, end: float) -> Iterator[tuple[Traffic, bool]]:
        # Zeek makes a log at its first row, which may be hours in coming.
        home = self._path if self._is_folder else self._path.parent
        for folder in {home, *self._conn.logs.live_folders()}:
            for name in [name for name in self._awaited if os.path.exists(folder / name)]:
                self._add(name)
        for feed in self._names:
            for batch, savable in feed.until(end):
                self.place = feed.place
                # The conn log's place has already passed the flows that wait for these names.
                yield batch, savable and end == math.inf

    def _add(self, name: str) -> FlowFeed:
        self._awaited.remove(name)
        path = self._path if self._is_folder else self._path.with_name(name)
        if name in self._of_names:
            self._names.append(NameFeed(path, self._saved, self._options, name))
            return self._names[-1]
        feed = FlowFeed(path, self._saved, self._options, live_name=name, lag=self._lag)
        self._interim.append(feed)
        return feed

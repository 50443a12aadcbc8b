"""Live input: growing logs, standard input and interfaces, all polled the same way."""

import glob
import os
import queue
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from ...errors import InputError, warn
from ..io.prefetch import Ahead
from ..options import ReadOptions
from ..parsing.decoding import Decoder
from ..record import Traffic
from ..report import FileReport
from .rotation import LogFamily, Piece, Place

CONN_LOG = "conn.log"
_WARN_EVERY = 60.0  # seconds, so that a broken sensor cannot fill the journal
_MOST_HELD = 1 << 16
_MOST_WAITING = 16 << 20  # bytes of lines that wait out a lag; beyond that the oldest go ahead


class Source(Protocol):
    """What can be followed."""

    @property
    def name(self) -> str: ...

    @property
    def ended(self) -> bool: ...

    @property
    def skipped(self) -> int:
        """Damaged lines of a followed log."""

    @property
    def place(self) -> Place | None:
        """Of the file whose batches `poll` is yielding, if the input is made of files."""

    def poll(self) -> Iterator[tuple[Traffic, bool]]:
        """What has arrived, without waiting. `places` may be saved at its end, or after a True."""

    def places(self) -> dict[str, Any]: ...

    def close(self) -> None: ...


class _Waiting(NamedTuple):
    written: float  # at the latest, on the monotonic clock
    place: Place
    path: Path
    text: bytes
    reach: dict[str, Any]  # how far the place had come with it


class LogFeed:
    """Lines of a log, from the places that `saved` holds for it."""

    ended = False
    key_prefix = ""

    def __init__(self, path: Path, saved: dict[str, Any], *, live_name: str, history: bool = False):
        self.key = f"{self.key_prefix}{live_name} {os.path.abspath(path)}"
        places = [Place(**each) for each in saved[self.key]] if self.key in saved else None
        self.logs = LogFamily(path, places or [] if history else places, live_name)

    def places(self) -> dict[str, Any]:
        return {self.key: [place.to_json() for place in self.logs.places]}

    def close(self) -> None:
        self.logs.close()


class FlowFeed(LogFeed):
    """`lag` tells how many seconds old a line must be before it is given out."""

    def __init__(
        self,
        path: Path,
        saved: dict[str, Any],
        options: ReadOptions,
        *,
        live_name: str = CONN_LOG,
        lag: Callable[[], float] = lambda: 0,
    ) -> None:
        super().__init__(path, saved, live_name=live_name)
        self.name, self._lag = str(path), lag
        self._waiting: deque[_Waiting] = deque()
        self._given = {place: _reach(place) for place in self.logs.places}
        self.place: Place | None = None  # of the batches that `poll` is yielding
        self._options = options
        self._decoder: tuple[Place, Decoder] | None = None
        self._proven = any(place.lines > 1 for place in self.logs.places)
        self._noted: set[str] = set()
        self._warned = -_WARN_EVERY
        self.skipped = 0
        if not path.exists():
            warn(f"{path} does not exist yet. Waiting for it.")

    def poll(self) -> Iterator[tuple[Traffic, bool]]:
        """What has arrived, without waiting. After a batch with True, `places` may be saved."""
        for place, path, text in self._due():
            self.place = place
            try:
                batches = self._decode(place, path, text)
            except InputError as error:
                # At first this is a mistake in the command; later it must not stop detection.
                if not self._proven:
                    raise
                self._decoder, batches = None, []
                self._complain(text.count(b"\n"), str(error))
            self._proven |= bool(batches)
            for number, batch in enumerate(batches, start=1):
                yield batch, number == len(batches)

    def places(self) -> dict[str, Any]:
        """Lines that are still waiting are read again after a restart."""
        behind = {each.place for each in self._waiting}
        self._given = {p: self._given[p] for p in self.logs.places if p in self._given}
        places = []
        for place in self.logs.places:
            if place not in behind:
                place.header = "" if place.packed_size is not None else place.header
                places.append(place.to_json())
            elif place in self._given:
                places.append(place.to_json() | self._given[place])
        return {self.key: places}

    def _due(self) -> Iterator[Piece]:
        for place, path, text in self.logs.read():
            written = time.monotonic()
            with suppress(OSError):
                written -= max(time.time() - path.stat().st_mtime, 0)
            self._waiting.append(_Waiting(written, place, path, text, _reach(place)))
            yield from self._release()
        yield from self._release()

    def _release(self) -> Iterator[Piece]:
        waiting = self._waiting
        latest = time.monotonic() - self._lag() if waiting else 0
        while waiting and (
            waiting[0].written <= latest or sum(len(w.text) for w in waiting) > _MOST_WAITING
        ):
            _, place, path, text, self._given[place] = waiting.popleft()
            yield place, path, text

    def _decode(self, place: Place, path: Path, text: bytes) -> list[Traffic]:
        if self._decoder is None or self._decoder[0] is not place:
            decoder = Decoder(FileReport(str(path), noted=self._noted), self._options)
            text = place.header.encode("latin-1") + text
            decoder.report.lines = max(place.lines - place.header.count("\n"), 0)
            self._decoder, held = (place, decoder), ""
        else:
            decoder, held = self._decoder[1], place.header
        report = decoder.report
        # Released at once, so that nothing before the saved place is still to come out.
        batches = [each for each in (*decoder.feed(text), *decoder.release()) if not each.is_empty]
        place.header, place.lines = decoder.header.decode("latin-1"), report.lines
        if report.format is None:
            place.header = (held + text.decode("latin-1"))[-_MOST_HELD:]
        if report.skipped:
            line, reason = report.skips[0]
            self._complain(report.skipped, f"{path}, line {line}: {reason}.")
            report.skipped, report.skips = 0, []
        return batches

    def _complain(self, lines: int, cause: str) -> None:
        self.skipped += lines
        if time.monotonic() - self._warned >= _WARN_EVERY:
            self._warned = time.monotonic()
            warn(f"{cause} Skipped {self.skipped:,} damaged lines so far.")


def _reach(place: Place) -> dict[str, Any]:
    return {name: getattr(place, name) for name in ("digest", "head", "offset", "packed_size")}


class StreamFeed:
    """Batches from a source that blocks, such as a pipe or an interface, and has no place."""

    name = "the stream"
    place = None
    skipped = 0

    def __init__(self, batches: Callable[[], Iterable[Traffic]]) -> None:
        self.ended = False
        self._arrivals = Ahead(batches(), 2, may_block=True)

    def poll(self) -> Iterator[tuple[Traffic, bool]]:
        try:
            while not self.ended:
                if not (batch := self._arrivals.take(0)).is_empty:
                    yield batch, True
        except queue.Empty:
            pass
        except StopIteration:
            self.ended = True

    def places(self) -> dict[str, Any]:
        return {}

    def close(self) -> None:
        self._arrivals.close()


def log_paths(name: str) -> list[Path]:
    """A glob is matched once, at the start. A plain name may be of a log that is still to come."""
    name = os.path.expanduser(name)
    if os.path.exists(name) or not glob.has_magic(name):
        return [Path(name)]
    if not (found := sorted(glob.glob(name))):
        raise InputError(f"Cannot follow {name!r}: no file matches it.")
    return [Path(each) for each in found]

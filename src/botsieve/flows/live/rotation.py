"""Reads the whole lines of a growing log once each, whatever rotation does to its files.

A log is known by its first bytes, not by its name or inode. So it is still recognised after it has
been renamed, copied or compressed, also while we were not running.
"""

import hashlib
import math
import os
import time
import warnings
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from ...errors import InputError, InputWarning, warn
from ..io.ordering import earliest_first
from ..io.unpacking import DAMAGE, MAGIC_BYTES, opener_of
from .log_files import File, LogFiles, subfolders
from .opening_time import opening_time

PIECE_BYTES = 2 << 20
_HEAD_BYTES = 4096
_SETTLE = 10.0  # seconds after which nobody is still writing a rotated file
_COPYING = 1.0
_REMEMBER = 86400.0  # how long a log is remembered once no file holds it
_LOGGED_LATE = 600.0  # seconds; Zeek logs a silent connection minutes after its last packet
_MOST_HELD = 32  # an archive may have a file of the live name for every day


@dataclass(eq=False)
class Place:
    """How far one log has been read."""

    digest: str = ""  # of its first `head` bytes
    head: int = 0
    offset: int = 0
    header: str = ""  # what a decoder needs to start at `offset`
    lines: int = 0  # before `offset`, for messages
    packed_size: int | None = None  # of a compressed copy that needs no more reading
    seen: float = 0.0
    live: bool | None = None  # whether it could still grow when last read; None up to 0.2.0
    first_flow: str | None = None  # these four are kept by whoever counts the log's rows
    flows: int = 0
    first_name: str | None = None
    names: int = 0

    def advance(self, head: bytes, offset: int) -> None:
        self.offset, self.head = offset, min(offset, len(head))
        self.digest = _digest(head[: self.head])

    def to_json(self) -> dict[str, Any]:
        return vars(self).copy()  # `asdict` takes thirty times as long, and there are thousands


Piece = tuple[Place, Path, bytes]


class LogFamily:
    """A live log and its rotated files, or all those of one `live_name` in a Zeek folder."""

    def __init__(self, path: Path, places: list[Place] | None, live_name: str) -> None:
        """`places` is None on a first start, when rotated files are passed over, but for those in
        a followed folder."""
        self.path, self._folder = path, path.is_dir()
        if not path.parent.is_dir():
            raise InputError(f"Cannot follow {path}: the folder {path.parent} does not exist.")
        live = Path(live_name) if self._folder else path
        self._live_name = live.name
        self._files = LogFiles(path, live.name, self._is_read)
        self.places = places or []
        self._finished: dict[Path, tuple[tuple[int, ...], Place | None]] = {}
        self._held: dict[Path, BinaryIO] = {}  # live logs, in case they are moved out of sight
        self.has_backlog = False  # whether other files wait behind the one that is being read
        self._accounted: object = None  # what the places were last accounted for by
        self._resumed = [place for place in self.places if place.live]
        if places is None:
            self._pass_over_rotated(before=math.inf)
        elif self._folder or path.absolute().parent.name != "current":
            # Releases up to 0.2.0 did not look in these archives, whose past is no news.
            self._pass_over_rotated(
                before=max((p.seen for p in places if p.live is None), default=0)
            )

    def read(self) -> Iterator[Piece]:
        """What has been written since, oldest first. A place moves on as its piece is yielded."""
        for path, held in list(self._held.items()):
            if not _same_file(path, held):
                # It may have been copied and truncated before it was moved, and the copy is older.
                written = os.fstat(held.fileno()).st_mtime_ns
                yield from self._read_files(
                    (other, status)
                    for other, status in self._files.look()
                    if other.name != self._live_name and status.st_mtime_ns < written
                )
                yield from self._pieces(path, held, live=False)
                self._held.pop(path).close()
        yield from self._read_files(self._files.look())
        # Not at every look, since there is a place for each file in the sensor's archive.
        if self._accounted != (self._files.changes, len(self.places), len(self._finished)):
            self._forget(self._files.present)
            self._account_for_live_logs()
            self._accounted = self._files.changes, len(self.places), len(self._finished)

    def live_folders(self) -> list[Path]:
        """Where the log is being written."""
        return [path.parent for path in self._held]

    def pass_over_past(self, before: float) -> None:
        """Leave unread the files that had been rotated by this time."""
        for path, status in self._files.look():
            if path.name != self._live_name and status.st_mtime < before:
                self._pass_over(path)

    def close(self) -> None:
        while self._held:
            self._held.popitem()[1].close()

    def _read_files(self, files: Iterable[File]) -> Iterator[Piece]:
        unread = [file for file in files if not self._is_read(file)]
        # A copied archive has lost its files' dates, and any of them may bear the live name.
        if len(unread) > 1 and any(path not in self._finished for path, _ in unread):
            unread = [unread[at] for at in earliest_first([self._begun(p) for p, _ in unread])]
            # Past the history, the live log is the newest, even if the sensor's clock was set back.
            if any(place.seen for place in self.places):
                unread.sort(key=lambda file: file[0].name == self._live_name)
        for number, (path, status) in enumerate(unread, start=1):
            self.has_backlog = number < len(unread)
            yield from self._read_file(path, _signature(status))
            if len(self._held) > _MOST_HELD:
                stalest = min(self._held, key=lambda p: os.fstat(self._held[p].fileno()).st_mtime)
                self._held.pop(stalest).close()

    def _begun(self, path: Path) -> float | None:
        """In a close case, a file of the live name is the later."""
        begun = None
        with suppress(OSError), open(path, "rb", buffering=0) as file:
            begun = opening_time(_read(_unpacked(file), 0, _HEAD_BYTES)[0])
        return begun + _LOGGED_LATE if begun and path.name == self._live_name else begun

    def _is_read(self, file: File) -> bool:
        return self._finished.get(file[0], (None,))[0] == _signature(file[1])

    def _read_file(self, path: Path, signature: tuple[int, ...]) -> Iterator[Piece]:
        live = path.name == self._live_name
        if path in self._held and not _same_file(path, self._held[path]):
            return  # rotated during this look; the next finishes the old log first
        try:
            file = self._held.get(path) or open(path, "rb", buffering=0)  # noqa: SIM115
        except FileNotFoundError:
            return  # rotated since it was listed; the next look finds it
        except OSError as error:
            if live:
                raise InputError(f"Cannot read {path}: {error.strerror}.") from error
            warnings.warn(f"Cannot read {path}: {error.strerror}.", InputWarning, stacklevel=2)
            self._finished[path] = (signature, None)
            return
        if live:
            self._held[path] = file
        try:
            finished, place = yield from self._pieces(path, file, live=live)
        finally:
            if not live:
                file.close()
        if finished:
            self._finished[path] = (signature, place)

    def _pieces(
        self, path: Path, file: BinaryIO, *, live: bool
    ) -> Generator[Piece, None, tuple[bool, Place | None]]:
        """Yield the file's unread lines; return whether that is all for now, and its place."""
        status = os.fstat(file.fileno())
        age = abs(time.time() - status.st_mtime)
        stream = _unpacked(file)
        packed, head = stream is not file, _read(stream, 0, _HEAD_BYTES)[0]
        place = self._match(head)
        # The start of a copy cannot be told from a new log, unless it is the one that we hold.
        maybe_copy = file is not self._held.get(path) and len(head) < _HEAD_BYTES and age < _COPYING
        if place is None and maybe_copy:
            return False, None
        place = place or Place()
        if packed and place.packed_size == status.st_size:
            return True, place
        if live and not packed and os.fstat(file.fileno()).st_size < place.offset:
            if _read(stream, 0, _HEAD_BYTES)[0] != head:
                return False, None
            place.advance(head, status.st_size)  # cut short, with its start left as it was
        while True:
            # To go back to a line's start, a packed file would be unpacked again from its own.
            data, whole = _read(stream, place.offset, PIECE_BYTES, rest_of_line=1 << 16)
            if not packed:
                before, head = head, _read(stream, 0, _HEAD_BYTES)[0]
                if not head.startswith(before):
                    return False, None  # truncated as we read, so the piece may be another log's
            last = len(data) < PIECE_BYTES
            abandoned = last and whole and (packed or (not live and age > _SETTLE))
            end = len(data) if abandoned else data.rfind(b"\n") + 1 or (0 if last else len(data))
            if end:
                if not place.offset:
                    self.places.append(place)
                place.advance(head, place.offset + end)
                place.live = live
                # A writer that keeps its offset through a truncation leaves zeros before its lines.
                if lines := data[:end].lstrip(b"\0"):
                    yield place, path, lines if lines.endswith(b"\n") else lines + b"\n"
            if last:
                if packed and whole:
                    place.packed_size = status.st_size
                return live or packed or end == len(data), place

    def _pass_over_rotated(self, before: float) -> None:
        inside = set(subfolders(self.path)) if self._folder else set()
        if before < math.inf and not self._folder:
            inside = {self.path.parent}
        for file, status in self._files.look() if before else []:
            if file != self.path and file.parent not in inside and status.st_mtime < before:
                self._pass_over(file)

    def _pass_over(self, path: Path) -> None:
        with suppress(OSError), open(path, "rb", buffering=0) as file:
            size, stream, place = (
                os.fstat(file.fileno()).st_size,
                _unpacked(file),
                Place(live=False),
            )
            head = _read(stream, 0, _HEAD_BYTES)[0]
            place.advance(head, size if stream is file else len(head))
            place.packed_size = None if stream is file else size
            if head:
                self.places.append(place)

    def _match(self, head: bytes) -> Place | None:
        digests = {n: _digest(head[:n]) for n in {p.head for p in self.places} if n <= len(head)}
        matches = [place for place in self.places if digests.get(place.head) == place.digest]
        return max(matches, key=lambda place: (place.head, place.offset), default=None)

    def _forget(self, present: set[Path]) -> None:
        now = time.time()
        self._finished = {path: each for path, each in self._finished.items() if path in present}
        in_files = {place for _, place in self._finished.values()}
        for place in self.places:
            if place in in_files or not place.seen or len(self._finished) < len(present):
                place.seen = now
        self.places = [place for place in self.places if now - place.seen < _REMEMBER]

    def _account_for_live_logs(self) -> None:
        """A log that was rotated out of sight while we were stopped may have grown first."""
        found = {place: path for path, (_, place) in self._finished.items()}
        for place in self._resumed:
            if place.live and place not in found:
                warn(
                    f"{self.path}: a {self._live_name} was rotated or removed while botsieve was "
                    f"stopped, and cannot be found. Whatever followed its first {place.offset:,} "
                    "bytes was missed, as was any later log that went the same way. Follow a "
                    "folder that holds the rotated logs too."
                )
        self._resumed = []
        for place in self.places:
            place.live = place in found and found[place].name == self._live_name


def _signature(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns


def _unpacked(file: BinaryIO) -> BinaryIO:
    opener = opener_of(os.pread(file.fileno(), MAGIC_BYTES, 0))
    file.seek(0)
    return opener(file) if opener else file


def _read(stream: BinaryIO, offset: int, size: int, rest_of_line: int = 0) -> tuple[bytes, bool]:
    """Up to `size` bytes, and whether the stream was whole: a packed file may still be growing."""
    data = bytearray()
    try:
        stream.seek(offset)
        read = getattr(stream, "read1", stream.read)
        while len(data) < size and (more := read(size - len(data))):
            data += more
        if len(data) == size:
            data += stream.readline(rest_of_line)
    except (EOFError, *DAMAGE):
        return bytes(data), False
    return bytes(data), True


def _same_file(path: Path, file: BinaryIO) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(file.fileno()))
    except OSError:
        return False


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]

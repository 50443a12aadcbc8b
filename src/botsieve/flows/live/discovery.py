"""Which feeds follow a path. What reads as a file but cannot be followed is refused."""

import os
import re
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ...errors import InputError, listed, warn
from ..formats.base import Format
from ..formats.nfcapd import Nfcapd
from ..io.folders import traffic_files
from ..io.streams import Stream
from ..io.unpacking import SUFFIXES
from ..names.finding import siblings
from ..options import ReadOptions
from ..parsing.recognition import binary_format
from ..record import Traffic
from ..report import FileReport
from .feeds import CONN_LOG, FlowFeed
from .log_files import rotated_names, subfolders
from .nfcapd_files import FINISHED, NfcapdFeed
from .rotation import Place
from .zeek_logs import ZeekFeed

_STREAMING_LOG, _EVE_LOG = "json_streaming_conn.log", "eve.json"
_FOLLOWED = f"{CONN_LOG}, {_STREAMING_LOG}, {_EVE_LOG} and nfcapd's files"
_CAPTURE = re.compile(rf"(?i).*\.(pcap|pcapng|cap)\d*(\.({'|'.join(SUFFIXES)}))?")
_LOOK_EVERY = 1.0  # seconds between looks into a folder that holds no flows yet

Lag = Callable[[], float]
_Feed = FlowFeed | ZeekFeed | NfcapdFeed


class AwaitedFolder:
    """A folder whose sensor has yet to write, so that its kind is not known."""

    ended = False

    def __init__(self, folder: Path, saved: dict[str, Any], options: ReadOptions, lag: Lag) -> None:
        self.name, self._folder = str(folder), folder
        self._find = lambda: _folder_feeds(folder, saved, options, lag)
        self._options, self._feeds = options, list[_Feed]()
        self._looked, self._warned = time.monotonic(), False
        self.place: Place | None = None

    @property
    def skipped(self) -> int:
        return sum(feed.skipped for feed in self._feeds)

    def poll(self) -> Iterator[tuple[Traffic, bool]]:
        if not self._feeds and time.monotonic() - self._looked >= _LOOK_EVERY:
            self._feeds, self._looked = self._find(), time.monotonic()
            if not (self._feeds or self._warned):
                others = _other_traffic(self._folder, self._options)
                if others:
                    self._warned = True
                    warn(_not_followed(self._folder, others))
        for feed in self._feeds:
            for arrival in feed.poll():
                self.place = feed.place
                yield arrival

    def places(self) -> dict[str, Any]:
        return {key: place for feed in self._feeds for key, place in feed.places().items()}

    def close(self) -> None:
        for feed in self._feeds:
            feed.close()


def feeds_of(
    path: Path, saved: dict[str, Any], options: ReadOptions, lag: Lag
) -> list[_Feed | AwaitedFolder]:
    """`lag` tells for how many seconds the lines of Zeek's logs are to wait."""
    if not path.is_dir():
        _refuse_binary(path, options)
        if options.names and siblings(path.name):
            return [ZeekFeed(path, saved, options, lag, CONN_LOG)]
        return [FlowFeed(path, saved, options, lag=lag)]
    if not os.access(path, os.R_OK | os.X_OK):
        raise InputError(f"Cannot follow {path}: no permission for the folder.")
    if feeds := _folder_feeds(path, saved, options, lag):
        return [*feeds]
    if others := _other_traffic(path, options):
        raise InputError(_not_followed(path, others))
    return [AwaitedFolder(path, saved, options, lag)]


def is_finished(path: Path, options: ReadOptions) -> bool:
    """Whether it holds traffic that can be read, but cannot be followed."""
    if not path.is_dir():
        return path.is_file() and (
            path.suffix[1:] in SUFFIXES or _binary_format(path, options) is not None
        )
    with warnings.catch_warnings(action="ignore"):
        feeds = _folder_feeds(path, {}, options, lambda: 0)
    for feed in feeds:
        feed.close()
    return not feeds and bool(_other_traffic(path, options))


def brings(followed: Path, log: Path) -> bool:
    """Whether this log of names is followed anyway, with that folder or conn log."""
    if followed.is_dir():
        is_inside = log.resolve().is_relative_to(followed.resolve())
        return is_inside and log.name in siblings(CONN_LOG) + siblings(_STREAMING_LOG)
    return log.parent.resolve() == followed.parent.resolve() and log.name in siblings(followed.name)


def _folder_feeds(
    folder: Path, saved: dict[str, Any], options: ReadOptions, lag: Lag
) -> list[_Feed]:
    names = {name for each in subfolders(folder) for name in _names_in(each)}

    def has(log: str) -> bool:
        saved_as = f"{log} {os.path.abspath(folder)}"
        return saved_as in saved or any(map(rotated_names(Path(log)).fullmatch, names))

    logs = list(filter(has, (CONN_LOG, _STREAMING_LOG)))
    if options.names and not logs:  # names may come before any flow, or be all that is logged
        logs = [log for log in (CONN_LOG, _STREAMING_LOG) if any(map(has, siblings(log)))]
    if CONN_LOG in logs and _STREAMING_LOG in logs:  # the same connections twice
        followed = f"{_STREAMING_LOG} {os.path.abspath(folder)}" in saved
        logs.remove(CONN_LOG if followed else _STREAMING_LOG)
    feeds: list[_Feed] = [ZeekFeed(folder, saved, options, lag, log, names) for log in logs]
    if has(_EVE_LOG):
        feeds.append(FlowFeed(folder, saved, options, live_name=_EVE_LOG, lag=lag))
    if any(map(FINISHED.fullmatch, names)):
        feeds.append(NfcapdFeed(folder, saved, options))
    if feeds and (captures := sorted(filter(_CAPTURE.fullmatch, names))):
        warn(
            f"{folder}: passed over {listed(captures, 3)}, since the logs there are followed. "
            "If it is other traffic than theirs, name it as well."
        )
    return feeds


def _names_in(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _other_traffic(folder: Path, options: ReadOptions) -> list[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return traffic_files(str(folder), options)
    except (InputError, OSError):
        return []


def _not_followed(folder: Path, files: list[str]) -> str:
    names = listed((os.path.relpath(file, folder) for file in files), 3)
    return (
        f"Cannot follow {names} in {folder}: a folder is followed for {_FOLLOWED}. "
        "Name the one log that grows, or read the folder without --follow."
    )


def _binary_format(path: Path, options: ReadOptions) -> type[Format] | None:
    with Stream(str(path), FileReport(str(path), silent=True)) as stream:
        return binary_format(stream, options)


def _refuse_binary(path: Path, options: ReadOptions) -> None:
    if path.is_file() and (kind := _binary_format(path, options)) is not None:
        remedy = "Follow its folder" if kind is Nfcapd else "Read it without --follow"
        raise InputError(
            f"Cannot follow {path}: it is a binary file ({kind.name}), and not a log that grows "
            f"by lines. {remedy}."
        )

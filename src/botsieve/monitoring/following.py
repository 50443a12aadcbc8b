"""From the names that `--follow` is given to a feed for each."""

import os
import socket
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ..errors import InputError, warn
from ..features.context.site_files import DHCP_LOG
from ..flows.io.folders import in_time_order
from ..flows.live.discovery import Lag, brings, feeds_of, is_finished
from ..flows.live.feeds import Source, StreamFeed, log_paths
from ..flows.names.finding import name_log
from ..flows.options import ReadOptions
from ..flows.reading import Reader, read_interface
from .counted import Counted
from .feeds import Feed, Followed, History


def follow(
    sources: Sequence[str],
    interfaces: Sequence[str],
    places: dict[str, Any],
    counted: Counted,
    reading: ReadOptions,
    stack: ExitStack,
    *,
    lag: Lag,
    collector: Source | None = None,
    history: bool = False,
) -> list[Feed]:
    """A feed for each, which `stack` closes, and one for a `collector` that is already open.

    With `history`, what cannot be followed, such as a capture file, is read once instead.
    """
    feeds: list[Feed] = []

    def add(source: Source) -> None:
        stack.callback(source.close)
        feeds.append(Followed(source, counted))

    if collector is not None:
        feeds.append(Followed(collector, counted))
    for name in filter(_is_stream, dict.fromkeys(sources)):
        add(StreamFeed(Reader(name, reading).__iter__))
    paths = _logs(sources)
    if history and (past := [path for path in paths if is_finished(path, reading)]):
        feeds.append(History(past, reading, counted))
        paths = [path for path in paths if path not in past]
    paths = in_time_order(paths, reading)
    if reading.names:
        paths = [log for log in paths if not any(brings(other, log) for other in paths)]
        paths.sort(key=lambda path: name_log(str(path), reading) is None)  # names before flows
    for path in paths:
        for feed in feeds_of(path, places, reading, lag):
            add(feed)
    for name in (*interfaces, *filter(_names_interface, sources)):
        add(_capture(name, reading))
    if not feeds:
        raise InputError("Nothing to follow. Name a log, a folder, -, --interface or --netflow.")
    return feeds


def lease_logs(sources: Sequence[str], named: Sequence[str]) -> list[Path]:
    """Those that are `named`, or else those in or beside the followed logs."""
    logs = [log for name in named for log in log_paths(name)]
    for log in (log for log in logs if not log.exists()):
        warn(f"{log} does not exist yet. Waiting for it.")
    return logs or [
        path if path.is_dir() else path.with_name(path.name.partition("conn")[0] + DHCP_LOG)
        for path in _logs(sources)
        if path.is_dir() or path.name.startswith(("conn", "json_streaming_conn"))
    ]


def _logs(sources: Sequence[str]) -> list[Path]:
    names = (name for name in sources if not (_is_stream(name) or _names_interface(name)))
    return list({os.path.realpath(p): p for name in names for p in log_paths(name)}.values())


def _is_stream(name: str) -> bool:
    return name == "-" or Path(name).is_fifo()


def _interfaces() -> list[str]:
    return [name for _, name in socket.if_nameindex()]


def _names_interface(name: str) -> bool:
    return not os.path.exists(name) and name in _interfaces()


def _capture(name: str, reading: ReadOptions) -> StreamFeed:
    if name not in _interfaces():
        there = ", ".join(_interfaces())
        raise InputError(f"There is no interface {name!r}. This machine has {there}.")
    return StreamFeed(lambda: read_interface(name, reading))

"""Which files are logs of names, and which flows each of them goes with."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from itertools import chain

from ...errors import InputError
from ..cells.base import LAST_SECOND
from ..formats.eve import Eve
from ..io.streams import Stream
from ..options import ReadOptions
from ..parsing.lines import Lines
from ..parsing.recognition import OPENING_LINES, binary_format, known_format, known_syntax
from ..report import FileReport
from .base import NameFormat
from .eve import EVENTS, EveNames
from .zeek import LOGS, ZeekNames, is_stream

STREAMING = "json_streaming_"
_LOG_NAME = re.compile(rf"(?P<prefix>(?:.*[\W_])?)(?P<log>{'|'.join(LOGS)})(?P<rest>(?:[\W_].*)?)")
_CONN_NAME = re.compile(r"(?P<prefix>(?:.*[\W_])?)conn(?P<rest>(?:[.-].*|_\d.*)?)")
_ENDINGS = re.compile(r"(\.(log|labeled|jsonl?|ndjson|gz|bz2|xz|zst|zip))(?=\.|-|$)")
# Each of Zeek's logs is opened at its own first row, but all are rotated together.
_OPENED = re.compile(r"\d\d[:_]\d\d[:_]\d\d-(?=\d\d[:_]\d\d[:_]\d\d)")
_TIME = re.compile(r'(?:^|"(?:ts|timestamp)" ?: ?"?)(\d[\d.:TZ+-]{8,})[\t,"}]')
# What shows a row of flows, and a row of names.
_ROWS: dict[type[NameFormat], tuple[bytes, bytes]] = {
    ZeekNames: (rb'orig_(?:pkts|bytes|ip_bytes)"', rb'"ts"'),
    EveNames: (rb'"event_type" ?: ?"flow"', f'"event_type" ?: ?"({"|".join(EVENTS)})"'.encode()),
}


@dataclass(frozen=True)
class NameLog:
    path: str
    format: type[NameFormat]
    first: float = -math.inf  # the earliest time in its first rows, in microseconds
    is_readable: bool = True


def name_log(path: str, options: ReadOptions) -> NameLog | None:
    """Told by its content. One that is damaged is told by its name, and reported when read."""
    named = _LOG_NAME.fullmatch(name := os.path.basename(path))
    if not os.path.isfile(path) or (_CONN_NAME.fullmatch(name) and not named):
        return None
    is_zeeks = named is not None and ".log" in named["rest"]
    options = replace(options, format=None)
    with suppress(InputError), Stream(path, FileReport(path, silent=True)) as stream:
        if binary_format(stream, options):
            return None
        opening = Lines(stream.head.removeprefix(b"\xef\xbb\xbf") + b"\n").first(OPENING_LINES)
        if syntax := known_syntax(opening, options, path):
            kind = known_format(syntax.names, options)
            if kind is ZeekNames and (is_zeeks or not is_stream(syntax)):
                return NameLog(path, ZeekNames, _first_time(opening))
            if kind is not None:
                names = EveNames if kind is Eve else ZeekNames
                alone = kind in (Eve, ZeekNames) and _has_only_names(stream, names)
                return NameLog(path, names, _first_time(opening)) if alone else None
    return NameLog(path, ZeekNames, is_readable=False) if is_zeeks else None


def _first_time(opening: Sequence[str]) -> float:
    """Parsing the rows would take many times as long. A log without a time is read at once."""
    times = []
    for found in filter(None, map(_TIME.search, opening[:-1] or opening)):
        with suppress(ValueError, OverflowError):
            if "T" in (text := found[1]):
                time = datetime.fromisoformat(text)
                times.append(time.timestamp() if time.tzinfo else -math.inf)
            else:
                times.append(float(text) / (1 if float(text) <= LAST_SECOND else 1000))
    return min(times, default=-math.inf) * 1e6


def _has_only_names(stream: Stream, kind: type[NameFormat]) -> bool:
    """A flow is logged at its end, so in a mixed log the first may be far from the top."""
    (flow, name), has_names = _ROWS[kind], False
    for text in chain([stream.head], stream.blocks()):
        if re.search(flow, text):
            return False
        has_names = has_names or re.search(name, text) is not None
    return has_names


def beside(paths: Sequence[str]) -> Iterator[str]:
    """The logs of names that lie beside these conn logs, and were rotated with them."""

    @cache
    def logs_in(folder: str) -> dict[tuple[str, str], list[str]]:
        logs = defaultdict(list)
        with suppress(OSError):
            for found in filter(None, map(_LOG_NAME.fullmatch, sorted(os.listdir(folder or ".")))):
                logs[_rotation(found)].append(os.path.join(folder, found[0]))
        return logs

    for folder, name in map(os.path.split, paths):
        if found := _CONN_NAME.fullmatch(name):
            yield from logs_in(folder).get(_rotation(found), ())


def siblings(name: str) -> list[str]:
    """What the logs of names are called, if this is the name of a conn log."""
    found = _CONN_NAME.fullmatch(name)
    return [found["prefix"] + log + found["rest"] for log in LOGS] if found else []


def _rotation(name: re.Match[str]) -> tuple[str, str]:
    return name["prefix"], _OPENED.sub("", _ENDINGS.sub("", name["rest"]))


def without_repeats(logs: Sequence[NameLog]) -> list[NameLog]:
    """Less those that tell again what another does: its labelled or JSON form, or its open rows."""
    logs = list({os.path.realpath(log.path): log for log in logs}.values())
    paths = {os.path.abspath(log.path) for log in logs}
    families = set(map(_family, paths))

    def repeats(path: str) -> bool:
        folder, prefix, log = _family(path)
        return (prefix in (STREAMING, "open_") and (folder, "", log) in families) or (
            ".labeled" in os.path.basename(path) and "".join(path.rsplit(".labeled", 1)) in paths
        )

    return [log for log in logs if not repeats(os.path.abspath(log.path))]


def _family(path: str) -> tuple[str, str, str]:
    folder, name = os.path.split(path)
    found = _LOG_NAME.fullmatch(name)
    return (folder, found["prefix"], found["log"]) if found else (folder, name, "")


def recordings(
    logs: Sequence[NameLog], inputs: Sequence[str | None]
) -> dict[frozenset[int], list[NameLog]]:
    """The logs, by the positions of the `inputs` that hold their flows. None is not a file.

    Those are the files beside a log whose names begin as its own does, or else all that are beside
    it, or else all the inputs.
    """
    folders: dict[str, dict[int, str]] = defaultdict(dict)
    for position, path in enumerate(inputs):
        if path is not None:
            folder, name = os.path.split(os.path.abspath(path))
            folders[folder][position] = name

    @cache
    def owners(folder: str, prefix: str) -> frozenset[int]:
        alike = [position for position, name in folders[folder].items() if name.startswith(prefix)]
        return frozenset(alike or folders[folder] or range(len(inputs)))

    found = defaultdict(list)
    for log in logs:
        folder, prefix, known = _family(os.path.abspath(log.path))
        found[owners(folder, prefix if known else prefix.partition(".")[0] + ".")].append(log)
    return found

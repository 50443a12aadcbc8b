"""When each input's traffic is from, which its first rows tell, and so in which order to read."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, islice

import polars as pl

from ...errors import InputError
from ..formats.base import Format
from ..formats.capture import Capture
from ..formats.parquet import Parquet
from ..formats.zeek import Zeek, is_interim_log
from ..names.merging import end_of
from ..options import ReadOptions
from ..packets.packet_times import latest_time
from ..parsing.decoding import Decoder
from ..parsing.recognition import binary_format
from ..parsing.tables import read_tables
from ..record import Traffic
from ..report import FileReport, Unrecognised
from .small_logs import SmallLog, read_together
from .sources import Input
from .spool import Spool
from .streams import Stream

_GLANCE_BYTES, _GLANCE_ROWS = 64 << 10, 500


@dataclass(frozen=True)
class Glance:
    path: str
    format: str | None
    time: float | None = None  # in microseconds


def time_order(inputs: Sequence[Input], options: ReadOptions) -> list[int]:
    """The inputs' positions, earliest first. A pipe cannot be looked at, and keeps its place."""
    if len(inputs) < 2:
        return list(range(len(inputs)))
    options, times = for_glancing(options), [each.time for each in inputs]
    unseen = [at for at, time in enumerate(times) if time is None]
    logs = read_together((inputs[at].content for at in unseen), options, heads=True)
    for at, log in zip(unseen, logs, strict=True):
        with suppress(InputError):  # reading it will say what is wrong
            times[at] = _time_of(inputs[at], log, options)
    return earliest_first(times)


def earliest_first(times: Sequence[float | None]) -> list[int]:
    """The positions of these times in their order. Each None keeps its place."""
    timed = iter(sorted((time, at) for at, time in enumerate(times) if time is not None))
    return [at if time is None else next(timed)[1] for at, time in enumerate(times)]


def for_glancing(options: ReadOptions) -> ReadOptions:
    return ReadOptions(timezone=options.timezone, format=options.format, names=options.names)


def glance_at(path: str, log: SmallLog | None, options: ReadOptions) -> Glance:
    """Reads as far as the first flow, unless `read_together` has given the `log` already."""
    if log:
        return _timed(path, Zeek.name, [log.traffic])
    report = FileReport(path, silent=True)
    decoder = Decoder(report, options)
    with Stream(path, report, _GLANCE_BYTES) as stream:
        if kind := binary_format(stream, options):
            return Glance(path, kind.name, _binary_time(kind, stream, options))
        for text in chain.from_iterable(map(_opening_and_rest, stream.blocks())):
            batches = _or_unrecognised(chain(decoder.feed(text), decoder.release()))
            if report.flows or report.skipped:
                break
        else:
            batches = _or_unrecognised(decoder.finish())
    return _timed(path, report.format, batches)


def _time_of(each: Input, log: SmallLog | None, options: ReadOptions) -> float | None:
    held = each.content
    if isinstance(held, str):
        return glance_at(held, log, options).time if held != "-" and os.path.isfile(held) else None
    if isinstance(held, pl.DataFrame):
        return _table_time(each.name, iter([held.head(_GLANCE_ROWS)]), options)
    first = islice(held.batches(), 1) if isinstance(held, Spool) else [held]
    return _timed(each.name, None, [batch.slice(0, _GLANCE_ROWS) for batch in first]).time


def _binary_time(kind: type[Format], stream: Stream, options: ReadOptions) -> float | None:
    if kind is Capture:
        return latest_time(stream.head)
    if kind is Parquet:
        return _table_time(stream.path, kind.tables(stream), options)
    return _nfcapd_time(stream.path)


def _table_time(name: str, tables: Iterator[pl.DataFrame], options: ReadOptions) -> float | None:
    try:
        batches = list(read_tables(islice(tables, 1), options, FileReport(name, silent=True)))
    except InputError:  # reading it will say what is wrong
        return None
    return _timed(name, None, batches).time


def _nfcapd_time(path: str) -> int | None:
    """Each exporter has a folder of its own, and their files must be read in turn to be joined."""
    if found := re.search(r"nfcapd\.(\d{12})(\d\d)?[^/]*$", path):
        with suppress(ValueError):
            named = datetime.strptime(f"{found[1]}{found[2] or '00'}Z", "%Y%m%d%H%M%S%z")
            return int(named.timestamp()) * 10**6
    return None


def _timed(path: str, format: str | None, batches: list[Traffic]) -> Glance:
    # A row is written when its flow ends, so the latest start is the nearest to the file's time.
    # An open connection may have begun days ago, and is logged as it stands.
    of = end_of if is_interim_log(path) else lambda flows: flows["start"].to_physical().max()
    times = [of(batch.flows) for batch in batches if batch.flows["start"].count()]
    return Glance(path, format, max(times, default=None))


def _opening_and_rest(block: bytes) -> tuple[bytes, bytes]:
    """The same rows give a file its time whether or not it is packed."""
    end = block.rfind(b"\n", 0, _GLANCE_BYTES) + 1
    return block[:end], block[end:]


def _or_unrecognised(batches: Iterable[Traffic]) -> list[Traffic]:
    try:
        return list(batches)
    except Unrecognised:
        raise
    except InputError as error:
        raise Unrecognised(str(error)) from None

"""Reads a run of small Zeek logs as one, and parts the flows again by file.

Zeek starts a log every hour, and a call into Polars costs as much as thousands of rows.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import polars as pl

from ...errors import InputError
from ..formats.zeek import Zeek, is_interim_log
from ..options import ReadOptions
from ..parsing.conversion import file_name
from ..parsing.decoding import Decoder
from ..record import Traffic
from ..report import FileReport
from .streams import Stream

_SMALL_BYTES = 256 << 10  # as stored
_HEADER = re.compile(rb"#separator .*\n(?:#.*\n)+")
_TIMES = re.compile(rb"#(open|close)\t.*\n")


@dataclass(frozen=True)
class SmallLog:
    traffic: Traffic
    lines: int

    def reported(self, report: FileReport) -> Traffic:
        report.format, report.lines = Zeek.name, self.lines
        report.rows = report.flows = len(self.traffic)
        return self.traffic


@dataclass(frozen=True)
class _Text:
    path: str
    header: bytes
    rows: bytes
    lines: int


def read_together(
    inputs: Iterable[object], options: ReadOptions, *, heads: bool = False
) -> Iterator[SmallLog | None]:
    """An item for each input. None is for one to be read alone, as any with something to report is.

    With `heads`, a log of any size is taken, as far as `Stream.head` goes.
    """
    run: list[_Text] = []
    size = 0
    for each in inputs:
        text = _text(each, heads) if options.features != "columns" else None
        if run and (text is None or size > options.block_bytes):
            yield from _read_by_header(run, options)
            run, size = [], 0
        if text is None:
            yield None
        else:
            run.append(text)
            size += len(text.rows)
    yield from _read_by_header(run, options)


def _read_by_header(run: list[_Text], options: ReadOptions) -> Iterator[SmallLog | None]:
    """Each hour's conn log may be followed by its log of open connections."""

    def read(interim: bool) -> Iterator[SmallLog | None]:
        texts = (text for text in run if is_interim_log(text.path) == interim)
        for _, alike in groupby(texts, key=lambda text: text.header):
            yield from _read(list(alike), options)

    logs = read(False), read(True)
    return (next(logs[is_interim_log(text.path)]) for text in run)


def _text(path: object, head_only: bool) -> _Text | None:
    if not isinstance(path, str) or path == "-" or not os.path.isfile(path):
        return None
    if not head_only and os.path.getsize(path) > _SMALL_BYTES:
        return None
    with suppress(InputError), Stream(path, report := FileReport(path)) as stream:
        if not _HEADER.match(stream.head):
            return None
        text = stream.head if head_only else b"".join(stream.blocks())
        text = text[: text.rfind(b"\n") + 1]
        if (header := _HEADER.match(text)) and not report.cut_short:
            rows = text[header.end() :]
            last = rows.rfind(b"\n", 0, -1) + 1
            rows = rows[:last] if _TIMES.match(rows, last) else rows
            if rows and b"\n#" not in rows:
                return _Text(path, _TIMES.sub(b"", header[0]), rows, text.count(b"\n"))
    return None


def _read(run: list[_Text], options: ReadOptions) -> list[SmallLog | None]:
    alone: list[SmallLog | None] = [None] * len(run)
    if len(run) < 2:
        return alone
    report = FileReport(run[0].path, silent=True)
    decoder, counts = Decoder(report, options), [text.rows.count(b"\n") for text in run]
    try:
        # The first log teaches the columns' types, with which the rest are parsed faster.
        batches = [*decoder.feed(run[0].header + run[0].rows)]
        batches += [*decoder.feed(b"".join(text.rows for text in run[1:])), *decoder.finish()]
    except InputError:
        return alone
    # Only while each line is one flow do the counts of lines part the flows.
    if report.format != Zeek.name or report.flows != sum(counts) or report.noted:
        return alone
    names = pl.Series([file_name(text.path) for text in run], dtype=pl.Categorical)
    joined = Traffic.concat(batches)
    files = names.gather(np.repeat(np.arange(len(run)), counts))
    joined = replace(joined, flows=joined.flows.with_columns(file=files)).rechunked()
    return [
        SmallLog(joined.slice(stop - count, count), text.lines)
        for text, count, stop in zip(run, counts, np.cumsum(counts).tolist(), strict=True)
    ]

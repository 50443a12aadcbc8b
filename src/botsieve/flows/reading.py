"""Reading traffic from files, folders, pipes and frames."""

import os
import queue
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from ..errors import InputWarning
from .conversations.stage import Conversations
from .conversations.waiting import QUIET
from .datasets.label_rules import LabelRules
from .datasets.labels import class_name, final_label
from .formats.base import NamedTable
from .io.folders import inputs_and_name_logs
from .io.prefetch import Ahead
from .io.small_logs import read_together
from .io.sources import Input, Sources
from .io.spool import Spool
from .io.streams import Stream
from .names.carrying import around, only_names, with_names
from .names.conversion import converter_for
from .names.side_logs import Marker, SideLogs
from .options import BackgroundChoice, FeatureChoice, ReadOptions
from .packets.capturing import Packets
from .parsing.column_names import distinct_names
from .parsing.conversion import file_name, measures_as_columns
from .parsing.decoding import Decoder
from .parsing.layouts import joined
from .parsing.recognition import binary_format, recognise_table
from .record import RECORD, Traffic
from .report import FileReport

__all__ = ["Reader", "Sources", "read_flows", "read_interface", "read_traffic"]

_FRAME_ROWS = 500_000


class Reader:
    """Yields batches of Traffic in input order, none of them empty. `files` tells what it met.

    Where names are asked for, a batch may have names and no flows, and `name_logs` tells of the
    logs that hold only names. `new_marker` makes what sees each file's names in the file's order.
    """

    def __init__(
        self,
        sources: Sources,
        options: ReadOptions | None = None,
        progress: Callable[[str, float, float], None] | None = None,
    ) -> None:
        self.options = options or ReadOptions()
        self.files: list[FileReport] = []
        self.name_logs: list[FileReport] = []
        self.new_marker: Callable[[], Marker] = lambda: lambda names: names
        self.empty = Traffic(pl.DataFrame(schema=RECORD))  # no rows, but the input's columns
        self._progress = progress
        self._rules = self.options.labels and LabelRules(self.options.labels, self.options)
        self._inputs, self._logs = inputs_and_name_logs(sources, self.options)

    @property
    def format(self) -> str:
        files = self.files or self.name_logs
        return ", ".join(dict.fromkeys(file.format for file in files if file.format))

    @property
    def paths(self) -> list[str]:
        """Every file that is to be read, those of folders and globs included."""
        paths = [each.content for each in self._inputs if isinstance(each.content, str)]
        return paths + [log.path for log in self._logs]

    @property
    def skipped(self) -> int:
        return sum(file.skipped for file in (*self.files, *self.name_logs))

    def __iter__(self) -> Iterator[Traffic]:
        return self._records() if self.options.as_records else self._flows()

    def _flows(self) -> Iterator[Traffic]:
        conversations, label = Conversations(), None
        by_file = any(each.label is not None for each in self._inputs)
        gained: Counter[str] = Counter()  # by file: flows that came out, less records that went in

        def tally(batch: Traffic, sign: int) -> Traffic:
            for name, count in batch.flows["file"].value_counts().iter_rows():
                gained[name] += sign * count
            return batch

        has_pipe = any(path == "-" or not os.path.isfile(path) for path in self.paths)
        for records in _with_pauses(self._records()) if has_pipe else self._records():
            if records is None:
                yield from (tally(batch, 1) for batch in conversations.release())
                continue
            if by_file and len(records) and (given := records.flows["label"][0]) != label:
                # Files of different classes are separate recordings.
                yield from (tally(batch, 1) for batch in conversations.release())
                conversations, label = Conversations(), given
            batches = list(around(conversations.add, records))
            if len(batches) == 1 and batches[0].flows is records.flows:
                yield batches.pop()
            else:
                tally(records, -1)
                yield from (tally(batch, 1) for batch in batches)
            del records, batches  # or they would stay in memory while the next are read
        yield from (tally(batch, 1) for batch in conversations.release())
        for report in self.files:
            report.flows += gained.pop(file_name(report.name), 0)

    def _records(self) -> Iterator[Traffic]:
        self.files = []
        noted: set[str] = set()
        sizes = [_size(each) for each in self._inputs]
        done, total = 0, sum(sizes)
        logs = read_together((each.content for each in self._inputs), self.options)
        files = [each.name if isinstance(each.content, str) else None for each in self._inputs]
        side = SideLogs(self._logs, files, self.options, self.new_marker)
        self.name_logs = side.reports
        yield from side.left_after(-1)
        for position, (each, size, log) in enumerate(zip(self._inputs, sizes, logs, strict=True)):
            self.files.append(report := FileReport(each.name, noted=noted))
            mark = self.new_marker()
            batches = [(log.reported(report), size)] if log else self._batches(each, report)
            for batch, taken in batches:
                report.check(final=False)
                if self._progress is not None and total:
                    self._progress(f"reading {each.name}", done + min(taken, size), total)
                if each.shortest:
                    is_long = (batch.flows["duration"] >= each.shortest).fill_null(False)
                    report.flows -= int((~is_long).sum())
                    batch = batch.take(is_long.to_numpy())
                if batch.names is not None:
                    wanted = self.options.names and batch.names.height
                    batch = replace(batch, names=mark(batch.names) if wanted else None)
                if len(batch):
                    yield from side.joined(position, self._labelled(batch, each))
                elif batch.names is not None:
                    yield only_names(batch.names)
                else:
                    self.empty = batch
            report.close()
            yield from side.left_after(position)
            done += size
        if self._rules and (unused := self._rules.unused()):
            message = f"{self.options.labels}: no flow matched rule {', '.join(map(str, unused))}."
            warnings.warn(message, InputWarning, stacklevel=2)

    def _batches(self, each: Input, report: FileReport) -> Iterator[tuple[Traffic, int]]:
        """Each batch, and how many of the input's bytes have been read with it."""
        if isinstance(held := each.content, Traffic | Spool):
            report.format, report.rows, report.flows = "botsieve", len(held), len(held)
            for rows in held.batches() if isinstance(held, Spool) else [held]:
                if self.options.features == "columns" and rows.columns is None:
                    rows = replace(rows, columns=measures_as_columns(rows.flows, self.options))
                yield rows, 0
        elif isinstance(frame := each.content, pl.DataFrame):
            slices = frame.iter_slices(_FRAME_ROWS) if frame.height else [frame]
            yield from ((batch, 0) for batch in read_tables(slices, self.options, report))
        else:
            with Stream(str(each.content), report, self.options.block_bytes) as stream:
                if kind := binary_format(stream, self.options):
                    tables = (kind.named_tables if self.options.names else kind.tables)(stream)
                    batches = read_tables(tables, self.options, report)
                else:
                    batches = Decoder(report, self.options).decode(stream)
                yield from ((batch, stream.taken) for batch in batches)

    def _labelled(self, batch: Traffic, each: Input) -> Traffic:
        flows = batch.flows
        if each.label is not None:
            label = final_label(class_name(each.label), self.options)
            flows = flows.with_columns(label=pl.lit(label, pl.String))
        if self._rules:
            flows = self._rules.apply(flows, each.name)
        return replace(batch, flows=flows)


def _with_pauses(batches: Iterator[Traffic]) -> Iterator[Traffic | None]:
    """The batches, and None whenever the next is long in coming."""
    with Ahead(batches, 2, may_block=True) as ahead:
        while True:
            try:
                yield ahead.take(QUIET)
            except queue.Empty:
                yield None
            except StopIteration:
                return


def _size(each: Input) -> int:
    on_disk = isinstance(each.content, str) and each.content != "-"
    return os.path.getsize(each.name) if on_disk else 0


def read_interface(name: str, options: ReadOptions | None = None) -> Iterator[Traffic]:
    """Capture on a network interface for ever, yielding a batch, often empty, each second."""
    report, options = FileReport(name, format="interface"), options or ReadOptions()
    packets = Packets(name, report, live=True, names=options.names)
    return read_tables(packets.prompt_flows(), options, report)


def read_tables(
    tables: Iterable[pl.DataFrame | NamedTable], options: ReadOptions, report: FileReport
) -> Iterator[Traffic]:
    """Read the successive parts of one table."""
    converter, row = None, 1
    report.unit = "row"
    for part in tables:
        table, names = part if isinstance(part, NamedTable) else (part, None)
        table = _flat(table)
        if converter is None:
            named = report.format  # a capture is not called by the columns that it was given
            kind = recognise_table(table.columns, options, report.name)
            converter = converter_for(kind, table.columns, options, report)
            report.format = named or report.format
        batches = converter.convert(table, np.arange(row, row + table.height))
        if names is not None and names.height:
            report.names += names.height
            batches = with_names(batches, names)
        yield from batches
        row += table.height
    if converter is not None:
        yield from converter.release()
        yield from converter.finish()


def _flat(table: pl.DataFrame) -> pl.DataFrame:
    """The same cells as numbers, times and text, under names like those of a CSV file."""
    columns = [flat for column in table.iter_columns() for flat in _flat_columns(column)]
    names = distinct_names(column.name for column in columns)
    return pl.DataFrame([column.alias(name) for column, name in zip(columns, names, strict=True)])


def _flat_columns(column: pl.Series) -> Iterator[pl.Series]:
    if column.dtype == pl.Struct:
        for inner in column.struct.unnest().iter_columns():
            yield from _flat_columns(inner.alias(f"{column.name}.{inner.name}"))
    elif column.dtype.is_decimal():
        yield column.cast(pl.Float64)
    elif column.dtype.is_numeric() or column.dtype.is_temporal() or column.dtype == pl.String:
        yield column
    elif column.dtype.is_nested() and re.search(
        r"\b(Date|Datetime|Duration)\b", repr(column.dtype)
    ):
        # A list of times is no feature, and Python's types could not hold every one.
        yield pl.Series(column.name, dtype=pl.String).clear(len(column))
    elif column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
        texts = [None if cell is None else _cell_text(cell) for cell in column.to_list()]
        yield pl.Series(column.name, texts, pl.String)
    else:
        yield column.cast(pl.String)


def _cell_text(cell: object) -> str:
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    return ",".join(map(str, cell)) if isinstance(cell, list) else str(cell)


def read_traffic(
    sources: Sources,
    options: ReadOptions | None = None,
    progress: Callable[[str, float, float], None] | None = None,
) -> Traffic:
    """All of the input at once."""
    reader = Reader(sources, options, progress)
    batches = list(reader)
    return joined(batches) if batches else reader.empty


def read_flows(
    sources: Sources,
    *,
    features: FeatureChoice | None = None,
    label: str | None = None,
    labels: str | Path | None = None,
    background: BackgroundChoice = "unlabelled",
    timezone: str | None = None,
    format: str | type | None = None,
) -> pl.DataFrame:
    """Read traffic as the flow record, or else as its own columns and `label`.

    `sources` is a file, folder, glob, "-", "FILE=LABEL", a Polars or pandas frame, or a list of
    these. Damaged rows are skipped with an InputWarning; bad input raises InputError.
    """
    rules = None if labels is None else Path(labels)
    options = ReadOptions(features, label, rules, background, timezone, format=format)
    return read_traffic(sources, options).table()

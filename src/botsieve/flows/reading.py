"""Reading traffic from files, folders, pipes and frames."""

import os
import queue
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from ..errors import InputWarning
from .conversations.stage import Conversations
from .conversations.waiting import QUIET
from .datasets.label_rules import LabelRules
from .datasets.labels import class_name, final_label
from .io.folders import inputs_and_name_logs
from .io.ordering import time_order
from .io.prefetch import Ahead
from .io.small_logs import read_together
from .io.sources import Input, Sources
from .io.spool import Spool
from .io.streams import Stream
from .names.carrying import around, only_names
from .names.side_logs import Marker, SideLogs
from .options import BackgroundChoice, FeatureChoice, ReadOptions
from .packets.capturing import Packets
from .parsing.conversion import file_name, measures_as_columns
from .parsing.decoding import Decoder
from .parsing.layouts import joined
from .parsing.recognition import binary_format
from .parsing.tables import read_tables
from .record import RECORD, Traffic
from .report import FileReport

__all__ = ["Reader", "Sources", "read_flows", "read_interface", "read_traffic"]

_FRAME_ROWS = 500_000


class Reader:
    """Yields batches of Traffic in input order, none of them empty. `files` tells what it met.

    Where names are asked for, a batch may have names and no flows, and `name_logs` tells of the
    logs that hold only names. `new_marker` makes what sees each file's names in the file's order.

    With `options.by_time` the inputs are read in the order of their times. Where that is another,
    `given_at` has the place at which each flow's `file` was given.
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
        self.given_at: dict[str, int] = {}
        order = time_order(self._inputs, self.options) if self.options.by_time else []
        if order != sorted(order):
            self.given_at = {file_name(each.name): at for at, each in enumerate(self._inputs)}
            self._inputs = [self._inputs[at] for at in order]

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

    def as_given(self, flows: pl.DataFrame, rows: pl.DataFrame) -> list[tuple[pl.DataFrame, int]]:
        """`rows`, of which these flows have one each, by input and with its place as given."""
        if not self.given_at:
            return [(rows, 0)]
        files = flows["file"]
        return [(rows.filter(files == name), self.given_at.get(name, 0)) for name in files.unique()]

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
        if self.given_at:  # an exported flow names the file that it first came from
            flows = flows.with_columns(file=pl.lit(file_name(each.name), pl.Categorical))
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

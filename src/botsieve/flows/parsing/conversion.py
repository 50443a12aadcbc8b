"""From a table of raw cells to Traffic: the one path for text, Parquet and frames."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np
import polars as pl

from ...errors import InputError
from ..cells import NUMBER, Context
from ..cells.base import as_text
from ..datasets.labels import LabelColumns, class_name
from ..formats.base import Format
from ..options import ReadOptions
from ..record import MEASURES, RECORD, Traffic
from ..report import FileReport
from .column_names import find_column
from .damage import Damage
from .iot23_columns import PackedColumns, unpacked_names
from .own_columns import OwnColumns
from .unread import note_unread

_KEPT = "kept "


class Converter:
    """Converts the batches of one table, and reports the rows that it must skip."""

    def __init__(
        self, kind: type[Format], stored: Sequence[str], options: ReadOptions, report: FileReport
    ) -> None:
        names = unpacked_names(stored)
        self.options, self.report = options, report
        self.context = Context(report, options.timezone, day_first=kind.day_first)
        self.format = kind(names, self.context)
        report.format = kind.name
        if options.features == "flow" and not self.format.maps_to_flows():
            raise InputError(
                f"{report.name} ({kind.name}) has no flow's counts of packets or bytes. "
                "Use --features columns, with a model trained on the same columns."
            )
        self._as_columns = (options.features or kind.default_features) == "columns"
        if not self._as_columns and kind.default_features == "flow":
            note_unread(self.format, names)
        self._labels = LabelColumns(names, options, report)
        self._label = class_name(self.format.label_of_file(report.name) or "")
        self._kept = {asked: find_column(asked, names, report.name) for asked in options.keep}
        self._own: OwnColumns | None = None
        self._spare = [
            name
            for name in names
            if name not in self._kept.values() and name not in self.format.identifying()
        ]
        if options.keep_rest and self._labels.columns and not self._as_columns:
            used = {*self.format.sources.values(), *self._labels.hidden}
            self._kept |= {name: name for name in self._spare if name not in used}
        needed: dict[str, pl.DataType] = {}
        if self._as_columns and kind.has_own_columns:
            needed |= dict.fromkeys(self._spare, pl.Float64())
        for role, name in self.format.sources.items():
            needed[name] = kind.cells[role].kind.stored_as
        needed |= dict.fromkeys([*self._labels.columns, *self._kept.values()], pl.String())
        self._packed = PackedColumns(stored, needed)
        self.wanted = {name: needed[name] for name in stored if name in needed}
        self.wanted |= dict.fromkeys(self._packed.parts, pl.String())
        self.wanted = self.wanted or {stored[0]: pl.String()}

    def convert(self, table: pl.DataFrame, lines: np.ndarray) -> Iterator[Traffic]:
        """`lines` says where each row is in the input, for the report."""
        self.report.rows += table.height
        table = self._packed.unpack(table)
        if (wanted := self.format.wanted_rows(table)) is not None and not wanted.all():
            table, lines = table.filter(wanted), lines[wanted.to_numpy()]
        self.context.table = table
        if table.height:
            self._labels.settle(table)
        damage = Damage(lines)
        cells, cleared = read_cells(self.format, table, damage, as_columns=self._as_columns)
        own = self._own_columns(table.with_columns(cleared) if cleared else table, damage)
        labels = self._labels.read(table)
        cells = cells.with_columns(
            *(as_text(table.get_column(n)).alias(_KEPT + k) for k, n in self._kept.items()),
            label=pl.lit(self._label, pl.String) if labels is None else labels,
        )
        if damage.rows is not None:
            self.report.skip(int(damage.rows.sum()), damage.first.values())
            cells = cells.filter(~damage.rows)
            own = None if own is None else own.filter(~damage.rows)
        for ready in self.format.gather(cells):
            yield self._traffic(ready, own)

    def release(self) -> Iterator[Traffic]:
        """The rows that the format was holding back."""
        for ready in self.format.release():
            yield self._traffic(ready, None)

    def finish(self) -> Iterator[Traffic]:
        """The input has ended, and `release` has been called."""
        self.format.finish(self.report)
        yield from ()

    def _own_columns(self, table: pl.DataFrame, damage: Damage) -> pl.DataFrame | None:
        if not (self._as_columns and self.format.has_own_columns):
            return None
        own = self._own or OwnColumns(
            [name for name in self._spare if name not in self._labels.hidden], self.context
        )
        if table.height:  # until then, it is not settled which columns are labels
            self._own = own
        columns = own.read(table)
        if not columns:
            raise InputError(
                f"{self.report.name} has no column to learn from: each is a label, an address, "
                "an id or a time."
            )
        for values in columns:
            raw = table.get_column(values.name)
            if values.dtype == pl.Float64 and values.null_count() > raw.null_count():
                damage.add(raw, values.is_null() & raw.is_not_null(), NUMBER)
        if self.report.unit == "line" and all(values.has_nulls() for values in columns[:50]):
            damage.mark_empty(columns)
        return pl.DataFrame(columns)

    def _traffic(self, cells: pl.DataFrame, own: pl.DataFrame | None) -> Traffic:
        flows = as_record(self.format.flows(_evenly_chunked(cells).lazy()), self.report.name)
        self.report.flows += flows.height
        if self._as_columns and own is None:
            own = measures_as_columns(flows, self.options)
        kept = {name: cells.get_column(_KEPT + name) for name in self._kept}
        return Traffic(flows, own, pl.DataFrame(kept) if kept else None)


def read_cells(
    format: Format, table: pl.DataFrame, damage: Damage, *, as_columns: bool = False
) -> tuple[pl.DataFrame, list[pl.Series]]:
    """Each role's values; and the raw columns that had a way of not saying, without it."""
    declared, sources, cleared = format.cells, format.sources, []
    read = {
        role: declared[role].kind.read(table.get_column(name), format.context)
        for role, name in sources.items()
    }
    cells = pl.DataFrame(read or None, height=table.height).with_columns(
        pl.lit(None, cell.kind.dtype).alias(role)
        for role, cell in declared.items()
        if role not in read
    )
    for role, values in read.items():
        raw, (kind, _, excused) = table.get_column(sources[role]), declared[role]
        if excused is True or values.null_count() == raw.null_count():
            continue
        failed = values.is_null() & raw.is_not_null()
        if excused is not False:
            failed &= ~cells.select(excused.fill_null(False)).to_series()
        if kind.is_unknown is not None:
            unknown = kind.is_unknown(raw, format.context).fill_null(False)
            failed &= ~unknown
            cleared.append(raw.set(unknown, None))
        if as_columns and raw.dtype != pl.Boolean:  # scaled or coded, it is a feature yet
            failed &= raw.cast(pl.Float64, strict=False).is_null()
        damage.add(raw, failed, kind)
    if not as_columns and read and all(values.has_nulls() for values in read.values()):
        damage.mark_empty(list(read.values()))
    return cells, cleared


def _evenly_chunked(cells: pl.DataFrame) -> pl.DataFrame:
    """Cut whole columns as the parser cut the rest, or else Polars copies all to line them up."""
    lengths = max((column.chunk_lengths() for column in cells.iter_columns()), key=len)
    whole = [column for column in cells.iter_columns() if column.n_chunks() == 1]
    if len(lengths) == 1 or not whole:
        return cells
    spans = zip(accumulate(lengths, initial=0), lengths, strict=False)
    frame = pl.DataFrame(whole)
    return cells.with_columns(pl.concat([frame.slice(*span) for span in spans]).get_columns())


def file_name(path: str) -> str:
    """A path may hold bytes that are no text, which Polars would refuse."""
    return path.encode(errors="replace").decode()


def as_record(flows: pl.LazyFrame, file: str) -> pl.DataFrame:
    """Give these flows the record's schema, with the totals that follow from them."""
    held = flows.collect_schema()
    columns = {
        name: pl.col(name).cast(dtype) if name in held else pl.lit(None, dtype)
        for name, dtype in RECORD.items()
    }
    for total in ("packets", "ip_bytes"):
        both = columns[f"src_{total}"] + columns[f"dst_{total}"]
        columns[total] = pl.coalesce(columns[total], both) if total in held else both
    named = pl.lit(file_name(file), pl.Categorical)
    columns["file"] = columns["file"].fill_null(named) if "file" in held else named
    changed = {
        name: column
        for name, column in columns.items()
        if held.get(name) != RECORD[name] or name in ("packets", "ip_bytes", "file")
    }
    # Planning would take longer than the work, which is all on whole columns.
    table = flows.with_columns(**changed).collect(
        engine="in-memory", optimizations=pl.QueryOptFlags.none()
    )
    return pl.DataFrame([table.get_column(name) for name in RECORD])


def measures_as_columns(flows: pl.DataFrame, options: ReadOptions) -> pl.DataFrame:
    """The columns of a source whose rows are not flows until we have made them so."""
    measures = flows.select(name for name in MEASURES if name not in options.keep)
    return measures.cast({pl.Int32: pl.Float64, pl.Int64: pl.Float64})

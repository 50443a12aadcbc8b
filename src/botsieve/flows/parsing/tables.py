"""Tables that need no parsing: frames, and what a binary format gives."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from ..formats.base import NamedTable
from ..names.carrying import with_names
from ..names.conversion import converter_for
from ..options import ReadOptions
from ..record import Traffic
from ..report import FileReport
from .column_names import distinct_names
from .recognition import recognise_table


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

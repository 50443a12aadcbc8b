"""Tables that accompany traffic, such as Zeek's dhcp.log or a list of devices."""

import os

import polars as pl

from ..errors import InputError
from .options import ReadOptions
from .recognition import OPENING_LINES, binary_format, known_syntax
from .report import FileReport, Skip
from .streams import Stream
from .text.headers import any_header
from .text.lines import Lines

MAX_BYTES = 256 << 20


def read_side_table(path: str | os.PathLike[str], *, strict: bool = True) -> pl.DataFrame:
    """A CSV, JSON-lines or Zeek file as text, with each row's `line`.

    A damaged line is an error if `strict`, and otherwise is skipped with a warning.
    """
    report = FileReport(os.fspath(path))
    with Stream(report.name, report) as stream:
        if binary_format(stream, ReadOptions()):
            raise InputError(f"{report.name} is not text. Save it as CSV.")
        text = bytearray()
        for block in stream.blocks():
            text += block
            if len(text) > MAX_BYTES:
                raise InputError(f"{report.name} is larger than {MAX_BYTES >> 20} MiB.")
    lines = Lines(bytes(text))
    opening = [lines.line(index) for index in range(min(len(lines), OPENING_LINES))]
    syntax = known_syntax(opening, ReadOptions(), report.name) or any_header(opening, report.name)
    if syntax is None:
        raise InputError(f"{report.name} has no line that names its columns.")
    done = syntax.first_row if syntax.header_line is None else syntax.header_line + 1
    rest = bytes(text[lines.edges[done] :])
    tables: list[pl.DataFrame] = []
    while rest or not tables:
        lines = Lines(rest)
        rows = syntax.parse(lines, dict.fromkeys(syntax.names, pl.String()))
        skips = [Skip(done + line + 1, reason) for line, reason in rows.problems]
        if skips and strict:
            raise InputError(f"{report.name}, line {skips[0].line}: {skips[0].reason}.")
        report.skip(len(skips), skips)
        report.rows += len(skips) + rows.table.height
        tables.append(rows.table.with_columns(line=pl.Series(rows.lines + done + 1)))
        rest, done = rest[len(lines.text) :], done + len(lines)
    report.close()
    return pl.concat(tables)

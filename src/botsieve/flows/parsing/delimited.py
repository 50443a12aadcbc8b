"""CSV and its relatives. Polars parses the regular lines; the odd ones are mended one by one."""

import csv
import re
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from .column_names import MAX_COLUMNS, distinct_names, plain
from .lines import MOST_LINES, Lines, totals
from .syntax import ParsedRows, Syntax

SEPARATORS = (",", "\t", ";", "|")
_NUMBER = re.compile(r"\s*[-+]?[\d.,]*\d([eE][-+]?\d+)?\s*")
_FEW_LINES = 200
_QUOTED_LINES = 20  # a quote left open for longer is damage, not a cell with line breaks
NOT_ROWS = re.compile(r'[\s\0\x1a,;|"]*($|#|```)')
_TOTALS = re.compile(r'\W*(grand )?(totals?|sum)"?\s*[,;|\t]', re.IGNORECASE)


def split(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return line.split(separator)
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=separator != " "))
    except csv.Error:
        return line.split(separator)


def numbers_in(cells: Sequence[str]) -> int:
    return sum(len(cell) < 40 and _NUMBER.fullmatch(cell) is not None for cell in cells)


class Delimited(Syntax):
    unset = "-"
    quoted = True
    trailer: re.Pattern[str] | None = None  # lines that the format's own tool writes among rows

    def __init__(self, header: Sequence[str], separator: str, header_line: int | None) -> None:
        self.fields = distinct_names(header)
        self.names = self.fields
        self.separator = separator
        self.header_line = header_line
        self.first_row = 0 if header_line is None else header_line + 1
        self._untyped: set[str] | None = None  # columns that have had other than plain numbers
        self._surprised = False  # whether a column has turned out other than it was learnt
        self._known = {plain(name) for name in self.fields}

    def trust_types(self) -> None:
        """Parse numbers as such from the first row on, since a program wrote them."""
        self._untyped = set()

    def header_in(self, line: str) -> list[str] | None:
        """The names in this line, if it is a header like ours."""
        cells = split(line, self.separator)
        known = sum(plain(cell) in self._known for cell in cells[:MAX_COLUMNS] if cell)
        return cells if known > max(len(self.fields) / 2, 1) else None

    def new_headers(self, lines: Lines) -> list[int]:
        return [
            index
            for index in self._wordy(lines)
            if (header := self.header_in(lines.line(index)))
            and distinct_names(header) != self.fields
        ]

    def parse_clean(self, text: bytes, wanted: Mapping[str, pl.DataType]) -> ParsedRows | None:
        # If the separators add up and no line is short, none is long. A header or comment of the
        # right width fails as a number.
        types = self._types(text, wanted)
        has_numbers = any(dtype.is_numeric() for dtype in types.values())
        if not has_numbers or (self.quoted and b'"' in text):
            return None
        lines, separators = totals(text, "\n" + self.separator)
        if lines > MOST_LINES:
            return None
        last_line = text[text.rfind(b"\n", 0, -1) + 1 :][:40].decode(errors="replace")
        if separators != lines * (len(self.fields) - 1) or _TOTALS.match(last_line):
            return None
        last = self.fields[-1]
        try:
            table = self._read_as(text, {*wanted, last}, types, lines, clean=True)
        except pl.exceptions.PolarsError:
            return None
        ending = table.get_column(last)
        if ending.has_nulls():  # empty cells, or short lines?
            found, width = Lines(text), len(self.fields)
            regular = (found.counts(self.separator) == width - 1) & (found.lengths > width + 1)
            if np.count_nonzero(regular) != lines:
                return None
        if last in wanted and ending.dtype == pl.String:
            table = table.with_columns(ending.set(ending == self.unset, None))
        return ParsedRows(table, np.arange(lines))

    def parse(self, lines: Lines, wanted: Mapping[str, pl.DataType]) -> ParsedRows:
        separators = lines.counts(self.separator)
        has_quotes = self.quoted and b'"' in lines.text
        quoted = lines.counts_in_quotes(self.separator) if has_quotes else 0
        odd = separators - quoted != len(self.fields) - 1
        odd |= lines.lengths <= separators + 2  # perhaps nothing but separators
        odd[self._wordy(lines)] = True
        if len(lines) and _TOTALS.match(lines.line(len(lines) - 1)):
            odd[-1] = True
        if has_quotes:
            odd |= lines.counts('"') % 2 == 1
            # Polars honours a quote only at the very start of a cell.
            if np.any(quoted) and re.search(rb' "(?<=[,;|\t] ")', lines.text):
                odd |= quoted > 0
        try:
            return self._parse(lines, odd, wanted)
        except pl.exceptions.PolarsError:  # quotes in places that RFC 4180 forbids
            return self._parse(lines, odd | (lines.counts('"') > 0), wanted)

    def _wordy(self, lines: Lines) -> list[int]:
        """Lines that may be headers, comments or summaries, none of which opens with a digit."""
        opening = lines.first_bytes
        wordy = opening - ord("0") > 9
        if np.count_nonzero(wordy) > _FEW_LINES:  # so do the rows, but those have more digits
            wordy &= lines.counts("0", "9") <= sum(map(str.isdigit, "".join(self.fields)))
            wordy |= opening == ord("#")
        return np.flatnonzero(wordy & (lines.lengths > 2)).tolist()

    def _parse(
        self, lines: Lines, odd: np.ndarray, wanted: Mapping[str, pl.DataType]
    ) -> ParsedRows:
        is_row = ~odd
        problems: list[tuple[int, str]] = []
        view, edges = memoryview(lines.text), lines.edges
        parts: list[bytes | memoryview] = []
        done = 0
        for index in np.flatnonzero(odd).tolist():
            if index < done:
                continue
            if index > done:
                parts.append(view[edges[done] : edges[index]])
            cells, done = self._cells(lines, index)
            is_row[index:done] = False
            if isinstance(cells, str):
                problems.append((index, cells))
            elif cells is not None:
                is_row[index] = True
                parts.append(self._written(cells))
        text = b"".join([*parts, view[edges[done] :]]) if done else lines.text
        return ParsedRows(
            self._read(text, wanted, int(is_row.sum())), np.flatnonzero(is_row), problems
        )

    def _cells(self, lines: Lines, index: int) -> tuple[list[str] | str | None, int]:
        """A line's cells, or what is wrong with it, or None if it is no row; and the next line."""
        line, stop, width = lines.line(index), index + 1, len(self.fields)
        cells = split(line, self.separator) if self.quoted else line.split(self.separator)
        if self.trailer is not None and self.trailer.match(line):
            return None, stop
        if NOT_ROWS.match(line) and not (len(cells) == width and line.startswith("#")):
            return None, stop
        if self.header_in(line):
            return None, stop
        if stop == len(lines) and _TOTALS.match(line):
            return "a row of totals is not traffic", stop
        if self.quoted and line.count('"') % 2:
            for end in range(stop, min(index + _QUOTED_LINES, len(lines))):
                line += " " + lines.line(end)
                if line.count('"') % 2 == 0:
                    joined = split(line, self.separator)
                    if len(joined) == width and len(split(lines.line(end), self.separator)) < width:
                        return joined, end + 1
                    break
        if not "".join(cells[width:]).strip():
            cells = cells[:width]
        # Some tools pad the header alone with separators.
        if all(name.startswith("Unnamed: ") for name in self.fields[len(cells) :]):
            cells += [""] * (width - len(cells))
        if len(cells) != width:
            return f"expected {width} fields, got {len(cells)}", stop
        return cells, stop

    def _written(self, cells: list[str]) -> bytes:
        if self.quoted:
            cells = ['"' + cell.replace('"', '""') + '"' if cell else "" for cell in cells]
        return (self.separator.join(cells) + "\n").encode()

    def _read(self, text: bytes, wanted: Mapping[str, pl.DataType], rows: int) -> pl.DataFrame:
        if not rows:
            return pl.DataFrame(schema={name: pl.String for name in self.fields if name in wanted})
        if types := self._types(text, wanted):
            with suppress(pl.exceptions.ComputeError):
                return self._read_as(text, wanted, types, rows)
        table = self._read_as(text, wanted, {}, rows)
        self._learn(table, wanted)
        return table

    def _types(self, text: bytes, wanted: Mapping[str, pl.DataType]) -> dict[str, pl.DataType]:
        # A spreadsheet's 1.23E+11 would parse, but must be seen as it was written.
        if self._untyped is None or (b"+" in text and re.search(rb"\+(?<=E\+)", text)):
            return {}
        return {name: wanted[name] for name in wanted if name not in self._untyped}

    def _learn(self, table: pl.DataFrame, wanted: Mapping[str, pl.DataType]) -> None:
        self._surprised = self._untyped is not None
        self._untyped = self._untyped or set()
        for raw in table.iter_columns():
            if raw.cast(wanted[raw.name], strict=False).null_count() > raw.null_count():
                self._untyped.add(raw.name)
                if raw.str.contains(r"^\d+,\d+$").any():  # then no 1.234 can be taken as it stands
                    self._untyped.update(wanted)

    def _read_as(
        self,
        text: bytes,
        wanted: Container[str],
        types: Mapping[str, pl.DataType],
        rows: int,
        *,
        clean: bool = False,
    ) -> pl.DataFrame:
        """Text that is to be `clean` has no stray byte, and its last column keeps its dashes."""
        places = [place for place, name in enumerate(self.fields) if name in wanted]
        schema = {str(at): types.get(name, pl.String()) for at, name in enumerate(self.fields)}
        unset = {str(at): self.unset for at in places if not clean or at + 1 < len(schema)}
        # Comparing every cell costs a tenth more. Among numbers, a dash would not pass unseen.
        compare = self._surprised or any(schema[at] == pl.String for at in unset)
        # Polars would unpack text that happens to open as a packed file does.
        looks_packed = text.startswith((b"x", b"\x1f", b"("))
        table = pl.read_csv(
            b"\n" + text if looks_packed else text,
            skip_lines=int(looks_packed),
            has_header=False,
            separator=self.separator,
            quote_char='"' if self.quoted and b'"' in text else None,
            schema=schema,
            columns=places,
            null_values=unset if compare and self.unset.encode() in text else None,
            encoding="utf8" if clean else "utf8-lossy",
        )
        if table.height != rows:
            raise pl.exceptions.ComputeError("a quote has joined lines")
        table.columns = [self.fields[place] for place in places]
        return table

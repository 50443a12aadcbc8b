"""Text to Traffic, a piece at a time: the one parser for files, pipes and growing logs."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import pairwise

import polars as pl

from ...errors import InputError
from ..io.prefetch import Ahead
from ..io.streams import MAX_LINE, Stream, line_too_long
from ..names.conversion import NameConverter, converter_for
from ..options import ReadOptions
from ..record import Traffic
from ..report import LISTED, FileReport, Skip
from .conversion import Converter
from .delimited import Delimited, numbers_in, split
from .lines import Lines
from .recognition import OPENING_LINES, known_format, recognise_text
from .syntax import ParsedRows, Syntax
from .syslog import other_programs

_MOST_HEADERS = 100  # in one block; each costs as much as ten thousand rows

# What is left to do once some text has been parsed. The parsing can then run ahead of it.
_Step = Callable[[], Iterator[Traffic]]


class Decoder:
    """Recognises a text format from the first lines that it is fed, and decodes all of them.

    Damaged rows are counted in `report`; whether they are too many is for the caller to say. To
    resume in the middle of a file, first feed the `header` that was in force there.
    """

    def __init__(self, report: FileReport, options: ReadOptions) -> None:
        self.report, self.options = report, options
        self.header = b""  # the line that names the columns, in formats that have one
        self._layout: tuple[Syntax, Converter | NameConverter] | None = None
        self._opening = b""  # lines that wait for the format to become clear

    def feed(self, text: bytes) -> Iterator[Traffic]:
        """Decode whole lines, each ending in a newline."""
        return _run(self._feed(text))

    def release(self) -> Iterator[Traffic]:
        """Give up waiting, as when the input has gone quiet. Feeding may go on afterwards."""
        return _run(self._release(ended=False))

    def finish(self) -> Iterator[Traffic]:
        """The input has ended. One that has shown no format by now is refused."""
        yield from _run(self._release(ended=True))
        assert self._layout is not None
        yield from self._layout[1].finish()

    def decode(self, stream: Stream) -> Iterator[Traffic]:
        """All of a stream."""
        steps = (
            step
            for block in stream.blocks()
            for step in (self._feed(block) if block else self._release(ended=False))
        )
        if stream.is_pipe or pl.thread_pool_size() == 1:
            yield from _run(steps)
        else:
            with Ahead(steps, 1) as parsed:
                yield from _run(parsed)
        yield from self.finish()

    def _feed(self, text: bytes) -> Iterator[_Step]:
        if self._layout is None:
            self._opening += text
            self._pass_over_other_programs()
            if not self._recognise(ended=len(self._opening) > MAX_LINE):
                return
            text = self._take_opening()
        while text:
            assert self._layout is not None
            syntax, converter = self._layout
            if rows := syntax.parse_clean(text, converter.wanted):
                yield self._step(rows, rows.table.height)
                return
            lines = Lines(text)
            if not len(lines):
                raise ValueError("Decoder.feed takes whole lines.")
            if lines.lengths.max() > MAX_LINE:
                longest = self.report.lines + int(lines.lengths.argmax()) + 1
                raise line_too_long(self.report.name, longest)
            starts = syntax.new_headers(lines)  # where logs have been joined
            if len(starts) > _MOST_HEADERS:
                raise InputError(
                    f"{self.report.name} changes its columns over {_MOST_HEADERS} times from line "
                    f"{self.report.lines + starts[0] + 1} on. Give its parts as separate files."
                )
            yield self._parse(Lines(lines.span(0, starts[0])) if starts else lines)
            for first, stop in pairwise([*starts, len(lines)]):
                yield self._layout[1].release
                self._opening = lines.span(first, stop)
                self._recognise(ended=True)
                yield self._parse(Lines(self._take_opening()))
            text = text[len(lines.text) :]

    def _release(self, *, ended: bool) -> Iterator[_Step]:
        waiting = self._layout is None and (self._opening or ended)
        if waiting and self._recognise(quiet=True, ended=ended):
            yield from self._feed(self._take_opening())
        if self._layout is not None:
            if ended and not self.report.rows:
                yield self._parse(Lines(b""))  # no rows, but the columns
            yield self._layout[1].release

    def _pass_over_other_programs(self) -> None:
        """In a syslog file that many programs share, the sensor's first line may come late."""
        start = other_programs(self._opening, lambda names: bool(known_format(names, self.options)))
        self.report.lines += self._opening.count(b"\n", 0, start)
        self._opening = self._opening[start:]

    def _take_opening(self) -> bytes:
        text, self._opening = self._opening, b""
        return text

    def _recognise(self, *, ended: bool = False, quiet: bool = False) -> bool:
        """Look for the header, and leave in `_opening` only what follows it."""
        self._opening = self._opening.removeprefix(b"\xef\xbb\xbf")
        lines = Lines(self._opening[: MAX_LINE + 1])
        if self._opening and not len(lines):
            raise line_too_long(self.report.name, self.report.lines + 1)
        opening = lines.first(OPENING_LINES)
        ended = ended or len(opening) == OPENING_LINES
        found = recognise_text(opening, self.options, self.report.name, ended=ended, quiet=quiet)
        if found is None:
            return False
        syntax, kind = found
        self._layout = syntax, converter_for(kind, syntax.names, self.options, self.report)
        above = body = syntax.first_row
        if syntax.header_line is not None:
            above = syntax.header_line
            self.header = lines.span(above, body)
        self._skip_rows_above(syntax, opening[:above])
        self._opening = self._opening[lines.edges[body] :]
        self.report.lines += body
        return True

    def _skip_rows_above(self, syntax: Syntax, above: list[str]) -> None:
        """A title is passed over in silence, but not a row that comes before its header."""
        if isinstance(syntax, Delimited):
            for number, line in enumerate(above, self.report.lines + 1):
                if numbers_in(split(line, syntax.separator)) > 2:
                    self.report.rows += 1
                    self.report.skip(1, [Skip(number, "the row comes before the header")])

    def _parse(self, lines: Lines) -> _Step:
        assert self._layout is not None
        syntax, converter = self._layout
        rows = syntax.rows(lines, converter.wanted, self.report.name)
        return self._step(rows, len(lines))

    def _step(self, rows: ParsedRows, lines: int) -> _Step:
        assert self._layout is not None
        first = self.report.lines + 1
        self.report.lines += lines
        return partial(self._convert, self._layout[1], rows, first)

    def _convert(
        self, converter: Converter | NameConverter, rows: ParsedRows, first: int
    ) -> Iterator[Traffic]:
        self.report.rows += len(rows.problems)
        skips = [Skip(first + line, reason) for line, reason in rows.problems[:LISTED]]
        self.report.skip(len(rows.problems), skips)
        yield from converter.convert(rows.table, rows.lines + first)


def _run(steps: Iterable[_Step]) -> Iterator[Traffic]:
    for step in steps:
        batches = list(step())
        del step  # and with it the raw cells, which would outlast the use of their flows
        while batches:
            yield batches.pop(0)

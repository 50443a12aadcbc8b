"""Text to Traffic, a piece at a time: the one parser for files, pipes and growing logs."""

from collections.abc import Iterator
from itertools import pairwise

from .conversion import Converter
from .options import ReadOptions
from .recognition import OPENING_LINES, recognise_text
from .record import Traffic
from .report import FileReport, Skip
from .streams import BLOCK, MAX_LINE, line_too_long
from .text.delimited import Delimited, numbers_in, split
from .text.lines import Lines, Syntax


class Decoder:
    """Recognises a text format from the first lines that it is fed, and decodes all of them.

    To resume in the middle of a file, pass the `header` and `report.lines` that were in force
    there. Damaged rows are counted in `report`; whether they are too many is for the caller to say.
    """

    def __init__(
        self,
        name: str | FileReport,
        options: ReadOptions | None = None,
        *,
        header: bytes = b"",
        lines: int = 0,
    ) -> None:
        self.report = FileReport(name) if isinstance(name, str) else name
        self.options = options or ReadOptions()
        self.header = b""  # the line that names the columns, in formats that have one
        self._syntax: Syntax | None = None
        self._converter: Converter | None = None
        self._opening = b""  # lines that wait for the format to become clear
        if header:
            self._opening = header
            self._recognise(ended=True)
            self._opening = b""
        self.report.lines = lines

    @property
    def holding(self) -> bool:
        """Whether some of what was fed has not come out yet."""
        return bool(self._opening) or bool(self._converter and self._converter.format.holding)

    def feed(self, text: bytes) -> Iterator[Traffic]:
        """Decode whole lines, each ending in a newline."""
        if self._syntax is None:
            self._opening += text
            if not self._recognise(ended=len(self._opening) >= BLOCK):
                return
            text, self._opening = self._opening, b""
        while text:
            assert self._syntax is not None
            lines = Lines(text)
            if not len(lines):
                raise ValueError("Decoder.feed takes whole lines.")
            if lines.lengths.max() > MAX_LINE:
                longest = self.report.lines + int(lines.lengths.argmax()) + 1
                raise line_too_long(self.report.name, longest)
            starts = self._syntax.new_headers(lines)  # where logs have been joined
            yield from self._decode(Lines(lines.span(0, starts[0])) if starts else lines)
            for first, stop in pairwise([*starts, len(lines)]):
                yield from self.release()
                self._opening = lines.span(first, stop)
                self._recognise(ended=True)
                piece, self._opening = self._opening, b""
                yield from self._decode(Lines(piece))
            text = text[len(lines.text) :]

    def release(self) -> Iterator[Traffic]:
        """Give up waiting, as when the input has gone quiet. Feeding may go on afterwards."""
        if self._syntax is None and self._opening and self._recognise(quiet=True):
            yield from self._decode_opening()
        if self._converter is not None:
            yield from self._converter.release()

    def finish(self) -> Iterator[Traffic]:
        """The input has ended. One that has shown no format by now is refused."""
        if self._syntax is None:
            self._recognise(ended=True)
            yield from self._decode_opening()
        yield from self.release()
        assert self._converter is not None
        self._converter.format.finish(self.report)

    def _decode_opening(self) -> Iterator[Traffic]:
        text, self._opening = self._opening, b""
        yield from self.feed(text) if text else self._decode(Lines(b""))

    def _recognise(self, *, ended: bool = False, quiet: bool = False) -> bool:
        """Look for the header, and leave in `_opening` only what follows it."""
        self._opening = self._opening.removeprefix(b"\xef\xbb\xbf")
        lines = Lines(self._opening[: MAX_LINE + 1])
        if self._opening and not len(lines):
            raise line_too_long(self.report.name, self.report.lines + 1)
        opening = [lines.line(index) for index in range(min(len(lines), OPENING_LINES))]
        ended = ended or len(opening) == OPENING_LINES
        found = recognise_text(opening, self.options, self.report.name, ended=ended, quiet=quiet)
        if found is None:
            return False
        syntax, kind = found
        self._converter = Converter(kind, syntax.names, self.options, self.report)
        self._syntax = syntax
        body = syntax.first_row
        if syntax.header_line is not None:
            body = syntax.header_line + 1
            self.header = lines.span(syntax.header_line, body)
        self._skip_rows_above(syntax, opening[: syntax.header_line or syntax.first_row])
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

    def _decode(self, lines: Lines) -> Iterator[Traffic]:
        assert self._syntax is not None and self._converter is not None
        rows = self._syntax.parse(lines, self._converter.wanted)
        first = self.report.lines + 1
        self.report.lines += len(lines)
        self.report.rows += len(rows.problems)
        skips = [Skip(first + line, reason) for line, reason in rows.problems[:20]]
        self.report.skip(len(rows.problems), skips)
        yield from self._converter.convert(rows.table, rows.lines + first)

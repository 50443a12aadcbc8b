"""What every syntax makes of a block of lines: a table of cells."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from ...errors import InputError
from .lines import Lines

_SHORT = 8  # bytes in a line that may well be blank
_FREE_CELLS = 20_000_000  # in a block, beyond one for each of its bytes


@dataclass
class ParsedRows:
    table: pl.DataFrame
    lines: np.ndarray  # the line of each row, from 0 within the block
    problems: list[tuple[int, str]] = field(default_factory=list)  # lines that gave no row


class Syntax(ABC):
    """How the lines under one header divide into cells."""

    names: list[str]
    header_line: int | None = None  # where it was found among the opening lines
    first_row = 0  # the line after that, or where the rows begin without one

    def expect_aside(self, name: str) -> None:  # noqa: B027
        """Like `expect`, but where the first rows lack the column, its name begins with `_`."""

    def expect(self, names: Sequence[str], *, flat: bool = False) -> None:  # noqa: B027
        """Columns that the format may bring, in a syntax whose rows leave unset ones out.

        A dot in a name leads into a nested object, unless they are `flat`.
        """

    def new_headers(self, lines: Lines) -> list[int]:
        """The lines at which another header takes over."""
        return []

    def parse_clean(self, text: bytes, wanted: Mapping[str, pl.DataType]) -> ParsedRows | None:
        """A row for every line, if that can be shown without finding the lines; else None."""
        return None

    def rows(self, lines: Lines, wanted: Mapping[str, pl.DataType], source: str) -> ParsedRows:
        """`parse`, but quick among many blank lines, and in bounded memory among short ones."""
        places = np.arange(len(lines))
        if np.count_nonzero(lines.lengths <= _SHORT) >= 100:
            lines, places = lines.without_blanks()
        if len(lines) * len(self.names) > _FREE_CELLS + len(lines.text):
            raise InputError(
                f"{source} has {len(self.names)} columns, and its rows leave out nearly all of "
                "them. Give it with only the columns that are used."
            )
        rows = self.parse(lines, wanted)
        problems = [(int(places[line]), reason) for line, reason in rows.problems]
        return ParsedRows(rows.table, places[rows.lines], problems)

    @abstractmethod
    def parse(self, lines: Lines, wanted: Mapping[str, pl.DataType]) -> ParsedRows:
        """The wanted columns, each as text or, where that is quicker, as the type given."""

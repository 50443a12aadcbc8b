"""What a log of names is: a format whose cells make names, and not flows."""

from collections.abc import Sequence

import polars as pl

from ..cells import CellKind
from ..cells.base import as_text
from ..formats.base import Format

# As it was sent: a name may be any text, also one that elsewhere stands for a missing value.
TEXT = CellKind("text", pl.String(), lambda raw, _: as_text(raw), is_word=True)


class NameFormat(Format):
    """Its cells must have the roles `start` and `src_ip`. An instance reads one input."""

    @classmethod
    def mixes_with(cls, names: Sequence[str]) -> bool:
        """Whether a log of this sensor's flows with these columns may have names among them."""
        raise NotImplementedError

    def wanted_rows(self, table: pl.DataFrame) -> pl.Series:
        """Which raw rows may hold a name. None of them is a flow."""
        raise NotImplementedError

    def names(self, cells: pl.DataFrame) -> pl.DataFrame:
        """The record's columns, in any spelling. Some rows may be held back until a later call."""
        raise NotImplementedError

    def held_names(self) -> pl.DataFrame | None:
        """What is still held back at the end of the input."""
        return None

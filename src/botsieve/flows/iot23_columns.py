"""IoT-23 joins its last three columns with spaces, in header and rows alike, in every syntax."""

from collections.abc import Container, Sequence

import polars as pl

from .cells.base import as_text, coded

_JOINT = "   "


def unpacked_names(names: Sequence[str]) -> list[str]:
    return [part for name in names for part in _parts(name, names)]


def _parts(name: str, names: Sequence[str]) -> list[str]:
    parts = name.split(_JOINT)
    is_packed = len(set(parts)) == 3 and parts[1].lower() == "label"
    return parts if is_packed and not set(parts) & set(names) else [name]


class PackedColumns:
    def __init__(self, stored: Sequence[str], needed: Container[str]) -> None:
        self.parts = {name: parts for name in stored if (parts := _parts(name, stored))[1:]}
        self._needed = needed

    def unpack(self, table: pl.DataFrame) -> pl.DataFrame:
        for name, parts in self.parts.items():
            values, codes = coded(as_text(table.get_column(name)))
            pieces = [[*value.split(_JOINT, 2), None, None] for value in values]
            table = table.with_columns(
                pl.Series(part, [piece[place] for piece in pieces], pl.String).gather(codes)
                for place, part in enumerate(parts)
                if part in self._needed
            )
        return table

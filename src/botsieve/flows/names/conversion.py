"""From a table of raw cells to Traffic with names, for logs of names and for mixed ones."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import polars as pl

from ..cells import Context
from ..cells.base import is_unset
from ..formats.base import Format
from ..formats.eve import Eve
from ..formats.zeek import Zeek
from ..options import ReadOptions
from ..parsing.conversion import Converter, read_cells
from ..parsing.damage import Damage
from ..parsing.syntax import Syntax
from ..record import Traffic
from ..report import FileReport
from .base import NameFormat
from .carrying import only_names, with_names
from .eve import EveNames
from .spelling import as_names
from .zeek import ZeekNames, is_stream

_NAME_FORMATS: dict[type[Format], type[NameFormat]] = {Zeek: ZeekNames, Eve: EveNames}


class NameConverter:
    """Converts the rows that hold names, and hands any others to the converter of `flows`."""

    def __init__(
        self,
        kind: type[NameFormat],
        stored: Sequence[str],
        options: ReadOptions,
        report: FileReport,
        flows: Converter | None = None,
    ) -> None:
        self._format = kind(stored, Context(report, options.timezone))
        self._flows, self._report = flows, report
        report.format = kind.name
        needed = {name: kind.cells[role].kind.stored_as for role, name in self._sources.items()}
        needed |= flows.wanted if flows else {}
        self.wanted = {name: needed[name] for name in stored if name in needed}

    @property
    def _sources(self) -> dict[str, str]:
        return self._format.sources

    def convert(self, table: pl.DataFrame, lines: np.ndarray) -> Iterator[Traffic]:
        ours = self._format.wanted_rows(table)
        names = self._names(table.filter(ours).rechunk(), lines[ours.to_numpy()])
        batches: Iterable[Traffic] = ()
        if self._flows is None:
            self._report.rows += table.height
        else:
            self._report.rows += int(ours.sum())
            batches = self._flows.convert(table.filter(~ours), lines[~ours.to_numpy()])
        yield from with_names(batches, names if names.height else None)

    def release(self) -> Iterator[Traffic]:
        if self._flows is not None:
            yield from self._flows.release()

    def finish(self) -> Iterator[Traffic]:
        held = self._format.held_names()
        if held is not None and (names := self._recorded(held)).height:
            yield only_names(names)
        if self._flows is not None and (self._report.flows or not self._report.names):
            yield from self._flows.finish()

    def _names(self, table: pl.DataFrame, lines: np.ndarray) -> pl.DataFrame:
        damage = Damage(lines)
        self._format.context.table = table
        cells, _ = read_cells(self._format, table, damage)
        if (start := table[self._sources["start"]]).has_nulls() or cells["start"].has_nulls():
            damage.mark(is_unset(start).arg_true().to_numpy(), lambda _: "the row has no time")
        if damage.rows is not None:
            self._report.skip(count := int(damage.rows.sum()), damage.first.values())
            self._report.skipped_names += count
            cells = cells.filter(~damage.rows)
        return self._recorded(self._format.names(cells))

    def _recorded(self, rows: pl.DataFrame) -> pl.DataFrame:
        names = as_names(rows)
        self._report.names += names.height
        return names


def converter_for(
    kind: type[Format], stored: Sequence[str], options: ReadOptions, report: FileReport
) -> Converter | NameConverter:
    if issubclass(kind, NameFormat):
        return NameConverter(kind, stored, options, report)
    flows, names = Converter(kind, stored, options, report), _NAME_FORMATS.get(kind)
    if options.names and names is not None and names.mixes_with(stored):
        return NameConverter(names, stored, options, report, flows)
    return flows


def expect_names(syntax: Syntax, kind: type[Format], options: ReadOptions) -> type[Format]:
    """The format of a text in which names and flows may be mixed, whichever came first."""
    if kind is ZeekNames and options.format is None and is_stream(syntax):
        kind = Zeek
        syntax.expect([Zeek.cells["protocol"].names[0]])
        Zeek.adapt(syntax)
    if kind is Eve or (kind is Zeek and is_stream(syntax)):
        _NAME_FORMATS[kind].adapt(syntax)
    return kind

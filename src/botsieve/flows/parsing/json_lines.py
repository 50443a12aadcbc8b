"""One JSON object a line. Nested keys become columns named like `flow.start`."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from .column_names import by_plain, distinct_names, plain
from .lines import Lines
from .syntax import ParsedRows, Syntax

_FEW_LINES = 256  # damage is narrowed down to this many lines, which Python then reads
_MAX_BRACKETS = 500  # Polars recurses on nesting, and would overflow its stack
_NOT_ROWS = re.compile(r"[\s\0\x1a\[\]]*($|#|//|```)")


def objects_in(opening: Sequence[str]) -> list[dict[str, Any]]:
    return [found for line in opening if (found := _object(line)) is not None]


class JsonLines(Syntax):
    def __init__(self, samples: Sequence[dict[str, Any]], first_row: int) -> None:
        leaves = [leaf for sample in _unlike(samples) for leaf in _leaves(sample)]
        paths = list(dict.fromkeys(path for path, _ in leaves))
        self.names = distinct_names(map(".".join, paths))
        self.first_row = first_row
        self._paths: dict[str, tuple[str, ...]] = dict(zip(self.names, paths, strict=True))
        texts = {path for path, value in leaves if isinstance(value, str)}
        self._texts = {name for name, path in self._paths.items() if path in texts}

    def expect_aside(self, name: str) -> None:
        if plain(name) not in by_plain(self.names):
            self._paths[f"_{name}"] = (name,)
            self.names = list(self._paths)

    def expect(self, names: Sequence[str], *, flat: bool = False) -> None:
        seen = by_plain(self.names)
        shouting = all(name.isupper() for name in self.names)
        for name in names:
            if plain(name) not in seen:
                name = name.upper() if shouting else name
                self._paths[name] = (name,) if flat else tuple(name.split("."))
        self.names = list(self._paths)

    def parse(self, lines: Lines, wanted: Mapping[str, pl.DataType]) -> ParsedRows:
        typed = {name: pl.String() if name in self._texts else wanted[name] for name in wanted}
        deep = np.array(
            [
                index
                for index in np.flatnonzero(lines.lengths > 2 * _MAX_BRACKETS).tolist()
                if sum(map(lines.span(index, index + 1).count, b"[{")) > _MAX_BRACKETS
            ]
        )
        if not len(deep) and (table := self._read(lines, 0, len(lines), typed)) is not None:
            return ParsedRows(table, np.arange(len(lines)))
        pieces = list(self._narrow(lines, 0, len(lines), dict.fromkeys(wanted, pl.String()), deep))
        return ParsedRows(
            pl.concat([piece.table for piece in pieces]),
            np.concatenate([piece.lines for piece in pieces]),
            [problem for piece in pieces for problem in piece.problems],
        )

    def _narrow(
        self, lines: Lines, first: int, stop: int, types: dict[str, pl.DataType], deep: np.ndarray
    ) -> Iterator[ParsedRows]:
        safe = not ((first <= deep) & (deep < stop)).any()
        if stop - first <= _FEW_LINES:
            yield self._one_by_one(lines, first, stop, types)
        elif safe and (table := self._read(lines, first, stop, types)) is not None:
            yield ParsedRows(table, np.arange(first, stop))
        else:
            cuts = np.linspace(first, stop, 9).astype(int).tolist()
            for start, end in pairwise(cuts):
                yield from self._narrow(lines, start, end, types, deep)

    def _read(
        self, lines: Lines, first: int, stop: int, types: Mapping[str, pl.DataType]
    ) -> pl.DataFrame | None:
        text = lines.span(first, stop)
        if not text.startswith(b"{"):
            return None
        try:
            nested = pl.read_ndjson(text, schema=_schema({self._paths[n]: types[n] for n in types}))
        except pl.exceptions.PolarsError:
            return None
        if nested.height != stop - first:  # blank lines, which would shift the line numbers
            return None
        columns = {}
        for name in types:
            column = nested.get_column(self._paths[name][0])
            for key in self._paths[name][1:]:
                column = column.alias("").struct.unnest().get_column(key)
            columns[name] = column
        # The parser leaves a chunk for each thousand rows, and later steps would pay for every one.
        return pl.DataFrame(columns).rechunk()

    def _one_by_one(
        self, lines: Lines, first: int, stop: int, types: dict[str, pl.DataType]
    ) -> ParsedRows:
        rows, places, problems = [], [], []
        for index in range(first, stop):
            line = lines.line(index)
            if (found := _object(line)) is not None:
                rows.append([_text_at(found, self._paths[name]) for name in types])
                places.append(index)
            elif not _NOT_ROWS.match(line):
                problems.append((index, f"expected a whole JSON object, got {line[:40]!r}"))
        return ParsedRows(pl.DataFrame(rows, types, orient="row"), np.array(places, int), problems)


def _object(line: str) -> dict[str, Any] | None:
    # The brackets and commas are those of an array that has been written an object a line.
    line = line.strip(" \t\0[],")
    if line.endswith("}"):  # a comma stays behind where the last key has been deleted by hand
        line = line[:-1].rstrip().removesuffix(",") + "}"
    try:
        return json.loads(line) if line.startswith("{") else None
    except (ValueError, RecursionError):
        return None


def _unlike(samples: Sequence[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Without the flat objects whose keys and types an earlier one had."""
    layouts = set()
    for sample in samples:
        layout = (*sample, *map(type, sample.values()))
        if layout not in layouts or dict in layout:
            layouts.add(layout)
            yield sample


def _leaves(node: dict[str, Any], path: tuple[str, ...] = ()) -> Iterator[tuple[Any, Any]]:
    for key, value in node.items():
        key = _valid(key)
        if isinstance(value, dict) and len(path) < 3:
            yield from _leaves(value, (*path, key))
        else:
            yield (*path, key), value


def _schema(types: Mapping[tuple[str, ...], pl.DataType]) -> dict[str, pl.DataType]:
    schema = {}
    for key in dict.fromkeys(path[0] for path in types):
        inner = {path[1:]: dtype for path, dtype in types.items() if path[0] == key and path[1:]}
        schema[key] = pl.Struct(_schema(inner)) if inner else types[(key,)]
    return schema


def _text_at(node: Any, path: tuple[str, ...]) -> str | None:
    for key in path:
        node = node.get(key) if isinstance(node, dict) else None
    if node is None:
        return None
    return _valid(node) if isinstance(node, str) else json.dumps(node)


def _valid(text: str) -> str:
    """JSON can spell half a surrogate pair, which is no character."""
    return text.encode(errors="replace").decode()

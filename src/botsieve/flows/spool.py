"""Any number of rows: in memory while they are few, and else in a temporary file."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby

import numpy as np
import polars as pl

from .layouts import aligner, joined
from .record import RECORD, Traffic
from .scratch import Scratch

MEMORY_CELLS = 24_000_000  # about 250 MB; also the size of a piece on disk
_BATCH_ROWS = 1 << 17


@dataclass(frozen=True)
class _Stored:
    """Some rows in a scratch file, as compressed Arrow tables."""

    scratch: Scratch
    rows: int
    spans: tuple[tuple[int, int] | None, ...]  # start and size of `flows`, `columns` and `kept`

    @classmethod
    def of(cls, traffic: Traffic, scratch: Scratch) -> "_Stored":
        def put(table: pl.DataFrame) -> tuple[int, int]:
            data = table.write_ipc(None, compression="lz4").getbuffer()
            scratch.write(start := scratch.reserve(len(data)), data)
            return start, len(data)

        # A table that is not flows leaves nearly all of the record empty.
        given = [c for c in traffic.flows.iter_columns() if c.count() or c.name == "file"]
        tables = pl.DataFrame(given), traffic.columns, traffic.kept
        return cls(scratch, len(traffic), tuple(None if t is None else put(t) for t in tables))

    def __len__(self) -> int:
        return self.rows

    def load(self, *, with_columns: bool = True) -> Traffic:
        def get(span: tuple[int, int] | None) -> pl.DataFrame | None:
            return span and pl.read_ipc(self.scratch.read(*span))

        flows, columns, kept = self.spans
        given = get(flows)
        assert given is not None
        record = given.match_to_schema(RECORD, missing_columns="insert")
        return Traffic(record, get(columns) if with_columns else None, get(kept))


class Spool:
    """Rows in a fixed order. What its methods give does not depend on where the rows are."""

    def __init__(
        self,
        pieces: Sequence[Traffic | _Stored],
        conform: Callable[[Traffic], Traffic] = lambda piece: piece,
    ) -> None:
        self._pieces, self._conform = pieces, conform
        self._edges = list(accumulate(map(len, pieces), initial=0))

    @classmethod
    def of(cls, batches: Iterable[Traffic], scratch: Scratch | None = None) -> "Spool":
        """The rows that joining these batches would give. With `scratch`, they go there anyway."""
        pieces: list[Traffic | _Stored] = []
        first_rows: dict[object, Traffic] = {}
        waiting: list[Traffic] = []
        cells = 0

        def store() -> None:
            nonlocal scratch
            scratch = scratch or Scratch()
            for _, alike in groupby(waiting, _layout):
                pieces.append(_Stored.of(Traffic.concat(list(alike)), scratch))
            waiting.clear()

        for batch in batches:
            if (layout := _layout(batch)) not in first_rows:
                first_rows[layout] = batch.take(np.arange(min(len(batch), 1)))
            waiting.append(batch)
            cells += len(batch) * sum(map(len, layout))
            if cells > MEMORY_CELLS:
                store()
                cells = 0
        if not first_rows:
            return cls([Traffic(pl.DataFrame(schema=RECORD))])
        if scratch is None:
            return cls([joined(waiting)])
        store()
        if len(first_rows) == 1:
            return cls(pieces)
        align = aligner(list(first_rows.values()))
        blank = Traffic.concat([align(row) for row in first_rows.values()]).slice(0, 0)
        return cls(pieces, lambda piece: Traffic.concat([blank, align(piece)]))

    def __len__(self) -> int:
        return self._edges[-1]

    @property
    def on_disk(self) -> bool:
        return isinstance(self._pieces[0], _Stored)

    def load(self) -> Traffic:
        """All of the rows at once."""
        return Traffic.concat([self._loaded(piece) for piece in self._pieces])

    def batches(self) -> Iterator[Traffic]:
        waiting: list[Traffic] = []
        for count, piece in enumerate(self._pieces, 1):
            waiting.append(self._loaded(piece))
            if sum(map(len, waiting)) >= _BATCH_ROWS or count == len(self._pieces):
                rows, waiting = Traffic.concat(waiting), []
                yield from (rows.slice(at, _BATCH_ROWS) for at in range(0, len(rows), _BATCH_ROWS))

    def column(self, name: str, *, kept: bool = False) -> pl.Series:
        """One of the record's columns, or of the kept ones. Text comes as categories."""
        parts = []
        for piece in self._pieces:
            rows = piece if isinstance(piece, Traffic) else piece.load(with_columns=False)
            table = rows.kept if kept else rows.flows
            assert table is not None
            part = table.get_column(name)
            parts.append(part.cast(pl.Categorical) if part.dtype == pl.String else part)
        return pl.concat(parts)

    def take(self, positions: np.ndarray) -> Traffic:
        """The rows at these positions, in that order."""
        order = np.argsort(positions, kind="stable")
        found = Traffic.concat([part for _, part in self._parts([positions[order]])])
        return found.take(np.argsort(order))

    def deal(self, groups: Sequence[np.ndarray]) -> list["Spool"]:
        """The rows of each group of ascending positions, in one pass."""
        scratch = Scratch() if self.on_disk else None
        dealt: list[list[Traffic | _Stored]] = [[] for _ in groups]
        for group, part in self._parts(groups):
            dealt[group].append(part if scratch is None else _Stored.of(part, scratch))
        return [Spool(pieces) for pieces in dealt]

    def _parts(self, groups: Sequence[np.ndarray]) -> Iterator[tuple[int, Traffic]]:
        """Each group's rows of each piece. Every group gets some part, if only an empty one."""
        cuts = np.array([np.searchsorted(group, self._edges) for group in groups])
        wanted = np.diff(cuts) > 0
        wanted[:, 0] |= ~wanted.any(axis=1)
        for at in np.flatnonzero(wanted.any(axis=0)):
            rows = self._loaded(self._pieces[at])
            for group in np.flatnonzero(wanted[:, at]):
                own = groups[group][cuts[group, at] : cuts[group, at + 1]]
                yield group, rows.take(own - self._edges[at])

    def _loaded(self, piece: Traffic | _Stored) -> Traffic:
        return piece if isinstance(piece, Traffic) else self._conform(piece.load())


def _layout(batch: Traffic) -> tuple[tuple, ...]:
    tables = batch.flows, batch.columns, batch.kept
    return tuple(() if table is None else tuple(table.schema.items()) for table in tables)

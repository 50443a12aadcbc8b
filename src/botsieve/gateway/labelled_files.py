"""The labelled rows that a gateway trains on, in bounded memory, read again when they change."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from time import monotonic

import polars as pl

from ..deployment import log
from ..errors import InputError
from ..flows.io.sources import inputs_of
from ..flows.options import ReadOptions
from ..flows.reading import Reader, Sources
from ..flows.record import Traffic
from ..storage.reloading import Reloader
from .rows import anonymous, renamed, sample

_BLOCK_BYTES = 1 << 20
_READING_SHARE = 0.05  # of the time, at most, when the files never stop growing


class LabelledFiles:
    """Call it for the current rows. It returns the same object for as long as they are the same."""

    def __init__(
        self, sources: Sources, options: ReadOptions, rename: Mapping[str, str] | None = None
    ) -> None:
        self._sources, self._rename = sources, rename or {}
        self._options = replace(options, block_bytes=_BLOCK_BYTES)
        self._next_look = 0.0
        self.starts = pl.Series()  # of the current rows, which do not hold them
        # A pipe cannot be read twice, so input that includes one is read only once.
        can_reread = all(path.is_file() for path in self._files())
        self._rows = Reloader(
            self._files if can_reread else [],
            self._read,
            lambda error: log.warning("Keeping the rows read before. %s", error),
        )
        if not len(self._rows.current):
            raise InputError(
                "No row has a label. Give clean traffic as FILE=benign, or name the label column "
                "with --label."
            )

    def __call__(self) -> Traffic:
        began = monotonic()
        if began >= self._next_look:
            self._rows.refresh()
            self._next_look = began + max(1, (monotonic() - began) / _READING_SHARE)
        return self._rows.current

    def _files(self) -> list[Path]:
        return [path for path in (*_files_of(self._sources), self._options.labels) if path]

    def _read(self) -> Traffic:
        batches = Reader(self._sources, self._options)
        rows = sample(anonymous(batch.labelled(), but="start") for batch in batches)
        self.starts = rows.flows["start"]
        return renamed(anonymous(rows), self._rename)


def _files_of(sources: Sources) -> Iterator[Path]:
    for each in inputs_of(sources):
        if isinstance(each.content, str):
            path = Path(each.content)
            yield from sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]

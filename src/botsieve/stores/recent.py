"""A sample of the flows that raised nothing, in a file for each day of traffic."""

import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from ..detector import archive
from ..errors import InputError, InputWarning
from ..flows.record import RECORD
from .folder import made, reading
from .frames import as_array, as_frame, detached

RECENT = "recent"
DAYS_KEPT, FLOWS_A_DAY = 14, 50_000
DAY = 86400
ROWS = pl.Schema(
    {
        **RECORD,
        "device": pl.String(),
        "service_id": pl.Int32(),
        "time": pl.Float64(),  # epoch seconds; the run's, where the flow has none
        "row": pl.Int64(),  # among all the flows read
        "minute_flows": pl.Int32(),  # as they were in the whole traffic
        "minute_peers": pl.Int32(),
        "excused": pl.Boolean(),  # flagged, and cleared by a mark
    }
)
_KIND = "sample of flows"
_WRITE_EVERY = 60.0  # seconds; a kill loses that much of a sample, which does no harm

# A scrambled row number, whose smallest values are an even sample however the flows were batched.
LOT = pl.col("row").cast(pl.UInt64) * pl.lit(0x9E3779B97F4A7C15, pl.UInt64)


class Recorder:
    """For the one `detect` that holds the state folder."""

    def __init__(self, state: Path) -> None:
        self._state, self._day = state, 0
        self._parts: list[pl.DataFrame] = []
        self._unwritten, self._due = False, 0.0
        for draft in (state / RECENT).glob(".*.tmp"):
            draft.unlink()

    def add(self, rows: pl.DataFrame, now: float) -> None:
        if not self._parts or int(now // DAY) > self._day or int(now // DAY) < self._day - 1:
            self.write(at_once=True)
            self._day = int(now // DAY)
            self._parts = list(_read([self._path] if self._path.exists() else []))
        self._parts.append(detached(rows.select(*ROWS).cast(ROWS)))
        self._unwritten = True
        if sum(part.height + 200 for part in self._parts) > 2 * FLOWS_A_DAY:
            self._merge()

    def write(self, *, at_once: bool = False) -> None:
        if not self._unwritten or not (at_once or time.monotonic() >= self._due):
            return
        self._merge()
        made(self._state, RECENT)
        content = archive.Stored({}, {"flows": as_array(self._parts[0])})
        archive.write(self._path, _KIND, content, secret=True)
        self._unwritten, self._due = False, time.monotonic() + _WRITE_EVERY
        for path in _files(self._state)[DAYS_KEPT:]:
            path.unlink()

    @property
    def _path(self) -> Path:
        return self._state / RECENT / f"day-{self._day}"

    def _merge(self) -> None:
        # Flows are read again after a kill, under the same numbers.
        rows = pl.concat(self._parts).unique(["row", "time"], maintain_order=True)
        self._parts = [detached(thinned(rows, FLOWS_A_DAY))]


def thinned(rows: pl.DataFrame, most: int) -> pl.DataFrame:
    """What a device seldom does is kept whole, and what it often does is sampled."""
    if rows.height <= most:
        return rows
    return rows.bottom_k(most, by=[LOT.rank("ordinal").over("device", "service_id"), LOT])


def recent_days(state: Path) -> Iterator[pl.DataFrame]:
    """The rows of each day, the latest first."""
    return _read(_files(state))


def _files(state: Path) -> list[Path]:
    """By when they were written, so that a sensor's wrong date displaces only one of them."""
    written = []
    for path in (state / RECENT).glob("day-*"):
        try:
            written.append((path.stat().st_mtime_ns, path))
        except FileNotFoundError:
            continue
    return [path for _, path in sorted(written, reverse=True)]


def _read(paths: list[Path]) -> Iterator[pl.DataFrame]:
    for path in paths:
        try:
            with reading(path):
                rows = as_frame(archive.read(path, _KIND).arrays["flows"], ROWS)
        except InputError as error:
            warnings.warn(f"{error} That day is left out.", InputWarning, stacklevel=2)
        else:
            yield rows

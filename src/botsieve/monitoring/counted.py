"""Which flows and names a state folder has counted, so that no later run counts them again."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import polars as pl

from ..errors import listed, warn
from ..flows.record import LATER_FIELDS, Traffic
from .alerts import stable_id

_FILES_REMEMBERED = 100_000  # two years of Zeek's hourly logs of flows and names
_NAME_ID = ("start", "src_ip", "src_port", "name")
_IS_NEW = "is_new"


class Position(Protocol):
    """How far this reading of one file has come."""

    first_flow: str | None
    flows: int
    first_name: str | None
    names: int


@dataclass
class Start:
    first_flow: str | None = None
    flows: int = 0
    first_name: str | None = None
    names: int = 0


class Counted:
    """A file is known by its first row, so also after it has grown, moved or been packed."""

    def __init__(self, files: dict[str, int] | None) -> None:
        """`files` is kept up to date in place. Without it, nothing is remembered."""
        self._files = files
        self._repeated: Counter[str] = Counter()

    def mark_names(self, names: pl.DataFrame, at: Position) -> pl.DataFrame:
        """A file's next names, with a column for `split` to tell the new ones by.

        They are counted in their file's order, and may then be merged with others by time.
        """
        if not at.names:
            at.first_name = stable_id("names", *names.select(_NAME_ID).row(0))
        before, at.names = at.names, at.names + names.height
        old = self._count(at.first_name, before, at.names)
        return names.with_columns((pl.int_range(names.height) >= old).alias(_IS_NEW))

    def split(self, batch: Traffic, at: Position, name: str) -> Iterator[tuple[Traffic, bool]]:
        """The file's next batch in up to two parts, each with whether it is new."""
        # A flow is unique only if it has a time.
        if len(batch) and not at.flows and batch.flows["start"][0]:
            # State folders hold these ids, so a field that the record gains stays out of them.
            at.first_flow = stable_id(*batch.flows.drop("file", "label", *LATER_FIELDS).row(0))
        before, at.flows = at.flows, at.flows + len(batch)
        if old := self._count(at.first_flow, before, at.flows):
            self._repeated[name.rpartition("/")[2]] += old
        for is_new, part in (False, batch.slice(0, old)), (True, batch.slice(old, len(batch))):
            if batch.names is not None:
                names = batch.names.filter(pl.col(_IS_NEW) == is_new).drop(_IS_NEW)
                part = replace(part, names=names if names.height else None)
            if not part.is_empty:
                yield part, is_new

    def _count(self, file: str | None, start: int, stop: int) -> int:
        """Count these rows of a file, and return how many of them had been counted before."""
        if self._files is None or file is None:
            return 0
        counted = self._files.pop(file, 0)  # and put back last, as the latest
        self._files[file] = max(counted, stop)
        if len(self._files) > _FILES_REMEMBERED:
            del self._files[next(iter(self._files))]
        return min(max(counted - start, 0), stop - start)

    def warn_of_repeats(self) -> None:
        if self._repeated:
            warn(
                f"The state folder has already counted {self._repeated.total():,} flows of "
                f"{listed(self._repeated, 3)}, so they are not counted again."
            )
            self._repeated.clear()

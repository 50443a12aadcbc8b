"""What happened while an input was read."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ..errors import InputError, InputWarning

MAX_DAMAGED_SHARE = 0.1
LISTED = 20  # this many damaged rows are listed, and are too few to judge a share by


class Unrecognised(InputError):
    """Not traffic that we read. A folder's reader passes over such a file."""


class Skip(NamedTuple):
    line: int  # from 1; for a frame or a Parquet file, the row
    reason: str


@dataclass
class FileReport:
    name: str
    format: str | None = None
    unit: str = "line"  # what a Skip counts
    lines: int = 0
    rows: int = 0  # events of EVE, one-way rows of NetFlow; damaged ones too
    packets: int | None = None  # of a capture
    flows: int = 0
    names: int = 0
    skipped: int = 0
    skipped_names: int = 0  # of those skipped; however many they are, the flows can be trusted
    skips: list[Skip] = field(default_factory=list)  # the first few
    cut_short: bool = False
    silent: bool = False
    noted: set[str] = field(default_factory=set, repr=False)  # shared by the files of one run

    def skip(self, count: int, first: Iterable[Skip]) -> None:
        self.skipped += count
        self.skips = sorted([*self.skips, *first])[:LISTED]

    def note(self, message: str) -> None:
        """Warn, once however many batches and files have the same thing."""
        if message not in self.noted and not self.silent:
            warnings.warn(f"{self.name}: {message}", InputWarning, stacklevel=2)
        self.noted.add(message)

    def check(self, *, final: bool) -> None:
        """Refuse a file with so much damage that the rest cannot be trusted."""
        # An early burst of damage is given the chance to turn out a small share of the whole.
        damaged = self.skipped - self.skipped_names
        share = MAX_DAMAGED_SHARE if final and damaged > LISTED else 0.5
        if damaged > share * self.rows and (final or damaged > 1000):
            raise InputError(
                f"{self.name}: {self.skipped} of {self.rows} rows are damaged, and more than "
                f"{MAX_DAMAGED_SHARE:.0%} is too many to skip. {self._examples()}"
            )

    def close(self) -> None:
        self.check(final=True)
        if self.skipped:
            self.note(f"skipped {self.skipped} of {self.rows} rows as damaged. {self._examples()}")
        if self.cut_short:
            self.noted.discard(message := "it is cut short, and was read up to the cut.")
            self.note(message)

    def _examples(self) -> str:
        """The first skip of each kind, so that every mangled column is named."""
        kinds = {skip.reason.partition(", got")[0]: skip for skip in reversed(self.skips)}
        return " ".join(
            f"At {self.unit} {line}, {reason}." for line, reason in sorted(kinds.values())[:5]
        )

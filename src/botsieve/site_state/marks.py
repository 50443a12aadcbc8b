"""The operator's verdicts on incidents. Each is a file of its own, which `detect` never writes."""

import glob
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import polars as pl
from pydantic import BaseModel, Field

from ..errors import InputError, InputWarning
from ..flows.record import BENIGN, RECORD, Traffic
from ..storage import archive
from ..storage.damage import damage_in
from ..storage.folders import existing, private_folder
from ..storage.frames import as_array, as_frame

MARKS = "marks"
FLOWS = pl.Schema({**RECORD, "device": pl.String()})
_KIND, _SUFFIX, _UNDONE = "mark", ".mark", ".undone"


class MarkRecord(BaseModel):
    """A label, and what is needed of the incident, which it outlives. New fields take defaults."""

    incident: str = Field(pattern="^[0-9a-f]+$")
    label: str
    marked: datetime
    share_few: bool = False  # whether its flows may leave the site even if they are very few
    share_peers: bool = False  # whether its `outside_peers` may
    device: str
    name: str  # what the device was called
    reason: str
    service: int
    first: float  # epoch seconds
    last: float
    total_flows: int
    hosts: int
    minute_flows: int
    minute_peers: int
    ports: list[int]
    peers: list[str] | None = None  # that the alert named
    analyser: str = "model"  # whose findings a mark of benign clears
    signs: list[str] = []  # and the analysers that had words of their own for the incident
    peer_keys: list[int] = []  # of its contacts: a party's where the peer had one
    names: list[str] = []  # of those peers
    parties: list[str] = []  # behind those of the names that can be trusted
    outside_peers: list[str] = []  # the public addresses and domains among its peers
    of_lookups: bool = False  # whether its flows stand for DNS lookups, and so measure nothing


@dataclass(frozen=True)
class Mark:
    verdict: MarkRecord
    flows: pl.DataFrame  # of FLOWS

    @property
    def benign(self) -> bool:
        return self.verdict.label == BENIGN

    def save(self, state: Path) -> None:
        content = archive.Stored(
            self.verdict.model_dump(mode="json"), {"flows": as_array(self.flows)}
        )
        path = private_folder(state, MARKS) / f"{self.verdict.incident}{_SUFFIX}"
        archive.write(path, _KIND, content, secret=True)

    def undo(self, state: Path) -> None:
        """The file stays, since it may hold the only copy of the flows."""
        path = private_folder(state, MARKS) / f"{self.verdict.incident}{_SUFFIX}"
        path.replace(path.with_suffix(_UNDONE))


def read_marks(state: str | Path, *, undone: bool = False, prefix: str = "") -> list[Mark]:
    """Oldest first. One that cannot be read is named in a warning, and the rest still count."""
    marks = []
    for path in (existing(state) / MARKS).glob(
        f"{glob.escape(prefix)}*{_UNDONE if undone else _SUFFIX}"
    ):
        try:
            stored = archive.read(path, _KIND)
            with damage_in(path):
                verdict = MarkRecord.model_validate(stored.settings)
                marks.append(Mark(verdict, as_frame(stored.arrays["flows"], FLOWS)))
        except InputError as error:
            warnings.warn(f"{error} That mark is left out.", InputWarning, stacklevel=2)
    return sorted(marks, key=lambda mark: (mark.verdict.marked, mark.verdict.incident))


def labelled(marks: Iterable[Mark]) -> Traffic:
    marks = (mark for mark in marks if not mark.verdict.of_lookups)
    frames = (m.flows.with_columns(label=pl.lit(m.verdict.label)).select(*RECORD) for m in marks)
    return Traffic(pl.concat([pl.DataFrame(schema=RECORD), *frames]))

"""What has been noted of the traffic and is yet to be learnt, and its form in the store."""

from dataclasses import dataclass, field
from typing import Self

import polars as pl

from ...detector.baseline.cells import Cells
from ...detector.baseline.peer_learning import PeerLesson
from ...features.context.contacts import Contacts
from ...flows.record import RECORD, Traffic
from ...storage.archive import Stored
from ...storage.frames import stored_frame, stored_frames
from ..suspicions import Suspicions

_MOST_ROWS = 150_000  # of cells or contacts, in each set of notes
_SETS, _TIMES = ("first", "newer", "older"), ("age", "turned", "began", "alarmed")


@dataclass
class Notes:
    """What some flows have to teach."""

    cells: Cells = field(default_factory=lambda: Cells(_MOST_ROWS))
    peers: PeerLesson = field(default_factory=PeerLesson)

    def add(self, rows: pl.DataFrame, shaped: pl.DataFrame, history: Contacts) -> None:
        self.add_peers(PeerLesson.of(rows, history))
        if shaped.height:
            self.cells.add(Traffic(shaped[RECORD.names()]), shaped.drop(RECORD.names()))

    def add_peers(self, lesson: PeerLesson) -> None:
        self.peers = PeerLesson.joined([self.peers, lesson], _MOST_ROWS)

    def take(self, devices: list[str]) -> tuple[pl.DataFrame, PeerLesson]:
        """Part with these devices' cells and peers."""
        cells, named = self.cells.merged(), pl.col("device").is_in(devices)
        theirs, self.peers = self.peers.split(devices)
        self.cells = Cells(_MOST_ROWS, cells.filter(~named))
        return cells.filter(named), theirs

    def to_stored(self) -> Stored:
        return stored_frames(cells=self.cells.merged(), **vars(self.peers))

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        cells, *peers = (stored_frame(stored, name) for name in ("cells", "spans", "contacts"))
        return cls(Cells(_MOST_ROWS, cells), PeerLesson(*peers))


@dataclass
class Notebook:
    """An age is the seconds of traffic since learning began."""

    first: Notes = field(default_factory=Notes)  # of the devices that are in their first day
    newer: Notes = field(default_factory=Notes)  # what is new in learnt devices since `turned`
    older: Notes = field(default_factory=Notes)  # and in the days before
    history: Contacts = field(default_factory=Contacts)
    suspicions: Suspicions = field(default_factory=Suspicions)
    age: float = 0.0
    turned: float = 0.0
    began: dict[str, float] = field(default_factory=dict)  # the age at which each first day did
    alarmed: dict[str, float] = field(default_factory=dict)  # and each last had an alarm open

    def turn(self) -> Notes:
        """Part with the older notes."""
        due, self.older, self.newer, self.turned = self.older, self.newer, Notes(), self.age
        return due

    def to_stored(self) -> Stored:
        members = {name: getattr(self, name).to_stored() for name in (*_SETS, "history")}
        members["found"] = stored_frames(contacts=self.suspicions.contacts)
        members["times"] = Stored({name: getattr(self, name) for name in _TIMES})
        return Stored.nest(members)

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        first, newer, older = (Notes.from_stored(stored.member(name)) for name in _SETS)
        book = cls(first, newer, older, **{name: stored.settings["times"][name] for name in _TIMES})
        book.history.restore(stored.member("history"))
        book.suspicions.contacts = stored_frame(stored.member("found"), "contacts")
        return book

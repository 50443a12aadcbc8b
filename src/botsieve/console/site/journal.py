"""What the operator has acknowledged, noted and done. A database of its own, since only detection
writes the store."""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from ...errors import InputError
from ...site_state.edits import CONSOLE
from ...site_state.store import Store
from ...storage.folders import private_folder

_VERSION = 1
_TABLES = f"""
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS acknowledged (
        incident TEXT PRIMARY KEY, severity INTEGER
    ) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS record (incident TEXT, time REAL, action TEXT, note TEXT);
    CREATE INDEX IF NOT EXISTS record_by_incident ON record (incident);
    PRAGMA user_version = {_VERSION};
    COMMIT;
"""
# An incident that has grown worse since it was acknowledged needs another look.
ACKNOWLEDGED = (
    "EXISTS (SELECT 1 FROM acknowledged a WHERE a.incident = id"
    " AND a.severity >= incidents.severity)"
)


class Event(NamedTuple):
    time: float
    action: str
    note: str = ""
    by_operator: bool = True


class Journal:
    def __init__(self, state: Path) -> None:
        self._state, self._path = state, state / CONSOLE / "journal.sqlite"

    def attach_to(self, store: Store) -> None:
        """Let the store's queries name these tables too."""
        with self._opened():
            store.query("ATTACH ? AS journal", f"{self._path.absolute().as_uri()}?mode=ro")

    def acknowledge(self, severities: Iterable[tuple[str, int]]) -> None:
        """Each is an incident's id, and the severity that the operator saw."""
        with self._opened() as db:
            for incident, severity in severities:
                db.execute("REPLACE INTO acknowledged VALUES (?, ?)", [incident, severity])
                _add(db, incident, Event(time.time(), "Acknowledged"))

    def take_back(self, incidents: Iterable[str]) -> None:
        with self._opened() as db:
            for incident in incidents:
                if db.execute("DELETE FROM acknowledged WHERE incident = ?", [incident]).rowcount:
                    _add(db, incident, Event(time.time(), "Acknowledgement undone"))

    def add(self, incident: str, event: Event) -> None:
        with self._opened() as db:
            _add(db, incident, event)

    def events(self, incident: str) -> list[Event]:
        with self._opened() as db:
            sql = "SELECT time, action, note FROM record WHERE incident = ? ORDER BY rowid"
            return [Event(*row) for row in db.execute(sql, [incident])]

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        if not self._path.exists():
            private_folder(self._state, CONSOLE)
            # Opened only while it is new: closing any descriptor would drop SQLite's locks on it.
            os.close(os.open(self._path, os.O_CREAT, 0o600))
        try:
            with closing(sqlite3.connect(self._path)) as db, db:
                if (version := db.execute("PRAGMA user_version").fetchone()[0]) > _VERSION:
                    raise InputError(f"{self._path} is of a later release. Upgrade botsieve.")
                if not version:
                    db.executescript(_TABLES)
                yield db
        except sqlite3.OperationalError as error:
            raise OSError(f"Cannot use {self._path}: {error}. Check the disk.") from error
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"{self._path} is damaged ({error}). Move it away, and a new one is begun."
            ) from error


def _add(db: sqlite3.Connection, incident: str, event: Event) -> None:
    db.execute("INSERT INTO record VALUES (?, ?, ?, ?)", [incident, *event[:3]])

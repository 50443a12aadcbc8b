"""A site's SQLite database: its incidents, every alert, and what `detect` needs in order to go on.

Only `detect` writes it, and each save is one transaction, so the place in a log, the counts and the
alerts always agree. Anyone may read it at any time. It imports nothing heavy, and holds no code.
"""

import json
import os
import sqlite3
import threading
import time
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError
from .device_tables import DeviceChanges, prune_devices, write_devices

STORE = "detect.sqlite"
KEPT_FLOWS = 256  # of each incident
KEPT_DAYS, KEPT_BYTES = 400, 2 << 30
_SINK_KEPT_DAYS = 30  # that alerts wait for a sink which no run names any more
_DAY = 86400
_PRUNE_EVERY = 3600.0

FLOW_COLUMNS = (
    "start", "duration", "src_ip", "src_port", "dst_ip", "dst_port", "protocol", "service", "state",
    "src_packets", "dst_packets", "packets", "src_bytes", "dst_bytes", "src_ip_bytes",
    "dst_ip_bytes", "ip_bytes", "src_mac", "dst_mac", "label", "file", "src_local", "dst_local",
    "vlan", "device",
)  # fmt: skip

# A script for each version, which brings the one before up to it. Never edit one that is released.
MIGRATIONS = (
    """
    -- Narrow, so that a filter can read all of it quickly.
    CREATE TABLE incidents (
        number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, notice INTEGER, open INTEGER,
        silenced INTEGER, severity INTEGER, behaviour TEXT, device TEXT, name TEXT, address TEXT,
        hardware TEXT, service INTEGER, first REAL, last REAL, written REAL
    );
    CREATE INDEX incidents_by_time ON incidents (last);
    CREATE INDEX open_incidents ON incidents (open) WHERE open;
    CREATE TABLE details (
        incident INTEGER PRIMARY KEY REFERENCES incidents ON DELETE CASCADE,
        alert TEXT, facts TEXT, targets BLOB, ports BLOB
    );
    CREATE TABLE peers (
        incident INTEGER REFERENCES incidents ON DELETE CASCADE, address TEXT,
        PRIMARY KEY (incident, address)
    ) WITHOUT ROWID;
    CREATE INDEX peers_by_address ON peers (address);
    CREATE TABLE flows (
        incident INTEGER REFERENCES incidents ON DELETE CASCADE, priority REAL, row INTEGER,
        start INTEGER, duration REAL, src_ip TEXT, src_port INTEGER, dst_ip TEXT, dst_port INTEGER,
        protocol TEXT, service TEXT, state TEXT, src_packets INTEGER, dst_packets INTEGER,
        packets INTEGER, src_bytes INTEGER, dst_bytes INTEGER, src_ip_bytes INTEGER,
        dst_ip_bytes INTEGER, ip_bytes INTEGER, src_mac TEXT, dst_mac TEXT, label TEXT, file TEXT,
        src_local INTEGER, dst_local INTEGER, device TEXT, PRIMARY KEY (incident, priority, row)
    ) WITHOUT ROWID;
    CREATE TABLE alerts (
        number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT, written REAL, alert TEXT
    );
    CREATE INDEX alerts_by_id ON alerts (id);
    CREATE TABLE sinks (name TEXT PRIMARY KEY, delivered INTEGER, written REAL);
    CREATE TABLE state (name TEXT PRIMARY KEY, archive BLOB);
    """,
    """
    ALTER TABLE incidents ADD strength REAL DEFAULT 0;
    UPDATE incidents SET strength = coalesce(
        (SELECT json_extract(alert, '$.strength') FROM details WHERE incident = number), 0
    );
    CREATE INDEX worst_incidents ON incidents (severity, open, strength, last);
    CREATE INDEX incidents_by_device ON incidents (device);
    CREATE TABLE devices (
        number INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, name TEXT, address TEXT,
        hardware TEXT, maker TEXT, host_name TEXT, kind TEXT, baseline TEXT, progress REAL,
        first REAL, last REAL, flows INTEGER, flagged INTEGER, bytes REAL DEFAULT 0,
        sent REAL DEFAULT 0, peers INTEGER DEFAULT 0
    );
    CREATE TABLE device_hours (
        device INTEGER REFERENCES devices ON DELETE CASCADE, slot INTEGER, hour INTEGER,
        flows INTEGER, flagged INTEGER, bytes REAL, sent REAL, PRIMARY KEY (device, slot)
    ) WITHOUT ROWID;
    CREATE TABLE device_peers (
        device INTEGER REFERENCES devices ON DELETE CASCADE, address TEXT, name TEXT,
        service INTEGER, flows INTEGER, flagged INTEGER, bytes REAL, known INTEGER, first REAL,
        last REAL, PRIMARY KEY (device, address, name, service)
    ) WITHOUT ROWID;
    CREATE INDEX device_peers_by_address ON device_peers (address);
    CREATE INDEX device_peers_by_name ON device_peers (name) WHERE name > '';
    CREATE TRIGGER peer_added AFTER INSERT ON device_peers
        BEGIN UPDATE devices SET peers = peers + 1 WHERE number = new.device; END;
    CREATE TRIGGER peer_dropped AFTER DELETE ON device_peers
        BEGIN UPDATE devices SET peers = peers - 1 WHERE number = old.device; END;
    CREATE TABLE health (only INTEGER PRIMARY KEY, report TEXT);
    """,
    "ALTER TABLE flows ADD vlan INTEGER;",
)


class StoreError(OSError):
    """The disk failed the store, as when it is full. What was saved before is whole."""


class DamagedStore(InputError):
    pass


class Entry(NamedTuple):
    """An incident or a notice as it stands."""

    id: str
    notice: bool
    open: bool
    silenced: bool
    severity: int
    behaviour: str
    device: str | None  # its stable key
    name: str | None
    address: str | None
    hardware: str | None
    service: int | None
    first: float
    last: float
    strength: float
    alert: str  # JSON
    facts: str | None = None  # JSON
    targets: bytes = b""
    ports: bytes = b""
    peers: Sequence[str] = ()


_NARROW = Entry._fields.index("alert")
_WRITE_ENTRY = (
    f"INSERT INTO incidents ({', '.join(Entry._fields[:_NARROW])}, written)"
    f" VALUES ({'?, ' * _NARROW}?) ON CONFLICT (id) DO UPDATE SET"
    f" {', '.join(f'{name} = excluded.{name}' for name in (*Entry._fields[1:_NARROW], 'written'))}"
)
_NUMBER = "(SELECT number FROM incidents WHERE id = ?)"


@dataclass
class Changes:
    entries: Iterable[Entry] = ()
    flows: Iterable[tuple[Any, ...]] = ()  # an incident's id, priority, row and FLOW_COLUMNS
    sampled: Iterable[str] = ()  # the ids of incidents that may now have too many flows
    alerts: Iterable[tuple[int, str, str]] = ()  # a number, an id and JSON
    delivered: Mapping[str, int | None] = field(default_factory=dict)  # None forgets the sink
    state: Mapping[str, bytes] = field(default_factory=dict)
    devices: DeviceChanges | None = None
    health: str | None = None  # JSON


class Store:
    """May be used from several threads."""

    def __init__(self, path: Path | None, *, writable: bool = False) -> None:
        """Without a `path`, it is a private temporary database."""
        self.path, self._lock, self._pruned = path, threading.RLock(), -_PRUNE_EVERY
        self._stand_in = False
        try:
            with self._errors():
                self._db = _connect(path, "rwc" if writable or path is None else "ro")
        except StoreError:
            if path is None:
                raise
            # SQLite needs room beside the file even to read it. Alerts cannot wait for that.
            self._stand_in, held = True, path.exists() and path.stat().st_size
            with self._errors():
                self._db = _connect(path, "ro&immutable=1") if held else _connect(None, "rwc")

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def query(self, sql: str, *values: object) -> list[Any]:
        with self._lock, self._errors():
            return self._db.execute(sql, values).fetchall()

    def stream(self, sql: str, *values: object) -> Generator[Any, None, None]:
        """The same a row at a time, for a reader that has the store to itself."""
        with self._errors():
            yield from self._db.execute(sql, values)

    def state(self) -> dict[str, bytes]:
        return dict(self.query("SELECT name, archive FROM state"))

    def delivered(self) -> dict[str, int]:
        """For each sink, the number of the last alert that it is known to have."""
        return dict(self.query("SELECT name, delivered FROM sinks"))

    def last_alert(self) -> int:
        return self.query("SELECT coalesce(max(seq), 0) FROM sqlite_sequence")[0][0]

    def alerts_after(self, number: int, most: int) -> list[tuple[int, dict[str, Any]]]:
        sql = "SELECT number, alert FROM alerts WHERE number > ? ORDER BY number LIMIT ?"
        return [(n, json.loads(alert)) for n, alert in self.query(sql, number, most)]

    def details(self, where: str, *values: object) -> list[tuple[str, str, bytes, bytes]]:
        """The `alert`, `facts`, `targets` and `ports` of some incidents, oldest first."""
        return self.query(
            "SELECT alert, facts, targets, ports FROM incidents JOIN details ON incident = number"
            f" WHERE NOT notice AND {where} ORDER BY +number",
            *values,
        )

    def flows_of(self, incident: str) -> list[tuple[Any, ...]]:
        sql = f"SELECT {', '.join(FLOW_COLUMNS)} FROM flows WHERE incident = {_NUMBER} ORDER BY row"
        return self.query(sql, incident)

    def count_flows(self, incident: str) -> int:
        return self.query(f"SELECT count(*) FROM flows WHERE incident = {_NUMBER}", incident)[0][0]

    def save(self, changes: Changes) -> None:
        """All of it or, with a StoreError, none."""
        with self._lock, self._errors():
            if self._stand_in:
                stand_in, self._db, self._stand_in = self._db, _connect(self.path, "rwc"), False
                stand_in.close()
            with self._db as db:
                db.execute("BEGIN IMMEDIATE")
                _write(db, changes, time.time())
        with suppress(StoreError):  # it is saved, and the next save tries again
            self._prune()

    def _prune(self) -> None:
        """Open incidents, and alerts that a sink still waits for, are never dropped."""
        with self._lock, self._errors(), self._db as db:
            delivered = "number <= (SELECT coalesce(min(delivered), 1e18) FROM sinks)"
            if time.monotonic() - self._pruned >= _PRUNE_EVERY:
                old, self._pruned = time.time() - KEPT_DAYS * _DAY, time.monotonic()
                db.execute("BEGIN IMMEDIATE")
                db.execute(
                    "DELETE FROM sinks WHERE written < ?", [time.time() - _SINK_KEPT_DAYS * _DAY]
                )
                db.execute("DELETE FROM incidents WHERE NOT open AND written < ?", [old])
                db.execute(f"DELETE FROM alerts WHERE written < ? AND {delivered}", [old])
                prune_devices(db, time.time(), KEPT_DAYS)
            pages, free, size = (
                db.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("page_count", "freelist_count", "page_size")
            )
            if (pages - free) * size > KEPT_BYTES:
                # The mildest go first, so that a flood of them cannot push out what matters.
                for table, spare, order in (
                    ("incidents", "NOT open", "silenced DESC, severity, written"),
                    ("alerts", delivered, "number"),
                ):
                    db.execute(
                        f"DELETE FROM {table} WHERE number IN (SELECT number FROM {table} WHERE"
                        f" {spare} ORDER BY {order} LIMIT (SELECT count(*) / 20 + 1 FROM {table}))"
                    )

    @contextmanager
    def _errors(self) -> Iterator[None]:
        name = self.path or "the temporary store"
        try:
            yield
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_ERROR:  # such as a missing table
                raise DamagedStore(f"{name} is damaged ({error}).") from error
            raise StoreError(f"Cannot use {name}: {error}.") from error
        except sqlite3.DatabaseError as error:
            raise DamagedStore(f"{name} is damaged ({error}).") from error


def _connect(path: Path | None, mode: str) -> sqlite3.Connection:
    if path is not None and mode == "rwc":
        # Its flows say who talked to whom. SQLite gives its side files the same mode.
        with suppress(OSError):  # which SQLite will meet too, and report
            os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    db = _open("" if path is None else f"{path.absolute().as_uri()}?mode={mode}")
    try:
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > len(MIGRATIONS):
            raise InputError(
                f"{path} has format version {version}, and this botsieve reads up to "
                f"{len(MIGRATIONS)}. Upgrade botsieve."
            )
        if mode == "rwc":
            db.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON;"
                " PRAGMA journal_size_limit = 16777216;"
            )
        elif version < len(MIGRATIONS):
            # A reader leaves the file to its writer, and brings a copy up to date.
            with closing(db) as file:
                file.backup(db := _open(""))
        for number, script in enumerate(MIGRATIONS[version:], start=version + 1):
            db.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT;")
    except BaseException:
        db.close()
        raise
    return db


def _open(uri: str) -> sqlite3.Connection:
    return sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)


def _write(db: sqlite3.Connection, changes: Changes, now: float) -> None:
    entries = list(changes.entries)
    db.executemany(_WRITE_ENTRY, ((*entry[:_NARROW], now) for entry in entries))
    db.executemany(
        f"REPLACE INTO details VALUES ({_NUMBER}, ?, ?, ?, ?)",
        ((entry.id, *entry[_NARROW:-1]) for entry in entries),
    )
    db.executemany(f"DELETE FROM peers WHERE incident = {_NUMBER}", ([e.id] for e in entries))
    db.executemany(
        f"REPLACE INTO peers VALUES ({_NUMBER}, ?)",
        ((entry.id, peer) for entry in entries for peer in entry.peers),
    )
    values = ", ?" * (len(FLOW_COLUMNS) + 2)
    columns = ", ".join(("incident", "priority", "row", *FLOW_COLUMNS))
    db.executemany(f"REPLACE INTO flows ({columns}) VALUES ({_NUMBER}{values})", changes.flows)
    db.executemany(
        f"DELETE FROM flows WHERE incident = {_NUMBER} AND priority > (SELECT priority FROM flows"
        f" WHERE incident = {_NUMBER} ORDER BY priority LIMIT 1 OFFSET {KEPT_FLOWS - 1})",
        ((each, each) for each in changes.sampled),
    )
    db.executemany(
        "INSERT INTO alerts (number, id, alert, written) VALUES (?, ?, ?, ?)",
        ((*alert, now) for alert in changes.alerts),
    )
    for name, number in changes.delivered.items():
        if number is None:
            db.execute("DELETE FROM sinks WHERE name = ?", [name])
        else:
            db.execute("REPLACE INTO sinks VALUES (?, ?, ?)", [name, number, now])
    db.executemany("REPLACE INTO state VALUES (?, ?)", changes.state.items())
    if changes.devices is not None:
        write_devices(db, changes.devices)
    if changes.health is not None:
        db.execute("REPLACE INTO health VALUES (1, ?)", [changes.health])

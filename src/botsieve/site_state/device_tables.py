"""The store's tables of devices: what each is, its traffic by the hour, and its peers.

Each is bounded. The devices are those that detection lists, so spoofed addresses share one row. The
hours are a ring, and a device with too many peers loses those that matter least.
"""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from .store import Store

KEPT_HOURS = 14 * 24
KEPT_PEERS, KEPT_PEERS_IN_ALL, _FEWEST_KEPT = 1000, 500_000, 20
_DAY = 86400


class DeviceRow(NamedTuple):
    key: str  # which outlasts its names and addresses
    name: str
    address: str | None
    hardware: str | None
    maker: str | None
    host_name: str | None
    kind: str | None  # "computer", "fixed-function" or "nat"; None for a stand-in such as (outside)
    baseline: str | None  # "own", "site" or "new"; None without a baseline
    progress: float | None  # of its learning, from 0 to 1
    first: float | None  # epoch seconds
    last: float | None
    flows: int
    flagged: int


# Their counts are added to what the store has. `device` is a key.
HOUR_COLUMNS = ("device", "hour", "flows", "flagged", "bytes", "sent")
PEER_COLUMNS = (
    "device", "address", "name", "service", "flows", "flagged", "bytes", "known", "first", "last",
)  # fmt: skip


class DeviceChanges(NamedTuple):
    devices: Sequence[DeviceRow]  # all of them; any other is dropped
    hours: Sequence[tuple[Any, ...]] = ()  # of HOUR_COLUMNS, the earliest first
    peers: Iterable[tuple[Any, ...]] = ()  # of PEER_COLUMNS; a name that is unknown is ""


_FIELDS = DeviceRow._fields
_WRITE_DEVICE = (
    f"INSERT INTO devices ({', '.join(_FIELDS)}) VALUES ({', '.join('?' * len(_FIELDS))})"
    f" ON CONFLICT (key) DO UPDATE SET {', '.join(f'{n} = excluded.{n}' for n in _FIELDS[1:])}"
)
_WRITE_HOUR = (
    f"INSERT INTO device_hours SELECT number, ?2 % {KEPT_HOURS}, ?2, ?3, ?4, ?5, ?6 FROM devices"
    " WHERE key = ?1 ON CONFLICT DO UPDATE SET hour = excluded.hour, "
    + ", ".join(f"{n} = excluded.{n} + {n} * (hour = excluded.hour)" for n in HOUR_COLUMNS[2:])
)
_WRITE_PEER = """
    INSERT INTO device_peers SELECT number, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10 FROM devices
    WHERE key = ?1 ON CONFLICT DO UPDATE SET
        flows = flows + excluded.flows, flagged = flagged + excluded.flagged,
        bytes = bytes + excluded.bytes, known = excluded.known,
        first = min(first, excluded.first), last = max(last, excluded.last)
"""
# A sweep of many hosts that answer must not push out the peers that a device depends on.
_DROP_PEERS = """
    DELETE FROM device_peers WHERE device = ?1 AND (address, name, service) IN (
        SELECT address, name, service FROM device_peers WHERE device = ?1
        ORDER BY known DESC, flows > flagged DESC, flows > 2 DESC, last DESC LIMIT -1 OFFSET ?2
    )
"""


def write_devices(db: sqlite3.Connection, changes: DeviceChanges) -> None:
    keys = json.dumps([device.key for device in changes.devices])
    db.execute("DELETE FROM devices WHERE key NOT IN (SELECT value FROM json_each(?))", [keys])
    db.executemany(_WRITE_DEVICE, changes.devices)
    db.executemany(_WRITE_HOUR, changes.hours)
    db.executemany(
        "UPDATE devices SET bytes = bytes + ?, sent = sent + ? WHERE key = ?",
        ((size, sent, key) for key, *_, size, sent in changes.hours),
    )
    db.executemany(_WRITE_PEER, changes.peers)
    room = max(min(KEPT_PEERS, KEPT_PEERS_IN_ALL // max(len(changes.devices), 1)), _FEWEST_KEPT)
    over = db.execute("SELECT number FROM devices WHERE peers > ?", [room]).fetchall()
    db.executemany(_DROP_PEERS, ((number, room * 9 // 10) for (number,) in over))


def prune_devices(db: sqlite3.Connection, now: float, kept_days: float) -> None:
    """Drop old hours, since a device that has left turns no ring, and old peers.

    Age goes by the latest traffic, so that old logs can be looked into. `now` is this machine's.
    """
    possible = now + _DAY
    (latest,) = db.execute("SELECT max(last) FROM devices WHERE last <= ?", [possible]).fetchone()
    if latest is None:
        return
    db.execute("DELETE FROM device_hours WHERE hour <= ?", [latest // 3600 - KEPT_HOURS])
    db.execute("DELETE FROM device_peers WHERE last < ?", [latest - kept_days * _DAY])
    # From a sensor whose clock was wrong for long enough to be believed.
    db.execute(
        "UPDATE device_peers SET first = min(first, ?1), last = ?1 WHERE last > ?2",
        [latest, possible],
    )


def clean_users(
    store: "Store", peers: Collection[str], infected: Collection[str] = ()
) -> dict[str, list[str]]:
    """For each of these addresses and names that a clean device uses, the names of such devices.

    A name also stands for the names below it. A use is clean if the baseline knows that peer for
    that device, or if none of its flows was flagged and the device's key is not among `infected`.
    """
    used = store.query(
        "SELECT DISTINCT p.address, p.name, d.name FROM device_peers p JOIN devices d ON"
        " d.number = p.device WHERE p.known OR NOT p.flagged AND d.kind IS NOT NULL AND"
        " d.key NOT IN (SELECT value FROM json_each(?))",
        json.dumps(list(infected)),
    )
    wanted, users = set(peers), defaultdict(set)
    for address, name, device in used:
        labels = name.split(".")
        for peer in wanted & {address, *(".".join(labels[n:]) for n in range(len(labels)))}:
            users[peer].add(device)
    return {peer: sorted(devices) for peer, devices in users.items()}

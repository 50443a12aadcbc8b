"""`botsieve incidents`: questions to a state folder's whole history. It imports nothing heavy."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError, require, require_choice
from ..site_state.store import Store
from .behaviours import BEHAVIOURS, Severity
from .state_folder import read_store

if TYPE_CHECKING:
    from .alerts import Alert

SHORTEST_ID = 4
_When = str | datetime | None


@dataclass(frozen=True)
class Filters:
    """An incident must meet all that are given."""

    device: str | None = None  # a name or address that any of the device's incidents bears
    peer: str | None = None  # an address, a name or a registered domain
    behaviour: str | None = None
    severity: str | None = None  # or worse
    status: str | None = None  # open or closed
    since: _When = None
    until: _When = None
    notices: bool = False  # notices too
    silenced: bool = False  # what the allow-list silences too

    def where(self) -> tuple[str, list[object]]:
        terms: list[tuple[Any, ...]] = [("1",)]
        behaviour = self.behaviour and self.behaviour.strip().lower().replace("_", "-")
        if not (self.notices or behaviour):
            terms.append(("NOT notice",))
        if not self.silenced:
            terms.append(("NOT silenced",))
        if self.device is not None:
            named = "? COLLATE NOCASE IN (device, name, address, hardware)"
            terms.append(
                (f"device IN (SELECT device FROM incidents WHERE {named})", _spelt(self.device))
            )
        if self.peer is not None:
            peer = _spelt(self.peer).lower().rstrip(".")
            terms.append(("number IN (SELECT incident FROM peers WHERE address = ?)", peer))
        if behaviour:
            terms.append(
                (
                    "behaviour = ? COLLATE NOCASE",
                    behaviour if behaviour in BEHAVIOURS else self.behaviour,
                )
            )
        if self.severity is not None:
            require_choice("--severity", self.severity.lower(), [each.word for each in Severity])
            terms.append(("severity >= ?", int(Severity[self.severity.upper()])))
        if self.status is not None:
            require_choice("--status", self.status.lower(), ("open", "closed"))
            terms.append(("open" if self.status.lower() == "open" else "NOT open",))
        if self.since is not None:
            terms.append(("last >= ?", _seconds(self.since, "--since", time.min)))
        if self.until is not None:
            terms.append(("first <= ?", _seconds(self.until, "--until", time.max)))
        return " AND ".join(term[0] for term in terms), [v for term in terms for v in term[1:]]


def incidents(state: str | Path, *, limit: int | None = None, **filters: Any) -> "list[Alert]":
    """The incidents that `detect` has stored, open or closed, the latest first.

    `filters` are `device`, `peer`, `behaviour`, `severity`, `status`, `since`, `until`, `notices`
    and `silenced`.
    """
    from .alerts import Alert

    with read_store(state) as store:
        found = search(store, Filters(**filters), limit)
        return [Alert.from_json(json.loads(alert)) for alert in found]


def search(store: Store, filters: Filters, limit: int | None) -> Iterator[str]:
    """Each as JSON."""
    require(limit is None or limit >= 0, "--limit", "0 or more", limit)
    where, values = filters.where()
    latest = f"SELECT number FROM incidents WHERE {where} ORDER BY last DESC, number DESC LIMIT ?"
    with closing(store.stream(latest, *values, min(limit, 2**62) if limit else -1)) as numbers:
        for (number,) in numbers:
            yield store.query("SELECT alert FROM details WHERE incident = ?", number)[0][0]


def count(store: Store, filters: Filters) -> int:
    where, values = filters.where()
    return store.query(f"SELECT count(*) FROM incidents WHERE {where}", *values)[0][0]


def with_alerts(store: Store, wanted: Sequence[str]) -> Iterator[dict[str, Any]]:
    """These incidents, each with the `alerts` that were sent about it."""
    for given in wanted:
        if len(keys := ids_like(store, given)) != 1:
            raise InputError(
                f"There is {'more than one' if keys else 'no'} incident {given[:40]!r}."
            )
        sql = "SELECT alert FROM incidents JOIN details ON incident = number WHERE id = ?"
        sent = store.query("SELECT alert FROM alerts WHERE id = ? ORDER BY number", keys[0])
        yield json.loads(store.query(sql, keys[0])[0][0]) | {
            "alerts": [json.loads(a) for (a,) in sent]
        }


def ids_like(store: Store, given: str) -> list[str]:
    """Up to two ids that begin so."""
    start = given.strip().lower()
    if len(start) < SHORTEST_ID or not start.isascii():
        return []
    sql = "SELECT id FROM incidents WHERE id >= ? AND id < ? LIMIT 2"
    return [key for (key,) in store.query(sql, start, start + "~")]


def _spelt(text: str) -> str:
    try:
        return str(ip_address(text.strip()))
    except ValueError:
        return text.strip().encode(errors="replace").decode()


def _seconds(when: str | datetime, option: str, of_day: time) -> float:
    """A bare date includes its whole day."""
    try:
        if isinstance(when, str) and len(when := when.strip()) <= 10:
            when = datetime.combine(date.fromisoformat(when), of_day)
        moment = datetime.fromisoformat(when) if isinstance(when, str) else when
    except ValueError:
        raise InputError(
            f"{option} must be like 2030-01-31 or 2030-01-31T18:00, got {when!r}."
        ) from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()

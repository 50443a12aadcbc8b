"""A state folder as the pages read it."""

import json
import os
import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import InputError
from ...monitoring.alerts import Alert
from ...monitoring.state_folder import NothingSaved, read_store
from ...site_state.edits import Edits, TimedRule
from ...site_state.marks import MARKS, MarkRecord, read_marks
from ...site_state.store import Store
from ...storage.reloading import stamp
from .journal import ACKNOWLEDGED, Journal

LISTED = "(SELECT value FROM json_each(?))"  # a list of any length, given as JSON


class Listed(NamedTuple):
    """An incident or a notice, with what has been decided about it."""

    alert: Alert
    open: bool
    allowed: bool  # silenced, or about to be
    acknowledged: bool
    mark: MarkRecord | None
    rule: TimedRule | None
    name: str | None  # of its device, now

    @property
    def is_judged(self) -> bool:
        return bool(self.acknowledged or self.mark or self.allowed)


class Folder:
    """One for the console's whole life."""

    def __init__(self, state: Path) -> None:
        self.state, self.journal = state, Journal(state)
        self._marks: dict[str, tuple[Hashable, list[MarkRecord]]] = {}
        self._lock = threading.Lock()

    @contextmanager
    def reading(self) -> Iterator["Reading"]:
        try:
            store = read_store(self.state)
        except NothingSaved:
            store = Store(None)  # so that each page shows that it is empty
        with store:
            self.journal.attach_to(store)
            yield Reading(self, store)

    def marks(self) -> dict[str, MarkRecord]:
        """By incident. Only the files that have changed are read again."""
        folder = self.state / MARKS
        names = os.listdir(folder) if folder.is_dir() else []
        stamps = {n[:-5]: stamp(f"{folder}/{n}") for n in names if n.endswith(".mark")}
        with self._lock:
            for key, now in stamps.items():
                if key not in self._marks or self._marks[key][0] != now:
                    self._marks[key] = now, [m.verdict for m in read_marks(self.state, prefix=key)]
            return {mark.incident: mark for key in stamps for mark in self._marks[key][1]}


class Reading:
    """One for each page."""

    def __init__(self, folder: Folder, store: Store) -> None:
        self.folder, self.state, self.store = folder, folder.state, store

    @cached_property
    def marks(self) -> dict[str, MarkRecord]:
        return self.folder.marks()

    @cached_property
    def edits(self) -> Edits:
        try:
            return Edits.read(self.state)
        except InputError:  # which the page on health reports
            return Edits()

    @cached_property
    def rules(self) -> dict[str, TimedRule]:
        return {rule.incident: rule for rule in self.edits.in_force()}

    @cached_property
    def newly_allowed(self) -> list[str]:
        """Incidents that detection has not saved since their rules were made. From then on it says
        itself whether each is silenced, since an incident can outgrow its rule."""
        sql = f"SELECT id, written FROM incidents WHERE id IN {LISTED}"
        saved = self.store.query(sql, json.dumps(list(self.rules)))
        return [key for key, written in saved if written <= self.rules[key].made.timestamp()]

    def rows(self, columns: str, sql: str, *values: object) -> list[dict[str, Any]]:
        """These `columns` of a query.

        SQLite hands them over as one value. Each row that Python fetched would have to wait for
        the interpreter's lock, which detection may hold.
        """
        pairs = ", ".join(f"'{name}', {name}" for name in columns.split())
        whole = f"SELECT json_group_array(json_object({pairs})) FROM ({sql})"
        return json.loads(self.store.query(whole, *values)[0][0])

    def column(self, sql: str, *values: object) -> list[Any]:
        """The values of a query of one column, which is called `it`."""
        whole = f"SELECT json_group_array(it) FROM ({sql})"
        return json.loads(self.store.query(whole, *values)[0][0])

    def listed(self, ids: list[str]) -> list[Listed]:
        """Those that the store has, in this order."""
        rows = self.rows(
            "id alert open silenced acknowledged name",
            f"SELECT id, alert, open, silenced, {ACKNOWLEDGED} AS acknowledged,"
            " (SELECT name FROM devices WHERE key = device) AS name FROM incidents"
            f" JOIN details ON incident = number WHERE id IN {LISTED}",
            json.dumps(ids),
        )
        found = {}
        for row in rows:
            alert = Alert.from_json(json.loads(row["alert"]))
            name = self.edits.names.get(alert.device_key or "") or row["name"] or alert.name
            found[row["id"]] = Listed(
                alert,
                open=bool(row["open"]),
                allowed=bool(row["silenced"]) or alert.id in self.newly_allowed,
                acknowledged=bool(row["acknowledged"]),
                mark=self.marks.get(alert.id),
                rule=self.rules.get(alert.id),
                name=name,
            )
        return [found[key] for key in ids if key in found]


def containing(text: str) -> str:
    """A pattern for `LIKE ? ESCAPE '!'`."""
    return "%" + "".join(f"!{c}" if c in "!%_" else c for c in text.replace("\0", " ")) + "%"


def device_matches(reading: Reading, text: str) -> tuple[str, list[object]]:
    """A condition on the table of devices: some name or address holds this text."""
    renamed = [key for key, name in reading.edits.names.items() if text.lower() in name.lower()]
    said = " || ' ' || ".join(
        f"coalesce({column}, '')"
        for column in ("name", "address", "hardware", "maker", "host_name")
    )
    return (
        f"({said} LIKE ? ESCAPE '!' OR key IN {LISTED})",
        [containing(text), json.dumps(renamed)],
    )

"""Decides which flows are noted, and when the notes are learnt and saved."""

import time
from collections.abc import Callable, Mapping
from typing import TypeVar

import polars as pl

from ...detector.baseline.learning import MAX_PROFILES
from ...detector.baseline.peer_learning import PeerLesson
from ...detector.detector import Detector
from ...detector.part import Finding
from ...errors import InputError, warn
from ...features.context.windows import stable_keys
from ...site_state.store import Store
from ...storage import quick_archive
from ...storage.archive import Stored
from ...storage.damage import damage_in
from ...storage.versions import NewerFormat
from ..alerter import Alerter
from ..alerts import SHARED
from ..analysers.base import Analyser
from ..analysers.history import only
from ..behaviours import Severity
from ..clock import DAY, HOUR
from ..incidents import reasons
from ..incidents.tracker import Findings
from ..state import State
from ..suppression.false_positives import FalsePositives
from .learnt import Learnt
from .notes import Notebook

QUARANTINE_DAYS = 3
_NOTES, _LEARNT = "learning notes", "learnt devices"  # archives in the store
_LONGEST_GAP = 6 * HOUR  # that counts as time, since a sensor that is off teaches nothing
_MOST_UNANSWERED = 2000  # devices that are learnt at once, though nothing has answered them
_NEARLY_FULL, _GONE_DAYS = 0.9, 30
# Seconds by the wall, and of traffic while history is read. A kill loses only so much of the notes.
_SAVE_EVERY, _UNSAVED_TRAFFIC = 60.0, 600.0

_T = TypeVar("_T")


class SelfLearning:
    def __init__(self, store: Store, state: State, alerter: Alerter) -> None:
        self._state, self._alerter, self._elapsed = state, alerter, state.clock.elapsed
        archives, origin = store.state(), str(store.path)
        self._learnt = _restored(_LEARNT, Learnt.from_stored, archives, origin) or Learnt()
        self._book = _restored(_NOTES, Notebook.from_stored, archives, origin) or Notebook()
        self.is_new = _NOTES not in archives
        self._checked, self._saved_age = 0.0, self._book.age
        self._changed, self._offered, self._saved = False, False, time.monotonic()

    def take_over(self, other: "SelfLearning") -> None:
        self._book, self._learnt = other._book, other._learnt
        self._changed = self._learnt.baseline is not None

    def progress(self) -> dict[str, float]:
        """How much of its first day each device has behind it."""
        book, learnt = self._book, dict.fromkeys(self._learnt.devices, 1.0)
        return learnt | {d: min((book.age - at) / DAY, 0.99) for d, at in book.began.items()}

    def add(self, rows: pl.DataFrame, found: dict[Analyser, Findings]) -> None:
        book, before, self._elapsed = self._book, self._elapsed, self._state.clock.elapsed
        began, book.age = book.age, book.age + min(self._elapsed - before, _LONGEST_GAP)
        own = pl.col("home") & ~pl.col("nat") & ~pl.col("device").is_in(SHARED)
        rows = rows.with_columns(own=own, device_hash="baseline_key")
        if not rows["learnt"].all():
            book.suspicions.add(rows, found)
            self._add_newcomers(rows, began)
        is_new = pl.col("finding") == Finding.NEW_SERVICE
        stranger = pl.col("outside") & ~pl.col("known_peer") & ~pl.col("computer")
        news = pl.col("own") & pl.col("learnt") & ~pl.col("suspect_peer") & (is_new | stranger)
        if (rows := only(rows, news)).height:
            book.newer.add(rows, rows.filter(is_new), book.history)

    def add_lookups(self, lookups: pl.DataFrame) -> None:
        if (lookups := lookups.filter(~pl.col("device").is_in(self._learnt.devices))).height:
            self._book.first.add_peers(PeerLesson.of_lookups(lookups))

    def catch_up(self, false_positives: FalsePositives) -> bool:
        """Learn what is due, and return whether there was any."""
        book, before = self._book, self._learnt
        if book.age - self._checked < HOUR / 4:
            return False
        self._checked = book.age
        for incident in self._state.tracker.open.values():
            kind = self._alerter.behaviour_of(incident)
            if kind and reasons.severity_of(incident, kind) >= Severity.MEDIUM:
                book.alarmed[incident.facts.device] = book.age
        if due := [device for device, at in book.began.items() if book.age - at >= DAY]:
            self._learn_devices(due, false_positives)
        if book.age - book.turned >= QUARANTINE_DAYS * DAY:
            self._learn_news()
            self._make_room()
        self._changed |= self._learnt is not before
        return self._learnt is not before

    def added_to(self, given: Detector) -> Detector:
        return self._learnt.added_to(given)

    def archives(self, *, final: bool) -> dict[str, bytes]:
        """For the store, as far as it is time to save them. Call `saved` once it has them."""
        overdue = time.monotonic() - self._saved >= _SAVE_EVERY
        behind = self._book.age - self._saved_age >= _UNSAVED_TRAFFIC
        self._offered = final or self._changed or overdue or behind
        if not self._offered:
            return {}
        archives = {_NOTES: quick_archive.pack(_NOTES, self._book.to_stored())}
        if self._changed:
            archives[_LEARNT] = quick_archive.pack(_LEARNT, self._learnt.to_stored())
        return archives

    def saved(self) -> None:
        if self._offered:
            self._changed, self._saved, self._saved_age = False, time.monotonic(), self._book.age

    def _add_newcomers(self, rows: pl.DataFrame, age: float) -> None:
        """Spoofed addresses get no answers, so they cannot take the room of real devices."""
        book, learnt = self._book, len(self._learnt.devices)
        answered = (~pl.col("failed") & ~pl.col("upkeep")).any()
        new = pl.col("own") & ~pl.col("learnt")
        sent = rows.select("device", "failed", "upkeep", new=new & ~pl.col("inbound")).filter("new")
        for device, is_real in sent.group_by("device", maintain_order=True).agg(answered).rows():
            room = MAX_PROFILES - learnt if is_real else _MOST_UNANSWERED
            if device not in book.began and len(book.began) < room:
                book.began[device] = age
        if (rows := only(rows, new & pl.col("device").is_in(list(book.began)))).height:
            book.first.add(rows, rows, book.history)

    def _learn_devices(self, due: list[str], false_positives: FalsePositives) -> None:
        book, before = self._book, self._learnt
        alerts = [a for a in self._alerter.ongoing() if a.id not in false_positives.incidents]
        self._learnt = before.with_first_days(
            *book.first.take(due), book.suspicions.suspects(alerts)
        )
        if self._learnt.baseline and not before.baseline:
            self._state.device_table.announce(stable_keys(pl.Series(list(book.began))).tolist())
        for device in due:
            del book.began[device]
        book.suspicions.keep_only(list(book.began))

    def _learn_news(self) -> None:
        book = self._book
        since = book.age - (2 * QUARANTINE_DAYS + 1) * DAY
        book.alarmed = {device: at for device, at in book.alarmed.items() if at >= since}
        calm = [each for each in self._learnt.devices if each not in book.alarmed]
        self._learnt = self._learnt.with_news(*book.turn().take(calm), QUARANTINE_DAYS)

    def _make_room(self) -> None:
        """Devices that have left must not, over the years, keep newcomers from being learnt."""
        if len(self._learnt.devices) >= _NEARLY_FULL * MAX_PROFILES:
            gone = pl.col("last") < self._state.clock.now - _GONE_DAYS * DAY
            left = set(self._state.device_table.listed().filter(gone)["device"])
            self._learnt = self._learnt.without([d for d in self._learnt.devices if d in left])


def _restored(
    name: str, build: Callable[[Stored], _T], archives: Mapping[str, bytes], origin: str
) -> _T | None:
    try:
        if name in archives:
            stored = quick_archive.unpack(name, archives[name], origin)
            with damage_in(origin):
                return build(stored)
    except NewerFormat:
        raise
    except InputError as error:
        warn(f"{error} What that held is learnt again.")
    return None

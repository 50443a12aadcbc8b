"""Learns each device from its first day, with no word from the operator, and keeps that current.

During that day the hunt judges the device, and what the hunt finds is left out. Later the baseline
gains the peers and services that have gone three days more without an alarm about the device. The
shapes of a service are learnt only once, so that nothing can walk them away in small steps.
"""

import io
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
import polars as pl

from ..detector.baseline.cells import Cells
from ..detector.baseline.fitting import extend_profile, fit_profiles
from ..detector.baseline.learning import MAX_PROFILES, screened
from ..detector.baseline.left_out import LeftOut
from ..detector.baseline.part import SiteBaseline
from ..detector.baseline.peer_learning import PeerLesson
from ..detector.baseline.profiles import Profile
from ..detector.detector import Detector
from ..detector.part import Finding
from ..errors import InputError, warn
from ..features.context.contacts import Contacts
from ..features.context.devices import Devices
from ..features.context.windows import stable_keys
from ..flows.record import RECORD, Traffic
from ..site_state.store import Store
from ..storage import archive
from ..storage.archive import Stored
from ..storage.damage import damage_in
from ..storage.frames import as_array
from ..storage.versions import NewerFormat
from .alerter import Alerter
from .alerts import SHARED
from .analysers.base import Analyser
from .analysers.history import only
from .behaviours import Severity
from .clock import DAY, HOUR
from .feeds import Arrival
from .incidents import reasons
from .incidents.tracker import Findings
from .state import State
from .suppression.false_positives import FalsePositives
from .suspicions import Suspicions

QUARANTINE_DAYS = 3
_LONGEST_GAP = 6 * HOUR  # that counts as time, since a sensor that is off teaches nothing
_STRETCH, _MOST_STRETCHES, _NEIGHBOURS = 3 * HOUR, 400, 5
_MOST_UNANSWERED = 2000  # devices that are learnt at once, though nothing has answered them
_MOST_ROWS = 150_000  # of cells or contacts, in each set of notes
# Seconds by the wall, and of traffic while history is read. A kill loses only so much of the notes.
_SAVE_EVERY, _UNSAVED_TRAFFIC = 60.0, 600.0
_NOTES, _LEARNT = "learning notes", "learnt devices"


@dataclass
class _Notes:
    """What some flows have to teach."""

    cells: Cells = field(default_factory=lambda: Cells(_MOST_ROWS))
    peers: PeerLesson = field(default_factory=PeerLesson)

    def add(self, rows: pl.DataFrame, shaped: pl.DataFrame, history: Contacts) -> None:
        self.peers = PeerLesson.joined([self.peers, PeerLesson.of(rows, history)], _MOST_ROWS)
        if shaped.height:
            self.cells.add(Traffic(shaped[RECORD.names()]), shaped.drop(RECORD.names()))

    def take(self, devices: list[str]) -> tuple[pl.DataFrame, PeerLesson]:
        """Part with these devices' cells and peers."""
        cells, named, hashed = self.cells.merged(), pl.col("device").is_in(devices), _is_of(devices)
        taken = cells.filter(named), self.peers.where(hashed)
        self.cells, self.peers = Cells(_MOST_ROWS, cells.filter(~named)), self.peers.where(~hashed)
        return taken

    def to_stored(self) -> Stored:
        return _frames(cells=self.cells.merged(), **vars(self.peers))

    @classmethod
    def from_stored(cls, stored: Stored) -> "_Notes":
        cells, spans, contacts = (_frame(stored, name) for name in ("cells", "spans", "contacts"))
        return cls(Cells(_MOST_ROWS, cells), PeerLesson(spans, contacts))


class SelfLearning:
    def __init__(self, store: Store, state: State, alerter: Alerter) -> None:
        self._state, self._alerter = state, alerter
        self._age = self._checked = self._turned = 0.0  # seconds of traffic
        self._elapsed = state.clock.elapsed
        self._began: dict[str, float] = {}  # the age at which each device's first day did
        self._alarmed: dict[str, float] = {}  # and at which it last had an alarm open
        self._first, self._newer, self._older = _Notes(), _Notes(), _Notes()
        self._history, self._suspicions = Contacts(), Suspicions()
        self._baseline: SiteBaseline | None = None
        self._peers, self._suspect_peers = PeerLesson(), self._suspicions.contacts
        self._changed, self._offered, self._saved = False, False, time.monotonic()
        try:
            self._restore(store)
        except NewerFormat:
            raise
        except InputError as error:
            warn(f"{error} What that held is learnt again.")
        self._saved_age = self._age

    def progress(self) -> dict[str, float]:
        """How much of its first day each device has behind it."""
        learnt = dict.fromkeys(self._baseline.profiles if self._baseline else (), 1.0)
        return learnt | {d: min((self._age - at) / DAY, 0.99) for d, at in self._began.items()}

    def add(self, rows: pl.DataFrame, found: dict[Analyser, Findings]) -> None:
        before, self._elapsed = self._elapsed, self._state.clock.elapsed
        began, self._age = self._age, self._age + min(self._elapsed - before, _LONGEST_GAP)
        own = pl.col("home") & ~pl.col("nat") & ~pl.col("device").is_in(SHARED)
        rows = rows.with_columns(own=own, device_hash="baseline_key")
        if not rows["learnt"].all():
            self._suspicions.add(rows, found)
            self._add_newcomers(rows, began)
        is_new = pl.col("finding") == Finding.NEW_SERVICE
        stranger = pl.col("outside") & ~pl.col("known_peer") & ~pl.col("computer")
        news = pl.col("own") & pl.col("learnt") & ~pl.col("suspect_peer") & (is_new | stranger)
        if (rows := only(rows, news)).height:
            self._newer.add(rows, rows.filter(is_new), self._history)

    def add_lookups(self, lookups: pl.DataFrame) -> None:
        learnt = list(self._baseline.profiles) if self._baseline else []
        if (lookups := lookups.filter(~pl.col("device").is_in(learnt))).height:
            lessons = [self._first.peers, PeerLesson.of_lookups(lookups)]
            self._first.peers = PeerLesson.joined(lessons, _MOST_ROWS)

    def catch_up(self, false_positives: FalsePositives) -> bool:
        """Learn what is due, and return whether there was any."""
        if self._age - self._checked < HOUR / 4:
            return False
        self._checked, before = self._age, self._baseline
        for incident in self._state.tracker.open.values():
            kind = self._alerter.behaviour_of(incident)
            if kind and reasons.severity_of(incident, kind) >= Severity.MEDIUM:
                self._alarmed[incident.facts.device] = self._age
        if due := [device for device, at in self._began.items() if self._age - at >= DAY]:
            self._learn_devices(due, false_positives)
        if self._age - self._turned >= QUARANTINE_DAYS * DAY:
            self._learn_news()
        self._changed |= self._baseline is not before
        return self._baseline is not before

    def added_to(self, given: Detector) -> Detector:
        """The user's models, with the devices that have been learnt. Theirs come first."""
        if (ours := self._baseline) is None:
            return given
        if (theirs := given.baseline) is not None:
            assert ours.peers is not None
            ours = replace(
                theirs,
                profiles={**ours.profiles, **theirs.profiles},
                known=ours.known | theirs.known,
                left_out=LeftOut.of(pl.concat([theirs.left_out.rows(), ours.left_out.rows()])),
                peers=theirs.peers.plus(ours.peers) if theirs.peers else ours.peers,
            )
        return Detector([*(part for part in given.parts if part is not theirs), ours])

    def archives(self, *, final: bool) -> dict[str, bytes]:
        """For the store, as far as it is time to save them. Call `saved` once it has them."""
        overdue = time.monotonic() - self._saved >= _SAVE_EVERY
        behind = self._age - self._saved_age >= _UNSAVED_TRAFFIC
        self._offered = final or self._changed or overdue or behind
        if not self._offered:
            return {}
        notes = {"first": self._first, "newer": self._newer, "older": self._older}
        members = {name: each.to_stored() for name, each in notes.items()}
        members["history"] = self._history.to_stored()
        members["found"] = _frames(contacts=self._suspicions.contacts)
        members["times"] = Stored(
            {
                "age": self._age,
                "turned": self._turned,
                "began": self._began,
                "alarmed": self._alarmed,
            }
        )
        archives = {_NOTES: archive.pack(_NOTES, Stored.nest(members))}
        if self._changed and self._baseline is not None:
            peers = _frames(suspects=self._suspect_peers, **vars(self._peers))
            learnt = Stored.nest({"baseline": self._baseline.to_stored(), "peers": peers})
            archives[_LEARNT] = archive.pack(_LEARNT, learnt)
        return archives

    def saved(self) -> None:
        if self._offered:
            self._changed, self._saved, self._saved_age = False, time.monotonic(), self._age

    def _add_newcomers(self, rows: pl.DataFrame, age: float) -> None:
        """Spoofed addresses get no answers, so they cannot take the room of real devices."""
        learnt = len(self._baseline.profiles) if self._baseline else 0
        answered = (~pl.col("failed") & ~pl.col("upkeep")).any()
        new = pl.col("own") & ~pl.col("learnt")
        sent = rows.select("device", "failed", "upkeep", new=new & ~pl.col("inbound")).filter("new")
        for device, is_real in sent.group_by("device", maintain_order=True).agg(answered).rows():
            room = MAX_PROFILES - learnt if is_real else _MOST_UNANSWERED
            if device not in self._began and len(self._began) < room:
                self._began[device] = age
        if (rows := only(rows, new & pl.col("device").is_in(list(self._began)))).height:
            self._first.add(rows, rows, self._history)

    def _learn_devices(self, due: list[str], false_positives: FalsePositives) -> None:
        cells, lesson = self._first.take(due)
        for device in due:
            del self._began[device]
        alerts = [a for a in self._alerter.ongoing() if a.id not in false_positives.incidents]
        suspects, theirs = self._suspicions.suspects(alerts), pl.col("device").is_in(due)
        self._suspicions.contacts = self._suspicions.contacts.filter(
            pl.col("device").is_in(list(self._began))
        )
        if cells.is_empty():
            return
        cells, left_out, lesson = screened(cells, lesson, suspects)
        # An address that spoke once, and got no answer, may be nobody's.
        answered = lesson.contacts.filter(pl.col("answered") > 0)["device_hash"].implode()
        lasting = (pl.col("end") - pl.col("time") >= HOUR) | pl.col("device_hash").is_in(answered)
        real = lesson.spans.filter(lasting)["device_hash"].to_numpy()
        profiles = fit_profiles(cells.filter(np.isin(stable_keys(cells["device"]), real)))
        if not profiles:
            return
        self._peers = PeerLesson.joined([self._peers, lesson.where(_is_of(list(profiles)))])
        self._suspect_peers = pl.concat([self._suspect_peers, suspects.peers.filter(theirs)])
        if self._baseline is None:
            # It judges no device here, but a baseline must have one.
            site = replace(next(iter(profiles.values())), hours=DAY / HOUR)
            self._baseline = SiteBaseline(Devices(), site, {}, frozenset())
            self._state.device_table.announce(stable_keys(pl.Series([*self._began, *due])).tolist())
        left_out = pl.concat([self._baseline.left_out.rows(), left_out])
        self._update(profiles, LeftOut.of(left_out))

    def _learn_news(self) -> None:
        notes, self._older, self._newer, self._turned = (
            self._older,
            self._newer,
            _Notes(),
            self._age,
        )
        since = self._age - (2 * QUARANTINE_DAYS + 1) * DAY
        self._alarmed = {device: at for device, at in self._alarmed.items() if at >= since}
        if (baseline := self._baseline) is None:
            return
        cells, lesson = notes.take(
            [each for each in baseline.profiles if each not in self._alarmed]
        )
        if cells.height:
            cells = cells.join(baseline.left_out.rows(), on=["device", "service"], how="anti")
        profiles = {
            str(device): extend_profile(baseline.profiles[str(device)], theirs)
            for (device,), theirs in cells.partition_by("device", as_dict=True).items()
        }
        if profiles or lesson.contacts.height:
            self._peers = self._peers.later(lesson, QUARANTINE_DAYS)
            self._update(profiles, baseline.left_out)

    def _update(self, profiles: dict[str, Profile], left_out: LeftOut) -> None:
        assert self._baseline is not None
        peers = self._peers.known_peers(self._suspect_peers)
        self._baseline = replace(
            self._baseline.with_profiles(profiles), left_out=left_out, peers=peers
        )

    def _restore(self, store: Store) -> None:
        archives, origin = store.state(), str(store.path)
        if _LEARNT in archives:
            stored = archive.unpack(_LEARNT, io.BytesIO(archives[_LEARNT]), origin)
            with damage_in(origin):
                peers = stored.member("peers")
                lesson = PeerLesson(_frame(peers, "spans"), _frame(peers, "contacts"))
                suspects = _frame(peers, "suspects")
                self._baseline = SiteBaseline.from_stored(stored.member("baseline"))
                self._peers, self._suspect_peers = lesson, suspects
        if self._state.ledger.flows and _NOTES not in archives:
            warn(
                "The flows that `detect` has counted in this state folder are not learnt from. "
                "Give its model with --model, or start with a new folder to learn from the history."
            )
        if _NOTES in archives:
            stored = archive.unpack(_NOTES, io.BytesIO(archives[_NOTES]), origin)
            with damage_in(origin):
                self._first, self._newer, self._older = (
                    _Notes.from_stored(stored.member(name)) for name in ("first", "newer", "older")
                )
                self._history.restore(stored.member("history"))
                self._suspicions.contacts = _frame(stored.member("found"), "contacts")
                times = stored.settings["times"]
                self._age, self._turned = times["age"], times["turned"]
                self._began, self._alarmed = times["began"], times["alarmed"]


def in_stretches(arrival: Arrival) -> Iterator[Arrival]:
    """A few hours at a time, so that a device is learnt on time even while history is read."""
    traffic, is_new = arrival
    start = traffic.flows["start"].dt.epoch("s").fill_null(0)
    ends = start + traffic.flows["duration"].fill_null(0).clip(0, 1e9).cast(pl.Int64)
    # A median, so that a few flows with far-off dates neither make cuts nor prevent them.
    ends = ends.rolling_median(_NEIGHBOURS, min_samples=1, center=True)
    times, bounds, names = ends.to_numpy(), [0], traffic.names
    while len(times) and len(bounds) < _MOST_STRETCHES:
        if not (step := (np.abs(times[bounds[-1] :] - times[bounds[-1]]) >= _STRETCH).argmax()):
            break
        bounds.append(bounds[-1] + int(step))
    bounds.append(len(traffic))
    for first, last in pairwise(bounds):
        now = names
        if names is not None and last < len(traffic):
            due = pl.col("start").dt.epoch("s") <= times[last] + 60
            now, names = names.filter(due), names.filter(~due)
        yield Arrival(replace(traffic.slice(first, last - first), names=now), is_new)


def _is_of(devices: list[str]) -> pl.Expr:
    hashes = stable_keys(pl.Series(devices, dtype=pl.String))
    return pl.col("device_hash").is_in(pl.Series(hashes).implode())


def _frames(**frames: pl.DataFrame) -> Stored:
    return Stored({}, {name: as_array(frame) for name, frame in frames.items()})


def _frame(stored: Stored, name: str) -> pl.DataFrame:
    return pl.read_parquet(stored.arrays[name].tobytes())

"""Marks, allow rules and notes: making them, undoing them, and the list of those in force."""

import time
from datetime import UTC, datetime, timedelta

from starlette.responses import Response

from ...errors import InputError
from ...monitoring import marking
from ...monitoring.incidents.incident import Incident
from ...site_state.edits import TimedRule, editing
from ..figures import minute
from ..layout import PAGE_SIZE, Visit
from ..login import Message
from .coverage import scopes_of
from .folder import Reading
from .incident import DURATIONS, find, marked_words
from .journal import Event

LONGEST_NOTE = 4000


def mark(visit: Visit, reading: Reading, key: str) -> Response:
    find(reading, key)
    label, share = visit.form.get("label", ""), "share_peers" in visit.form
    try:
        verdict = marking.mark(key, label, reading.state, share_peers=share)[0].verdict
    except InputError as error:
        raise InputError(str(error).replace("--as", "The label", 1)) from None
    words = marked_words(verdict.label) + ", and its peers shared" * share
    reading.folder.journal.add(key, Event(verdict.marked.timestamp(), words))
    return visit.done(Message(f"{words}.", f"/incidents/{key}/unmark"))


def unmark(visit: Visit, reading: Reading, key: str) -> Response:
    if key not in reading.marks:
        raise InputError("That incident has no mark. It may have been undone already.")
    marking.unmark(key, reading.state)
    reading.folder.journal.add(key, Event(time.time(), "Mark undone"))
    return visit.done(Message("The mark is undone."))


def allow(visit: Visit, reading: Reading, key: str) -> Response:
    shown, hours = find(reading, key), visit.form.get("hours", "")
    if hours not in DURATIONS:
        raise InputError(f"Choose for how long: {', '.join(DURATIONS.values())}.")
    incidents = (Incident.from_row(*row[1:]) for row in reading.store.details("id = ?", key))
    scopes = {scope.key: scope for each in incidents for scope in scopes_of(reading, shown, each)}
    if (scope := scopes.get(visit.form.get("scope", ""))) is None:
        raise InputError("The incident has changed since that page was shown. Look at it again.")
    now = datetime.now(UTC)
    rule = TimedRule(
        incident=key,
        conditions=scope.conditions,
        words=scope.words,
        made=now,
        expires=now + timedelta(hours=int(hours)),
    )
    with editing(reading.state) as edits:
        edits.rules = [*(each for each in edits.rules if each.incident != key), rule]
    words = f"Allowed until {minute(rule.expires)}"
    reading.folder.journal.add(key, Event(now.timestamp(), words, rule.words))
    return visit.done(Message(f"{words}.", f"/incidents/{key}/disallow"))


def disallow(visit: Visit, reading: Reading, key: str) -> Response:
    with editing(reading.state) as edits:
        if len(kept := [each for each in edits.rules if each.incident != key]) == len(edits.rules):
            raise InputError("That rule has expired, or was undone already.")
        edits.rules = kept
    reading.folder.journal.add(key, Event(time.time(), "Allow rule undone"))
    return visit.done(Message("The allow rule is undone."))


def note(visit: Visit, reading: Reading, key: str) -> Response:
    find(reading, key)
    text = "\n".join(visit.form.get("note", "").strip().splitlines())
    if not 0 < len(text) <= LONGEST_NOTE:
        raise InputError(f"A note has from 1 to {LONGEST_NOTE:,} characters.")
    reading.folder.journal.add(key, Event(time.time(), "Note", text))
    return visit.done(Message("The note is kept."))


def decisions(visit: Visit, reading: Reading) -> Response:
    marks = sorted(reading.marks.values(), key=lambda mark: mark.marked, reverse=True)
    end = visit.page_number * PAGE_SIZE
    return visit.show(
        "decisions.html",
        rules=sorted(reading.rules.values(), key=lambda rule: rule.expires),
        marks=marks[end - PAGE_SIZE : end],
        more=len(marks) > end,
        names=reading.edits.names,
    )

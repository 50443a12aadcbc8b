"""The lists of incidents and of changes, and acknowledging them."""

import json
from typing import NamedTuple

from starlette.responses import Response

from ...errors import InputError
from ...flows.record import BENIGN
from ...monitoring.behaviours import BEHAVIOURS, Severity
from ...monitoring.history import Filters, ids_like
from ...monitoring.words import counted
from ..layout import PAGE_SIZE, Visit
from ..login import Message
from .folder import LISTED, Reading, containing, device_matches
from .journal import ACKNOWLEDGED

MOST_COUNTED = 999  # counting every match would take longer than the rest of a page
WORST_FIRST = "severity DESC, open DESC, strength DESC, last DESC"
_AMONG = f"id IN {LISTED}"


class Selection(NamedTuple):
    where: str
    values: tuple[object, ...] = ()

    def also(self, where: str, *values: object) -> "Selection":
        return Selection(f"{self.where} AND ({where})", (*self.values, *values))

    def ids(self, reading: Reading, order: str, most: int, skip: int = 0) -> list[str]:
        sql = f"SELECT id AS it FROM incidents WHERE {self.where} ORDER BY {order} LIMIT ? OFFSET ?"
        return reading.column(sql, *self.values, most, skip)

    def count(self, reading: Reading) -> int:
        some = f"SELECT 1 FROM incidents WHERE {self.where} LIMIT {MOST_COUNTED + 1}"
        return reading.store.query(f"SELECT count(*) FROM ({some})", *self.values)[0][0]


SERIOUS, MILD = (Selection(f"severity {side} {Severity.MEDIUM:d}") for side in (">=", "<"))


def unjudged(reading: Reading, among: Selection) -> Selection:
    """Closed ones too, since an incident may come and go while nobody is looking."""
    decided = json.dumps([*reading.marks, *reading.newly_allowed])
    return among.also(f"NOT silenced AND NOT {_AMONG} AND NOT {ACKNOWLEDGED}", decided)


def count_words(count: int) -> str:
    return f"{MOST_COUNTED}+" if count > MOST_COUNTED else str(count)


def incidents(visit: Visit, reading: Reading) -> Response:
    confirmed = [key for key, mark in reading.marks.items() if mark.label != BENIGN]
    views = {
        "": ("To judge", unjudged(reading, SERIOUS)),
        "open": ("Open", Selection("open AND NOT silenced")),
        "confirmed": ("Confirmed", Selection(_AMONG, (json.dumps(confirmed),))),
        "all": ("All", Selection("1")),
    }
    return _list(visit, reading, "incidents.html", views, WORST_FIRST)


def changes(visit: Visit, reading: Reading) -> Response:
    views = {"": ("New", unjudged(reading, MILD)), "all": ("All", MILD)}
    return _list(visit, reading, "changes.html", views, "last DESC")


def _list(
    visit: Visit,
    reading: Reading,
    template: str,
    views: dict[str, tuple[str, Selection]],
    order: str,
) -> Response:
    view = visit.asked("view") if visit.asked("view") in views else ""
    asked = {n: visit.asked(n) or None for n in ("severity", "behaviour", "since", "until")}
    try:
        where, values = Filters(**asked, notices=True, silenced=True).where()
    except InputError as error:
        raise InputError(f"The filter {str(error).removeprefix('--')}") from None
    chosen = views[view][1].also(where, *values)
    if device := visit.asked("device"):
        chosen = chosen.also("device = ?", device)
    if text := visit.asked("q"):
        chosen = _searched(reading, chosen, text)
    skip = (visit.page_number - 1) * PAGE_SIZE
    order = "last DESC" if visit.asked("order") == "latest" else order
    ids = chosen.ids(reading, order, max(MOST_COUNTED + 1 - skip, PAGE_SIZE + 1), skip)
    return visit.show(
        template,
        views={key: title for key, (title, _) in views.items()},
        view=view,
        filtered=bool(text or device or any(asked.values())),
        rows=reading.listed(ids[:PAGE_SIZE]),
        total=count_words(skip + len(ids)),
        more=len(ids) > PAGE_SIZE,
        kinds=sorted(((b.name, b.title) for b in BEHAVIOURS.values()), key=lambda b: b[1]),
    )


def _searched(reading: Reading, among: Selection, text: str) -> Selection:
    """By any part of a device, a peer, a title, a mark's label or a note, or the start of an id."""
    wanted, (devices, of_devices) = text.lower(), device_matches(reading, text)
    kinds = [name for name, kind in BEHAVIOURS.items() if wanted in f"{name} {kind.title}".lower()]
    marked = [key for key, mark in reading.marks.items() if wanted in mark.label]
    like, pattern, own = "LIKE ? ESCAPE '!'", containing(text), "SELECT number FROM incidents WHERE"
    queries = [
        (f"{own} name {like} OR address {like}", pattern, pattern),
        (f"{own} device IN (SELECT key FROM devices WHERE {devices})", *of_devices),
        (f"SELECT incident FROM peers WHERE address {like}", pattern),
        (f"{own} id IN (SELECT incident FROM record WHERE note {like})", pattern),
        (f"{own} {_AMONG}", json.dumps([*marked, *ids_like(reading.store, text)])),
        *[(f"{own} behaviour IN {LISTED}", json.dumps(kinds))] * bool(kinds),
    ]
    # The plus has SQLite walk the index that is in order, and not sort all that it has found.
    found = " UNION ALL ".join(str(query[0]) for query in queries)
    return among.also(f"+number IN ({found})", *(v for query in queries for v in query[1:]))


def acknowledge(visit: Visit, reading: Reading) -> Response:
    """Each `seen` is an id and the severity on the page, which may have risen since."""
    levels = {each.word: int(each) for each in Severity}
    pairs = (each.partition(" ") for each in visit.form.getlist("seen"))
    seen = {key: levels[word] for key, _, word in pairs if word in levels}
    ids = [each.alert.id for each in reading.listed(list(seen))]
    if not ids:
        raise InputError("There is no such incident any more. Reload the list.")
    reading.folder.journal.acknowledge((key, seen[key]) for key in ids)
    what = f"incident {ids[0]}" if len(ids) == 1 else counted(len(ids), "incident")
    fields = tuple(("id", key) for key in ids)
    return visit.done(Message(f"Acknowledged {what}.", "/unacknowledge", fields))


def unacknowledge(visit: Visit, reading: Reading) -> Response:
    reading.folder.journal.take_back(visit.form.getlist("id"))
    return visit.done(Message("The acknowledgement is undone."))

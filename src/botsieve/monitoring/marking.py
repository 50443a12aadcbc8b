"""`botsieve mark`: from an incident to labelled flows."""

import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from ..detector.part import undisputed
from ..errors import InputError, require
from ..features.context.domains import party_of
from ..flows.datasets.labels import class_name, final_label
from ..flows.options import ReadOptions
from ..flows.record import BENIGN, COUNTS, SIDES
from ..site_state.marks import FLOWS, Mark, MarkRecord, read_marks
from ..site_state.store import Store
from .history import SHORTEST_ID, ids_like
from .incidents.incident import PEERS_SHOWN, Incident
from .outside_peers import outside_peers
from .state_folder import read_store

UNMARKED = ""  # the label of an incident that has none
MAX_NAME = 64


def mark(
    incident: str | Sequence[str],
    label: str,
    state: str | Path,
    *,
    share_few: bool = False,
    share_peers: bool = False,
) -> list[Mark]:
    """Store the flows of one incident or several as `benign`, or under an attack's name.

    With `share_few`, they may leave the site in a summary even if they are fewer than 20. With
    `share_peers`, an attack's public addresses and domains go to every site of the federation.
    """
    name = final_label(class_name(undisputed(label.strip().lower())), ReadOptions())
    fit = name is not None and len(label) <= MAX_NAME and label.isprintable()
    require(fit, "--as", f"benign, or an attack's name of up to {MAX_NAME} characters", label)
    if share_peers and name == BENIGN:
        raise InputError("--share-peers is for attacks. No site takes another's word on benign.")
    sharing = {"share_few": share_few, "share_peers": share_peers}
    change = {"label": name, "marked": datetime.now(UTC), **sharing}
    marks = [
        replace(found, verdict=found.verdict.model_copy(update=change))
        for found in find(incident, state)
    ]
    for each in marks:
        if not each.verdict.of_lookups and not any(each.flows[name].count() for name in COUNTS):
            raise InputError(
                f"Incident {each.verdict.incident} is of a table that is not flows. "
                "Label its rows in that table."
            )
    for each in marks:
        each.save(Path(state))
    return marks


def unmark(incident: str | Sequence[str], state: str | Path) -> list[Mark]:
    """Remove the marks of these incidents. Their flows are kept, so they can be marked again."""
    marks = {}
    for given in _several(incident):
        found = _marks_like(given, state)
        key = _the_one(given, set(found), "mark", state)
        marks[key] = found[key]
    for each in marks.values():
        each.undo(Path(state))
    return list(marks.values())


def find(incident: str | Sequence[str], state: str | Path) -> list[Mark]:
    """Incidents by their ids, or the beginnings of them, as they would be stored."""
    found = {}
    with read_store(state) as store:
        for given in _several(incident):
            undone = _marks_like(given, state, undone=True)
            kept = {key: _as(each, UNMARKED) for key, each in undone.items()}
            kept |= _marks_like(given, state)
            rows = {key: store.details("id = ?", key) for key in ids_like(store, given)}
            key = _the_one(given, {*kept, *filter(rows.get, rows)}, "incident", state)
            # A mark outlives its incident, which the store drops in time.
            found[key] = (
                draft_of(store, rows[key][0], kept.get(key)) if rows.get(key) else kept[key]
            )
    return list(found.values())


def overview(state: str | Path) -> list[Mark]:
    """Every mark, and then the open incidents that have none."""
    marks = read_marks(state)
    with read_store(state) as store:
        return [*marks, *(draft_of(store, row, None) for row in _unmarked(store, marks))]


def listing(state: str | Path) -> list[tuple[MarkRecord, int]]:
    """The same with only the number of flows that each keeps, which is far quicker."""
    marks = read_marks(state)
    with read_store(state) as store:
        drafts = [
            _record(row[0], Incident.from_row(*row[1:]), None) for row in _unmarked(store, marks)
        ]
        kept = [(draft, store.count_flows(draft.incident)) for draft in drafts]
    return [*((each.verdict, each.flows.height) for each in marks), *kept]


_Row = tuple[str, str, bytes, bytes]  # of `Store.details`


def _several(incident: str | Sequence[str]) -> Sequence[str]:
    return [incident] if isinstance(incident, str) else incident


def _marks_like(given: str, state: str | Path, *, undone: bool = False) -> dict[str, Mark]:
    start = given.strip().lower()
    fits = len(start) >= SHORTEST_ID and start.isalnum()
    marks = read_marks(state, undone=undone, prefix=start) if fits else []
    return {each.verdict.incident: each for each in marks}


def _the_one(given: str, keys: set[str], what: str, state: str | Path) -> str:
    if len(keys) != 1:
        command = "mark" if what == "mark" else "incidents"
        raise InputError(
            f"{state} has {'more than one' if keys else 'no'} {what} {given[:40]!r}. "
            f"`botsieve {command} --state {state}` lists them."
        )
    return keys.pop()


def _unmarked(store: Store, marks: list[Mark]) -> list[_Row]:
    marked = json.dumps([each.verdict.incident for each in marks])
    return store.details("open AND id NOT IN (SELECT value FROM json_each(?))", marked)


def _as(mark: Mark, label: str) -> Mark:
    return replace(
        mark, verdict=mark.verdict.model_copy(update={"label": label, "share_peers": False})
    )


def draft_of(store: Store, row: _Row, earlier: Mark | None) -> Mark:
    incident = Incident.from_row(*row[1:])
    plain = pl.Schema(
        {**FLOWS, "start": pl.Int64(), "file": pl.String()} | dict.fromkeys(SIDES, pl.Int8())
    )
    flows = pl.DataFrame(store.flows_of(incident.facts.id), plain, orient="row").cast(FLOWS)
    # What has left for an incident of its own is no part of this one, nor of its mark.
    for peer, port in incident.facts.departed:
        with_peer = pl.any_horizontal(pl.col("src_ip", "dst_ip") == peer)
        theirs = with_peer & (
            port is None or pl.any_horizontal(pl.col("src_port", "dst_port") == port)
        )
        flows = flows.filter(~theirs.fill_null(False))
    record = _record(row[0], incident, earlier)
    return Mark(record.model_copy(update={"outside_peers": outside_peers(incident.facts)}), flows)


def _record(alert_json: str, incident: Incident, earlier: Mark | None) -> MarkRecord:
    facts, totals, alert = incident.facts, incident.facts.totals, json.loads(alert_json)
    shown = facts.peers[:PEERS_SHOWN]
    return MarkRecord(
        incident=facts.id,
        label=earlier.verdict.label if earlier else UNMARKED,
        marked=earlier.verdict.marked if earlier else datetime.now(UTC),
        share_few=bool(earlier and earlier.verdict.share_few),
        share_peers=bool(earlier and earlier.verdict.share_peers),
        device=facts.device,
        name=alert["name"],
        reason=alert["reason"],
        service=facts.service,
        first=totals.first,
        last=totals.last,
        total_flows=totals.flows,
        hosts=incident.host_count,
        minute_flows=totals.minute_flows,
        minute_peers=totals.minute_peers,
        ports=incident.ports.tolist(),
        peers=list(dict.fromkeys(peer.address for peer in incident.peers)),
        analyser=facts.analyser,
        signs=[name for name in facts.parts if name in facts.signs],
        peer_keys=[peer.key for peer in shown if peer.key is not None],
        names=list(dict.fromkeys(peer.name for peer in incident.peers if peer.name)),
        parties=list(
            dict.fromkeys(party_of(each.trusted_name) for each in shown if each.trusted_name)
        ),
        of_lookups=facts.of_lookups,
    )

"""One incident's page: the evidence, and what can be decided."""

import json
from statistics import median
from typing import Any

import polars as pl
from starlette.responses import Response

from ...flows.record import BENIGN
from ...monitoring.alerts import Alert
from ...monitoring.incidents.incident import PEERS_SHOWN, Incident
from ...monitoring.marking import draft_of
from ...site_state.own_model import FEDERATION
from ..layout import NotFound, Visit
from ..plots import HOUR, Plot, flows_over_time, hourly
from . import devices
from .coverage import benign_covers, scopes_of
from .folder import LISTED, Listed, Reading
from .journal import Event
from .queue import WORST_FIRST, Selection

DURATIONS = {"1": "1 hour", "24": "1 day", "168": "1 week", "720": "30 days"}  # by hours
_BEFORE, _AFTER = 48, 12  # hours of the device's traffic around an incident
_MOST_ALERTS = 50
_ALERT_WORDS = {"new": "Alert", "update": "Update", "closed": "Closed"}
_FLOW = {
    "time": pl.col("start").dt.epoch("us") / 1e6,
    "size": pl.coalesce(
        "ip_bytes",
        pl.col("src_ip_bytes") + pl.col("dst_ip_bytes"),
        pl.col("src_bytes") + pl.col("dst_bytes"),
    ),
    "out": pl.coalesce("src_ip_bytes", "src_bytes"),
    "back": pl.coalesce("dst_ip_bytes", "dst_bytes"),
}
_STATES = {
    "S0": "no answer", "REJ": "refused", "SF": "complete", "S1": "still open", "OTH": "midstream",
    "RSTO": "reset by sender", "RSTR": "reset by receiver", "RSTOS0": "no answer",
    "SH": "no answer", "S2": "half closed", "S3": "half closed",
}  # fmt: skip


def find(reading: Reading, key: str) -> Listed:
    if not (found := reading.listed([key])):
        raise NotFound(
            "There is no such incident. A closed one is dropped from the history in time."
        )
    return found[0]


def incident_page(visit: Visit, reading: Reading, key: str) -> Response:
    shown = find(reading, key)
    alert, device = shown.alert, devices.find(reading, shown.alert.device_key)
    hours = devices.hours_of(reading, device)
    theirs = Selection("device = ? AND id != ? AND NOT silenced", (alert.device_key, key))
    advice = alert.kind.advice if alert.reason.endswith(f"; {alert.kind.advice}") else ""
    values: dict[str, Any] = {
        "row": shown,
        "alert": alert,
        "evidence": _points(alert.reason.removesuffix(f"; {advice}"), alert),
        "advice": advice,
        "device": device,
        "usual_peers": devices.peers_of(reading, device, 5, unflagged=True),
        "around": _around(alert, hours),
        "others": reading.listed(theirs.ids(reading, f"+{WORST_FIRST}", 5)),
        "events": _events(reading, shown),
        "flows": None,
    }
    for row in reading.store.details("id = ?", key):  # of which a notice has none
        incident, draft = Incident.from_row(*row[1:]), draft_of(reading.store, row, None)
        flows = draft.flows.with_columns(**_FLOW).sort("time").to_dicts()
        dots = [(each["time"], each["size"] or 0) for each in flows if each["time"] is not None]
        usual = [h["bytes"] / h["flows"] for h in hours if not h["flagged"]]
        typical = median(usual) if usual and not incident.facts.of_lookups else None
        scopes = [] if shown.mark or shown.rule else scopes_of(reading, shown, incident)
        labels = {mark.label for mark in reading.marks.values()} | {alert.attack or BENIGN}
        values |= {
            "flows": flows,
            "unit": "lookup" if incident.facts.of_lookups else "flow",
            "states": _STATES,
            "dots": flows_over_time(dots, typical) if dots else None,
            "sent": incident.facts.totals.bytes_sent,
            "peers": _peers(reading, alert, incident),
            "benign": benign_covers(shown.mark or draft.verdict, shown.name or ""),
            "scopes": [(scope, reading.listed(scope.others[:3])) for scope in scopes],
            "durations": DURATIONS,
            "labels": sorted(labels - {BENIGN}),
            "federated": (reading.state / FEDERATION).is_dir(),
            # The targets of a scan are its victims.
            "shareable": draft.verdict.outside_peers if alert.hosts <= PEERS_SHOWN else [],
        }
    return visit.show("incident.html", **values)


def _points(reason: str, alert: Alert) -> list[str]:
    """A name with a semicolon must not be able to pass for a point of our own."""
    return [reason] if any(";" in (peer.name or "") for peer in alert.peers) else reason.split("; ")


def _around(alert: Alert, hours: list[dict[str, Any]]) -> Plot | None:
    span = int(alert.first.timestamp() // HOUR), int(alert.last.timestamp() // HOUR)
    first, last = span[0] - _BEFORE, span[1] + _AFTER
    near = {h["hour"]: (h["flows"], h["flagged"]) for h in hours if first <= h["hour"] <= last}
    if not (near and alert.timed):
        return None
    return hourly(near, min(min(near), max(near) - 12), max(near), span)


def _peers(reading: Reading, alert: Alert, incident: Incident) -> list[dict[str, Any]]:
    """A peer that other devices use unflagged is seldom an attacker's."""
    counts = incident.facts.peers[:PEERS_SHOWN]
    asked = [
        ("name", each.name) if each.name else ("address", each.address) for each in alert.peers
    ]
    users = {
        column: reading.rows(
            "peer users flagged",
            f"SELECT {column} AS peer, count(DISTINCT device) AS users,"
            " count(DISTINCT CASE WHEN flagged AND NOT known THEN device END) AS flagged"
            f" FROM device_peers WHERE {column} IN {LISTED} AND {column} > ''"
            " AND device IS NOT (SELECT number FROM devices WHERE key = ?) GROUP BY 1",
            json.dumps([peer for by, peer in asked if by == column]),
            alert.device_key,
        )
        for column in ("name", "address")
    }
    used = {(column, row["peer"]): row for column, rows in users.items() for row in rows}
    claimed = {each.name for each in counts if each.name and not each.trusted_name}
    return [
        {
            "users": 0,
            "flagged": 0,
            **used.get(key, {}),
            "peer": peer,
            "claimed": peer.name in claimed,
        }
        for peer, key in zip(alert.peers, asked, strict=True)
    ]


def marked_words(label: str) -> str:
    return "Marked as a false alarm" if label == BENIGN else f"Confirmed as {label}"


def _events(reading: Reading, shown: Listed) -> list[Event]:
    """The latest first."""
    events = reading.folder.journal.events(shown.alert.id)
    if shown.mark and (when := shown.mark.marked.timestamp()) not in (e.time for e in events):
        events.append(Event(when, f"{marked_words(shown.mark.label)}, outside the console"))
    sent = reading.rows(
        "written status severity title",
        "SELECT written, "
        + ", ".join(f"json_extract(alert, '$.{k}') AS {k}" for k in ("status", "severity", "title"))
        + f" FROM alerts WHERE id = ? ORDER BY number DESC LIMIT {_MOST_ALERTS}",
        shown.alert.id,
    )
    for alert in reversed(sent):
        words = f"{_ALERT_WORDS[alert['status']]}: {alert['title']}, {alert['severity']}"
        events.append(Event(alert["written"], words, by_operator=False))
    return sorted(events, key=lambda event: event.time)[::-1]

"""The list of devices, one device's page, and renaming."""

import json
from collections import defaultdict
from typing import Any

from starlette.responses import Response

from ...errors import InputError
from ...features.context.services import INBOUND, describe
from ...monitoring.behaviours import Severity
from ...site_state.device_tables import KEPT_HOURS, DeviceRow
from ...site_state.edits import editing
from ..layout import PAGE_SIZE, NotFound, Visit
from ..login import Message
from ..plots import HOUR, hourly, sparkline
from .folder import LISTED, Reading, device_matches
from .queue import WORST_FIRST, Selection

LONGEST_NAME = 64
_COLUMNS = " ".join(("number", *DeviceRow._fields, "bytes", "sent"))
_ORDERS = {
    "": "severity DESC, bytes DESC",
    "name": "called COLLATE NOCASE",
    "volume": "bytes DESC",
    "newest": "first DESC",
    "quiet": "last NULLS LAST",
    "learning": "coalesce(progress, baseline IS 'own'), first DESC",
}
_SPARK_HOURS, _PEERS_SHOWN = 24, 200
Device = dict[str, Any]


def device_list(visit: Visit, reading: Reading) -> Response:
    where, values = device_matches(reading, visit.asked("q")) if visit.asked("q") else ("1", [])
    if kind := visit.asked("kind"):
        where, values = f"{where} AND kind = ?", [*values, kind]
    rows = reading.rows(
        f"{_COLUMNS} called severity incidents",
        "WITH names AS MATERIALIZED (SELECT key AS named, value AS given FROM json_each(?))"
        " SELECT devices.*, coalesce(given, name) AS called, severity, incidents FROM devices"
        " LEFT JOIN names ON named = key LEFT JOIN (SELECT device, max(severity) AS severity,"
        " count(*) AS incidents FROM incidents INDEXED BY open_incidents WHERE open AND NOT"
        f" silenced AND NOT notice GROUP BY device) ON device = key WHERE {where}"
        f" ORDER BY {_ORDERS.get(visit.asked('order'), _ORDERS[''])}, number LIMIT ? OFFSET ?",
        json.dumps(reading.edits.names),
        *values,
        PAGE_SIZE + 1,
        (visit.page_number - 1) * PAGE_SIZE,
    )
    _add_traffic(reading, rows)
    for row in rows:
        row["severity"] = row["severity"] and Severity(row["severity"])
    total, learnt = reading.store.query(
        "SELECT count(kind), total(coalesce(progress >= 1, baseline = 'own')) FROM devices"
    )[0]
    return visit.show(
        "devices.html",
        rows=rows[:PAGE_SIZE],
        more=len(rows) > PAGE_SIZE,
        total=total,
        learnt=learnt,
    )


def _add_traffic(reading: Reading, devices: list[Device]) -> None:
    """Each one's number of `peers`, and a `spark` line of the site's latest day."""
    numbers = json.dumps([device["number"] for device in devices])
    # A wrong date in one device's flows must not shift the day for all.
    lasts = reading.column(f"SELECT last AS it FROM devices ORDER BY last DESC LIMIT {PAGE_SIZE}")
    lasts = [each for each in lasts if each is not None] or [0]
    middle = lasts[len(lasts) // 2]
    latest = int(max(each for each in lasts if each <= middle + 24 * HOUR) // HOUR)
    day = range(latest - _SPARK_HOURS + 1, latest + 1)
    flows: dict[int, dict[int, int]] = defaultdict(dict)
    for row in reading.rows(
        "device hour flows",
        f"SELECT * FROM device_hours WHERE device IN {LISTED} AND slot IN {LISTED}",
        numbers,
        json.dumps([hour % KEPT_HOURS for hour in day]),
    ):
        flows[row["device"]][row["hour"]] = row["flows"]
    peers = reading.rows(
        "device peers",
        "SELECT device, count(DISTINCT coalesce(nullif(name, ''), address)) AS peers"
        f" FROM device_peers WHERE device IN {LISTED} GROUP BY device",
        numbers,
    )
    counts = {row["device"]: row["peers"] for row in peers}
    for device in devices:
        device["spark"] = sparkline([flows[device["number"]].get(hour, 0) for hour in day])
        device["peers"] = counts.get(device["number"], 0)


def find(reading: Reading, key: str | None) -> Device | None:
    for row in reading.rows(_COLUMNS, "SELECT * FROM devices WHERE key = ?", key):
        return row | {"called": reading.edits.names.get(row["key"], row["name"])}
    return None


def hours_of(reading: Reading, device: Device | None) -> list[dict[str, Any]]:
    sql = "SELECT * FROM device_hours WHERE device = ? ORDER BY hour"
    return reading.rows("hour flows flagged bytes", sql, device and device["number"])


def peers_of(
    reading: Reading, device: Device | None, most: int, *, unflagged: bool = False
) -> list[dict[str, Any]]:
    """The busiest first. A name is one peer, however many addresses it has."""
    rows = reading.rows(
        "name address addresses service flows flagged bytes known first last",
        "SELECT name, min(address) AS address, count(*) AS addresses, service,"
        " sum(flows) AS flows, sum(flagged) AS flagged, sum(bytes) AS bytes, max(known) AS known,"
        " min(first) AS first, max(last) AS last FROM device_peers WHERE device = ?"
        " GROUP BY coalesce(nullif(name, ''), address), service"
        " HAVING max(known) OR NOT sum(flagged) OR NOT ? ORDER BY flows DESC LIMIT ?",
        device and device["number"],
        unflagged,
        most,
    )
    for row in rows:
        row["service"] = describe(row["service"]) + ", inbound" * (row["service"] >= INBOUND)
    return rows


def _required(reading: Reading, key: str | None) -> Device:
    if (device := find(reading, key)) is None:
        raise NotFound(
            "No such device is listed. An address that may be spoofed is listed only once it has "
            "shown ordinary traffic."
        )
    return device


def device_page(visit: Visit, reading: Reading) -> Response:
    device = _required(reading, visit.request.query_params.get("key"))
    hours = {h["hour"]: (h["flows"], h["flagged"]) for h in hours_of(reading, device)}
    plot = None
    if hours:
        # The stretch with the most hours, since a stray date may lie years from the rest.
        last = max(hours, key=lambda end: (sum(0 <= end - h < KEPT_HOURS for h in hours), end))
        hours = {hour: counts for hour, counts in hours.items() if 0 <= last - hour < KEPT_HOURS}
        plot = hourly(hours, min(*hours, last - 23), last)
    theirs = Selection("device = ?", (device["key"],)).ids(reading, f"+{WORST_FIRST}", 11)
    peers = peers_of(reading, device, _PEERS_SHOWN + 1)
    return visit.show(
        "device.html",
        device=device,
        plot=plot,
        peers=peers[:_PEERS_SHOWN],
        more_peers=len(peers) > _PEERS_SHOWN,
        incidents=reading.listed(theirs[:10]),
        more_incidents=len(theirs) > 10,
        given=reading.edits.names.get(device["key"], ""),
    )


def rename(visit: Visit, reading: Reading) -> Response:
    """An empty name gives the device back the one that it had without the console."""
    device = _required(reading, visit.request.query_params.get("key"))
    key, name = device["key"], " ".join(visit.form.get("name", "").split())
    if len(name) > LONGEST_NAME or not name.isprintable():
        raise InputError(f"A name has up to {LONGEST_NAME} characters, all of them printable.")
    with editing(reading.state) as edits:
        before = edits.names.pop(key, "")
        # An allow rule that names one device must not come to cover another.
        called = "? COLLATE NOCASE IN (name, address, hardware)"
        sql = f"SELECT name AS it FROM devices WHERE key != ? AND {called}"
        if name and (
            reading.column(sql, key, name) or name.lower() in map(str.lower, edits.names.values())
        ):
            raise InputError(f"Another device is already called {name}. Choose another name.")
        edits.names |= {key: name} if name else {}
    words = f"The device is now called {name or device['name']}."
    return visit.done(Message(words, visit.link(), (("name", before),)))

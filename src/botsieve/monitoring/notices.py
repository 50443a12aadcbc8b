"""Alerts that no flagged flow stands behind: new devices, a crowd of addresses, a silent sensor."""

import time

import polars as pl

from .alerter import Alerter
from .alerts import POOLED, SHARED, Alert, SampleFlow, moment, stable_id
from .behaviours import MANY_ADDRESSES, NEW_DEVICE, SENSOR_SILENT, Behaviour
from .clock import DAY, HOUR
from .device_table import LISTING_CROWD, Entered
from .rows import fingerprint
from .state import State
from .words import span

NOTICES_AN_HOUR = 50  # of new devices; any further one waits


def notice_arrivals(
    alerter: Alerter, state: State, rows: pl.DataFrame, entered: Entered, *, learning: bool
) -> None:
    ledger = state.ledger
    if entered.crowding is not None:
        now = rows["time"][entered.crowding]
        if ledger.crowded_at is None or abs(now - ledger.crowded_at) > DAY:
            why = (
                f"over {LISTING_CROWD} addresses appeared within an hour, and may be spoofed; "
                "they are watched as one until they show ordinary traffic"
            )
            _post(alerter, ledger.site, MANY_ADDRESSES, POOLED, rows[entered.crowding], why)
        ledger.crowded_at = now
    if alerter.baseline is None or not len(entered.newcomers):
        return
    why, announced = "it was not in the clean traffic, so the site-wide baseline judges it", []
    if learning:
        why = "it is new here, and will be learnt over its first day; check that it belongs"
    firsts = rows["device", "device_hash", "time", "position"][entered.newcomers]
    for device, key, now, position in firsts.iter_rows():
        if len(ledger.notices) < NOTICES_AN_HOUR or abs(now - ledger.notices[0]) > HOUR:
            ledger.notices = [*ledger.notices[1 - NOTICES_AN_HOUR :], now]
            announced.append(key)
            _post(alerter, ledger.site, NEW_DEVICE, device, rows[position], why)
    state.device_table.announce(announced)


def notice_silence(alerter: Alerter, state: State, quiet: float | None) -> None:
    """Raise the alert about a sensor that has been `quiet` for so many seconds, or close it."""
    ledger, now = state.ledger, time.time()
    if (quiet is None) == (ledger.silence is None):
        return
    if quiet is None:
        ending = {"status": "closed", "last": moment(now), "reason": "flows are arriving again"}
        alert, ledger.silence = (
            Alert.from_json(ledger.silence or {}).model_copy(update=ending),
            None,
        )
    else:
        alert = Alert(
            id=stable_id(ledger.site, SENSOR_SILENT.name, ledger.flows),
            site=ledger.site,
            kind=SENSOR_SILENT,
            severity=SENSOR_SILENT.severity,
            reason=f"no flow has arrived for {span(quiet)}; check the sensor and its log",
            first=moment(now - quiet),
            last=moment(now),
        )
        ledger.silence = alert.to_json()
    if not alerter.allow.silences_site(SENSOR_SILENT.name):
        alerter.post(alert, is_open=quiet is not None)


def _post(
    alerter: Alerter, site: str, behaviour: Behaviour, device: str, flow: pl.DataFrame, why: str
) -> None:
    first = flow.row(0, named=True)
    if first["allowed"] & alerter.allow.bit(behaviour.name):
        return
    ends = (None, None) if device in SHARED else (first["address"], first["hardware"])
    notice = Alert(
        id=stable_id(site, behaviour.name, device, *fingerprint(first)),
        site=site,
        kind=behaviour,
        severity=behaviour.severity,
        reason=why,
        first=moment(first["time"]),
        last=moment(first["time"]),
        timed=first["start"] is not None,
        **alerter.identity(device, *ends),
        device_key=device,
        samples=(SampleFlow(**first),),
    )
    alerter.post(notice)

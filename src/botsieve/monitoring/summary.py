"""The outcome of a run, or of the run so far: what the table, `--json` and the report show."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any

import polars as pl

from ..site_state.store import Store
from .alerts import SHARED, Alert, moment, worst_first
from .behaviours import Severity
from .timeline import Timeline

if TYPE_CHECKING:
    from .alerter import Alerter
    from .state import State

PLOTTED = 15  # the worst incidents, whose flows the report draws


@dataclass(frozen=True)
class Device:
    device: str
    name: str
    address: str | None
    hardware: str | None
    maker: str | None
    host_name: str | None
    baseline: str | None  # "own", "site" or "new"; None without a baseline
    flows: int
    flagged: int
    incidents: int
    incident_flows: int
    severity: Severity | None  # of its worst incident


@dataclass(frozen=True)
class Detection:
    """Incidents and devices come worst first. With a state folder, counts include earlier runs'."""

    site: str
    parts: tuple[str, ...]
    flows: int
    flagged: int
    seconds: float
    incidents: list[Alert]
    notices: list[Alert]
    devices: list[Device]
    timeline: Timeline
    moments: dict[str, list[datetime]]  # by incident id, the times of a sample of its flows
    problems: list[str] = field(default_factory=list)  # what could not be saved or sent

    def to_json(self) -> dict[str, Any]:
        plain = ("site", "parts", "flows", "flagged", "seconds", "problems")
        return {name: getattr(self, name) for name in plain} | {
            "rows": self.flows,
            "incidents": [alert.to_json() for alert in self.incidents],
            "notices": [alert.to_json() for alert in self.notices],
            "devices": [
                vars(device) | {"severity": device.severity and device.severity.word}
                for device in self.devices
            ],
        }


def summarise(
    state: "State",
    alerter: "Alerter",
    store: Store,
    alerts: list[Alert],
    parts: tuple[str, ...],
    seconds: float,
) -> Detection:
    alerts = worst_first(alerts)
    incidents = [alert for alert in alerts if alert.is_incident]
    return Detection(
        site=state.ledger.site,
        parts=parts,
        flows=state.ledger.flows,
        flagged=state.ledger.flagged,
        seconds=seconds,
        incidents=incidents,
        notices=[alert for alert in alerts if not alert.is_incident],
        devices=_ranked_devices(state, alerter, incidents),
        timeline=state.ledger.timeline.model_copy(deep=True),
        moments=_moments(state, alerter, store, incidents[:PLOTTED]),
    )


def _ranked_devices(state: "State", alerter: "Alerter", incidents: list[Alert]) -> list[Device]:
    theirs: dict[str | None, list[Alert]] = {}
    for alert in incidents:
        theirs.setdefault(alert.device_key, []).append(alert)
    devices, baseline = [], alerter.baseline
    for row in state.device_table.listed(besides=list(filter(None, theirs))).iter_rows(named=True):
        key, own, standing = row["device"], theirs.get(row["device"], []), None
        if baseline is not None and key not in SHARED:
            standing = baseline.standing(key, row["alias"], row["nat"])
        devices.append(
            Device(
                **alerter.identity(key, row["address"], row["hardware"]),
                baseline=standing,
                flows=row["flows"],
                flagged=row["flagged"],
                incidents=len(own),
                incident_flows=sum(alert.flows for alert in own),
                severity=max((alert.severity for alert in own), default=None),
            )
        )
    return sorted(
        devices, key=lambda d: (-(d.severity or 0), -d.incident_flows, -d.flagged, -d.flows, d.name)
    )


def _moments(
    state: "State", alerter: "Alerter", store: Store, incidents: list[Alert]
) -> dict[str, list[datetime]]:
    groups = {key: group for group, key in alerter.ids().items()}
    unsaved, moments = state.tracker.samples.unsaved(), {}
    for alert in (alert for alert in incidents if alert.timed):
        times = [flow[0] / 1e6 for flow in store.flows_of(alert.id) if flow[0] is not None]
        if unsaved is not None and alert.id in groups:
            times += unsaved.filter(pl.col("start").is_not_null(), group=groups[alert.id])[
                "time"
            ].to_list()
        span = alert.first.timestamp(), alert.last.timestamp()
        moments[alert.id] = [moment(time) for time in times if span[0] <= time <= span[1]]
    return moments

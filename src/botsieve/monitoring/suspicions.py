"""What a hunt has found in traffic that is being learnt, and so must not be learnt as normal."""

from typing import Any

import polars as pl

from ..detector.baseline.learning import Suspects
from . import behaviours
from .alerts import SHARED, Alert
from .analysers.base import FAINT, Analyser
from .behaviours import Severity
from .incidents.tracker import Findings

_MOST_FOUND = 200_000  # contacts with findings
# What these find taints a whole service. Any other finding taints only its peer.
_OF_SERVICES = ("scan", "flood", "botnet-service")
# The strength from which a low finding is not learnt either: a jittered beacon, say. To learn a
# bot's server is never to hear of it, and to leave out a maker's costs one mark.
_SUSPICIOUS = 2.0
_SCANS = (behaviours.HOST_SCAN, behaviours.PORT_SCAN)


class Suspicions:
    """Where each analyser has had findings that may be of medium severity or more."""

    def __init__(self) -> None:
        types: dict[str, Any] = {
            "device": pl.String,
            "device_hash": pl.UInt64,
            "service_id": pl.Int32,
        }
        self.contacts = pl.DataFrame(schema=types | {"peer_key": pl.Int64, "finder": pl.String})

    def add(self, rows: pl.DataFrame, found: dict[Analyser, Findings]) -> None:
        doubtful = rows["outside"].to_numpy() & ~rows["computer"].to_numpy()
        for analyser, findings in found.items():
            serious = findings.plain | (findings.severity >= Severity.MEDIUM)
            serious = (serious | ((findings.weight >= _SUSPICIOUS) & doubtful)) & (
                findings.weight > FAINT
            )
            if (serious := serious & rows["unprofiled"].to_numpy()).any():
                contacts = rows[self.contacts.columns[:-1]].filter(serious)
                if analyser.name in _OF_SERVICES:
                    contacts = contacts.with_columns(peer_key=pl.lit(0, pl.Int64))
                contacts = contacts.with_columns(finder=pl.lit(analyser.name))
                contacts = pl.concat([self.contacts, contacts])
                self.contacts = contacts.unique(maintain_order=True).head(_MOST_FOUND)

    def keep_only(self, devices: list[str]) -> None:
        self.contacts = self.contacts.filter(pl.col("device").is_in(devices))

    def suspects(self, incidents: list[Alert]) -> Suspects:
        """What stands behind those of these incidents that are serious enough."""
        found = set(self.contacts["device", "finder"].rows())
        incidents = [
            each
            for each in incidents
            if each.severity >= Severity.MEDIUM
            or (
                each.strength >= _SUSPICIOUS
                and any((each.device_key, p) in found for p in each.parts)
            )
        ]
        raised = [(each.device_key, part) for each in incidents for part in each.parts]
        finders = pl.DataFrame(raised, {"device": pl.String, "finder": pl.String}, orient="row")
        of_crowds = finders.filter(pl.col("device").is_in(SHARED))["finder"]
        contacts = pl.concat(
            [
                self.contacts.join(finders, on=["device", "finder"], how="semi"),
                self.contacts.filter(pl.col("finder").is_in(of_crowds.implode())),
            ]
        )
        whole = pl.col("finder").is_in(_OF_SERVICES)
        scanners = [a.device_key for a in incidents if a.kind in _SCANS]
        words = [
            f"{alert.name} ({alert.title}): {alert.reason}. It is not learnt as normal; put it on "
            "the allow-list if it is expected."
            for alert in incidents
        ]
        return Suspects(
            contacts.filter(whole),
            contacts.filter(~whole),
            pl.Series(scanners, dtype=pl.String),
            words,
        )

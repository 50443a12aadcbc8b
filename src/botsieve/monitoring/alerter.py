"""Decides what is worth an alert, and gives the store each incident as it stands."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from ..features.context.devices import Devices
from ..features.context.services import INBOUND
from ..features.context.temporary_addresses import PREFIX_SUFFIX
from ..site_state.store import FLOW_COLUMNS, Changes, Entry
from .alerts import Alert, Status, moment, stable_id
from .behaviours import Behaviour
from .followed_lookups import followed
from .incidents import reasons
from .incidents.incident import Incident
from .incidents.store_entry import entry_of
from .owners import Owners, maker_of
from .rows import UPLOAD_BYTES
from .state import State
from .suppression.allow_list import AllowList, AllowRule
from .suppression.past_incidents import allowed_to

if TYPE_CHECKING:
    from ..detector.baseline.part import SiteBaseline

_RETELL = 10  # an incident is sent again each time it has grown so many times
MAX_UNSAVED = 20_000  # closed incidents and notices, while the disk is full


class Alerter:
    """Turns the tracker's incidents into alerts, and remembers what the store still lacks."""

    def __init__(self, state: State, *, live: bool = False, asn: Path | None = None) -> None:
        """With `live`, each incident is announced when it opens. Without, once, at its end."""
        self._state, self._tracker, self._live = state, state.tracker, live
        self.owners = Owners(asn)
        # These three may be replaced between batches.
        self.devices: Devices = state.devices
        self.allow, self.rules = AllowList(), list[AllowRule]()
        self.baseline: SiteBaseline | None = None
        self.due: list[Alert] = []  # notices, and incidents that have closed
        self.closed: dict[int, str] = {}  # the ids of those incidents since the last save, by group
        self._entries: dict[str, Entry] = {}  # of the same
        self._unsaved: set[int] = set()  # open incidents
        self._stored = set(self._tracker.open)  # those that the store has under their ids
        self._merged_at = 0, 0  # the flows and lookups counted when lookups were last merged
        self._worded: dict[int, Alert] = {}  # the final alerts, which need not be made twice

    def news(self, *, ongoing: bool, exact: bool = False) -> list[Alert]:
        """What is `due` and, if `ongoing`, the open incidents that are new or have changed.

        Growth alone is a change when it is tenfold or, with `exact`, at all.
        """
        self._merge_lookups()
        alerts, self.due, tracker = self.due, [], self._tracker
        self._unsaved |= tracker.changed
        groups = tracker.open.keys() if exact else tracker.changed & tracker.open.keys()
        for group in sorted(groups) if ongoing else ():
            incident = tracker.open[group]
            if (behaviour := self.behaviour_of(incident)) is None:
                continue
            facts, growth = incident.facts, 1 if exact else _RETELL
            told, totals = facts.told, facts.totals
            now = (behaviour.name, int(reasons.severity_of(incident, behaviour)), totals.flows)
            grown = totals.uploaded > max(facts.told_bytes, UPLOAD_BYTES) * _RETELL
            if not told or told[:2] != now[:2] or totals.flows > told[2] * growth or grown:
                alerts.append(self._alert(incident, behaviour, _status(incident)))
                facts.told, facts.told_bytes = now, totals.uploaded
                self._unsaved.add(group)
        tracker.changed.clear()
        return alerts

    def behaviour_of(self, incident: Incident) -> Behaviour | None:
        """None if the allow-list silences it."""
        allowed, bit = incident.facts.allowed, self.allow.bit
        return next((b for b in reasons.behaviours_of(incident) if not allowed & bit(b.name)), None)

    def ongoing(self, *, final: bool = False) -> list[Alert]:
        """The open incidents that are not silenced. They are `final` if no more flows will come."""
        self._merge_lookups()
        heard = ((each, self.behaviour_of(each)) for each in self._tracker.open.values())
        alerts = {i.facts.group: self._alert(i, kind, _status(i)) for i, kind in heard if kind}
        self._worded = alerts if final else {}
        return list(alerts.values())

    def close(self, group: int, remark: str = "", *, quietly: bool = False) -> None:
        self._merge_lookups()
        if (incident := self._tracker.open.pop(group, None)) is None:
            return
        alert, silenced = self._standing(incident, "closed")
        told = incident.facts.told
        if not (silenced or quietly or not (told or alert.flows)):
            # Receivers give `closed` a low priority, so it must never be the first that they hear.
            if self._live and (not told or told[0] != alert.behaviour):
                self.due.append(alert.model_copy(update={"status": _status(incident)}))
            self.due.append(alert.model_copy(update={"reason": alert.reason + remark}))
        self.closed[group] = alert.id
        self._keep(entry_of(alert, incident, silenced=silenced or not alert.flows))

    def file_away(self, closed: list[Incident]) -> None:
        """Store incidents that closed before there was a store, and say nothing of them."""
        for incident in closed:
            self._tracker.open[incident.facts.group] = incident
            self.close(incident.facts.group, quietly=True)

    def restate(self) -> None:
        """Have every open incident stored again, as their devices' names may have changed."""
        self._unsaved |= self._tracker.open.keys()

    def post(self, notice: Alert, *, is_open: bool = False) -> None:
        self.due.append(notice)
        self._keep(entry_of(notice)._replace(open=is_open))

    def use(self, allow: AllowList, devices: Devices) -> None:
        """Where the rules in force have changed, judge each open incident again by the flows that
        it names. Any later flow that they do not allow ends its silence."""
        self.allow, self.devices, ledger = allow, devices, self._state.ledger
        rules = self.rules = allow.in_force()
        digest = stable_id(
            rules,
            allow.behaviours,
            devices.inventory if rules else "",
            *sorted(allow.names.items()),
        )
        if digest == ledger.allow_list:
            return
        ledger.allow_list, incidents = digest, list(self._tracker.open.values())
        for incident, bits in zip(incidents, allowed_to(incidents, allow, devices), strict=True):
            if incident.facts.allowed != bits:
                incident.facts.allowed = bits
                self._tracker.changed.add(incident.facts.group)

    def changes(self) -> Changes:
        """The incidents and their flows, as far as the store lacks them. Call `news` first."""
        changed = (self._tracker.open.get(group) for group in sorted(self._unsaved))
        entries = list(self._entries.values())
        for incident in filter(None, changed):
            alert, silenced = self._standing(incident, _status(incident))
            entries.append(entry_of(alert, incident, silenced=silenced))
        if (flows := self._tracker.samples.unsaved()) is None:
            return Changes(entries)
        incident_id = pl.col("group").replace_strict(
            self.ids(), default=None, return_dtype=pl.String
        )
        flows = flows.with_columns(pl.col("start").dt.epoch("us"), id=incident_id).drop_nulls("id")
        rows = flows.select("id", "priority", "row", *FLOW_COLUMNS).iter_rows()
        return Changes(entries, rows, flows["id"].unique().to_list())

    def saved(self, plotted: int | None) -> None:
        """Where flows are not stored, `plotted` closed incidents keep theirs in memory."""
        self._entries, self._unsaved, self._stored = {}, set(), set(self._tracker.open)
        self.closed = dict(list(self.closed.items())[-plotted:]) if plotted else {}
        self._tracker.samples.keep_only(list(self.ids()) if plotted else [])

    def ids(self) -> dict[int, str]:
        """Of the open incidents and those that have lately closed, by group."""
        return self.closed | {group: each.facts.id for group, each in self._tracker.open.items()}

    def identity(self, device: str, address: str | None, hardware: str | None) -> dict[str, Any]:
        """What an alert says of a device."""
        return {
            "device": self.devices.naming.identifier_of(device, address, hardware),
            "name": self.allow.names.get(device)
            or self.devices.naming.name_of(device, address, hardware),
            "address": address,
            "hardware": hardware,
            "maker": maker_of(hardware),
            "host_name": self._state.names.host_name(address, hardware),
        }

    def _merge_lookups(self) -> None:
        """A lookup and the connection that follows are one incident, under the id first known."""
        tracker, ledger = self._tracker, self._state.ledger
        # Once for each batch, however many incidents close in it.
        if not ledger.lookups or self._merged_at == (ledger.flows, ledger.lookups):
            return
        self._merged_at = ledger.flows, ledger.lookups
        for lookups, flows in list(followed(tracker.open.values())):
            old, new = lookups.facts, flows.facts
            was_known, is_known = (bool(f.told) or f.group in self._stored for f in (old, new))
            if (was_known and is_known) or self.behaviour_of(flows) is None:
                continue
            if was_known:
                # With no flows told, so that the connection is news.
                new.id, new.told = old.id, old.told and (*old.told[:2], 0)
            del tracker.open[old.group]
            tracker.evidence.end([old.group])

    def _keep(self, entry: Entry) -> None:
        self._entries[entry.id] = entry
        if len(self._entries) > MAX_UNSAVED:
            lost = self._entries.pop(next(iter(self._entries)))
            self.closed = {group: key for group, key in self.closed.items() if key != lost.id}

    def _standing(self, incident: Incident, status: Status) -> tuple[Alert, bool]:
        """Its alert, and whether that is silenced."""
        heard = self.behaviour_of(incident)
        return self._alert(incident, heard or reasons.behaviours_of(incident)[0], status), not heard

    def _alert(self, incident: Incident, behaviour: Behaviour, status: Status) -> Alert:
        facts, habit = incident.facts, None
        if final := self._worded.get(facts.group):
            return final if final.status == status else final.model_copy(update={"status": status})
        if self.baseline is not None and reasons.is_plain(incident):
            habit = self.baseline.habit(facts.device, facts.alias, facts.nat, facts.service)
        identity = self.identity(facts.device, facts.address, facts.hardware)
        is_named = facts.device in self.allow.names
        if facts.device.endswith(PREFIX_SUFFIX) and not (facts.moved or is_named):
            identity["name"] = facts.address
        return Alert(
            id=facts.id,
            status=status,
            site=self._state.ledger.site,
            kind=behaviour,
            severity=reasons.severity_of(incident, behaviour),
            reason=reasons.reason_for(incident, behaviour, habit),
            first=moment(facts.totals.first),
            last=moment(facts.totals.last),
            timed=facts.timed,
            **identity,
            device_key=facts.device,
            inbound=facts.service >= INBOUND,
            flows=facts.totals.flows,
            hosts=incident.host_count if facts.samples[0].dst_ip else 0,
            ports=incident.port_count,
            score=facts.totals.score,
            strength=reasons.strength_of(incident),
            attack=incident.attack,
            disputed=incident.disputed,
            parts=tuple(sorted(facts.parts, key=lambda part: (-facts.parts[part], part))),
            # The address of a lookup is its resolver's, and says nothing of the domain's owner.
            peers=incident.peers if facts.of_lookups else self.owners.add_to(incident.peers),
            samples=tuple(facts.samples),
        )


def _status(incident: Incident) -> Status:
    return "update" if incident.facts.told else "new"

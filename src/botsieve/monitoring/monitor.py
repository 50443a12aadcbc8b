"""Turns scored flows into a few incidents and notices."""

import time
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from pydantic import BaseModel

from ..detector.detector import Scored
from ..features.devices import Devices
from ..features.services import ICMP, INBOUND, NAMED, NO_PORT
from ..flows.record import BENIGN, RECORD
from . import groups, reasons
from .alerts import Alert, Sample, Status, moment, stable_id
from .allow import AllowList
from .behaviours import MANY_ADDRESSES, NEW_DEVICE, Behaviour
from .evidence import Evidence
from .excuses import Excuses
from .incidents import SAMPLES, TERMS, TOTALS, Facts, Incident, Totals
from .roster import MAX_DEVICES, NAMELESS, NEWCOMERS_AN_HOUR, OUTSIDE, POOLED, SHARED, Roster
from .timeline import Timeline

if TYPE_CHECKING:
    from ..detector.baseline import SiteBaseline
    from ..stores.recent import Recorder

MAX_OPEN, MAX_CLOSED = 1000, 250
_SURE = 0.9  # the score from which a flow counts as strong evidence
_RETELL = 10  # an incident is sent again each time it has grown so many times
_YEAR_9999 = 253_402_300_799.0


class Ledger(BaseModel):
    """The monitor's plain data."""

    site: str
    flows: int = 0
    flagged: int = 0
    clock: float = 0  # the traffic's time, in epoch seconds
    crowded_at: float | None = None  # when there were last too many new addresses
    roster: Roster = Roster()
    timeline: Timeline = Timeline()


class Monitor:
    """Give it each batch with `take`, and ask for `news`. Its memory is bounded."""

    def __init__(self, site: str) -> None:
        self.ledger = Ledger(site=site)
        self.table = np.zeros((MAX_DEVICES, groups.SLOTS), groups.GROUP)
        self.used = np.zeros(MAX_DEVICES, np.int32)
        self.open: dict[int, Incident] = {}  # by group
        self.closed: list[Incident] = []  # the latest
        self.evidence = Evidence()
        # These three may be replaced between batches.
        self.devices, self.allow = Devices(), AllowList()
        self.baseline: SiteBaseline | None = None
        self.excuses = Excuses()
        self.recorder: Recorder | None = None
        self._changed: set[int] = set()
        self._outbox: list[Alert] = []
        self._began = time.time()

    def take(self, batch: Scored) -> Scored:
        """Count a batch, and return it with what the allow-list or a mark covers cleared."""
        if not len(batch.traffic):
            return batch
        rows, ledger = self._rows(batch), self.ledger
        raised, (batch, allowed, excused) = rows["malicious"].to_numpy(), self._clear(batch, rows)
        rows = rows.with_columns(batch.scores["malicious"])
        known = self.baseline.known if self.baseline else frozenset()
        places, activated, turned_away = ledger.roster.enter(rows, known)
        service, peer, times, failed = (
            rows[name].to_numpy(writable=True) for name in ("service_id", "peer", "time", "failed")
        )
        assigned, opened = groups.assign(
            self.table, self.used, ledger.flows + 1, MAX_OPEN - len(self.open), places,
            service, peer, times, failed, _weights(rows, allowed),
        )  # fmt: skip
        flagged = rows["malicious"].to_numpy()
        # The median, since one row with a wild time must not close every incident.
        ledger.clock = float(np.median(times))
        if assigned.any():
            self._gather(rows.with_columns(group=assigned), assigned[opened >= 0], opened)
        self._notice(rows, activated, turned_away)
        self._close_quiet()
        if self.recorder is not None:
            quiet = (~raised | excused) & (places >= len(SHARED))
            self.recorder.add(rows.with_columns(excused=excused).filter(quiet), ledger.clock)
        if rows["start"].null_count() < rows.height:
            timed = rows["start"].is_not_null().to_numpy()
            ledger.timeline.add(times[timed], flagged[timed])
        ledger.flows += rows.height
        ledger.flagged += int(flagged.sum())
        return batch

    def cleared(self, batch: Scored) -> Scored:
        """What `take` returns, for a batch that has been counted before."""
        return self._clear(batch, self._rows(batch))[0]

    def _clear(self, batch: Scored, rows: pl.DataFrame) -> tuple[Scored, np.ndarray, np.ndarray]:
        excused = self.excuses.cover(rows)
        allowed = self.allow.allowed(rows, self.devices) | excused
        if allowed.any():
            batch = replace(batch, scores=_cleared(batch.scores, allowed))
        return batch, allowed, excused

    def excuse(self, excuses: Excuses) -> None:
        """Close what is marked benign. Whatever its device does next is another incident."""
        self.excuses = excuses
        for group, incident in list(self.open.items()):
            if incident.facts.id in excuses.incidents:
                ids = self.table["id"]
                ids[ids == group] = 0
                self._close(group, "; marked benign")

    def news(self, *, ongoing: bool = True, exact: bool = False) -> list[Alert]:
        """Notices and closed incidents and, if `ongoing`, open ones that are new or have changed.

        Growth alone is a change when it is tenfold or, with `exact`, at all.
        """
        alerts, self._outbox = self._outbox, []
        if not ongoing:
            return alerts
        for group in sorted(self.open if exact else self._changed & self.open.keys()):
            incident = self.open[group]
            told, flows = incident.facts.told, incident.facts.totals.flows
            behaviour = reasons.behaviour_of(incident)
            now = (behaviour.name, int(reasons.severity_of(incident, behaviour)), flows)
            due = not told or told[:2] != now[:2] or flows > told[2] * (1 if exact else _RETELL)
            if due and (alert := self.alert(incident, "update" if told else "new")):
                alerts.append(alert)
                incident.facts.told = now
        self._changed.clear()
        return alerts

    def alert(self, incident: Incident, status: Status) -> Alert | None:
        """The incident as it stands, or None if the allow-list silences it."""
        facts, behaviour = incident.facts, reasons.behaviour_of(incident)
        if self.is_silenced(incident, behaviour):
            return None
        habit = None
        if self.baseline is not None:
            habit = self.baseline.habit(facts.device, facts.alias, facts.nat, facts.service)
        return Alert(
            id=facts.id,
            status=status,
            site=self.ledger.site,
            behaviour=behaviour.name,
            severity=reasons.severity_of(incident, behaviour),
            reason=reasons.reason_for(incident, behaviour, habit),
            first=moment(facts.totals.first),
            last=moment(facts.totals.last),
            timed=facts.timed,
            **self._identity(facts.device, facts.address, facts.hardware),
            inbound=facts.service >= INBOUND,
            flows=facts.totals.flows,
            hosts=incident.host_count if facts.samples[0].dst_ip else 0,
            ports=incident.port_count,
            score=facts.totals.score,
            attack=incident.attack,
            parts=tuple(sorted(facts.parts, key=lambda part: (-facts.parts[part], part))),
            samples=tuple(facts.samples),
        )

    def is_silenced(self, incident: Incident, behaviour: Behaviour) -> bool:
        if not (rules := self.allow.in_force()):
            return False
        # Asked of every open incident after every batch, and most have not changed.
        question = (rules, self.devices, behaviour, incident.facts.totals.flows)
        if incident.silenced[0] != question:
            kept = self._kept(incident)
            incident.silenced = (question, self.allow.silences(behaviour.name, kept, self.devices))
        return incident.silenced[1]

    @property
    def incidents(self) -> list[Incident]:
        return [*self.closed, *self.open.values()]

    def flows_of(self, incident: Incident) -> pl.DataFrame:
        """An even sample of the incident's own flows, as flow records with their `device`."""
        return self._kept(incident).sort("row").select(*RECORD, "device")

    def kept_flows(self) -> pl.DataFrame | None:
        return self.evidence.kept([incident.facts.group for incident in self.incidents])

    def _kept(self, incident: Incident) -> pl.DataFrame:
        kept = self.kept_flows()
        assert kept is not None
        return kept.filter(pl.col("group") == incident.facts.group)

    def _rows(self, batch: Scored) -> pl.DataFrame:
        """Everything known of each flow, in one frame."""
        assert batch.seen is not None
        verdicts = batch.scores.rename({"label": "verdict"}).with_columns(finding=batch.finding)
        rows = batch.traffic.flows.hstack(batch.seen).hstack(verdicts)
        seconds = (pl.col("start").dt.epoch("us") / 1e6).clip(0, _YEAR_9999)
        sent, returned = pl.col("src_packets"), pl.col("dst_packets").fill_null(0)
        one_way = (sent >= reasons.FLOOD_PACKETS) & (returned < sent // 100)
        untimed = self._began if rows["start"].null_count() == rows.height else None
        device, service = pl.col("device"), pl.col("service_id")
        if (rows["service_id"] == NO_PORT).any():
            names = {name: NAMED + _number(name) for name in rows["verdict"].unique()}
            by_name = pl.col("verdict").replace_strict(names, return_dtype=pl.Int32)
            service = pl.when(service == NO_PORT, device.is_null()).then(by_name).otherwise(service)
        # Probes of addresses that nobody holds must not make devices of them.
        knocking = pl.col("inbound") & pl.col("failed")
        return rows.with_columns(
            service.alias("service_id"),
            device=pl.when(knocking).then(pl.lit(OUTSIDE)).otherwise(device.fill_null(NAMELESS)),
            time=seconds.fill_null(untimed or seconds.forward_fill().backward_fill()),
            position=pl.int_range(pl.len()),
            row=pl.int_range(pl.len()) + self.ledger.flows + 1,
            one_way_packets=pl.when(one_way).then(sent.clip(0, 2**40)).otherwise(0),
            bytes_sent=pl.coalesce("src_ip_bytes", "src_bytes", 0).clip(0, 2**44),
        )

    def _gather(self, rows: pl.DataFrame, new: np.ndarray, opened: np.ndarray) -> None:
        group, pending = pl.col("group"), self.evidence.pending
        if len(new):
            if pending is not None and len(waited := pending.filter(group.is_in(new.tolist()))):
                rows = pl.concat([waited, rows], how="diagonal_relaxed")
            self._open(rows, dict(zip(new.tolist(), opened[opened >= 0].tolist(), strict=True)))
        in_incident = group.is_in(list(self.open))
        self._add(rows, in_incident)
        candidates = groups.living(self.table, self.used, False, -np.inf).tolist()
        self.evidence.hold(rows.filter(group.is_in(candidates)), candidates)

    def _open(self, rows: pl.DataFrame, places: dict[int, int]) -> None:
        firsts = rows.filter(pl.col("group").is_in(list(places))).group_by("group").head(SAMPLES)
        samples: dict[int, list[dict[str, Any]]] = {}
        for flow in firsts.sort("row").iter_rows(named=True):
            samples.setdefault(flow["group"], []).append(flow)
        for group, flows in samples.items():
            first = flows[0]
            device = POOLED if places[group] == groups.POOL else first["device"]
            own = device not in SHARED
            facts = Facts(
                id=stable_id(self.ledger.site, device, *_fingerprint(first)),
                group=group,
                device=device,
                address=first["address"] if own else None,
                hardware=first["hardware"] if own else None,
                alias=first["alias"] if own else None,
                nat=first["nat"],
                service=first["service_id"],
                timed=first["start"] is not None,
                samples=[Sample(**flow) for flow in flows],
                totals=Totals(first=first["time"], last=first["time"]),
            )
            self.open[group] = Incident(facts)

    def _add(self, rows: pl.DataFrame, in_incident: pl.Expr) -> None:
        mine = rows.lazy().filter(in_incident)
        port = pl.when(pl.col("service_id") % INBOUND < ICMP).then(
            pl.col("dst_port").clip(0, 65535)
        )
        totals, verdicts = pl.collect_all(
            [
                mine.with_columns(*TERMS, port=port.fill_null(-1))
                .group_by("group")
                .agg(*TOTALS, pl.col("target", "port").unique()),
                mine.group_by("group", "verdict", "part").len(),
            ]
        )
        if totals.is_empty():
            return
        for batch in totals.iter_rows(named=True):
            self.open[batch["group"]].add(batch)
        for group, label, part, count in verdicts.rows():
            self.open[group].facts.labels[label] += count
            self.open[group].facts.parts[part] += count
        self._changed.update(totals["group"])
        columns = (*RECORD, "device", "address", "hardware", "group", "row", "time")
        self.evidence.keep(mine.select(columns), [each.facts.group for each in self.incidents])

    def _close_quiet(self) -> None:
        ledger = self.ledger
        living = groups.living(self.table, self.used, True, ledger.clock)
        for group in sorted(self.open.keys() - set(living.tolist())):
            self._close(group)
        ledger.roster.forget_idle(ledger.clock, self.used > 0)

    def _close(self, group: int, remark: str = "") -> None:
        if alert := self.alert(self.open[group], "closed"):
            self._outbox.append(alert.model_copy(update={"reason": alert.reason + remark}))
        self.closed = [*self.closed[1 - MAX_CLOSED :], self.open.pop(group)]

    def _notice(self, rows: pl.DataFrame, activated: list[int], turned_away: int | None) -> None:
        ledger = self.ledger
        if turned_away is not None:
            now = rows["time"][turned_away]
            if ledger.crowded_at is None or abs(now - ledger.crowded_at) > groups.QUIET:
                why = (
                    f"over {NEWCOMERS_AN_HOUR} addresses appeared within an hour, and may be "
                    "spoofed; the rest are watched as one"
                )
                self._post(MANY_ADDRESSES, POOLED, rows[turned_away], why)
            ledger.crowded_at = now
        if self.baseline is None or not activated:
            return
        why = "it was not in the clean traffic, so the site-wide baseline judges it"
        firsts = rows.select("position", "device", "alias", "nat", "time")[sorted(activated)]
        for position, device, alias, nat, now in firsts.rows():
            is_new = self.baseline.standing(device, alias, nat) == "new"
            if is_new and ledger.roster.may_announce(now):
                self._post(NEW_DEVICE, device, rows[position], why)

    def _post(self, behaviour: Behaviour, device: str, flow: pl.DataFrame, why: str) -> None:
        if self.allow.silences(behaviour.name, flow, self.devices):
            return
        first = flow.row(0, named=True)
        ends = (None, None) if device in SHARED else (first["address"], first["hardware"])
        notice = Alert(
            id=stable_id(self.ledger.site, behaviour.name, device, *_fingerprint(first)),
            site=self.ledger.site,
            behaviour=behaviour.name,
            severity=behaviour.severity,
            reason=why,
            first=moment(first["time"]),
            last=moment(first["time"]),
            timed=first["start"] is not None,
            **self._identity(device, *ends),
            samples=(Sample(**first),),
        )
        self._outbox.append(notice)

    def _identity(self, device: str, address: str | None, hardware: str | None) -> dict[str, Any]:
        name = self.devices.name_of(device, address)
        return {"device": device, "name": name, "address": address, "hardware": hardware}


def _weights(rows: pl.DataFrame, allowed: np.ndarray) -> np.ndarray:
    heavy = (pl.col("one_way_packets") > 0) | (pl.col("bytes_sent") >= reasons.UPLOAD_BYTES)
    weight = (
        pl.when(~pl.col("malicious")).then(0.0)
        .when(heavy).then(groups.HEAVY)
        .when(pl.col("score") >= _SURE).then(groups.STRONG)
        .otherwise(groups.WEAK)
    )  # fmt: skip
    return np.where(allowed, groups.IGNORED, rows.select(weight).to_series().to_numpy())


def _cleared(scores: pl.DataFrame, allowed: np.ndarray) -> pl.DataFrame:
    kept = pl.lit(pl.Series(~allowed))
    return scores.with_columns(
        malicious=pl.col("malicious") & kept,
        label=pl.when(kept).then("label").otherwise(pl.lit(BENIGN)),
        part=pl.when(kept).then("part"),
    )


def _fingerprint(flow: dict[str, Any]) -> tuple[object, ...]:
    when = flow["row"] if flow["start"] is None else f"{flow['time']:.6f}"
    return when, *(flow[name] for name in ("src_ip", "src_port", "dst_ip", "dst_port", "protocol"))


def _number(name: str) -> int:
    return int(stable_id(name), 16) % 60_000

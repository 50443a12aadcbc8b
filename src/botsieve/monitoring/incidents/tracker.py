"""The open incidents, and the flagged flows that wait for one."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ...flows.grouping import Groups
from ...flows.record import RECORD
from ...storage.frames import detached
from ..alerts import POOLED, SHARED, stable_id
from ..analysers.model import Model
from ..behaviours import Behaviour
from ..clock import Times
from ..rows import fingerprint, hash_of
from .flow_samples import FlowSamples
from .incident import Facts, Incident
from .tallies import BULK, CONTACT, DEVICE, FINDING, LEVELS, OPENS_ANY, PROBE, SERVICE, TALK, Filed
from .tally_table import TallyTable
from .totalling import Members, add_flows

OF_LOOKUPS = " lookups"  # ends the name under which an analyser's lookups are added up
MAX_OPEN = 10_000
MAX_WAITING = 50_000  # flows that are in no incident yet
_MAX_IN_CROWDS = 2000  # flows of wide incidents, held in case their contact comes to stand out
_MOST_PIECES = 16  # in which waiting flows lie, one from each batch
_FEW = 5000  # flows of incidents, which are quicker to count once copied out of their batch

_TALLIES = [f"tally_{level}" for level in range(LEVELS)]
_COLUMNS = [
    *RECORD, "device", "address", "hardware", "alias", "nat", "service_id", "peer", "peer_key",
    "port", "target", "time", "end", "row", "failed", "bulk", "one_way_packets", "bytes_sent",
    "minute_flows", "minute_peers", "period", "verdict", "score", "part", "finding", "allowed",
    "device_hash", "bytes", "peer_name", "trusted_name", "harmless", "computer", "browsing",
    "named", "punches", "unexplained", "asks_time", "to_maker", "fruitless", "local_peer",
]  # fmt: skip


class Findings(NamedTuple):
    """What an analyser, or several together, made of a batch, with a value for each flow."""

    weight: np.ndarray  # 0 for an ordinary flow, and below that for one that is no finding
    opens: np.ndarray  # the widest incident that the flow may open
    plain: np.ndarray | bool = True  # whether any that has no behaviour of its own found it
    finder: pl.Series | None = None  # the analyser, other than the model, that rates it worst
    severity: np.ndarray | int = 0  # these three are that one's
    strength: np.ndarray | float = 0.0
    reason: pl.Series | None = None
    stranger: np.ndarray | bool = False  # whether its device has yet to settle
    pooled: np.ndarray | bool = False  # whether that is one of a crowd of such, and counts as one


class Tracker:
    """Adds each batch's findings to incidents, in bounded memory. The alerter sends the alerts."""

    def __init__(self, samples: FlowSamples) -> None:
        self.samples, self.evidence = samples, TallyTable()
        self.open: dict[int, Incident] = {}  # by group
        self.changed: set[int] = set()  # groups that have changed since this was last cleared
        self.waiting: dict[str, pl.DataFrame] = {}  # by analyser
        self.behaviours: dict[str, Behaviour] = {}  # of the analysers that have one

    def hold(self, analyser: str, waiting: pl.DataFrame) -> None:
        """Take up stored flows. Those that lack a column are dropped, and their evidence stays."""
        if set(_COLUMNS) <= set(waiting.columns):
            self.waiting[analyser] = waiting

    def add(
        self, site: str, analyser: str, rows: pl.DataFrame, found: Findings, times: Times
    ) -> None:
        findings = as_findings(analyser, rows, found)
        filed = self.evidence.add(findings, times)
        if not (flagged := found.weight > 0).any():
            return
        waiting, opened = self.waiting.get(analyser), _Opened.of(filed, findings["end"])
        _claim(filed.group, filed.level, filed.tallies, findings["end"], opened)
        earlier: list[pl.DataFrame] = []
        if waiting is not None and len(opened.groups):
            waiting, earlier = self._claim_waiting(waiting, opened)
        blank = pl.Series([None], dtype=pl.String).new_from_index(0, rows.height)
        columns: dict[str, Any] = {
            "weight": findings["weight"], "marked": found.opens < OPENS_ANY, "wild": times.wild,
            "group": filed.group, "level": filed.level, "rate": filed.rate,
            "plain": np.full(rows.height, found.plain),
            "severity": np.full(rows.height, found.severity, np.uint8),
            "strength": np.full(rows.height, found.strength, np.float32),
            "finder": blank if found.finder is None else found.finder,
            "reason": blank if found.reason is None else found.reason,
        }  # fmt: skip
        rows = rows[_COLUMNS].hstack([pl.Series(name, column) for name, column in columns.items()])
        parts = [*earlier, rows]
        if len(members := np.flatnonzero(filed.group)) <= _FEW:
            parts = [
                pl.concat([*(part[rows.columns] for part in earlier), rows[members]], rechunk=True)
            ]
        for part in parts:
            self._count(site, analyser, part)
        # All of a wide incident's flows may have gone to narrower ones that opened after it.
        if unused := [group for group in opened.groups.tolist() if group not in self.open]:
            self.evidence.end(unused)
        at = self._worth_holding(rows, filed.slots[:, CONTACT], flagged)
        tallies = pl.DataFrame(filed.tallies[at], _TALLIES, orient="row")
        held = detached(rows[at].hstack([*tallies, pl.Series("slot", filed.slots[at, CONTACT])]))
        self.waiting[analyser] = held if waiting is None else self._pruned(waiting.vstack(held))

    def gone_quiet(self, times: Times) -> list[int]:
        """The incidents to close: those long without flows, and any that there is no room for."""
        living = self.evidence.expire(times.now[-1], times.elapsed[-1])
        quiet = self.open.keys() - living
        quiet |= {g for g in self.changed & self.open.keys() if not self.open[g].facts.totals.flows}
        if (excess := len(self.open) - len(quiet) - MAX_OPEN) > 0:
            quiet |= set(self._stalest(self.open.keys() - quiet, excess))
        if ending := list(quiet & living):
            self.evidence.end(ending)
        return sorted(quiet)

    def dismiss(self, analyser: str) -> pl.DataFrame | None:
        """The waiting flows whose contact has ended without an incident."""
        if (waiting := self.waiting.get(analyser)) is None or waiting.is_empty():
            return None
        alive = self.evidence.holds(waiting["slot"].to_numpy(), waiting["tally_0"].to_numpy())
        if alive.all():
            return None
        self.waiting[analyser] = waiting.filter(alive)
        return waiting.filter(~alive, pl.col("group") == 0, ~pl.col("marked"))

    def _stalest(self, groups: set[int], count: int) -> list[int]:
        """Devices give up room in the order of how much they take, so none crowds out another."""
        held: Counter[str] = Counter()
        newer = {}
        for group in sorted(groups, key=lambda group: -self.open[group].facts.totals.last):
            newer[group] = held[device := self.open[group].facts.device]
            held[device] += 1
        return sorted(newer, key=newer.__getitem__)[-count:]

    def _pruned(self, held: pl.DataFrame) -> pl.DataFrame:
        """Copying them all takes long, so it waits until enough can be dropped."""
        kept = self._worth_holding(held, held["slot"].to_numpy())
        is_due = len(kept) < 0.8 * held.height or held.n_chunks() > _MOST_PIECES
        return detached(held[kept]) if is_due else held

    def _worth_holding(
        self, rows: pl.DataFrame, slots: np.ndarray, flagged: np.ndarray | bool = True
    ) -> np.ndarray:
        """The positions of flows that a narrower incident may yet claim, as far as there is room.
        Losing one loses a sample and a count, and never evidence."""
        level = rows["level"].to_numpy()
        loose = flagged & (level == LEVELS) & ~rows["marked"].to_numpy()
        spare = np.flatnonzero(flagged & (level != CONTACT) & ~loose)
        if len(spare) > _MAX_IN_CROWDS:
            worth = self.evidence.worth(slots[spare])
            spare = spare[np.argpartition(-worth, _MAX_IN_CROWDS)[:_MAX_IN_CROWDS]]
        return np.sort(np.concatenate([spare, np.flatnonzero(loose)[-MAX_WAITING:]]))

    def _claim_waiting(
        self, waiting: pl.DataFrame, opened: "_Opened"
    ) -> tuple[pl.DataFrame, list[pl.DataFrame]]:
        """All of them as they now stand, and any that the incidents just opened are to count."""
        before, level = waiting["group"].to_numpy(), waiting["level"].to_numpy().copy()
        _claim(
            group := before.copy(),
            level,
            waiting[_TALLIES].to_numpy(),
            waiting["end"].to_numpy(),
            opened,
        )
        if not (moved := group != before).any():
            return waiting, []
        if before[moved].any():
            self._take_back(waiting.filter(moved))
        waiting = waiting.with_columns(group=group, level=level)
        return waiting, [waiting.filter(moved)]

    def _take_back(self, rows: pl.DataFrame) -> None:
        """Take these flows out of the wide incidents that had counted them."""
        leaving = Members(rows)
        contacts = Groups(leaving["group"], leaving["peer_key"], leaving["port"])
        named, numbers = (
            leaving.rows(contacts.firsts, "group", "peer", "port"),
            set(leaving["row"].tolist()),
        )
        for (former, *contact), totals in zip(named.rows(), leaving.totals(contacts), strict=True):
            if former in self.open:
                self.open[former].give_up((contact[0], contact[1]), totals, numbers)
                self.changed.add(former)

    def _count(self, site: str, analyser: str, rows: pl.DataFrame) -> None:
        if not (members := Members(rows)).ids:
            return
        if any(new := [group not in self.open for group in members.ids]):
            self._open(site, analyser, members.rows(members.groups.firsts[new]))
        add_flows(members, self.open, self.behaviours)
        self.changed.update(members.ids)
        self.samples.offer(members, self.open)

    def _open(self, site: str, analyser: str, firsts: pl.DataFrame) -> None:
        taken = {incident.facts.id for incident in self.open.values()}
        finder = [] if analyser == Model.name else [analyser]
        for first in firsts.iter_rows(named=True):
            key = stable_id(site, first["device"], *fingerprint(first), *finder)
            while key in taken:  # its first flow began the crowd that it has left
                key = stable_id(key)
            taken.add(key)
            own = first["device"] not in SHARED
            facts = Facts(
                id=key,
                group=first["group"],
                analyser=analyser,
                device=first["device"],
                address=first["address"] if own else None,
                hardware=first["hardware"] if own else None,
                alias=first["alias"] if own else None,
                nat=first["nat"],
                service=first["service_id"],
                timed=first["start"] is not None,
                of_lookups=analyser.endswith(OF_LOOKUPS),
            )
            self.open[facts.group] = Incident(facts)


def as_findings(analyser: str, rows: pl.DataFrame, found: Findings) -> np.ndarray:
    """The flows as the evidence counts them.

    Flows that differ in what the allow-list has `allowed` them, or in a mark, are kept apart, so
    that silencing one incident can never silence a flow that nobody excused.
    """
    findings = np.empty(rows.height, FINDING)
    inbound, local, bulk, probe = (
        rows[name].to_numpy() for name in ("inbound", "local_peer", "bulk", "probe")
    )
    findings["device"] = np.where(
        found.pooled, np.uint64(hash_of(POOLED)), rows["device_hash"].to_numpy()
    )
    findings["peer"] = rows["peer_key"].to_numpy().view(np.uint64)
    findings["service"] = rows["service_id"].to_numpy()
    findings["contact_class"] = int(stable_id(analyser), 16) * 2 + (found.opens < OPENS_ANY)
    findings["crowd_class"] = rows["allowed"].to_numpy() * 4 + inbound * 2 + local
    findings["end"] = end = rows["end"].to_numpy()
    findings["duration"] = end - rows["time"].to_numpy()
    findings["weight"], findings["opens"] = found.weight, found.opens
    findings["kind"] = np.where(bulk, BULK, np.where(probe, PROBE, TALK))
    findings["stranger"] = np.greater(found.stranger, found.pooled)
    return findings


class _Opened(NamedTuple):
    groups: np.ndarray  # ascending
    since: np.ndarray
    ends: np.ndarray  # of the flows that opened them

    @classmethod
    def of(cls, filed: Filed, ends: np.ndarray) -> "_Opened":
        at = np.flatnonzero(filed.opened)
        at = at[np.argsort(filed.group[at])]
        return cls(filed.group[at], filed.since[at], ends[at])


def _claim(
    group: np.ndarray, level: np.ndarray, tallies: np.ndarray, ends: np.ndarray, opened: _Opened
) -> None:
    """Give each flow to the narrowest of its tallies that has just become an incident."""
    at = np.flatnonzero((level != CONTACT) & (tallies[:, SERVICE] != 0))
    for each in range(LEVELS if len(opened.groups) else 0):
        at = at[level[at] > each]
        place = np.searchsorted(opened.groups, tallies[at, each]).clip(max=len(opened.groups) - 1)
        fits = (opened.groups[place] == tallies[at, each]) & (ends[at] >= opened.since[place])
        if each == DEVICE:  # which, unlike the others, does not take every later flow
            fits &= ends[at] <= opened.ends[place] + 60
        taken = at[fits]
        group[taken], level[taken] = tallies[taken, each], each

"""Adds a batch's flows to the incidents that they belong to."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from ...detector.part import Finding
from ...flows.grouping import Groups
from ..alerts import SampleFlow
from ..analysers.base import rank_of
from ..analysers.model import Model
from ..behaviours import Behaviour, Severity
from .incident import PEAKS, PEERS_KEPT, SAMPLES, SUMS, Incident, PeerCount, Sign

_TEXTS = ("address", "verdict", "part", "finder", "peer_name")  # that are compared by their hashes


class Members:
    """The rows of a frame that have a `group`. Text is gathered only for the few that need it."""

    def __init__(self, rows: pl.DataFrame) -> None:
        self._rows, self._at = rows, np.flatnonzero(rows["group"].to_numpy())
        self._columns: dict[str, np.ndarray] = {}
        self.groups = Groups(self["group"])
        self.ids: list[int] = self["group"][self.groups.firsts].tolist()

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._columns:
            column = self._rows.get_column(name)
            column = column.hash() if name in _TEXTS else column
            column = column.fill_null(-1) if name == "port" else column
            self._columns[name] = column.to_numpy()[self._at]
        return self._columns[name]

    def rows(self, chosen: np.ndarray, *columns: str) -> pl.DataFrame:
        return (self._rows[columns] if columns else self._rows)[self._at[chosen]]

    def totals(self, groups: Groups) -> Iterator[dict[str, Any]]:
        """For each group, what `Totals.add` takes."""
        wild, answered = self["wild"], self["one_way_packets"] == 0
        self._columns |= {
            "on_new_service": self["finding"] == Finding.NEW_SERVICE,
            "regular": self["period"] > 0,
            "uploaded": self["bytes_sent"] * (self["bulk"] & answered),
            "of_computer": self["computer"],
            "share": np.minimum(self["weight"], 1),
        }
        totals = {
            "flows": groups.count(),
            **{name: groups.sum(self[name]) for name in SUMS},
            **{name: groups.reduce(np.maximum, self[name]) for name in PEAKS},
            "first": groups.reduce(np.minimum, np.where(wild, np.inf, self["time"])),
            "last": groups.reduce(np.maximum, np.where(wild, -np.inf, self["end"])),
            "wild_first": self["time"][groups.firsts],
            "wild_last": self["end"][groups.firsts],
        }
        for values in zip(*(column.tolist() for column in totals.values()), strict=True):
            yield dict(zip(totals, values, strict=True))


def add_flows(
    members: Members, incidents: Mapping[int, Incident], behaviours: Mapping[str, Behaviour]
) -> None:
    """`behaviours` are by analyser."""
    groups, theirs = members.groups, [incidents[group] for group in members.ids]
    allowed = groups.reduce(np.bitwise_and, members["allowed"]).tolist()
    for incident, totals, bits in zip(theirs, members.totals(groups), allowed, strict=True):
        incident.facts.totals.add(totals)
        incident.facts.allowed &= bits
    _add_senders(members, theirs)
    _add_names(members, theirs)
    _add_signs(members, theirs, behaviours)
    add_ends(members, theirs)
    _add_samples(members, theirs)


def add_ends(members: Members, incidents: list[Incident]) -> None:
    """Their peers, hosts and ports."""
    contacts = Groups(
        *(members[name] for name in ("group", "peer_key", "peer_name", "target", "port"))
    )
    firsts, flows, size = contacts.firsts, contacts.count(), contacts.sum(members["bytes"])
    owner = members.groups.numbers[firsts]
    order = np.argsort(owner, kind="stable")
    targets, ports = (members[name][firsts[order]] for name in ("target", "port"))
    bounds = np.searchsorted(owner[order], np.arange(len(incidents) + 1)).tolist()
    for incident, start, stop in zip(incidents, bounds, bounds[1:], strict=False):
        incident.add_ends(targets[start:stop], ports[start:stop])
    # The owners come in order here too, so the leaders' rows are those of `incidents`.
    leaders = Groups(owner).leaders(PEERS_KEPT, size + flows / (flows + 1))
    busiest = leaders[leaders >= 0]
    peers = members.rows(
        firsts[busiest],
        "peer",
        "port",
        "row",
        "peer_name",
        "trusted_name",
        "peer_key",
        "local_peer",
    ).iter_rows()
    more: dict[int, list[PeerCount]] = {}
    counts = (column[busiest].tolist() for column in (owner, flows, size))
    for (address, port, *rest), number, count, total in zip(peers, *counts, strict=True):
        if address is not None:
            more.setdefault(number, []).append(PeerCount(address, port, count, total, *rest))
    for number, counted in more.items():
        incidents[number].add_peers(counted)


def _add_senders(members: Members, incidents: list[Incident]) -> None:
    groups = members.groups
    latest = groups.reduce(np.maximum, np.arange(len(groups.numbers)))
    devices, addresses = (
        (groups.sum(keys != keys[latest][groups.numbers]) > 0).tolist()
        for keys in (members["device_hash"], members["address"])
    )
    senders = members.rows(latest, "device", "address", "hardware").iter_rows()
    for incident, sender, *several in zip(incidents, senders, devices, addresses, strict=True):
        incident.add_sender(*sender, *several)


def _add_names(members: Members, incidents: list[Incident]) -> None:
    names = Groups(*(members[name] for name in ("group", "verdict", "part", "finder", "plain")))
    owners, counts = members.groups.numbers[names.firsts].tolist(), names.count().tolist()
    named = members.rows(names.firsts, "verdict", "part", "finder", "plain").iter_rows()
    for owner, count, (label, part, finder, plain) in zip(owners, counts, named, strict=True):
        facts = incidents[owner].facts
        if finder is not None:
            facts.parts[finder] += count
        if part is not None and plain and facts.analyser == Model.name:
            facts.parts[part] += count
            facts.labels[label] += count


def _add_signs(
    members: Members, incidents: list[Incident], behaviours: Mapping[str, Behaviour]
) -> None:
    if not members["severity"].any():
        return
    signs = Groups(members["group"], members["finder"])
    rank = rank_of(members["severity"], members["strength"])
    worded = members.rows(np.arange(len(rank)), "reason")["reason"].is_not_null().to_numpy()
    # Few rows have words, and another analyser may have taken the very one that did.
    worst, told = signs.last_best(rank), signs.last_best(np.where(worded, rank, -1))
    rows = members.rows(worst, "finder", "severity", "strength").hstack(
        members.rows(told, "reason")
    )
    for owner, (finder, severity, *rest) in zip(
        members.groups.numbers[worst], rows.rows(), strict=True
    ):
        if severity:
            incidents[owner].add_sign(finder, Sign(behaviours[finder], Severity(severity), *rest))


def _add_samples(members: Members, incidents: list[Incident]) -> None:
    weight = members["weight"]
    leaders = members.groups.leaders(SAMPLES, weight)
    held = (incident.facts.weights for incident in incidents)
    bars = np.array([weights[-1] if len(weights) == SAMPLES else -1 for weights in held])
    better = (leaders >= 0) & (weight[leaders] > bars[:, None])
    if not better.any():
        return
    flows: dict[int, list[dict[str, Any]]] = {}
    rows = members.rows(leaders[better], *SampleFlow.model_fields, "weight")
    for owner, flow in zip(better.nonzero()[0].tolist(), rows.iter_rows(named=True), strict=True):
        flows.setdefault(owner, []).append(flow)
    for owner, theirs in flows.items():
        incidents[owner].add_samples(theirs)

"""What a mark of benign clears: flows like the marked ones, and nothing else of that device."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from ...detector.baseline.part import burst_limits
from ...detector.baseline.profiles import MANY_RARE_PORTS, MIN_THRESHOLD, nearest
from ...features.context.devices import Devices
from ...features.context.domains import parties_of, party_of
from ...features.context.observer import Observer, shapes_of
from ...features.context.services import FIRST_HIGH_PORT, ICMP, INBOUND
from ...site_state.marks import Mark, MarkRecord
from ..alerts import POOLED
from ..incidents.incident import PEERS_SHOWN
from ..rows import PEER

FEW_PEERS = 4  # up to so many, they are taken to be the only ones


class Cover(NamedTuple):
    """A value for each flow."""

    cleared: np.ndarray  # it is like a mark's flows
    named: np.ndarray  # and its peer is one that the marked incident named


class _Pattern(NamedTuple):
    analyser: str
    owners: set[str]  # POOLED stands for every unknown device
    like: pl.Expr
    peers: list[str]
    named: pl.Expr
    many_peers: bool
    shapes: np.ndarray


class FalsePositives:
    def __init__(self, marks: Sequence[Mark] = (), devices: Devices | None = None) -> None:
        self.marks = [mark for mark in marks if mark.benign]
        self.incidents = {mark.verdict.incident for mark in self.marks}
        self._devices = devices or Devices()

    def cover(
        self, rows: pl.DataFrame, flagged: np.ndarray, analyser: str, known: frozenset[str]
    ) -> Cover:
        """Which of an analyser's `flagged` flows are false positives.

        `rows` has the record, and what an Observer adds. `known` are the baseline's devices.
        A marked scan clears like flows to any peer. It names only its busiest, though, so any
        other can still become an incident.
        """
        cover = Cover(np.zeros(rows.height, bool), np.zeros(rows.height, bool))
        if not (self.marks and flagged.any()):
            return cover
        owner = pl.col("device", "alias")
        if "party" in rows:
            rows = _with_parties(rows, flagged)
        for mark in (mark for mark in self.marks if analyser in mark.verdict.signs):
            # Such an analyser judges a peer, and not the shape of one flow.
            own = pl.any_horizontal(owner.is_in(list(_owners_of(mark))))
            same = rows.select((own & _is_peer(mark.verdict, [])).fill_null(False)).to_series()
            cover.cleared[same.to_numpy()] = cover.named[same.to_numpy()] = True
        stranger = pl.lit(False)
        if POOLED in self._owners:
            stranger = ~pl.any_horizontal(
                owner.is_in([*known, *self._devices.naming.listed])
            ).fill_null(False)
        rows = rows.with_row_index("at").with_columns(stranger=stranger)
        theirs = pl.any_horizontal(owner.is_in(self._owners), "stranger")
        rows = rows.filter(flagged, theirs).with_columns(peer=PEER)
        present = {POOLED, *rows["device"].unique(), *rows["alias"].unique()}
        for pattern in self._patterns:
            if pattern.analyser != analyser or not present & pattern.owners:
                continue
            named = pattern.named if "party" in rows else pl.col("peer").is_in(pattern.peers)
            named = named.fill_null(not pattern.peers)
            if len(alike := rows.filter(pattern.like, named | pattern.many_peers)):
                shapes = shapes_of(alike.drop("failed", "local_peer"), alike)
                alike = alike.filter(nearest(shapes, pattern.shapes) <= MIN_THRESHOLD)
                cover.cleared[alike["at"].to_numpy()] = True
                cover.named[alike.filter(named)["at"].to_numpy()] = True
        return cover

    @cached_property
    def observed(self) -> list[pl.DataFrame]:
        """Each mark's flows, with what an Observer adds and the rates of the whole incident."""
        observer = Observer(self._devices)
        return [
            mark.flows.hstack(
                observer.observe(mark.flows.drop("device")).drop("device")
            ).with_columns(
                minute_flows=pl.lit(mark.verdict.minute_flows, pl.Int32),
                minute_peers=pl.lit(mark.verdict.minute_peers, pl.Int32),
            )
            for mark in self._of_flows
        ]

    @cached_property
    def _of_flows(self) -> list[Mark]:
        return [mark for mark in self.marks if not mark.verdict.of_lookups]

    @cached_property
    def _owners(self) -> list[str]:
        return sorted({device for mark in self.marks for device in _owners_of(mark)})

    @cached_property
    def _patterns(self) -> list[_Pattern]:
        marks = zip(self._of_flows, self.observed, strict=True)
        return [_pattern(m, rows) for m, rows in marks if m.verdict.analyser not in m.verdict.signs]


def _owners_of(mark: Mark) -> set[str]:
    return {mark.verdict.device, *mark.flows["device"]}


def _pattern(mark: Mark, rows: pl.DataFrame) -> _Pattern:
    """The same device, service and side of the router, at most a burst above the marked rate."""
    verdict, service, owners = mark.verdict, pl.col("service_id"), _owners_of(mark)
    direction = verdict.service // INBOUND * INBOUND
    services = service.is_in([*set(rows["service_id"]), *(p + direction for p in verdict.ports)])
    if sum(port >= FIRST_HIGH_PORT for port in verdict.ports) >= MANY_RARE_PORTS:
        services |= service.is_between(FIRST_HIGH_PORT + direction, ICMP - 1 + direction)
    most_flows, most_peers = burst_limits(verdict.minute_flows, verdict.minute_peers)
    like = (
        pl.any_horizontal(
            pl.col("device", "alias").is_in(list(owners)), pl.col("stranger") & (POOLED in owners)
        )
        & pl.col("local_peer").is_in(list(set(rows["local_peer"])))
        & services
        & (pl.col("minute_flows") <= most_flows)
        & (pl.col("minute_peers") <= most_peers)
    )
    counts = rows.select(peer=PEER).drop_nulls()["peer"].value_counts()
    peers = counts.sort(-pl.col("count").cast(pl.Int64), "peer")["peer"].to_list()
    if many := max(len(peers), verdict.hosts) > FEW_PEERS:
        peers = peers[:PEERS_SHOWN] if verdict.peers is None else verdict.peers
    shapes = np.unique(shapes_of(mark.flows, rows), axis=0)
    return _Pattern(verdict.analyser, owners, like, peers, _is_peer(verdict, peers), many, shapes)


def _with_parties(rows: pl.DataFrame, flagged: np.ndarray) -> pl.DataFrame:
    names = rows.select(pl.when(pl.Series(flagged)).then(pl.col("trusted_name", "claim")))
    return rows.with_columns(
        trusted_party=parties_of(names["trusted_name"]), claimed_party=parties_of(names["claim"])
    )


def _is_peer(verdict: MarkRecord, addresses: list[str]) -> pl.Expr:
    """A marked domain is cleared at any address, and its addresses for no other domain."""
    same_key, same_address = (
        pl.col("peer_key").is_in(verdict.peer_keys),
        pl.col("peer").is_in(addresses),
    )
    if verdict.of_lookups:  # whose contact may be all of a device's domains
        return same_key & pl.col("peer_name").is_in(verdict.names)
    if not verdict.names:
        return same_key | same_address & ~pl.col("proxied")
    # A flow's name may have been missed. But what goes to a proxy may be bound for anywhere.
    by_address = same_address & pl.col("party").is_null() & ~pl.col("local_peer")
    claimed = [*verdict.parties, *map(party_of, verdict.names)]
    claims_other = pl.col("claim").is_not_null() & ~pl.col("claimed_party").is_in(claimed)
    by_name = pl.col("trusted_party").is_in(verdict.parties).fill_null(False)
    return by_name | (same_key | by_address) & ~claims_other

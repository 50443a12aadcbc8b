"""Peers that are on the user's threat lists, or that a federation's sites have shared."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ...detector.baseline.peers import KnownPeers
from ...errors import InputError, warn
from ...features.context.domains import parties_of
from ...site_state.shared_peers import PEERS, SharedPeers
from ...storage.archive import Stored
from ...storage.reloading import Reloader
from ..behaviours import THREAT_LIST, Severity
from ..intel.federated import Alarms, Reports, is_clean
from ..intel.indicators import Indicators, read_indicators
from ..intel.matching import (
    Listing,
    Match,
    address_matches,
    listed_addresses,
    listed_names,
    name_matches,
)
from .base import Analyser

# A peer that is listed by itself must stand out from any crowd, such as the device's own scan.
_EXACT, _WIDE, _KNOCK = 4.0, 1.0, 0.1
# All that decides what is made of a flow. Flows that agree in these are judged once.
_CASE = {
    "peer": None, "port": None, "peer_name": None, "claim": None, "party": None,
    "address_key": None, "local_peer": False, "inbound": False, "knock": False, "outside": True,
    "known_peer": False, "asks_time": False, "browses": False, "is_lookup": True,
}  # fmt: skip
_OF_FLOWS = {
    # Among a link's upkeep are the errors with which a device turns a packet away.
    "knock": pl.col("inbound") & pl.col("probe") | pl.col("upkeep"),
    "browses": pl.col("computer") & (pl.col("port").is_in([80, 443]) | pl.col("proxied")),
    "is_lookup": pl.lit(False),
}


class _Hits(NamedTuple):
    """What is said of a batch's addresses and names."""

    addresses: dict[str, list[Listing]]
    names: dict[str, list[Listing]]
    reported: dict[str, str]


class ThreatList(Analyser):
    name = "threat-list"
    behaviour = THREAT_LIST
    joins = True

    def __init__(self) -> None:
        self._lists: list[Reloader[Indicators]] = []
        self._reports: Reloader[Reports] | None = None
        self._alarms, self._following = Alarms(), False
        self.on_reload: Callable[[int], object] = lambda count: None

    def read(self, lists: Sequence[Path], state: Path | None, *, following: bool) -> None:
        """Take up the user's `lists`, and what a gateway keeps in the `state` folder."""
        self._following = following
        self._lists = [
            Reloader([path], partial(read_indicators, path), _keep_old)
            for path in dict.fromkeys(lists)
        ]
        if state is not None:
            self._reports = Reloader([state / PEERS], partial(_reports, state / PEERS), _keep_old)

    def refresh(self) -> None:
        if self._following:
            self.on_reload(sum(each.refresh() for each in (*self._lists, self._reports) if each))

    def observe(self, flows: pl.DataFrame) -> pl.DataFrame:
        if not self._has_entries():
            return flows.clear()
        names = pl.concat([flows["peer_name"], flows["claim"].drop_nulls()])
        if not any(hits := self._hits(names, flows)):
            return flows.clear()
        named = [*hits.names, *hits.reported]
        flows = flows.filter(
            pl.col("peer").is_in([*hits.addresses, *hits.reported]) & ~pl.col("local_peer")
            | pl.any_horizontal(pl.col("peer_name", "claim").is_in(named))
        )
        return self._judged(flows.with_columns(**_OF_FLOWS), hits)

    def observe_lookups(self, lookups: pl.DataFrame) -> pl.DataFrame:
        if not self._has_entries() or not any(hits := self._hits(lookups["name"], None)):
            return lookups.clear()
        lookups = lookups.filter(pl.col("name").is_in([*hits.names, *hits.reported]))
        cases = lookups.select("position", "time", peer_name="name")
        return self._judged(cases.with_columns(contact=parties_of(lookups["name"])), hits)

    def to_stored(self) -> Stored:
        return Stored({"alarms": self._alarms.raised})

    def restore(self, stored: Stored) -> None:
        self._alarms = Alarms(stored.settings.get("alarms"))

    def _has_entries(self) -> bool:
        self.refresh()
        return bool(self._lists or (self._reports and self._reports.current.sources))

    def _hits(self, names: pl.Series, flows: pl.DataFrame | None) -> _Hits:
        lists, addresses = [each.current for each in self._lists], {}
        peers = names.clear() if flows is None else flows["peer"]
        if lists and flows is not None:
            keys = flows["address_key"].to_numpy().view(np.uint64)
            addresses = listed_addresses(lists, keys, peers)
        has_names = names.null_count() < len(names)
        return _Hits(
            addresses,
            listed_names(lists, names) if lists and has_names else {},
            self._reports.current.among(peers, names) if self._reports else {},
        )

    def _judged(self, rows: pl.DataFrame, hits: _Hits) -> pl.DataFrame:
        columns = [name for name in _CASE if name in rows]
        cases = rows.group_by(columns, maintain_order=True).agg(pl.col("time").first())
        verdicts = [self._verdict(_CASE | case, hits) for case in cases.iter_rows(named=True)]
        schema = {"weight": pl.Float64, "severity": pl.UInt8, "reason": pl.String}
        cases = cases.drop("time").hstack(pl.DataFrame(verdicts, schema, orient="row"))
        found = cases.filter(pl.col("weight") > 0)
        return rows.join(found, columns, nulls_equal=True, maintain_order="left")

    def _verdict(self, case: dict[str, Any], hits: _Hits) -> tuple[float, int, str | None]:
        matches = [*self._listed(case, hits), *self._reported(case, hits)]
        if not matches:
            return 0.0, 0, None
        severity, exact, reason = max(matches, key=lambda match: match[:2])
        if case["knock"]:
            return _KNOCK, int(Severity.LOW), f"{reason}, and knocked without getting in"
        if case["inbound"]:
            return _WIDE, int(min(severity, Severity.MEDIUM)), f"{reason}, and got an answer"
        return _EXACT if exact else _WIDE, int(severity), reason

    def _listed(self, case: dict[str, Any], hits: _Hits) -> Iterator[Match]:
        for name in case["peer_name"], case["claim"]:
            if name in hits.names:
                familiar = case["known_peer"] or (case["is_lookup"] and self._is_clean(case, name))
                yield from name_matches(name, familiar, hits.names[name])
        if case["peer"] in hits.addresses and not case["local_peer"]:
            port = None if case["inbound"] else case["port"]
            yield from address_matches(case["peer"], port, hits.addresses[case["peer"]])

    def _reported(self, case: dict[str, Any], hits: _Hits) -> Iterator[Match]:
        # Whom a device is called by, or asks the time, is not its own choice.
        if self._reports is None or not case["outside"] or case["asks_time"] or case["knock"]:
            return
        address = None if case["local_peer"] else case["peer"]
        peers = (case["peer_name"], case["claim"], address)
        for peer in (peer for peer in peers if peer in hits.reported):
            if not self._is_clean(case, None if peer == address else peer):
                entry = hits.reported[peer]
                sources = self._reports.current.sources[entry]
                yield self._alarms.match(entry, sources, self._doubt(case), case["time"])
                return

    def _is_clean(self, case: dict[str, Any], name: str | None) -> bool:
        return self._known is not None and is_clean(self._known, case, name)

    @property
    def _known(self) -> KnownPeers | None:
        return self.knowledge.baseline.peers if self.knowledge.baseline else None

    def _doubt(self, case: dict[str, Any]) -> str | None:
        if self._known is None:
            return "this site has learnt no peers to check that against"
        if case["is_lookup"]:  # a baseline does not know which names are only ever looked up
            return "it was only looked up"
        return "a computer may browse any site" if case["browses"] else None


def _reports(path: Path) -> Reports:
    try:
        return Reports(SharedPeers.read(path))
    except InputError as error:
        warn(f"{error} It is left out until the gateway is sent it again.")
        return Reports(SharedPeers())


def _keep_old(error: InputError) -> None:
    warn(f"{error} Keeping the old threat list.")

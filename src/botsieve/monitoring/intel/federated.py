"""How far a site heeds the peers that other sites have shared. Any of them may be lying."""

from typing import Any

import polars as pl

from ...detector.baseline.peers import ADDRESS, BARE_ADDRESS, PARTY, KnownPeers
from ...features.context.domains import covers, party_of
from ...features.context.windows import stable_keys
from ...site_state.shared_peers import SharedPeers
from ..behaviours import Severity
from ..clock import DAY
from .matching import Match, with_domains

# So many of one source's peers may wake someone. A liar who guesses well gets no further.
ALARMS_OF_A_SOURCE, _ALARM_LASTS = 3, 7 * DAY
_MOST_SOURCES = 1000  # whose alarms are remembered


class Reports:
    """The shared peers, arranged for look-up."""

    def __init__(self, shared: SharedPeers) -> None:
        self.sources: dict[str, list[str]] = {}  # by address or domain
        for source, peers in shared.sources.items():
            for peer in peers:
                self.sources.setdefault(peer, []).append(source)
        self.peers = pl.Series(list(self.sources), dtype=pl.String)

    def among(self, addresses: pl.Series, names: pl.Series) -> dict[str, str]:
        """Those that are reported, each with its entry."""
        if not self.sources:
            return {}
        reported = self.peers.implode()
        found = with_domains(names).filter(pl.col("domain").is_in(reported))
        entries = {name: domain for name, domain in found.rows() if covers(domain, name)}
        return entries | {
            each: each for each in addresses.filter(addresses.is_in(reported)).unique()
        }


def is_clean(known: KnownPeers, flow: dict[str, Any], name: str | None) -> bool:
    """Whether the site's clean traffic has the flow's reported `name`, or else its address."""
    if flow["known_peer"]:
        return True
    if name is None:
        by_name = flow["party"] is not None and _knows_name(known, flow["party"])
        return by_name or known.any_knows(ADDRESS, flow["address_key"])
    # A baseline that was learnt without names knows a domain only by its addresses.
    direct = flow["address_key"] is not None and not flow["local_peer"]
    return _knows_name(known, name) or (
        direct and known.any_knows(BARE_ADDRESS, flow["address_key"])
    )


def _knows_name(known: KnownPeers, name: str) -> bool:
    return known.any_knows(PARTY, int(stable_keys(pl.Series([party_of(name)]))[0]))


class Alarms:
    """Which peers of each source have woken someone, and when last."""

    def __init__(self, raised: dict[str, dict[str, float]] | None = None) -> None:
        self.raised = raised or {}

    def match(self, entry: str, sources: list[str], doubt: str | None, now: float) -> Match:
        """`doubt` is a reason for which the report cannot be worth an alarm."""
        who = "a site" if len(sources) == 1 else f"{len(sources)} sites"
        why = f"{who} of the federation marked {entry} as the peer of an attack"
        if not (doubt or any(self._allows(source, entry, now) for source in sources)):
            doubt = "other peers from there have raised alarms this week"
        if doubt:
            return Match(Severity.LOW, False, f"{why}, but {doubt}")
        return Match(Severity.MEDIUM, True, f"{why}, and no device here had it in clean traffic")

    def _allows(self, source: str, entry: str, now: float) -> bool:
        held = self.raised.pop(source, {})
        held = {peer: at for peer, at in held.items() if abs(now - at) < _ALARM_LASTS}
        if allows := entry in held or len(held) < ALARMS_OF_A_SOURCE:
            held[entry] = now
        self.raised[source] = held
        if len(self.raised) > _MOST_SOURCES:
            del self.raised[next(iter(self.raised))]
        return allows

"""Which of an incident's peers could be shared with a federation."""

import polars as pl

from ..features.context.domains import domain_of, is_shared, party_of
from ..features.context.windows import stable_keys
from ..site_state.shared_peers import fit_to_share
from .incidents.incident import PEERS_SHOWN, Facts, PeerCount


def outside_peers(facts: Facts) -> list[str]:
    """The public addresses and the trusted domains of the peers that its alert names."""
    peers: list[str] = []
    for peer in facts.peers[:PEERS_SHOWN]:
        # A lookup's address is the resolver's, and a proxy is on the site.
        if not (peer.local or facts.of_lookups):
            peers.append(peer.address)
        if peer.trusted_name and (not peer.local or facts.of_lookups or _is_proxied(peer)):
            peers.append(_domain(peer.trusted_name))
    return fit_to_share(peers)


def _is_proxied(peer: PeerCount) -> bool:
    """A contact on the site goes by its address, unless it is with a name beyond a proxy."""
    key = stable_keys(pl.Series([party_of(peer.trusted_name or "")])).view("i8")[0]
    return bool(peer.key == key)


def _domain(name: str) -> str:
    """Without the rest of the name, which may be a device's serial number or stolen data."""
    return name if is_shared(domain_of(name)) else domain_of(name)

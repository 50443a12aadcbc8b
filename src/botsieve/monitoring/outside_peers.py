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
        if peer.trusted_name and (not peer.local or facts.of_lookups or is_confirmed(peer)):
            peers.append(_domain(peer.trusted_name))
    return fit_to_share(peers)


def is_confirmed(peer: PeerCount) -> bool:
    """Whether DNS or a proxy led to it by its name. Any other contact goes by its address."""
    key = stable_keys(pl.Series([party_of(peer.name or "")])).view("i8")[0]
    return bool(peer.name and peer.key == key)


def _domain(name: str) -> str:
    """Without the rest of the name, which may be a device's serial number or stolen data."""
    return name if is_shared(domain_of(name)) else domain_of(name)

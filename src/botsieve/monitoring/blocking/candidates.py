"""The peers of one incident that could be blocked, each with any reason not to block it."""

from collections import Counter
from collections.abc import Iterator
from ipaddress import IPv6Address
from typing import NamedTuple

from ...features.context.domains import party_of
from ...features.context.services import INBOUND
from ..behaviours import (
    DNS_TUNNEL,
    FLOOD,
    GENERATED_DOMAINS,
    HOST_SCAN,
    PASSWORD_GUESSING,
    PORT_SCAN,
)
from ..incidents.incident import Incident, PeerCount
from ..incidents.reasons import behaviours_of
from ..outside_peers import is_confirmed
from .entries import LONGEST_DOMAIN, kind_of

RESOLVER_PORTS = (53, 853)
RESOLVER, LOCAL = "it is a resolver, or is asked on a resolver's port", "it is on the site"
_CLAIMED = "the device only claimed this name, and no DNS answer confirmed it"
_ONE_OF_MANY = "it is one of many nameless hosts, as the victims of a scan are"
GONE = "its incident has left the history, so its part in that is unknown"
_WITH_VICTIMS = {
    PORT_SCAN: "a scan", HOST_SCAN: "a scan", FLOOD: "a flood", PASSWORD_GUESSING: "guessing",
}  # fmt: skip
_CROWD = 5  # hosts, from which detection too takes them for targets
_ROTATING = 3  # names of one domain, after which the next is sure to come


class BlockCandidate(NamedTuple):
    peer: str
    objection: str | None

    @property
    def is_innocent(self) -> bool:
        """Whether the objection stands against other incidents too. A mere doubt does not."""
        return self.objection not in (None, _CLAIMED, _ONE_OF_MANY, GONE)


def candidates_of(incident: Incident) -> Iterator[BlockCandidate]:
    facts, behaviours = incident.facts, behaviours_of(incident)
    confirmed = {peer.name for peer in facts.peers if peer.name and is_confirmed(peer)}
    spread = Counter(map(party_of, confirmed))
    for peer in facts.peers:
        if facts.of_lookups:
            # Here `name` is the registered domain, and `trusted_name` all that was asked for.
            whole = DNS_TUNNEL in behaviours or GENERATED_DOMAINS in behaviours
            if name := peer.name if whole else peer.trusted_name:
                yield BlockCandidate(_shortened(name), None)
            yield BlockCandidate(_unmapped(peer.address), RESOLVER)
            continue
        objection = _role(incident, peer)
        if peer.name and not is_confirmed(peer):
            yield BlockCandidate(peer.name, objection or (LOCAL if peer.local else _CLAIMED))
        elif peer.name:
            party = party_of(peer.name)
            yield BlockCandidate(
                party if spread[party] >= _ROTATING else _shortened(peer.name), objection
            )
        if peer.port in RESOLVER_PORTS and facts.service < INBOUND:
            objection = RESOLVER
        # An earlier release stored neither a key nor the side, and the site's networks tell then.
        is_local = peer.local and peer.key is not None
        yield BlockCandidate(_unmapped(peer.address), LOCAL if is_local else objection)


def _role(incident: Incident, peer: PeerCount) -> str | None:
    """Why the peer may be no party to the attack."""
    behaviours = behaviours_of(incident)
    if incident.facts.service >= INBOUND:
        return "the sources of a flood may be forged" if FLOOD in behaviours else None
    if attack := next(filter(None, map(_WITH_VICTIMS.get, behaviours)), None):
        return f"it is a victim of {attack}"
    if incident.host_count >= _CROWD and not is_confirmed(peer):
        return _ONE_OF_MANY
    return None


def _shortened(name: str) -> str:
    """A name too long for a zone file gives way to its domain, so that length is no escape."""
    return party_of(name) if len(name) > LONGEST_DOMAIN else name


def _unmapped(address: str) -> str:
    """The IPv4 form of an address such as ::ffff:192.0.2.1, which is what a firewall sees."""
    mapped = kind_of(address) == "ipv6" and IPv6Address(address).ipv4_mapped
    return str(mapped) if mapped else address

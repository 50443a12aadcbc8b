"""Finds the incidents of lookups that say nothing which an incident of flows does not."""

from collections.abc import Iterable, Iterator

from ..features.context.domains import party_of
from .incidents.incident import PEERS_SHOWN, Incident


def followed(incidents: Iterable[Incident]) -> Iterator[tuple[Incident, Incident]]:
    """Each incident of lookups with that of the connections which followed from all of them."""
    signed = [each for each in incidents if each.facts.signs]
    of_lookups = [each for each in signed if each.facts.of_lookups]
    wanted = {(each.facts.device, name) for each in of_lookups for name in each.facts.signs}
    of_flows: dict[tuple[str, str, str], Incident] = {}
    for each in (each for each in signed if not each.facts.of_lookups):
        for name in (name for name in each.facts.signs if (each.facts.device, name) in wanted):
            for peer in (peer for peer in each.facts.peers[:PEERS_SHOWN] if peer.name):
                of_flows.setdefault((each.facts.device, name, party_of(peer.name or "")), each)
    for lookups in of_lookups:
        facts = lookups.facts
        name, sign = next(iter(facts.signs.items()))
        parties = {party_of(peer.trusted_name or "") for peer in facts.peers}
        flows = of_flows.get((facts.device, name, parties.pop())) if len(parties) == 1 else None
        if flows is not None and flows.facts.signs[name].severity >= sign.severity:
            yield lookups, flows

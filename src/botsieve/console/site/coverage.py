"""What a mark or an allow rule for an incident would cover, in words and in other incidents."""

import json
from typing import NamedTuple

from ...detector.baseline.profiles import MANY_RARE_PORTS
from ...errors import InputError, listed
from ...features.context.devices import Devices
from ...features.context.domains import party_of
from ...features.context.services import FIRST_HIGH_PORT, INBOUND, describe
from ...features.context.temporary_addresses import PREFIX_SUFFIX
from ...monitoring.alerts import OUTSIDE, POOLED, SHARED, stable_id
from ...monitoring.incidents.incident import PEERS_SHOWN, Incident
from ...monitoring.incidents.reasons import behaviours_of
from ...monitoring.suppression.allow_list import AllowList, checked_rule
from ...monitoring.suppression.false_positives import FEW_PEERS
from ...monitoring.suppression.past_incidents import allowed_to
from ...site_state.marks import MarkRecord
from .folder import LISTED, Listed, Reading
from .queue import WORST_FIRST

MOST_COMPARED = 100  # other open incidents, the worst first
_FEW_PORTS = 4
Conditions = dict[str, list[str]]


class Scope(NamedTuple):
    """An allow rule that would silence the incident."""

    title: str
    words: str
    conditions: Conditions
    others: list[str]  # the ids of the other open incidents that it would silence
    at_least: bool  # whether there were too many to compare them all

    @property
    def key(self) -> str:
        """It differs if the incident has grown, so that nothing unseen is allowed."""
        return stable_id(self.conditions)


def benign_covers(verdict: MarkRecord, name: str) -> str:
    """What `FalsePositives` clears once the incident is marked benign."""
    who = "any unknown device" if verdict.device == POOLED else name
    peers = listed(verdict.parties or verdict.names or verdict.peers or [], 4, quoted=False)
    if verdict.of_lookups:
        return f"lookups of {listed(verdict.names, 4, quoted=False)} by {who}"
    signs = f"any {' or '.join(verdict.signs)} finding about {who} and {peers}"
    if verdict.analyser in verdict.signs:
        return signs
    if verdict.hosts > FEW_PEERS or not peers:
        peers = "any peer on the same side of the router"
    service = _on(verdict.ports) if verdict.ports else f" on {describe(verdict.service)}"
    if sum(port >= FIRST_HIGH_PORT for port in verdict.ports) >= MANY_RARE_PORTS:
        service += " or any high port"
    covered = f"flows of {who} with {peers}{service}, of about this size and rate"
    return covered + f"; and {signs}" * bool(verdict.signs)


def scopes_of(reading: Reading, shown: Listed, incident: Incident) -> list[Scope]:
    """The narrowest first."""
    facts, kinds = incident.facts, behaviours_of(incident)
    device = facts.hardware or facts.address or facts.device
    device = (
        facts.device if facts.device in SHARED or facts.device.endswith(PREFIX_SUFFIX) else device
    )
    own = {} if facts.device == POOLED else {"device": [device]}
    who = "hosts outside" if facts.device == OUTSIDE else shown.name
    offers: list[tuple[str, str, Conditions]] = []
    if peers := _peers(incident):
        ports = incident.ports.tolist() if incident.port_count <= _FEW_PORTS else []
        peers |= {"port": list(map(str, ports))} if ports else {}
        names = listed(peers.get("domain") or peers["network"], PEERS_SHOWN, quoted=False)
        what = f"{'any name in ' * ('domain' in peers)}{names}{_on(ports)}"
        these = "this peer" if len(next(iter(peers.values()))) == 1 else "these peers"
        if own:
            offers.append(
                (f"This device, with {these}", f"all flows of {who} with {what}", own | peers)
            )
        if facts.service < INBOUND:
            offers.append(
                (f"Any device, with {these}", f"all flows of any device with {what}", peers)
            )
    titles = listed(
        (
            f"\N{LEFT DOUBLE QUOTATION MARK}{kind.title}\N{RIGHT DOUBLE QUOTATION MARK}"
            for kind in kinds
        ),
        quoted=False,
    )
    behaviour = {"behaviour": [kind.name for kind in kinds]}
    if own:
        words = f"any alert of {titles} about {who}, whatever the peer"
        offers.append(("This device, doing this", words, own | behaviour))
    scopes = (_tried(reading, incident, *offer) for offer in offers)
    return [scope for scope in scopes if scope]


def _peers(incident: Incident) -> Conditions:
    """By name where each has one that can be trusted, since its addresses may change."""
    peers = incident.facts.peers
    domains = sorted({party_of(peer.trusted_name) for peer in peers if peer.trusted_name})
    if all(peer.trusted_name for peer in peers) and 0 < len(domains) <= FEW_PEERS:
        return {"domain": domains}
    # The address of a lookup is the resolver's, and allowing that would allow every domain.
    if peers and incident.host_count <= PEERS_SHOWN and not incident.facts.of_lookups:
        return {"network": sorted({peer.address for peer in peers})}
    return {}


def _on(ports: list[int]) -> str:
    numbers = listed(map(str, ports), _FEW_PORTS, quoted=False)
    return f" on port{'s' * (len(ports) > 1)} {numbers}" if ports else ""


def _tried(
    reading: Reading, incident: Incident, title: str, words: str, conditions: Conditions
) -> Scope | None:
    """Judge it as detection would. None if it is no rule, or would not silence the incident."""
    if "device" in conditions:
        where, values = "device = ?", [incident.facts.device]
    else:
        where = f"number IN (SELECT incident FROM peers WHERE address IN {LISTED})"
        values = [json.dumps(conditions.get("domain") or conditions["network"])]
    rows = reading.rows(
        "facts targets ports",
        "SELECT facts, hex(targets) AS targets, hex(ports) AS ports FROM details WHERE incident IN"
        " (SELECT number FROM incidents WHERE +open AND NOT silenced AND NOT notice AND id != ?"
        f" AND {where} ORDER BY +{WORST_FIRST} LIMIT {MOST_COMPARED})",
        incident.facts.id,
        *values,
    )
    everyone = [incident] + [
        Incident.from_row(row["facts"], *map(bytes.fromhex, (row["targets"], row["ports"])))
        for row in rows
    ]
    kinds = [[kind.name for kind in behaviours_of(each)] for each in everyone]
    names = sorted({name for each in kinds for name in each})
    try:
        allow = AllowList((checked_rule(conditions, "The rule", names),), names)
    except InputError:  # as for a name in the traffic that is no domain
        return None
    allowed = allowed_to(everyone, allow, Devices())
    silenced = [
        each.facts.id
        for each, bits, own in zip(everyone, allowed, kinds, strict=True)
        if all(bits & allow.bit(name) for name in own)
    ]
    if incident.facts.id not in silenced:
        return None
    return Scope(title, words, conditions, silenced[1:], len(rows) == MOST_COMPARED)

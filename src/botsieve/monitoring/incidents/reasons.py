"""Names an incident's behaviour, rates it, and says why in plain words."""

from typing import TYPE_CHECKING

from ...detector.part import ANOMALY
from ...features.context.services import INBOUND, describe
from .. import behaviours
from ..alerts import OUTSIDE, SHARED
from ..behaviours import Behaviour, Severity
from ..rows import COMPUTERS_UPLOAD_BYTES, FLOOD_PACKETS, FLOOD_RATE, UPLOAD_BYTES
from ..words import counted, span
from .incident import EXACT_HOSTS, Incident

if TYPE_CHECKING:
    from ...detector.baseline.part import Habit

_SCAN_WIDTH = 15
_PERSISTENT_FLOWS = 100
_MOSTLY = 0.9
_SPREE = 8  # flows an hour
_SESSION = 4 * 3600  # seconds for which a person may use some program
_KNOCKS = "check that the firewall lets in only what is meant to be public"
_POOL = 150  # time or name servers that one client may try
_CLOCKWORK = 5  # regular contacts, before that is worth saying


def is_plain(incident: Incident) -> bool:
    """Whether its behaviour must be inferred from its totals, as no analyser named all of it."""
    return incident.facts.totals.plain > 0 or not incident.facts.signs


def behaviours_of(incident: Incident) -> list[Behaviour]:
    """The behaviours that it shows, worst first. The first that is not allowed is reported."""
    return list(_ratings(incident))


def severity_of(incident: Incident, behaviour: Behaviour) -> Severity:
    return _ratings(incident).get(behaviour, behaviour.severity)


def strength_of(incident: Incident) -> float:
    return round(sum(sign.strength for sign in incident.facts.signs.values()), 2)


def _ratings(incident: Incident) -> dict[Behaviour, Severity]:
    """The worst first. Among equals, one that says more than `unusual` does."""
    rated: list[tuple[Behaviour, Severity]] = []
    if is_plain(incident):
        uploads = incident.facts.totals.uploaded >= UPLOAD_BYTES
        plain = [_behaviour(incident), *[behaviours.UPLOAD] * uploads]
        rated += ((behaviour, _severity(incident, behaviour)) for behaviour in plain)
    rated += ((sign.behaviour, sign.severity) for sign in incident.facts.signs.values())
    ratings: dict[Behaviour, Severity] = {}
    for behaviour, severity in sorted(rated, key=lambda r: (-r[1], r[0] is behaviours.UNUSUAL)):
        ratings.setdefault(behaviour, severity)
    return ratings


def _behaviour(incident: Incident) -> Behaviour:
    totals, hosts, ports = incident.facts.totals, incident.host_count, incident.port_count
    # A scan sends little, and tries each target a few times; a flood returns to the same few.
    if 2 * max(totals.bulk, totals.browsing) < totals.flows:
        if ports >= max(_SCAN_WIDTH, hosts) and ports * hosts * 10 >= totals.flows:
            return behaviours.PORT_SCAN
        quick = totals.minute_peers >= _SCAN_WIDTH
        # A pool of servers is many hosts too, in time, but they answer.
        guessing = (
            hosts * 10 >= totals.flows and 4 * max(totals.failed, totals.fruitless) >= totals.flows
        )
        if hosts >= _SCAN_WIDTH and (quick or guessing):
            return behaviours.HOST_SCAN
    if _busiest_minute(incident) >= FLOOD_RATE or totals.one_way_packets >= FLOOD_PACKETS:
        return behaviours.FLOOD
    if incident.attack:
        return behaviours.KNOWN_ATTACK
    if totals.bytes_sent >= UPLOAD_BYTES:
        return behaviours.UPLOAD
    if 2 * totals.on_new_service >= totals.flows:
        return behaviours.NEW_SERVICE
    return behaviours.UNUSUAL


def _severity(incident: Incident, behaviour: Behaviour) -> Severity:
    facts, totals = incident.facts, incident.facts.totals
    if facts.device == OUTSIDE and behaviour is not behaviours.FLOOD:
        return Severity.LOW  # the Internet knocks on every door, and nothing answered
    if behaviour is behaviours.UNUSUAL or _is_harmless(incident, behaviour):
        return Severity.MEDIUM if _is_spree(incident) else Severity.LOW
    bare = 2 * totals.named < totals.flows
    if behaviour is behaviours.NEW_SERVICE and totals.flows >= _PERSISTENT_FLOWS and bare:
        return Severity.HIGH
    return behaviour.severity


def _is_spree(incident: Incident) -> bool:
    """Many odd exchanges with one stranger in a short time, as when a bot fetches its programs."""
    totals = incident.facts.totals
    hours = max((totals.last - totals.first) / 3600, 1)
    return incident.host_count == 1 and totals.unexplained >= _SPREE * hours


def _is_harmless(incident: Incident, behaviour: Behaviour) -> bool:
    """Whether healthy devices do just this now and then."""
    totals, hosts, ports = incident.facts.totals, incident.host_count, incident.port_count

    def mostly(flows: int) -> bool:
        return flows >= _MOSTLY * totals.flows

    if behaviour is behaviours.NEW_SERVICE:
        passing = mostly(totals.named) or totals.last - totals.first < _SESSION
        return mostly(totals.harmless) or (mostly(totals.of_computer) and passing)
    if behaviour is behaviours.UPLOAD:
        expected = mostly(totals.of_computer) or mostly(totals.to_maker)
        return expected and totals.bytes_sent < COMPUTERS_UPLOAD_BYTES
    if behaviour is behaviours.PORT_SCAN:
        return mostly(totals.harmless) and 2 * totals.punches >= totals.flows
    if behaviour is behaviours.HOST_SCAN:
        # Each end of a call has a port of its own, and a sweep asks them all on the same.
        unhurried = totals.minute_peers < _SCAN_WIDTH and hosts <= _POOL
        calls = mostly(totals.punches) and (2 * ports >= hosts or unhurried)
        return calls or (mostly(totals.asks_time) and hosts <= _POOL)
    return False


def reason_for(incident: Incident, behaviour: Behaviour, habit: "Habit | None") -> str:
    """What happened, what else tells against it, and what to check."""
    signs = sorted(incident.facts.signs.values(), key=lambda sign: sign.behaviour != behaviour)
    said = [sign.reason for sign in signs]
    if signs and signs[0].behaviour == behaviour:
        said.insert(1, f"{_counted_flows(incident)}{_where(incident)}{_in_time(incident)}")
    else:
        said.insert(0, _plain_reason(incident, behaviour, habit))
    advice = _KNOCKS if incident.facts.device == OUTSIDE else behaviour.advice
    return "; ".join(filter(None, (*said, advice)))


def _counted_flows(incident: Incident) -> str:
    return counted(incident.facts.totals.flows, "lookup" if incident.facts.of_lookups else "flow")


def _in_time(incident: Incident) -> str:
    totals = incident.facts.totals
    is_moment = totals.flows == 1 and totals.last - totals.first < 60
    return (
        "" if is_moment or not incident.facts.timed else f" in {span(totals.last - totals.first)}"
    )


def _plain_reason(incident: Incident, behaviour: Behaviour, habit: "Habit | None") -> str:
    """What its flows add up to, and beside it what the baseline knows of the device."""
    facts, totals = incident.facts, incident.facts.totals
    who = "this device" if habit and habit.own else "a device here"
    flows, where, in_time, usual = (
        _counted_flows(incident),
        _where(incident),
        _in_time(incident),
        "",
    )
    if behaviour is behaviours.PORT_SCAN:
        what = f"{incident.port_count:,} ports on {_hosts(incident)}{in_time}"
    elif behaviour is behaviours.HOST_SCAN:
        what = f"{_hosts(incident)} on {_service(incident)}{in_time}"
        if totals.last - totals.first > 60 and totals.minute_peers >= _SCAN_WIDTH:
            what += f", up to {totals.minute_peers:,} a minute"
        usual = f"{who} normally contacts up to {habit.peers:,} a minute" if habit else ""
    elif behaviour is behaviours.FLOOD and _busiest_minute(incident) >= FLOOD_RATE:
        what = f"{flows}{where}{in_time}"
        if totals.last - totals.first > 60:
            what += f", up to {_busiest_minute(incident):,} a minute"
        usual = f"{who} normally has up to {habit.flows:,} a minute" if habit else ""
    elif behaviour is behaviours.FLOOD:
        what = f"{totals.one_way_packets:,} unanswered packets{where}{in_time}"
    elif behaviour is behaviours.UPLOAD:
        what = f"{totals.bytes_sent / 1e6:,.0f} MB sent{where}{in_time}"
    else:
        what = f"{flows}{where}{in_time}"
        if totals.regular >= max(totals.flows / 2, _CLOCKWORK):
            what += f", like clockwork every {span(totals.period)} or less"
        if habit and habit.uses_service and behaviour is behaviours.UNUSUAL:
            usual = f"their size, length or outcome is unlike what {who} normally has there"
    if habit and not (usual or habit.uses_service) and behaviour is not behaviours.PORT_SCAN:
        verb = "was never reached on" if facts.service >= INBOUND else "never used"
        owner = "this device" if habit.own else "this site"
        usual = f"{owner} {verb} {describe(facts.service)} in its clean traffic"
    if 2 * totals.failed > totals.flows and "unanswered" not in what:
        what += f", {totals.failed * 100 // totals.flows}% unanswered or refused"
    names = [n for n, count in incident.names.most_common() if 10 * count >= totals.flows]
    others = sorted(set(names) - {incident.attack, ANOMALY})
    named = f"they match the attack {incident.attack!r}" if incident.attack else ""
    named += " (a name that sites dispute)" * incident.disputed
    named += f", and some {' or '.join(map(repr, others))}" if named and others else ""
    return "; ".join(filter(None, (what, "" if facts.device in SHARED else usual, named)))


def _busiest_minute(incident: Incident) -> int:
    totals = incident.facts.totals
    if not incident.facts.timed:
        return 0
    # The rate fades, and so understates a burst that lasts most of a minute.
    mean = totals.flows * 60 / max(totals.last - totals.first, 60)
    return min(round(max(totals.rate, mean)), totals.flows)


def _where(incident: Incident) -> str:
    first = incident.facts.samples[0]
    if first.dst_ip is None:
        return ""
    way, peers = "to", {peer.address for peer in incident.facts.peers}
    if incident.facts.service >= INBOUND:
        way = f"from outside ({peers.pop()}) to" if len(peers) == 1 else "from outside to"
    return f" {way} {_hosts(incident)} on {_service(incident)}"


def _hosts(incident: Incident) -> str:
    count = incident.host_count
    names = {peer.name for peer in incident.facts.peers}
    if len(names) == 1 and (name := names.pop()) and not incident.facts.of_lookups:
        return f"{name} ({incident.facts.peers[0].address}{' and others' * (count > 1)})"
    if count == 1:
        return incident.facts.samples[0].dst_ip or "unknown hosts"
    return f"{'about ' * (count > EXACT_HOSTS)}{count:,} hosts"


def _service(incident: Incident) -> str:
    others = incident.port_count - 1
    more = f" and {counted(others, 'other port')}" if others > 0 else ""
    return describe(incident.facts.service) + more

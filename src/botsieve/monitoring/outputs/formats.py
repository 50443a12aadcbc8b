"""An alert as one line, in each format that a SIEM reads."""

import ipaddress
import json
import re
import socket
from collections.abc import Callable
from datetime import datetime
from functools import cache
from importlib.metadata import version
from typing import Any

from ...errors import printable
from ...features.context.inventory import PRIVATE
from ...flows.addresses import canonical, is_hardware
from ..alerts import Alert, SampleFlow
from ..behaviours import Severity

OCSF_VERSION, ECS_VERSION = "1.1.0", "8.11.0"
_EVE_SEVERITY = {Severity.HIGH: 1, Severity.MEDIUM: 2, Severity.LOW: 3, Severity.INFO: 4}
_SYSLOG_SEVERITY = {Severity.HIGH: 2, Severity.MEDIUM: 4, Severity.LOW: 5, Severity.INFO: 6}
_LOCAL0, _DNS = 16, 53
_ACTIVITY = {"new": 1, "update": 2, "closed": 3}
_UNKNOWN, _INBOUND, _OUTBOUND, _LATERAL = range(4)  # OCSF's directions
_LOCAL = [
    ipaddress.ip_network(network)
    for network in (
        *PRIVATE,
        "169.254.0.0/16",
        "fe80::/10",
        "224.0.0.0/4",
        "ff00::/8",
        "255.255.255.255",
    )
]


def eve(alert: Alert) -> str:
    flow = _lead(alert)
    metadata = {key: [str(value)] for key, value in _details(alert).items()} | {
        "parts": list(alert.parts),
        "community_ids": [each for s in alert.samples if (each := s.community_id)],
        "mitre_technique_id": [alert.kind.technique] if alert.kind.technique else [],
        **_peers(alert),
        "reason": [alert.reason],
    }
    source, target = _ends(flow)
    return _json(
        {
            "timestamp": alert.last.isoformat(timespec="microseconds").replace("+00:00", "+0000"),
            "event_type": "alert",
            "host": alert.site,
            "src_ip": source["ip"],
            "src_port": source["port"],
            "dest_ip": target["ip"],
            "dest_port": target["port"],
            "proto": flow.transport and flow.transport.upper().replace("IPV6", "IPv6"),
            "community_id": flow.community_id,
            "alert": {
                "action": "allowed",
                "gid": 1,
                "signature_id": alert.kind.signature_id,
                "rev": 1,
                "signature": f"botsieve: {alert.title}",
                "category": alert.kind.category,
                "severity": _EVE_SEVERITY[alert.severity],
                "metadata": metadata,
            },
        }
    )


def ocsf(alert: Alert) -> str:
    activity = _ACTIVITY[alert.status]
    evidences = [
        dict(zip(("src_endpoint", "dst_endpoint"), _ends(flow, whole=True), strict=True))
        | {
            "connection_info": {
                "direction_id": _direction(alert, flow),
                "protocol_name": flow.transport,
                "uid": flow.community_id,  # `community_uid` exists only from OCSF 1.4
            }
        }
        for flow in alert.samples
        if flow.src_ip or flow.dst_ip
    ]
    return _json(
        {
            "class_uid": 2004,
            "category_uid": 2,
            "activity_id": activity,
            "type_uid": 200400 + activity,
            "time": _milliseconds(alert.last),
            "start_time": _milliseconds(alert.first),
            "end_time": _milliseconds(alert.last),
            "severity_id": int(alert.severity),
            "message": alert.reason,
            "count": alert.flows or None,
            "finding_info": {
                "uid": alert.id,
                "title": alert.title,
                "desc": alert.reason,
                "types": [alert.behaviour],
                "analytic": {
                    "uid": str(alert.kind.signature_id),
                    "name": alert.kind.title,
                    "type_id": 2,  # behavioural
                },
            },
            "metadata": {
                "version": OCSF_VERSION,
                "product": {"name": "botsieve", "vendor_name": "botsieve", "version": _version()},
            },
            "evidences": evidences,
            "unmapped": _details(alert),
        }
    )


def ecs(alert: Alert) -> str:
    flow = _lead(alert)
    source, target = _ends(flow)
    return _json(
        {
            "@timestamp": _iso(alert.last),
            "ecs": {"version": ECS_VERSION},
            "message": f"{alert.title}: {alert.reason}",
            "event": {
                "kind": "alert",
                "category": ["intrusion_detection", "network"],
                "type": ["info"],
                "id": alert.id,
                "action": alert.status,
                "reason": alert.reason,
                "severity": int(alert.severity),
                "risk_score_norm": None if alert.score is None else round(100 * alert.score),
                "start": _iso(alert.first),
                "end": _iso(alert.last),
                "duration": round((alert.last - alert.first).total_seconds() * 1e9),
                "module": "botsieve",
                "dataset": "botsieve.alert",
            },
            "rule": {
                "id": str(alert.kind.signature_id),
                "name": alert.title,
                "category": alert.kind.category,
            },
            "observer": {"name": alert.site, "product": "botsieve", "type": "ids"},
            "source": _described(source, alert),
            "destination": _described(target, alert),
            "network": {"transport": flow.transport, "community_id": flow.community_id},
            "labels": {key: str(value) for key, value in _details(alert).items()},
        }
    )


def syslog(alert: Alert) -> str:
    """RFC 5424. The message has no byte-order mark, and so is kept to ASCII."""
    flow = _lead(alert)
    source, target = _ends(flow)
    values = _details(alert) | {
        "signature_id": alert.kind.signature_id,
        "src_ip": source["ip"],
        "dest_ip": target["ip"],
        "dest_port": target["port"],
        "community_id": flow.community_id,
    }
    data = " ".join(f'{key}="{_quoted(value)}"' for key, value in _pruned(values).items())
    message = printable(f"{alert.title}: {alert.reason}").encode("ascii", "backslashreplace")
    host = re.sub(r"[^!-~]", "_", socket.gethostname())[:255] or "-"
    priority = _LOCAL0 * 8 + _SYSLOG_SEVERITY[alert.severity]
    heading = f"<{priority}>1 {_iso(alert.last)} {host} botsieve - {alert.behaviour}"
    return f"{heading} [botsieve@32473 {data}] {message.decode()}"


def text(alert: Alert) -> str:
    when = f"{alert.last:%Y-%m-%d %H:%M:%S}Z" if alert.timed else "(no time)"
    parts = f" [{', '.join(alert.parts)}]" if alert.parts else ""
    heading = f"{when}  {alert.id}  {alert.status:6}  {alert.severity.word:6}"
    return printable(f"{heading}  {alert.caption or alert.site}  {alert.sentence}{parts}")


FORMATS: dict[str, Callable[[Alert], str]] = {
    "eve": eve, "ocsf": ocsf, "ecs": ecs, "syslog": syslog, "text": text,
}  # fmt: skip


def _details(alert: Alert) -> dict[str, Any]:
    """What no schema has a field for."""
    return _pruned(
        {
            "incident_id": alert.id,
            "status": alert.status,
            "site": alert.site,
            "behaviour": alert.behaviour,
            "severity": alert.severity.word,
            "device": alert.name,
            "device_ip": alert.address,
            "device_mac": alert.hardware,
            "device_maker": alert.maker,
            "device_host_name": alert.host_name,
            "attack": alert.attack,
            "disputed": "yes" if alert.disputed else None,
            "parts": ",".join(alert.parts) or None,
            "score": None if alert.score is None else round(alert.score, 3),
            "flows": alert.flows or None,
            "hosts": alert.hosts or None,
            "ports": alert.ports or None,
            **{key: ",".join(values) or None for key, values in _peers(alert).items()},
            "first_seen": _iso(alert.first),
            "last_seen": _iso(alert.last),
            "time_source": "traffic" if alert.timed and alert.device else "run",
        }
    )


def _direction(alert: Alert, flow: SampleFlow) -> int:
    if alert.inbound:
        return _INBOUND
    try:
        ends = [ipaddress.ip_address(ip or "") for ip in (flow.src_ip, flow.dst_ip)]
    except ValueError:
        return _UNKNOWN
    # An alert does not carry the home networks, but its device is in them whatever its address.
    source, target = (
        str(end) == alert.address or any(end in net for net in _LOCAL) for end in ends
    )
    if source:
        return _LATERAL if target else _OUTBOUND
    return _INBOUND if target else _UNKNOWN


def _peers(alert: Alert) -> dict[str, list[str]]:
    listed: dict[str, list[str | None]] = {
        "peers": [peer.address for peer in alert.peers],
        "peer_names": [peer.name for peer in alert.peers],
        "peer_owners": [peer.network for peer in alert.peers],
    }
    return {key: list(dict.fromkeys(filter(None, values))) for key, values in listed.items()}


def _described(end: dict[str, Any], alert: Alert) -> dict[str, Any]:
    """An end of a flow in ECS, with what is known of it as a peer."""
    peer = next((peer for peer in alert.peers if peer.address == end["ip"]), None)
    if peer is None or peer.port == _DNS:  # whose name is one that it was asked for
        return end
    system = {"number": peer.asn, "organization": {"name": peer.owner}}
    return end | {"domain": peer.name, "as": system}


def _lead(alert: Alert) -> SampleFlow:
    return alert.samples[0] if alert.samples else SampleFlow(row=0)


def _ends(flow: SampleFlow, *, whole: bool = False) -> list[dict[str, Any]]:
    """The source and the target. Stores reject a whole event whose `ip` is not an address."""
    ends = [
        {"ip": _ip(ip), "port": port if flow.has_ports else None}
        for ip, port in ((flow.src_ip, flow.src_port), (flow.dst_ip, flow.dst_port))
    ]
    return [end if end["ip"] or not whole else {} for end in ends]


def _ip(text: str | None) -> str | None:
    address = canonical(text or "")
    return None if address is None or is_hardware(address) else address


def _json(event: dict[str, Any]) -> str:
    return json.dumps(_pruned(event), allow_nan=False, separators=(",", ":"))


def _pruned(value: Any) -> Any:
    """Without absent values, since the schemas want a key left out rather than null."""
    if isinstance(value, dict):
        pruned = {key: _pruned(each) for key, each in value.items()}
        return {key: each for key, each in pruned.items() if each not in (None, {}, [])}
    return [_pruned(each) for each in value] if isinstance(value, list) else value


def _quoted(value: object) -> str:
    return re.sub(r'["\\\]]', r"\\\g<0>", printable(str(value)))


def _iso(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _milliseconds(time: datetime) -> int:
    return int(time.timestamp() * 1000)


@cache
def _version() -> str:
    return version("botsieve")

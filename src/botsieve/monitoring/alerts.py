"""What is said about an incident or a notice at one moment. Every output is made from this."""

import hashlib
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal, Self

from communityid import CommunityID, FlowTuple
from communityid.error import FlowTupleError
from pydantic import BaseModel, ConfigDict

from .behaviours import BEHAVIOURS, Behaviour, Severity
from .captions import device_caption, owner_caption, owners_remark

Status = Literal["new", "update", "closed"]
PROTOCOL_NUMBERS = {"icmp": 1, "igmp": 2, "tcp": 6, "udp": 17, "gre": 47, "esp": 50, "sctp": 132}
# Stand-ins for the device of flows that are no one device's.
POOLED, OUTSIDE, NAMELESS = SHARED = ("(many sources)", "(outside)", "(no address)")
_IDS = CommunityID()


class SampleFlow(BaseModel):
    """One flow, as evidence."""

    model_config = ConfigDict(frozen=True)

    start: datetime | None = None
    src_ip: str | None = None
    src_port: int | None = None
    dst_ip: str | None = None
    dst_port: int | None = None
    protocol: str | None = None
    state: str | None = None
    duration: float | None = None
    packets: int | None = None
    ip_bytes: int | None = None
    bytes_sent: int | None = None  # by the device
    row: int  # among all the flows read, from 1

    @property
    def transport(self) -> str | None:
        """The protocol's name, with ICMPv6 told apart."""
        return "ipv6-icmp" if self.protocol == "icmp" and ":" in str(self.src_ip) else self.protocol

    @property
    def has_ports(self) -> bool:
        return self.protocol != "icmp"

    @cached_property  # an incident is written many times, and this is most of the work
    def community_id(self) -> str | None:
        number = (PROTOCOL_NUMBERS | {"ipv6-icmp": 58}).get(self.transport or "")
        if number is None or self.src_ip is None or self.dst_ip is None:
            return None
        ports = (self.src_port, self.dst_port) if number in (1, 6, 17, 58, 132) else ()
        try:
            flow = FlowTuple(number, self.src_ip, self.dst_ip, *ports).in_nbo().in_order()
        except FlowTupleError:
            return None
        # `calc` does the same, but first words the flow for a log that nobody reads.
        return _IDS.render(_IDS.hash(flow))

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json") | {"community_id": self.community_id}


class Peer(BaseModel):
    """The other end of some of an incident's flows."""

    model_config = ConfigDict(frozen=True)

    address: str
    name: str | None = None
    port: int | None  # the service's; None for ICMP and the like
    flows: int
    bytes: int  # both ways
    asn: int | None = None  # of the autonomous system that has its address
    owner: str | None = None  # of that system

    @property
    def network(self) -> str | None:
        return owner_caption(self.asn, self.owner)


class Alert(BaseModel):
    model_config = ConfigDict(frozen=True)

    id: str  # the same whenever this incident is sent
    status: Status = "new"
    site: str
    kind: Behaviour
    severity: Severity
    reason: str
    first: datetime
    last: datetime
    timed: bool = True  # false where the input has no times, and these are the run's
    device_key: str | None = None  # which outlasts its names and addresses
    device: str | None = None
    name: str | None = None  # what to call the device
    address: str | None = None
    hardware: str | None = None
    maker: str | None = None  # to whom its hardware address is registered
    host_name: str | None = None  # what it called itself in DHCP
    inbound: bool = False
    flows: int = 0
    hosts: int = 0
    ports: int = 0
    score: float | None = None  # the highest of its flows'
    strength: float = 0  # how many signs tell against it; it orders incidents of one severity
    attack: str | None = None  # the name that a part gave to most of them
    disputed: bool = False  # whether the federation's sites differ on that name
    parts: tuple[str, ...] = ()  # that raised it
    peers: tuple[Peer, ...] = ()  # the busiest
    samples: tuple[SampleFlow, ...] = ()  # the flows that weighed most

    @property
    def behaviour(self) -> str:
        return self.kind.name

    @property
    def title(self) -> str:
        remark = ", disputed" * self.disputed
        return f"{self.kind.title} ({self.attack}{remark})" if self.attack else self.kind.title

    @property
    def caption(self) -> str | None:
        """Of its device."""
        return self.name and device_caption(self.name, self.host_name, self.maker)

    @property
    def sentence(self) -> str:
        return f"{self.title}: {self.reason}{owners_remark(peer.network for peer in self.peers)}"

    @property
    def is_incident(self) -> bool:
        """Whether flagged flows stand behind it, which they do not behind a notice."""
        return bool(self.parts)

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"kind", "samples"}) | {
            "behaviour": self.behaviour,
            "severity": self.severity.word,
            "signature_id": self.kind.signature_id,
            "title": self.title,
            "category": self.kind.category,
            "technique": self.kind.technique,
            "samples": [sample.to_json() for sample in self.samples],
        }

    @classmethod
    def from_json(cls, plain: dict[str, Any]) -> Self:
        """The reverse of `to_json`, even where the analyser that raised it is gone."""
        severity = Severity[plain["severity"].upper()]
        kind = BEHAVIOURS.get(plain["behaviour"]) or Behaviour(
            name=plain["behaviour"],
            severity=severity,
            **{key: plain[key] for key in ("signature_id", "title", "category", "technique")},
        )
        return cls.model_validate(plain | {"kind": kind, "severity": severity})


def worst_first(alerts: list[Alert]) -> list[Alert]:
    return sorted(alerts, key=lambda a: (-a.severity, -a.strength, -a.flows, a.first, a.id))


def stable_id(*facts: object) -> str:
    """An id made from what happened, so that reading the same flows again gives it again."""
    text = "\0".join(map(str, facts))
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:12]


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)

"""An incident: bounded totals over a group of flagged flows."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from ...detector.part import ANOMALY, DISPUTED, undisputed
from ..alerts import POOLED, Peer, SampleFlow
from ..behaviours import Behaviour, Severity

SAMPLES = 3
PEERS_SHOWN, PEERS_KEPT = 10, 32
EXACT_HOSTS = 4096  # beyond this many, hosts are estimated from the smallest of their hashes
_FEW_ENDS = 8

SUMS = (
    "failed", "on_new_service", "regular", "bulk", "one_way_packets", "bytes_sent", "uploaded",
    "share", "plain", "browsing", "harmless", "of_computer", "punches", "named", "unexplained",
    "asks_time", "to_maker", "fruitless",
)  # fmt: skip
PEAKS = ("score", "minute_flows", "minute_peers", "rate", "period")


@dataclass(slots=True, kw_only=True)
class Totals:
    flows: int = 0
    failed: int = 0
    on_new_service: int = 0
    regular: int = 0  # that came like clockwork
    bulk: int = 0  # that were large or long
    one_way_packets: int = 0  # in flows that sent many, fast, and got next to none back
    bytes_sent: int = 0
    uploaded: int = 0  # the bytes sent in large flows that were answered
    plain: int = 0  # that the model flagged, or another analyser with no behaviour of its own
    browsing: int = 0  # whole exchanges with web servers on the Internet
    harmless: int = 0  # of a kind that healthy devices begin to send unasked
    of_computer: int = 0
    punches: int = 0  # that may open a call through NAT
    unexplained: int = 0  # exchanges of a fixed-function device with a nameless stranger
    asks_time: int = 0  # or a name
    fruitless: int = 0  # that brought nothing back
    to_maker: int = 0  # to a domain that the device knows
    named: int = 0  # whose peer's name is confirmed
    share: float = 0  # the flows' weights, each up to 1
    first: float = 0  # epoch seconds
    last: float = 0
    dated: bool = False  # whether any flow had a time that can be believed
    score: float = 0
    minute_flows: int = 0  # the most of its device on one service, in this incident or not
    minute_peers: int = 0
    rate: float = 0  # the most of its own flows in a minute
    period: float = 0  # the longest, in seconds

    def add(self, batch: dict[str, Any]) -> None:
        first, last = batch["first"], batch["last"]
        if first <= last:
            self.first = min(self.first, first) if self.dated else first
            self.last = max(self.last, last) if self.dated else last
            self.dated = True
        elif not self.flows:
            self.first, self.last = batch["wild_first"], batch["wild_last"]
        self.flows += batch["flows"]
        for name in filter(batch.get, SUMS):  # most are 0
            setattr(self, name, getattr(self, name) + batch[name])
        for name in PEAKS:
            if batch[name] > getattr(self, name):
                setattr(self, name, batch[name])

    def remove(self, batch: dict[str, Any]) -> None:
        for name in ("flows", *SUMS):
            setattr(self, name, max(getattr(self, name) - batch[name], 0))


@dataclass(slots=True)
class PeerCount:
    address: str
    port: int | None
    flows: int
    bytes: int
    row: int  # of its first flow, which settles ties
    name: str | None = None
    trusted_name: str | None = None  # that allow rules may match
    key: int | None = None  # of the contact
    local: bool = True  # whether its address is, or may be, on the site


@dataclass(slots=True)
class Sign:
    """One analyser's worst verdict on an incident, if it has a behaviour such as `beacon`."""

    behaviour: Behaviour
    severity: Severity
    strength: float  # its weight, which orders incidents of one severity
    reason: str | None


@dataclass(slots=True, kw_only=True)
class Facts:
    """All of an incident but its sets of hosts and ports. New fields take defaults."""

    id: str
    group: int
    analyser: str
    signs: dict[str, Sign] = field(default_factory=dict)  # by analyser
    device: str
    address: str | None
    hardware: str | None
    alias: str | None
    nat: bool
    moved: bool = False  # whether its flows had more than one address
    service: int  # of its first flow
    timed: bool
    of_lookups: bool = False  # whether its flows stand for DNS lookups
    totals: Totals = field(default_factory=Totals)
    samples: list[SampleFlow] = field(default_factory=list)  # the weightiest flows
    weights: list[float] = field(default_factory=list)  # theirs
    peers: list[PeerCount] = field(default_factory=list)  # the busiest first
    departed: list[tuple[str, int | None]] = field(
        default_factory=list
    )  # for incidents of their own
    labels: Counter[str] = field(default_factory=Counter)
    parts: Counter[str] = field(default_factory=Counter)
    allowed: int = -1  # the behaviours that the allow-list allows to all of its flows, as bits
    told: tuple[str, int, int] | None = None  # the behaviour, severity and flows last sent
    told_bytes: int = 0


FACTS = TypeAdapter(Facts)


@dataclass(eq=False, slots=True)
class Incident:
    facts: Facts
    targets: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint32))  # hashes, sorted
    ports: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint16))  # sorted
    _latest_ends: bytes | None = None

    @classmethod
    def from_row(cls, facts: str, targets: bytes, ports: bytes) -> "Incident":
        """As the store holds it."""
        sets = np.frombuffer(targets, "<u4").astype(np.uint32), np.frombuffer(ports, "<u2")
        return cls(FACTS.validate_json(facts), *sets)

    @property
    def host_count(self) -> int:
        if len(self.targets) <= EXACT_HOSTS:
            return len(self.targets)
        estimate = EXACT_HOSTS * 2**32 / (int(self.targets[-1]) + 1)
        return min(max(int(round(estimate, -2)), EXACT_HOSTS + 1), self.facts.totals.flows)

    @property
    def port_count(self) -> int:
        return len(self.ports)

    @property
    def peers(self) -> tuple[Peer, ...]:
        return tuple(
            Peer(
                address=each.address,
                name=each.name,
                port=each.port,
                flows=each.flows,
                bytes=each.bytes,
            )
            for each in self.facts.peers[:PEERS_SHOWN]
        )

    @property
    def names(self) -> Counter[str]:
        """How many of its flows bear each name, disputed or not."""
        names: Counter[str] = Counter()
        for label, count in self.facts.labels.items():
            names[undisputed(label)] += count
        return names

    @property
    def disputed(self) -> bool:
        """Whether sites differ on the name of half of the flows that bear its `attack`."""
        attack, labels = self.attack, self.facts.labels
        return attack is not None and labels[attack + DISPUTED] >= labels[attack]

    @property
    def attack(self) -> str | None:
        """The commonest name among its flows, if the parts named at least half of them."""
        named = {label: n for label, n in sorted(self.names.items()) if label != ANOMALY}
        if not named or 2 * sum(named.values()) < self.facts.totals.flows:
            return None
        return max(named, key=named.__getitem__)

    def add_sender(
        self, device: str, address: str | None, hardware: str | None, devices: bool, addresses: bool
    ) -> None:
        """Note the latest flow's sender, and whether the batch had other devices or addresses."""
        facts = self.facts
        if devices or device != facts.device:
            facts.device, facts.address, facts.hardware, facts.alias = POOLED, None, None, None
        elif facts.address is not None:
            facts.moved |= addresses or address != facts.address
            facts.address, facts.hardware = address, hardware or facts.hardware

    def add_ends(self, targets: np.ndarray, ports: np.ndarray) -> None:
        """`ports` has -1 for a flow without one."""
        ends = targets.tobytes() + ports.tobytes() if len(targets) <= _FEW_ENDS else None
        # Most incidents return to the same host and port in every batch.
        if ends is None or ends != self._latest_ends:
            if len(self.targets) > EXACT_HOSTS:
                targets = targets[targets < self.targets[-1]]
            self.targets = _union(self.targets, targets)[: EXACT_HOSTS + 1].copy()
            self.ports = _union(self.ports, ports[ports >= 0].astype(np.uint16))
        self._latest_ends = ends

    def add_peers(self, more: list[PeerCount]) -> None:
        """Counts are exact up to PEERS_KEPT peers. Past that, early flows may be missing."""
        held = {(each.address, each.port, each.name): each for each in self.facts.peers}
        for peer in more:
            if (known := held.setdefault((peer.address, peer.port, peer.name), peer)) is not peer:
                known.flows, known.bytes = known.flows + peer.flows, known.bytes + peer.bytes
        busiest = sorted(held.values(), key=lambda each: (-each.bytes, -each.flows, each.row))
        self.facts.peers = busiest[:PEERS_KEPT]

    def add_sign(self, analyser: str, sign: Sign) -> None:
        """Of two that are as bad the later is kept, since its reason has the later figures."""
        held = self.facts.signs.setdefault(analyser, sign)
        if (sign.severity, sign.strength) >= (held.severity, held.strength):
            sign.reason = sign.reason or held.reason
            self.facts.signs[analyser] = sign

    def add_samples(self, flows: list[dict[str, Any]]) -> None:
        """Keep those that weigh most, and among equals the earliest. `flows` are in that order."""
        facts = self.facts
        held = [*zip(facts.weights, facts.samples, strict=True)]
        held += ((flow["weight"], SampleFlow(**flow)) for flow in flows)
        held = sorted(held, key=lambda each: (-each[0], each[1].row))[:SAMPLES]
        facts.weights, facts.samples = [each[0] for each in held], [each[1] for each in held]

    def give_up(
        self, contact: tuple[Any, int | None], totals: dict[str, Any], rows: set[int]
    ) -> None:
        """Part with the flows to a peer and port, which have become an incident of their own."""
        facts = self.facts
        facts.totals.remove(totals)
        facts.peers = [each for each in facts.peers if (each.address, each.port) != contact]
        if contact[0] is not None:
            facts.departed = [*facts.departed[1 - PEERS_KEPT :], contact]
        if staying := [n for n, sample in enumerate(facts.samples) if sample.row not in rows]:
            facts.samples = [facts.samples[n] for n in staying]
            facts.weights = [facts.weights[n] for n in staying]


def _union(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    merged = np.sort(np.concatenate([one, other]))
    return merged[np.append(True, merged[1:] != merged[:-1])[: len(merged)]]

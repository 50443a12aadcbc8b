"""A block list, and its text for each program that enforces one."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from ipaddress import ip_address
from typing import Any, Literal

from ...errors import require, require_choice
from ...features.context.domains import HOST_NAME
from ..clock import DAY

Kind = Literal["ipv4", "ipv6", "domain"]
# A zone adds its own name to each, and one name that is too long spoils the whole zone.
LONGEST_DOMAIN = 200
_LONGEST_LABEL = 63
MALFORMED = "it is no well-formed address or domain, and is never listed"
EXCLUDED = "--exclude names it"


def kind_of(peer: str) -> Kind | None:
    """None unless every format can hold the text as it is, and would read it as that one peer."""
    if re.fullmatch(r"[0-9a-f.:]+", peer):
        try:
            return "ipv4" if ip_address(peer).version == 4 else "ipv6"
        except ValueError:
            pass
    if len(peer) > LONGEST_DOMAIN or not re.fullmatch(HOST_NAME, peer):
        return None
    labels = peer.split(".")
    # In a policy zone, an ending such as rpz-client-ip makes a rule of quite another kind.
    is_plain = max(map(len, labels)) <= _LONGEST_LABEL and not labels[-1].startswith("rpz-")
    return "domain" if is_plain else None


@dataclass(frozen=True)
class Blocked:
    """It can hold no text that a rule or a zone file would take for more than a name."""

    peer: str  # an address, or a domain with every name below it
    expires: datetime
    incident: str  # the one that keeps it listed longest

    def __post_init__(self) -> None:
        require(self.kind is not None, "A peer", "an address or a domain", self.peer[:80])
        is_id = bool(re.fullmatch("[0-9a-f]{1,64}", self.incident))
        require(is_id, "An incident", "an id", self.incident[:80])

    @property
    def kind(self) -> Kind | None:
        return kind_of(self.peer)


@dataclass(frozen=True)
class HeldBack:
    peer: str  # as the traffic spelt it
    incident: str
    reason: str

    @property
    def can_be_included(self) -> bool:
        return self.reason not in (MALFORMED, EXCLUDED)


@dataclass(frozen=True)
class BlockList:
    made: datetime
    blocked: list[Blocked]
    held_back: list[HeldBack]
    expired: list[str]  # confirmed incidents whose time has run out

    def held_by(self, format: str) -> list[Blocked]:
        """A firewall holds only the addresses, and a resolver only the domains."""
        require_choice("--format", format, _FORMATS)
        return [each for each in self.blocked if each.kind in _FORMATS[format][1]]

    def text(self, format: str) -> str:
        """`nftables`, `rpz`, `dnsmasq` or `list`."""
        held = self.held_by(format)
        return "".join(f"{line}\n" for line in _FORMATS[format][0](held, self.made))

    def to_json(self) -> dict[str, Any]:
        return {
            "blocked": [
                vars(each) | {"kind": each.kind, "expires": _iso(each.expires)}
                for each in self.blocked
            ],
            "held_back": [vars(each) for each in self.held_back],
            "expired": self.expired,
        }


def _nftables(blocked: list[Blocked], made: datetime) -> Iterator[str]:
    yield f"# Made by botsieve at {_iso(made)}. Load it with nft -f."
    yield "# In one transaction it replaces its own table, and it touches no other."
    yield from ("add table inet botsieve", "delete table inet botsieve", "table inet botsieve {")
    for kind in "ipv4", "ipv6":
        yield from (f"\tset {kind} {{", f"\t\ttype {kind}_addr", "\t\tflags timeout")
        if of_kind := [each for each in blocked if each.kind == kind]:
            yield "\t\telements = {"
            for each in of_kind:
                # Never 0, which would mean for ever.
                days, seconds = divmod(
                    max(math.ceil((each.expires - made).total_seconds()), 1), DAY
                )
                timeout = f"timeout {days:.0f}d{seconds:.0f}s"
                yield f'\t\t\t{each.peer} {timeout} comment "incident {each.incident}",'
            yield "\t\t}"
        yield "\t}"
    for hook, ends in ("input", "s"), ("forward", "sd"), ("output", "d"):
        yield from (
            f"\tchain {hook} {{",
            f"\t\ttype filter hook {hook} priority -10; policy accept;",
        )
        for end in ends:
            yield f"\t\tip {end}addr @ipv4 counter drop"
            yield f"\t\tip6 {end}addr @ipv6 counter drop"
        yield "\t}"
    yield "}"


def _rpz(blocked: list[Blocked], made: datetime) -> Iterator[str]:
    yield f"; Made by botsieve at {_iso(made)}. Make it anew each day, as a zone expires no names."
    yield "$TTL 60"
    yield f"@ SOA localhost. root.localhost. {int(made.timestamp())} 3600 600 604800 60"
    yield "@ NS localhost."
    for each in blocked:
        yield f"{each.peer} CNAME . ; {_remark(each)}"
        yield f"*.{each.peer} CNAME ."


def _dnsmasq(blocked: list[Blocked], made: datetime) -> Iterator[str]:
    yield f"# Made by botsieve at {_iso(made)}. Make it anew each day, as dnsmasq expires no names."
    for each in blocked:
        yield from (f"# {_remark(each)}", f"address=/{each.peer}/")


def _list(blocked: list[Blocked], made: datetime) -> Iterator[str]:
    return (each.peer for each in blocked)


def _remark(blocked: Blocked) -> str:
    return f"incident {blocked.incident}, until {_iso(blocked.expires)}"


def _iso(time: datetime) -> str:
    return f"{time:%Y-%m-%dT%H:%M:%SZ}"


_FORMATS: dict[str, tuple[Callable[[list[Blocked], datetime], Iterator[str]], set[Kind]]] = {
    "nftables": (_nftables, {"ipv4", "ipv6"}),
    "rpz": (_rpz, {"domain"}),
    "dnsmasq": (_dnsmasq, {"domain"}),
    "list": (_list, {"ipv4", "ipv6", "domain"}),
}

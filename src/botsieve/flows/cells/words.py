"""Addresses, protocols, services and states, each in one spelling."""

import re
import socket

import polars as pl

from ..record import STATES
from .base import PADDING, CellKind, Context, as_text, word

_IPV4 = r"^(?:(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])\.){3}(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])$"  # noqa: E501
_GROUPS = "[1-9a-f][0-9a-f]{0,3}(?:(?::0)?:[1-9a-f][0-9a-f]{0,3})*"  # no two zeros in a row
_PROTOCOLS = {
    "0": "other", "1": "icmp", "2": "igmp", "6": "tcp", "17": "udp", "41": "ipv6", "47": "gre",
    "50": "esp", "51": "ah", "58": "icmp", "89": "ospf", "103": "pim", "112": "vrrp",
    "132": "sctp", "unknown_transport": "other", "icmp6": "icmp", "icmpv6": "icmp",
    "ipv6-icmp": "icmp", "rtp": "udp", "rtcp": "udp", "udt": "udp",
}  # fmt: skip
_SERVICES = {
    "tls": "ssl", "failed": "none", "unknown": "none", "krb5": "krb", "kerberos": "krb",
    "dcerpc": "dce_rpc", "ftp_control": "ftp", "ftp_data": "ftp-data", "smbv1": "smb",
    "smbv23": "smb", "http2": "http", "mdns": "dns", "llmnr": "dns", "netbios": "dns",
}  # fmt: skip


def read_addresses(raw: pl.Series, _: Context) -> pl.Series:
    text = as_text(raw)
    # A gateway's traffic has few addresses, unless it is being scanned or is scanning.
    few = text.gather_every(max(len(text) // 256, 1)).n_unique() < 128
    values = text.unique() if few else text
    if len(values) > 1000:  # for fewer, compiling the pattern costs more than it saves
        values = values.filter(~values.str.contains(_IPV4))
    if len(values) > 1000:
        values = values.filter(~_is_short_ipv6(values))
    odd = values.unique().drop_nulls().to_list()
    spelled = {value: address for value in odd if (address := _address(value)) != value}
    return text.replace(spelled) if spelled else text


def _is_short_ipv6(text: pl.Series) -> pl.Series:
    """True of most addresses that `_address` would leave as they are, and of no other."""
    colons, has_gap = (
        text.str.count_matches(":", literal=True),
        text.str.contains("::", literal=True),
    )
    fits = (has_gap & (colons < 7)) | (~has_gap & (colons == 7))
    return fits & text.str.contains(f"^{_GROUPS}(?:::{_GROUPS})?$")


def _address(text: str) -> str | None:
    """The usual short spelling, so that one host is one string."""
    family = socket.AF_INET6 if ":" in text else socket.AF_INET
    try:
        return socket.inet_ntop(family, socket.inet_pton(family, text.strip(PADDING + "[]")))
    except (OSError, ValueError):
        return None


def protocol_name(text: str) -> str | None:
    mangled = re.fullmatch(r"-?[\d.]*(\.\d+|\de[-+]?\d+)|-\d+", text)  # a number, but no protocol's
    if mangled or not re.fullmatch(r"[\w/+.\- ]{1,32}", text):
        return None
    return _PROTOCOLS.get(text.lstrip("0") or "0", text)


def service_name(text: str) -> str:
    """Zeek's names, in one order. It marks with a minus a service that it took back."""
    names = {name.strip("[]\"' ") for name in re.split("[,;]", text)}
    kept = {_SERVICES.get(name, name) for name in names if name and not name.startswith("-")}
    return ",".join(sorted(kept)) or "none"


def _mac(text: str) -> str | None:
    parts = re.split("[:-]", text)
    whole = len(parts) == 6 and all(re.fullmatch("[0-9a-f]{1,2}", part) for part in parts)
    address = ":".join(part.zfill(2) for part in parts)
    return address if whole and address != "00:00:00:00:00:00" else None


ADDRESS = CellKind("an IP address", pl.String(), read_addresses)
MAC = word("a MAC address", _mac)
PROTOCOL = word("a protocol's name or number", protocol_name)
SERVICE = word("a service", service_name)
STATE = word(
    f"one of {' '.join(STATES)}", lambda text: text.upper() if text.upper() in STATES else None
)
WORD = word("a word", lambda text: text)


_TRUTHS = dict.fromkeys(("t", "true", "1"), True) | dict.fromkeys(("f", "false", "0"), False)
TRUTH = word("T or F", _TRUTHS.get, pl.Boolean())


def _vlan(text: str) -> int | None:
    """EVE lists a frame's tags, of which the last is the device's own. 0 is no VLAN."""
    found = re.fullmatch(r"(?:\[(?:\s*\d+\s*,)*\s*)?(\d{1,4})\s*\]?", text)
    return int(found[1]) if found and 0 < int(found[1]) < 4095 else None


VLAN = word("a VLAN id", _vlan, pl.Int32())

"""From the text of a threat list's entries to numbers. No text is kept."""

from ipaddress import IPv4Network
from typing import NamedTuple

import numpy as np
import polars as pl

from ...features.context.domains import HOST_NAME, as_in_dns
from ...features.context.windows import stable_keys
from ...flows.addresses import as_numbers, folded, is_public

IPV4 = r"[0-9]{1,3}(?:\.[0-9]{1,3}){3}"
FOREIGN = r"[0-9a-f]{32,128}|[^\s/@]+@[^\s/@]+"  # hashes and mail addresses, which no flow shows
# One address or name. A `port` of 0 is any, and `page` says that only a URL on it is listed.
HOST = np.dtype([("key", "u8"), ("line", "u4"), ("port", "u2"), ("page", "?")])
# The first and last address of a range, as numbers or as bytes that sort as the numbers would.
RANGE_4 = np.dtype([("first", "u4"), ("last", "u4"), ("line", "u4")])
RANGE_6 = np.dtype([("first", "S16"), ("last", "S16"), ("line", "u4")])

_TEXT = pl.col("text")
_WIDEST_4, _WIDEST_6 = 2**24, 2**48  # a /8, and in high words a /16; no threat is wider
_ALL = np.uint64(2**64 - 1)
_MASKS = {str(IPv4Network((0, bits)).netmask): str(bits) for bits in range(33)}
_DEFANGED = {
    "[.]": ".", "(.)": ".", "{.}": ".", "[dot]": ".", "(dot)": ".", "[:]": ":", "[://]": "://",
    "[/]": "/", "\\.": ".",
}  # fmt: skip
# What the top of a hosts file says of the machine itself.
_OWN_NAMES = r"localhost[46]?|local|broadcasthost|ip6-[a-z]+"


class Entries(NamedTuple):
    hosts: np.ndarray  # of HOST
    ranges_4: np.ndarray
    ranges_6: np.ndarray


def refanged(text: pl.Expr) -> pl.Expr:
    return text.str.replace_many(_DEFANGED)


def parse(entries: pl.DataFrame) -> tuple[Entries, pl.DataFrame]:
    """Of rows with a `line` and a `text`, those on the Internet, and those that are unreadable."""
    entries = entries.with_columns(port=pl.lit(0, pl.UInt16), page=False, written=_TEXT)
    names, rest = _split(entries, f"^{HOST_NAME}$")
    addresses, rest = _split(rest, f"^{IPV4}$")
    # Zeek writes an IPv6 network in brackets, which would pass for a URL.
    rest = rest.with_columns(_TEXT.str.replace(r"^\[([0-9a-f:.]+)\](/[0-9]+)$", "$1$2"))
    ranges, rest = _split(rest, rf"^(?:{IPV4}|[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*)[/-][0-9a-f.:]+$")
    if len(rest):
        rest = _hosts_of(rest.filter(~_TEXT.str.contains(f"^(?:{FOREIGN}|{_OWN_NAMES})$")))
        more_names, rest = _split(rest, f"^{HOST_NAME}$")
        names, addresses = pl.concat([names, more_names]), pl.concat([addresses, rest])
    names = names.filter(~names["text"].str.contains(r"\.localdomain[46]?$"))
    numbers = as_numbers(addresses["text"])
    public = is_public(numbers)
    hosts = [
        _as_hosts(names, stable_keys(names["text"])),
        _as_hosts(addresses.filter(public), folded(numbers[public])),
    ]
    ranges_4, ranges_6, unsound = _as_ranges(ranges)
    unread = pl.concat([addresses.filter(numbers[:, 0] == _ALL), ranges.filter(unsound)])
    return Entries(np.concatenate(hosts), ranges_4, ranges_6), unread["line", "written"]


def as_bytes(numbers: np.ndarray) -> np.ndarray:
    """Each of `as_numbers` as RANGE_6 holds it."""
    return numbers.astype(">u8").view("S16").ravel()


def _split(entries: pl.DataFrame, pattern: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    fits = entries["text"].str.contains(pattern)
    return entries.filter(fits), entries.filter(~fits)


def _hosts_of(entries: pl.DataFrame) -> pl.DataFrame:
    """The host in each URL, `host:port` or wildcard."""
    entries = entries.with_columns(_TEXT.str.replace(r"^[a-z]*://(?:[^/@]*@)?|^\*?\.", ""))
    entries = entries.with_columns(
        _TEXT.str.replace(r"[/?#].*", ""), page=_TEXT.str.contains(r"^[^#]*[/?].")
    )
    has_port = _TEXT.str.contains(r"^(?:[^:]+|\[.*\]):[0-9]+$")
    port = _TEXT.str.split(":").list.last().cast(pl.UInt16, strict=False)
    host = pl.when(has_port).then(_TEXT.str.strip_chars_end("0123456789").str.head(-1))
    entries = entries.with_columns(
        text=host.otherwise(_TEXT).str.strip_chars("[]."),
        port=pl.when(has_port).then(port).fill_null(0),
    )
    foreign, entries = _split(entries, r"[^\x00-\x7f]")
    spelt = pl.Series([as_in_dns(name) for name in foreign["text"]], dtype=pl.String)
    return pl.concat([entries, foreign.with_columns(text=spelt)])


def _as_hosts(entries: pl.DataFrame, keys: np.ndarray) -> np.ndarray:
    hosts = np.empty(len(keys), HOST)
    hosts["key"] = keys
    for name in ("line", "port", "page"):
        hosts[name] = entries[name].to_numpy()
    return hosts


def _as_ranges(entries: pl.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Those of IPv4 and of IPv6, and which of the entries are neither."""
    if entries.is_empty():
        return np.empty(0, RANGE_4), np.empty(0, RANGE_6), np.empty(0, bool)
    parts = entries["text"].str.replace("/", "-", literal=True).str.split_exact("-", 1)
    left, right = parts.struct.unnest()
    first, last = as_numbers(left), as_numbers(right.set(~right.str.contains("[.:]"), "0.0.0.0"))
    is_4 = (first[:, 0] == 0) & (first[:, 1] >> 32 == 0xFFFF)
    is_network = entries["text"].str.contains("/", literal=True).to_numpy()
    length = right.replace(_MASKS).cast(pl.UInt8, strict=False).fill_null(255).to_numpy()
    length = length.astype(np.int64) + 96 * is_4
    free = _ALL >> np.column_stack([length, length - 64]).clip(0, 64).astype(np.uint64)
    last[is_network] = (first | free)[is_network]
    first[is_network] = (first & ~free)[is_network]
    ends = as_bytes(first), as_bytes(last)
    unsound = (last[:, 0] == _ALL) & ~is_network | (ends[0] > ends[1])
    unsound |= (as_numbers(left)[:, 0] == _ALL) | is_network & (length > 128)
    width = last - first
    kept = ~unsound & (is_public(first) | is_public(last))
    kept &= np.where(is_4, (width[:, 0] == 0) & (width[:, 1] < _WIDEST_4), width[:, 0] < _WIDEST_6)
    lines = entries["line"].to_numpy()
    return (
        _records(RANGE_4, kept & is_4, first[:, 1], last[:, 1], lines),
        _records(RANGE_6, kept & ~is_4, *ends, lines),
        unsound,
    )


def _records(kind: np.dtype, chosen: np.ndarray, *columns: np.ndarray) -> np.ndarray:
    records = np.empty(int(chosen.sum()), kind)
    for name, column in zip(kind.names or (), columns, strict=True):
        records[name] = column[chosen]
    return records

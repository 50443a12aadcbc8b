"""What the user's threat lists say of a peer, and how much that counts."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from ...features.context.domains import domain_of, is_shared
from ...features.context.windows import stable_keys
from ...flows.addresses import as_numbers, folded, is_public
from ..behaviours import Severity
from .entries import as_bytes
from .indicators import Indicators

# Anyone can put a file on these, and the public suffix list does not say so.
_OPEN_TO_ALL = {
    "1drv.ms", "archive.org", "bit.ly", "bitbucket.org", "box.com", "discord.com", "discordapp.com",
    "discordapp.net", "dropbox.com", "dropboxusercontent.com", "facebook.com", "github.com",
    "githubusercontent.com", "gitlab.com", "google.com", "googleapis.com", "googleusercontent.com",
    "imgur.com", "live.com", "mediafire.com", "mega.nz", "microsoft.com", "pastebin.com",
    "sourceforge.net", "steamcommunity.com", "t.co", "t.me", "telegram.org", "tinyurl.com",
    "twitter.com", "x.com", "youtube.com",
}  # fmt: skip


class Match(NamedTuple):
    severity: Severity
    exact: bool  # whether the entry is of this one peer, and not of a network around it
    reason: str


class Listing(NamedTuple):
    """Where a list has an address or a name."""

    indicators: Indicators
    entry: str
    hosts: np.ndarray | None  # from `Indicators.entries`; None for a range
    line: int = 0  # a range's


def listed_addresses(
    lists: Sequence[Indicators], keys: np.ndarray, peers: pl.Series
) -> dict[str, list[Listing]]:
    """Of the `peers`, whose `keys` are their folded numbers, those that are listed."""
    distinct = np.sort(keys)
    distinct = distinct[np.diff(distinct, prepend=~distinct[:1]) != 0]
    is_4 = distinct >> 32 == 0xFFFF
    wanted = ~is_4 & any(len(each.ranges_6) for each in lists)
    for each in lists:
        wanted |= each.holds(distinct)
        if len(each.ranges_4):
            wanted |= is_4 & (each.ranges_4.find(distinct.astype(np.uint32)) >= 0)
    if not wanted.any():
        return {}
    addresses = peers.filter(np.isin(keys, distinct[wanted])).unique()
    public = is_public(numbers := as_numbers(addresses))
    addresses, numbers = addresses.filter(public), numbers[public]
    keys, is_4, found = folded(numbers), numbers[:, 0] == 0, dict[str, list[Listing]]()
    for each in lists:
        for at in np.flatnonzero(each.holds(keys)).tolist():
            listing = Listing(each, addresses[at], each.entries(keys[at]))
            found.setdefault(addresses[at], []).append(listing)
        for ranges, places in (
            (each.ranges_4, np.where(is_4, each.ranges_4.find(keys.astype(np.uint32)), -1)),
            (each.ranges_6, np.where(is_4, -1, each.ranges_6.find(as_bytes(numbers)))),
        ):
            inside = places >= 0
            entries = {place: ranges.entry(place) for place in set(places[inside].tolist())}
            for address, place in zip(
                addresses.filter(inside), places[inside].tolist(), strict=True
            ):
                entry, line = entries[place]
                found.setdefault(address, []).append(Listing(each, entry, None, line))
    return found


def listed_names(lists: Sequence[Indicators], names: pl.Series) -> dict[str, list[Listing]]:
    """Those that are listed, or lie below a listed domain."""
    found: dict[str, list[Listing]] = {}
    if (table := with_domains(names)).is_empty():
        return found
    keys = stable_keys(table["domain"])
    for each in lists:
        for at in np.flatnonzero(each.holds(keys)).tolist():
            name, domain = table.row(at)
            found.setdefault(name, []).append(Listing(each, domain, each.entries(keys[at])))
    return found


def with_domains(names: pl.Series) -> pl.DataFrame:
    """A row for each distinct `name` and each `domain` that it ends in, but for the top one."""
    names = names.drop_nulls().unique()
    tables = [pl.DataFrame({"name": names, "domain": names})]
    while True:
        name, domain = tables[-1]
        parent = domain.str.splitn(".", 2).struct.field("field_1")
        if not (deeper := parent.str.contains(".", literal=True)).any():
            return pl.concat(tables)
        tables.append(pl.DataFrame({"name": name.filter(deeper), "domain": parent.filter(deeper)}))


def address_matches(address: str, port: int | None, listings: list[Listing]) -> Iterator[Match]:
    for each in listings:
        if each.hosts is None:
            where = _where(each, each.line)
            yield Match(Severity.HIGH, False, f"{address} is in {each.entry}, which is {where}")
        elif len(same := each.hosts[np.isin(each.hosts["port"], (0, port or 0))]):
            yield Match(Severity.HIGH, True, f"{address} is {_where(each, same['line'].min())}")
        else:
            other = each.hosts[each.hosts["line"].argmin()]
            why = f"{address} is {_where(each, other['line'])}, though with port {other['port']}"
            yield Match(Severity.MEDIUM, True, why)


def name_matches(name: str, familiar: bool, listings: list[Listing]) -> Iterator[Match]:
    """`familiar` says that the device's clean traffic had this peer."""
    for each in listings:
        assert each.hosts is not None
        if len(whole := each.hosts[~each.hosts["page"]]):
            where = _where(each, whole["line"].min())
            if name == each.entry:
                yield Match(Severity.HIGH, True, f"{name} is {where}")
            elif is_shared(each.entry):
                why = f"{name} is under {each.entry}, which is {where} but has many owners"
                yield Match(Severity.LOW, False, why)
            else:
                yield Match(Severity.HIGH, True, f"{name} is under {each.entry}, which is {where}")
        elif name == each.entry:
            # The rest of the host may be harmless, and no flow shows which page was fetched.
            why = f"a URL on {name} is {_where(each, each.hosts['line'].min())}"
            if is_shared(name) or domain_of(name) in _OPEN_TO_ALL:
                yield Match(Severity.LOW, False, f"{why}, but many people share that host")
            else:
                yield Match(Severity.LOW if familiar else Severity.MEDIUM, not familiar, why)


def _where(listing: Listing, line: int) -> str:
    return f"on the threat list {listing.indicators.name} (line {line})"

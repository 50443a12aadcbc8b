"""Gives each flow the name of its peer, from what its device looked up or sent.

A name is *confirmed* if a DNS answer led from it to the flow's address, or a proxy was asked for
it. Any other is a mere *claim*: a TLS or HTTP name, which the sender chooses freely, or a lookup
just before the flow whose answer the sensor missed.
"""

import numpy as np
import polars as pl

from ...flows.addresses import as_numbers, folded
from ...flows.names.record import HOST, HTTP, LOOKUP, PROXIED, TLS
from ...storage.archive import Stored
from .domains import parties_of
from .name_table import NameTable
from .windows import stable_keys

PEER_NAMES = pl.Schema(
    {
        "peer_name": pl.String(),  # to show: the confirmed name, or else the claim
        "party": pl.String(),  # who stands behind the confirmed name, for a peer off the site
        "claim": pl.String(),  # a claimed name, unless it is that party's
        "proxied": pl.Boolean(),
        "resolves": pl.Boolean(),  # whether the sensor sees the answers to this sender's lookups
    }
)
MAX_HOST_NAMES = 40_000

_MIX = np.uint64(0x9E3779B97F4A7C15)
_SKEW = 2.0  # seconds by which a lookup may be logged after the flow that it led to
_ROUNDING = 0.05  # seconds by which two logs' times for one moment may differ
_HELLO = 60.0  # seconds into a connection within which its name is sent
_REUSE = 3600.0  # idle seconds after which the same ports are taken for another connection's
_PROMPT = 2  # seconds of a bucket; a flow follows a lookup in its own bucket or the one before
_MOST_ANSWERS = 32
_DNS = 53
_TABLES = ("answers", "claims", "shared")
# What a key is of, so that one table can hold several kinds.
_OWN, _ANYONE, _ANSWERED, _SENT, _ASKED_OF_PROXY, _UNANSWERED = range(1, 7)


class Names:
    """Give it names before the flows that follow from them. Its size is fixed."""

    def __init__(self) -> None:
        # Apart, since there is a claim for each connection, and they would displace the answers.
        self._answers, self._claims = NameTable(), NameTable()
        # Each single answer, for an address that goes by several names in turn.
        self._shared = NameTable()
        self._hosts: dict[str, str] = {}

    def add(self, names: pl.DataFrame | None) -> None:
        if names is None or names.is_empty():
            return
        kind = pl.col("kind")
        names = names.with_columns(
            client=address_keys(names["src_ip"]), time=pl.col("start").dt.epoch("us") / 1e6
        )
        lookups, has_answers = names.filter(kind == LOOKUP), pl.col("answers").list.len() > 0
        self._add_answers(lookups.filter(has_answers))
        open_ended = pl.col("response_code").fill_null(0) == 0
        asked = lookups.filter(~has_answers.fill_null(False), open_ended)
        _put(self._claims, asked, _UNANSWERED, asked["client"], asked["time"] // _PROMPT)
        # A server's address in place of its name says nothing new.
        is_name = pl.col("name").ne_missing(pl.col("dst_ip"))
        for kinds, purpose in ([TLS, HTTP], _SENT), ([PROXIED], _ASKED_OF_PROXY):
            sent = names.filter(kind.is_in(kinds), is_name)
            ends = sent["client"], sent["src_port"].fill_null(0), address_keys(sent["dst_ip"])
            _put(self._claims, sent, purpose, *ends)
        hosts = names.filter(kind == HOST).select(pl.coalesce("src_mac", "src_ip"), "name")
        addresses = names.filter(kind == HOST)["src_ip", "name"]
        for address, name in [*hosts.drop_nulls().rows(), *addresses.drop_nulls().rows()]:
            if address in self._hosts or len(self._hosts) < MAX_HOST_NAMES:
                self._hosts[address] = name

    def host_name(self, address: str | None, hardware: str | None) -> str | None:
        """What a device called itself in DHCP."""
        return self._hosts.get(hardware or address or "")

    def of(self, flows: pl.DataFrame, seen: pl.DataFrame) -> pl.DataFrame:
        """PEER_NAMES, with a row a flow. `seen` is from an Observer."""
        if not (self._answers or self._claims):
            return unnamed(flows.height)
        client, target = address_keys(flows["src_ip"]), address_keys(flows["dst_ip"])
        start = np.nan_to_num(flows["start"].dt.epoch("us").to_numpy() / 1e6, nan=1e12)
        outbound, local = ~seen["inbound"].to_numpy(), seen["local_peer"].to_numpy()
        answers, claims = self._answers, self._claims

        ends = client, flows["src_port"].fill_null(0), target
        hello = start + np.fmin(flows["duration"].to_numpy(), _HELLO) + _SKEW
        asked = claims.find(_key(_ASKED_OF_PROXY, *ends), hello)
        sent = claims.find(_key(_SENT, *ends), hello)
        for slots in (asked, sent):
            claims.renew(slots, start, start + np.fmax(flows["duration"].to_numpy(), 0), _REUSE)
        by, preferred = start + _SKEW, claims.hashes(sent)
        found = answers.find(_key(_OWN, client, target), by, preferred)
        # A device may look up over IPv4 and connect over IPv6, or the sensor see only a resolver.
        if len(rest := np.flatnonzero(found < 0)):
            found[rest] = answers.find(_key(_ANYONE, target[rest]), by[rest], preferred[rest])
        just_asked = np.full(flows.height, -1, np.int32)
        for back in (0, 1) if self._shared else ():
            at = np.flatnonzero(
                (just_asked < 0) & (found >= 0) & (answers.hashes(found) != preferred)
            )
            bucket = (start[at] + _ROUNDING) // _PROMPT - back
            key = _key(_OWN, client[at], target[at], bucket)
            just_asked[at] = self._shared.find(key, start[at] + _ROUNDING)
        resolves = answers.find(_key(_ANSWERED, client), by) >= 0
        guess = ~(resolves | local | seen["upkeep"].to_numpy()) & (found < 0)
        guess &= flows["dst_port"].ne_missing(_DNS).to_numpy()
        for back in (0, 1):
            at = np.flatnonzero(guess & (sent < 0))
            bucket = (start[at] + _ROUNDING) // _PROMPT - back
            sent[at] = claims.find(_key(_UNANSWERED, client[at], bucket), start[at] + _ROUNDING)

        # Anything can be sent in a request to a host on the Internet, so a proxy is on the site.
        proxied = (asked >= 0) & local & outbound
        sent = np.where((sent < 0) & ~proxied, asked, sent)
        confirmed = _spelt(answers, np.where(outbound, found, -1))
        for table, slots in (self._shared, just_asked), (claims, np.where(proxied, asked, -1)):
            if (slots >= 0).any():
                pairs = zip(_spelt(table, slots), confirmed, strict=True)
                confirmed = [better.fill_null(other) for better, other in pairs]
        claim, claimed = _spelt(claims, np.where(outbound, sent, -1))
        columns = {"name": confirmed[0], "party": confirmed[1], "claim": claim, "claimed": claimed}
        return pl.DataFrame(columns | {"proxied": proxied, "resolves": resolves}).select(
            peer_name=pl.coalesce("name", "claim"),
            party=pl.when(pl.Series(proxied | ~local)).then("party"),
            claim=pl.when(pl.col("claimed").ne_missing(pl.col("party"))).then("claim"),
            proxied="proxied",
            resolves="resolves",
        )

    def to_stored(self) -> Stored:
        tables = Stored.nest({name: getattr(self, f"_{name}").to_stored() for name in _TABLES})
        return Stored({"hosts": dict(self._hosts), **tables.settings}, tables.arrays)

    @classmethod
    def from_stored(cls, stored: Stored) -> "Names":
        names = cls()
        if stored.settings:
            for name in _TABLES:
                setattr(names, f"_{name}", NameTable.from_stored(stored.member(name)))
            names._hosts = dict(stored.settings["hosts"])
        return names

    def _add_answers(self, lookups: pl.DataFrame) -> None:
        if lookups.is_empty():
            return
        _put(self._answers, lookups.with_columns(name=pl.lit("")), _ANSWERED, lookups["client"])
        each = lookups.select("client", "time", "name", pl.col("answers").list.head(_MOST_ANSWERS))
        each = each.explode("answers")
        target = address_keys(each["answers"])
        keys, hashes = _key(_OWN, each["client"], target), stable_keys(each["name"])
        before = self._answers.hashes(self._answers.find(keys, each["time"].to_numpy()))
        several = pl.DataFrame({"key": keys, "name": hashes}).select(
            (pl.col("name").min() != pl.col("name").max()).over("key")
        )
        if (shared := several.to_series().to_numpy() | ((before != 0) & (before != hashes))).any():
            some = each.filter(shared)
            _put(self._shared, some, _OWN, some["client"], target[shared], some["time"] // _PROMPT)
        _put(self._answers, each, _OWN, each["client"], target)
        _put(self._answers, each, _ANYONE, target)


def unnamed(count: int) -> pl.DataFrame:
    return pl.DataFrame(schema=PEER_NAMES).clear(count).fill_null(False)


def party_keys(parties: pl.Series, otherwise: pl.Series) -> np.ndarray:
    """A number for each peer: its party's where it has one."""
    if parties.null_count() == len(parties):
        return otherwise.to_numpy()
    keys = stable_keys(parties).view(np.int64)
    return np.where(keys != 0, keys, otherwise.to_numpy())


def _spelt(table: NameTable, slots: np.ndarray) -> list[pl.Series]:
    """The name in each slot, and its party."""
    names, places = table.names(slots)
    return [names.gather(places), parties_of(names).gather(places)]


def _put(
    table: NameTable, names: pl.DataFrame, purpose: int, *parts: pl.Series | np.ndarray
) -> None:
    client, time = names["client"].to_numpy(), names["time"].to_numpy()
    table.put(_key(purpose, *parts), names["name"], client, time)


def _key(purpose: int, *parts: pl.Series | np.ndarray) -> np.ndarray:
    """Stored tables are found by it, so it never changes."""
    key = np.full(len(parts[0]), purpose, np.uint64)
    for part in parts:
        key = ((key ^ key >> np.uint64(29)) * _MIX + np.asarray(part).astype(np.uint64)) * _MIX
    return key


def address_keys(addresses: pl.Series) -> np.ndarray:
    """The numbers by which an Observer knows peers."""
    return folded(as_numbers(addresses))

"""Gives each flow the name of its peer, from what its device looked up or sent.

A name is *confirmed* if a DNS answer led from it to the flow's address, or a proxy was asked for
it. Any other is a mere *claim*: a TLS or HTTP name, which the sender chooses freely, or a lookup
just before the flow whose answer the sensor missed.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from ...flows.addresses import as_numbers, folded
from ...flows.grouping import Groups, chained
from ...flows.names.record import HOST, HTTP, LOOKUP, PROXIED, TLS
from ...storage.archive import Stored
from .domains import party_of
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
_NO_NAME = pl.DataFrame(schema=PEER_NAMES).clear(1).fill_null(False)
MAX_HOST_NAMES = 40_000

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
        given = _Given(
            names["name"],
            stable_keys(names["name"]),
            address_keys(names["src_ip"]),
            names["start"].to_physical().to_numpy() / 1e6,
        )
        # A server's address in place of its name says nothing new.
        is_name, kind = pl.col("name").ne_missing(pl.col("dst_ip")), pl.col("kind")
        has_answers = (pl.col("answers").list.len() > 0).fill_null(False)
        open_ended = pl.col("response_code").fill_null(0) == 0
        chosen = names.select(
            answered=(kind == LOOKUP) & has_answers,
            asked=(kind == LOOKUP) & ~has_answers & open_ended,
            sent=((kind == TLS) | (kind == HTTP)) & is_name,
            proxied=(kind == PROXIED) & is_name,
            hosts=kind == HOST,
        )
        answered, asked, sent, proxied, hosts = (each.arg_true().to_numpy() for each in chosen)
        if len(answered):
            self._add_answers(given.at(answered), names["answers"].gather(answered))
        if len(asked):
            some = given.at(asked)
            some.put(self._claims, _UNANSWERED, some.client, _bucket(some.time))
        for at, purpose in (sent, _SENT), (proxied, _ASKED_OF_PROXY):
            if len(at):
                some, port = given.at(at), names["src_port"].gather(at).fill_null(0).to_numpy()
                target = address_keys(names["dst_ip"].gather(at))
                some.put(self._claims, purpose, some.client, port, target)
        if len(hosts):
            self._add_hosts(names[hosts])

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

        ends = client, flows["src_port"].fill_null(0).to_numpy(), target
        hello = start + np.fmin(flows["duration"].to_numpy(), _HELLO) + _SKEW
        asked = claims.find(chained(_ASKED_OF_PROXY, *ends), hello)
        sent = claims.find(chained(_SENT, *ends), hello)
        for slots in (asked, sent):
            claims.renew(slots, start, start + np.fmax(flows["duration"].to_numpy(), 0), _REUSE)
        by, preferred = start + _SKEW, claims.hashes(sent)
        found = answers.find(chained(_OWN, client, target), by, preferred)
        # A device may look up over IPv4 and connect over IPv6, or the sensor see only a resolver.
        if len(rest := np.flatnonzero(found < 0)):
            found[rest] = answers.find(chained(_ANYONE, target[rest]), by[rest], preferred[rest])
        just_asked = np.full(flows.height, -1, np.int32)
        for back in (0, 1) if self._shared else ():
            at = np.flatnonzero(
                (just_asked < 0) & (found >= 0) & (answers.hashes(found) != preferred)
            )
            bucket = _bucket(start[at] + _ROUNDING) - back
            key = chained(_OWN, client[at], target[at], bucket)
            just_asked[at] = self._shared.find(key, start[at] + _ROUNDING)
        resolves = answers.find(chained(_ANSWERED, client), by) >= 0
        guess = ~(resolves | local | seen["upkeep"].to_numpy()) & (found < 0)
        guess &= flows["dst_port"].ne_missing(_DNS).to_numpy()
        for back in (0, 1):
            at = np.flatnonzero(guess & (sent < 0))
            bucket = _bucket(start[at] + _ROUNDING) - back
            sent[at] = claims.find(chained(_UNANSWERED, client[at], bucket), start[at] + _ROUNDING)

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

    def _add_hosts(self, leases: pl.DataFrame) -> None:
        hosts = leases.select(pl.coalesce("src_mac", "src_ip"), "name").drop_nulls().rows()
        for address, name in [*hosts, *leases["src_ip", "name"].drop_nulls().rows()]:
            if address in self._hosts or len(self._hosts) < MAX_HOST_NAMES:
                self._hosts[address] = name

    def _add_answers(self, lookups: "_Given", answers: pl.Series) -> None:
        blank = pl.Series([""])
        nameless = lookups._replace(
            name=blank.new_from_index(0, len(answers)), key=stable_keys(blank).repeat(len(answers))
        )
        nameless.put(self._answers, _ANSWERED, lookups.client)
        if (counts := answers.list.len().to_numpy()).max() > _MOST_ANSWERS:
            answers, counts = answers.list.head(_MOST_ANSWERS), counts.clip(max=_MOST_ANSWERS)
        each = lookups.at(np.arange(len(counts), dtype=np.uint32).repeat(counts))
        target = address_keys(answers.explode())
        keys = chained(_OWN, each.client, target)
        before, same = self._answers.hashes(self._answers.find(keys, each.time)), Groups(keys)
        several = same.reduce(np.minimum, each.key) != same.reduce(np.maximum, each.key)
        shared = np.flatnonzero(several[same.numbers] | ((before != 0) & (before != each.key)))
        if len(shared):
            some = each.at(shared)
            some.put(self._shared, _OWN, some.client, target[shared], _bucket(some.time))
        each.put(self._answers, _OWN, each.client, target)
        each.put(self._answers, _ANYONE, target)


class _Given(NamedTuple):
    """Names on their way into a table."""

    name: pl.Series
    key: np.ndarray  # the name's
    client: np.ndarray
    time: np.ndarray

    def at(self, rows: np.ndarray) -> "_Given":
        return _Given(self.name.gather(rows), self.key[rows], self.client[rows], self.time[rows])

    def put(self, table: NameTable, purpose: int, *parts: np.ndarray) -> None:
        table.put(chained(purpose, *parts), self.name, self.key, self.client, self.time)


def unnamed(count: int) -> pl.DataFrame:
    return _NO_NAME.gather(np.zeros(count, np.uint32))


def party_keys(parties: pl.Series, otherwise: pl.Series) -> np.ndarray:
    """A number for each peer: its party's where it has one."""
    if parties.null_count() == len(parties):
        return otherwise.to_numpy()
    keys = stable_keys(parties).view(np.int64)
    return np.where(keys != 0, keys, otherwise.to_numpy())


def _spelt(table: NameTable, slots: np.ndarray) -> list[pl.Series]:
    """The name in each slot, and its party."""
    names, places = table.names(slots)
    both = {"name": names, "party": [name and party_of(name) for name in names]}
    return pl.DataFrame(both, dict.fromkeys(both, pl.String)).gather(places).get_columns()


def _bucket(times: np.ndarray) -> np.ndarray:
    return np.floor(times / _PROMPT)


def address_keys(addresses: pl.Series) -> np.ndarray:
    """The numbers by which an Observer knows peers."""
    return folded(as_numbers(addresses))

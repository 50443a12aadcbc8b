"""Learns each device's peers from clean traffic, in one pass and in bounded memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl

from ...features.context.contacts import HOURS, Contacts
from ...features.context.domains import parties_of
from ...features.context.names import address_keys
from ...features.context.windows import stable_keys
from ...flows.names.record import NO_SUCH_DOMAIN
from .peers import (
    ADDRESS,
    BARE_ADDRESS,
    HABITS,
    PARTY,
    SUSPECT,
    KnownPeers,
    beat_bits,
    key_of,
)

MAX_CONTACTS = 1_000_000
_USED_BY_ALL = (53, 123)  # sharing a name or time server makes no two devices alike
_ANSWERS = 8  # addresses of one lookup
_LOOKED_UP = -1  # in place of a service
_ROUNDS = 4
_TIMER = 4.0  # the rhythm of four visits on the dot, which is all that a day has of a slow timer

_ANY = pl.lit(0, pl.Int64)
_LAST_HOURS, _GOING_ON = 12 * 3600, 3 * 3600
# A peer that came only late, and had not gone again, may be a bot's first calls. It is left to be
# judged like any new peer, which a healthy one passes. So are lookups that were read ahead of
# their flows.
_came = pl.col("first").min().over("device_hash", "peer_key")
_LATE = pl.all_horizontal(
    _came >= pl.max_horizontal(pl.col("end") - _LAST_HOURS, pl.col("time") + _LAST_HOURS / 2),
    pl.col("last").max().over("device_hash", "peer_key") >= pl.col("end") - _GOING_ON,
    (pl.col("outside") | pl.col("named")).any().over("device_hash", "peer_key"),
)

_CONTACT = ("device_hash", "service_id", "peer_key", "address_key", "named", "claimed")
# In the order of HABITS.
_SUMS = ("new_hours", "new_answered_hours", "answered", "bytes_sent", "seconds")


_COLUMNS = [
    "device_hash", "service_id", "peer_key", "address_key", "named", "claim", "time", "end",
    "bytes_sent", "failed", "outside",
]  # fmt: skip
_SPANS = pl.Schema(
    {
        "device_hash": pl.UInt64(),
        "time": pl.Float64(),
        "end": pl.Float64(),
        "computer": pl.Boolean(),
    }
)
_CONTACTS = pl.Schema(
    {"device_hash": pl.UInt64(), "service_id": pl.Int32(), "peer_key": pl.Int64()}
    | {"address_key": pl.Int64(), "named": pl.Boolean(), "claimed": pl.Int64()}
    | dict.fromkeys(_SUMS, pl.Float64())
    | {"outside": pl.Boolean(), "beats": pl.UInt64()}
    | dict.fromkeys(("first", "last"), pl.Float64())
)


@dataclass(frozen=True)
class PeerLesson:
    """All that is needed of some traffic in order to know its devices' peers."""

    spans: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=_SPANS))
    contacts: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=_CONTACTS))

    @classmethod
    def of(cls, rows: pl.DataFrame, history: Contacts) -> Self:
        """`rows` are as analysers see them, and `history` goes on to count them."""
        spans = rows[_SPANS.names()].filter(~rows["inbound"] & ~rows["nat"])
        rows = rows[_COLUMNS].filter(~rows["inbound"] & ~rows["upkeep"])
        counts = history.add(rows)
        # A pool has its timer as a whole, where each call goes to another member.
        pooled = history.add(rows.with_columns(device_hash=~pl.col("device_hash"), peer_key=_ANY))
        contacts = rows.hstack(counts[_SUMS[:2]]).with_columns(
            claimed=stable_keys(parties_of(rows["claim"])).view(np.int64),
            seconds=pl.col("end") - pl.col("time"),
            answered=~pl.col("failed"),
            beats=_timers(counts) | _timers(pooled),
            first="time",
            last="end",
        )
        return cls.joined([cls(spans, contacts[_CONTACTS.names()].cast(_CONTACTS))])

    @classmethod
    def of_lookups(cls, lookups: pl.DataFrame) -> Self:
        """A device knows the parties that it looks up, even if their connections are still open."""
        found = lookups.filter(pl.col("response_code").ne_missing(NO_SUCH_DOMAIN))
        found = (
            found.select("device_hash", "name", "time", pl.col("answers").list.head(_ANSWERS))
            .explode("answers", empty_as_null=True)
            .group_by("device_hash", "name", "answers")
            .agg(first=pl.min("time"), last=pl.max("time"))
        )
        contacts = found.drop("name", "answers").with_columns(
            peer_key=stable_keys(parties_of(found["name"])).view(np.int64),
            address_key=address_keys(found["answers"]).view(np.int64),
            named=True,
            service_id=pl.lit(_LOOKED_UP, pl.Int32),
        )
        contacts = (
            pl.concat([cls().contacts, contacts], how="diagonal").fill_null(0).fill_null(False)
        )
        return cls.joined([cls(contacts=contacts.cast(_CONTACTS))])

    @classmethod
    def joined(cls, lessons: Sequence["PeerLesson"], most: int = MAX_CONTACTS) -> Self:
        spans = pl.concat([each.spans for each in lessons]).group_by("device_hash")
        contacts = (
            pl.concat([each.contacts for each in lessons])
            .group_by(_CONTACT)
            .agg(
                pl.col(_SUMS).sum(),
                pl.col("outside").any(),
                pl.col("beats").bitwise_or(),
                pl.col("first").min(),
                pl.col("last").max(),
            )
        )
        if contacts.height > most:
            # Every device keeps its most lasting peers before any keeps its rare ones.
            rank = pl.col("new_hours").rank("ordinal", descending=True).over("device_hash")
            contacts = contacts.bottom_k(most, by=rank)
        return cls(spans.agg(pl.col("time").min(), pl.col("end", "computer").max()), contacts)

    def split(self, devices: list[str] | np.ndarray) -> tuple[Self, Self]:
        """That of the devices with these keys or hashes, and that of all others."""
        is_hashed = isinstance(devices, np.ndarray)
        hashes = devices if is_hashed else stable_keys(pl.Series(devices, dtype=pl.String))
        chosen = pl.col("device_hash").is_in(pl.Series(hashes).implode())
        theirs, others = (
            type(self)(self.spans.filter(each), self.contacts.filter(each))
            for each in (chosen, ~chosen)
        )
        return theirs, others

    def without(self, *left_out: pl.DataFrame) -> Self:
        """Each has rows of a `device_hash`, and a `service_id` or a `peer_key`."""
        contacts = self.contacts
        for rows in left_out:
            contacts = contacts.join(rows, on=rows.columns, how="anti")
        # A peer that loses all of its flows must not stay known by its lookups.
        peer, called = ["device_hash", "peer_key"], pl.col("service_id") != _LOOKED_UP
        lost = self.contacts.filter(called).join(contacts.filter(called), on=peer, how="anti")
        return type(self)(self.spans, contacts.join(lost, on=peer, how="anti"))

    def only_with(self, peers: pl.DataFrame) -> pl.DataFrame:
        """The services that a device used with none but these peers."""
        service = ["device_hash", "service_id"]
        others = self.without(peers["device_hash", "peer_key"]).contacts
        return self.contacts.join(others, on=service, how="anti")[service].unique()

    def later(self, news: "PeerLesson", days: float) -> Self:
        """With the lasting peers of some later days. A service's habits stay as first learnt."""
        service = ["device_hash", "service_id"]
        had = self.contacts[service].unique().with_columns(share=0.0)
        contacts = news.contacts.filter(pl.col("new_hours").sum().over(*service, "peer_key") > 1)
        contacts = contacts.join(had, on=service, how="left").with_columns(
            pl.col(_SUMS) * pl.col("share").fill_null(1 / days), first=pl.lit(0.0)
        )
        return self.joined([self, PeerLesson(contacts=contacts.drop("share"))])

    def known_peers(self, suspects: pl.DataFrame) -> KnownPeers:
        """`suspects` has rows of a `device_hash` and a `peer_key`."""
        contacts, devices = self.contacts, self.spans.sort("device_hash")
        span = (pl.col("end") - pl.col("time")) / 3600
        whole = (pl.col("end").max() - pl.col("time").min()) / 3600
        devices = devices.with_columns(hours=pl.max_horizontal(span, whole.clip(1, HOURS)))
        devices = devices.join(
            _families(contacts.join(devices.filter(~pl.col("computer")), "device_hash")),
            "device_hash", how="left", maintain_order="left",
        ).with_columns(pl.col("family").fill_null(pl.col("device_hash")))  # fmt: skip
        contacts = contacts.join(devices, "device_hash").with_columns(late=_LATE)
        named, claimed = pl.col("named"), pl.col("claimed") != 0
        keys = [
            key_of(way, *contacts.filter(chosen, ~pl.col("late"))["family", column])
            for way, chosen, column in (
                (ADDRESS, pl.lit(True), "address_key"),
                (BARE_ADDRESS, ~named, "address_key"),
                (PARTY, named, "peer_key"),
                (PARTY, claimed, "claimed"),
            )
        ]
        habits = (
            contacts.filter("outside")
            .group_by("device_hash", "service_id")
            .agg(
                pl.col(_SUMS).sum() / pl.col("hours").first(),
                (pl.col("beats") * ~pl.col("late")).bitwise_or(),
            )
        )
        habits = habits.with_columns(key=key_of(*habits["device_hash", "service_id"])).sort("key")
        return KnownPeers(
            devices["device_hash"].to_numpy(),
            devices["family"].to_numpy(),
            devices["computer"].to_numpy(),
            np.unique(
                np.concatenate([*keys, key_of(SUSPECT, *suspects["device_hash", "peer_key"])])
            ),
            habits["key"].to_numpy(),
            habits[_SUMS].to_numpy().astype(np.float32).reshape(-1, len(HABITS)),
            habits["beats"].to_numpy(),
        )


def _timers(history: pl.DataFrame) -> np.ndarray:
    return beat_bits(history["beat"].to_numpy()) * (history["rhythm"] >= _TIMER).to_numpy()


def _families(contacts: pl.DataFrame) -> pl.DataFrame:
    """Devices are alike if they use the same services on the Internet, and share a peer there."""
    contacts = contacts.filter("outside", ~pl.col("service_id").is_in(_USED_BY_ALL))
    services = pl.col("service_id").unique().hash().bitwise_xor().over("device_hash")
    peer = pl.when(pl.col("claimed") != 0).then("claimed").otherwise("peer_key")
    links = contacts.select("device_hash", services=services, peer=peer, family="device_hash")
    for _ in range(_ROUNDS):
        links = links.with_columns(pl.col("family").min().over("services", "peer"))
        links = links.with_columns(pl.col("family").min().over("device_hash"))
    return links.group_by("device_hash").agg(pl.col("family").first())

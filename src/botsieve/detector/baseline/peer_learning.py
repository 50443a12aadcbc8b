"""Learns each device's peers from clean traffic, in one pass and in bounded memory."""

import numpy as np
import polars as pl

from ...features.context.contacts import HOURS, Contacts
from ...features.context.domains import parties_of
from ...features.context.windows import stable_keys
from .peers import ADDRESS, BARE_ADDRESS, HABITS, PARTY, SUSPECT, KnownPeers, beat_bits, key_of

MAX_CONTACTS = 1_000_000
_USED_BY_ALL = (53, 123)  # sharing a name or time server makes no two devices alike
_ROUNDS = 4
_TIMER = 4.0  # the rhythm of four visits on the dot, which is all that a day has of a slow timer

_CONTACT = ("device_hash", "service_id", "peer_key", "address_key", "named", "claimed")
# In the order of HABITS.
_SUMS = ("new_hours", "new_answered_hours", "answered", "bytes_sent", "seconds")


class PeerLearner:
    def __init__(self) -> None:
        self._history = Contacts()
        self._parts: list[pl.DataFrame] = []
        self._spans: list[pl.DataFrame] = []

    def add(self, rows: pl.DataFrame) -> None:
        """`rows` are as analysers see them."""
        own = rows["device_hash", "time", "end", "computer"].filter(~rows["inbound"] & ~rows["nat"])
        self._spans = [
            pl.concat([*self._spans, own])
            .group_by("device_hash")
            .agg(pl.col("time").min(), pl.col("end", "computer").max())
        ]
        rows = rows.filter(~pl.col("inbound"), ~pl.col("upkeep"))
        history = self._history.add(rows)
        contacts = rows.hstack(history[_SUMS[:2]]).with_columns(
            named=pl.col("party").is_not_null(),
            claimed=stable_keys(parties_of(rows["claim"])).view(np.int64),
            seconds=pl.col("end") - pl.col("time"),
            answered=~pl.col("failed"),
            beats=beat_bits(history["beat"].to_numpy()) * (history["rhythm"] >= _TIMER).to_numpy(),
        )
        self._parts.append(_summed(contacts.with_columns(pl.col(_SUMS).cast(pl.Float64))))
        if sum(part.height for part in self._parts) > 1.5 * MAX_CONTACTS:
            # Every device keeps its most lasting peers before any keeps its rare ones.
            rank = pl.col("new_hours").rank("ordinal", descending=True).over("device_hash")
            self._parts = [_summed(pl.concat(self._parts)).bottom_k(MAX_CONTACTS, by=rank)]

    def only_with(self, peers: pl.DataFrame) -> pl.DataFrame:
        """The services that a device used with none but these, by `device_hash` and `peer_key`."""
        service, contacts = ["device_hash", "service_id"], pl.concat(self._parts)
        others = contacts.join(peers, on=["device_hash", "peer_key"], how="anti")
        return contacts.join(others, on=service, how="anti")[service].unique()

    def finish(self, services: pl.DataFrame, peers: pl.DataFrame) -> KnownPeers:
        """Without the contacts of some rows of a `device_hash` and a `service_id` or `peer_key`."""
        contacts = _summed(pl.concat(self._parts))
        for left_out in (services, peers):
            contacts = contacts.join(left_out, on=left_out.columns, how="anti")
        devices = self._spans[0].sort("device_hash")
        span = (pl.col("end") - pl.col("time")) / 3600
        whole = (pl.col("end").max() - pl.col("time").min()) / 3600
        devices = devices.with_columns(hours=pl.max_horizontal(span, whole.clip(1, HOURS)))
        devices = devices.join(
            _families(contacts.join(devices.filter(~pl.col("computer")), "device_hash")),
            "device_hash", how="left", maintain_order="left",
        ).with_columns(pl.col("family").fill_null(pl.col("device_hash")))  # fmt: skip
        contacts = contacts.join(devices, "device_hash")
        named, claimed = pl.col("named"), pl.col("claimed") != 0
        keys = [
            key_of(way, *contacts.filter(chosen)["family", column])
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
            .agg(pl.col(_SUMS).sum() / pl.col("hours").first(), pl.col("beats").bitwise_or())
        )
        habits = habits.with_columns(key=key_of(*habits["device_hash", "service_id"])).sort("key")
        return KnownPeers(
            devices["device_hash"].to_numpy(),
            devices["family"].to_numpy(),
            devices["computer"].to_numpy(),
            np.unique(np.concatenate([*keys, key_of(SUSPECT, *peers["device_hash", "peer_key"])])),
            habits["key"].to_numpy(),
            habits[_SUMS].to_numpy().astype(np.float32).reshape(-1, len(HABITS)),
            habits["beats"].to_numpy(),
        )


def _summed(contacts: pl.DataFrame) -> pl.DataFrame:
    return contacts.group_by(_CONTACT).agg(
        pl.col(_SUMS).sum(), pl.col("outside").any(), pl.col("beats").bitwise_or()
    )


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

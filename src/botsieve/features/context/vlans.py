"""Tells apart devices that have one private address on different VLANs.

An address keeps its plain key on the VLAN where it was first seen, so that a site whose addresses
are distinct has the same keys with and without VLAN ids.
"""

import re
from collections.abc import Mapping

import numpy as np
import polars as pl

from ...storage.frames import as_array, as_frame

MAX_SIGHTINGS = 100_000
VLANS = pl.Schema(
    {
        "address": pl.String(),
        "vlan": pl.Int32(),
        "first": pl.Int64(),  # these two are flows' starts, in epoch microseconds
        "last": pl.Int64(),
        "routed": pl.Boolean(),  # an earlier VLAN of the address has carried the same flow
        "apart": pl.Boolean(),
    }
)
_PLACE = ("address", "vlan")
_ONE_FLOW = 10**6  # microseconds between its starts on two VLANs
_QUALIFIED = re.compile(r"[\d.]+ \(VLAN \d+\)")


def with_sightings(known: pl.DataFrame, flows: pl.DataFrame, to_home: pl.Series) -> pl.DataFrame:
    """`flows` are sent from private IPv4 addresses. The rows stay in the order of their coming."""
    subnets = (pl.col(end).str.extract(r"^\d+\.\d+\.\d+\.", 0) for end in ("src_ip", "dst_ip"))
    # A flow that is routed to another subnet of the site may have been seen only on that one's
    # VLAN, and so may an answer.
    sent = flows.filter(
        ~pl.lit(to_home) | pl.Expr.eq_missing(*subnets),
        pl.col("src_packets").ne_missing(0),
        pl.col("vlan", "start").is_not_null().pipe(pl.all_horizontal),
    ).select(
        "vlan", "src_port", "dst_ip", "dst_port",
        address="src_ip", time=pl.col("start").to_physical(),
    )  # fmt: skip
    if sent.is_empty():
        return known
    spans = sent.group_by(_PLACE).agg(first=pl.min("time"), last=pl.max("time"))
    spans = spans.sort("first", *_PLACE).with_columns(routed=False, apart=False)
    known = merged(known, spans)
    shared = known.filter(pl.col("address").is_duplicated())["address"]
    if shared.is_empty():
        return known
    sent = sent.filter(pl.col("address").is_in(shared.implode()))
    return _judged(known, _routed(known, sent))


def merged(earlier: pl.DataFrame, later: pl.DataFrame) -> pl.DataFrame:
    both = pl.concat([earlier, later]).group_by(_PLACE, maintain_order=True)
    spans = both.agg(pl.min("first"), pl.max("last"), pl.col("routed", "apart").any())
    return spans.head(MAX_SIGHTINGS)  # so that forged addresses displace no device


def qualified(known: pl.DataFrame, addresses: pl.Series, vlans: pl.Series) -> pl.Series:
    """Each address, with its VLAN where another device has it on an earlier one."""
    if (apart := known.filter("apart")).is_empty():
        return addresses
    spelt = pl.format("{} (VLAN {})", *_PLACE)
    given = pl.DataFrame({"address": addresses, "vlan": vlans})
    is_apart = spelt.is_in(apart.select(spelt).to_series().implode())
    return given.select(pl.when(is_apart).then(spelt).otherwise("address")).to_series()


def is_qualified(key: str) -> bool:
    return _QUALIFIED.fullmatch(key) is not None


def to_arrays(known: pl.DataFrame) -> dict[str, np.ndarray]:
    return {"vlans": as_array(known)} if known.height else {}


def from_arrays(arrays: Mapping[str, np.ndarray]) -> pl.DataFrame:
    return as_frame(arrays["vlans"], VLANS).drop_nulls() if "vlans" in arrays else VLANS.to_frame()


def _routed(known: pl.DataFrame, sent: pl.DataFrame) -> pl.DataFrame:
    """The later of each two VLANs that have carried one flow, as on its way to a firewall."""
    # Two devices can send like packets at once from a fixed port, as in asking for the time.
    sent = sent.filter(pl.col("src_port") != pl.col("dst_port"))
    flow = pl.struct("address", "src_port", "dst_ip", "dst_port").hash()
    sent = sent.join(known[_PLACE].with_row_index("row"), on=_PLACE).with_columns(flow=flow)
    row, before = pl.col("row"), pl.col("row").shift()
    is_copy = (pl.col("flow") == pl.col("flow").shift()) & (pl.col("time").diff() <= _ONE_FLOW)
    later = pl.max_horizontal(row, before).filter(is_copy & (row != before))
    return sent.sort("flow", "time").select(later)


def _judged(known: pl.DataFrame, routed: pl.DataFrame) -> pl.DataFrame:
    """An address that sends on two VLANs by turns is two devices. One that has moved is one."""
    is_routed = pl.col("routed") | pl.int_range(pl.len()).is_in(routed.to_series().implode())
    known = known.with_columns(routed=is_routed)
    own = ~pl.any_horizontal("routed", "apart")
    began = pl.when(own).then("first").cum_min().forward_fill().shift().over("address")
    ended = pl.when(own).then("last").cum_max().forward_fill().shift().over("address")
    overlaps = ((pl.col("first") <= ended) & (pl.col("last") >= began)).fill_null(False)
    return known.with_columns(apart=(pl.col("apart") | overlaps) & ~pl.col("routed"))

"""A scored batch as analysers and incidents see it: one frame, with a row a flow."""

from functools import cache
from typing import Any

import numpy as np
import polars as pl

from ..detector.detector import Scored
from ..detector.part import undisputed
from ..features.context.computers import BROWSING
from ..features.context.names import party_keys, unnamed
from ..features.context.services import ICMP, INBOUND, NAMED, NO_PORT
from ..features.context.windows import stable_keys
from .alerts import NAMELESS, OUTSIDE, stable_id

FLOOD_PACKETS = 1000  # sent in one flow, with next to none back
FLOOD_RATE = 300  # flows or such packets a minute
_UNSEEN_FLOOD_RATE, _HEADERS = 1000, 100  # packets a second; bytes of a packet with next to no data
UPLOAD_BYTES, COMPUTERS_UPLOAD_BYTES = 100_000_000, 1_000_000_000
BULK_BYTES, BULK_SECONDS = 1_000_000, 600.0  # past either, one flow is worth a look by itself
_YEAR_9999 = 253_402_300_799.0

_own, _returned = (pl.coalesce(f"{end}_ip_bytes", f"{end}_bytes", 0) for end in ("src", "dst"))
# A device can also be emptied through a connection that someone else opened.
BYTES_SENT = (
    pl.when("inbound").then(pl.max_horizontal(_own, _returned)).otherwise(_own).clip(0, 2**44)
)
PEER = pl.when("inbound").then("src_ip").otherwise("dst_ip")


def rows_of(batch: Scored, counted: int, began: float) -> pl.DataFrame:
    """The flow record, what the Observer and the model added, and the columns made here.

    `counted` flows came before these, and `began` stands in for the times of input that has none.
    """
    assert batch.seen is not None
    flows, position = batch.traffic.flows, np.arange(len(batch.traffic))
    seen = batch.seen if "party" in batch.seen else batch.seen.hstack(unnamed(flows.height))
    time = end = np.full(flows.height, began)
    if flows["start"].null_count() < flows.height:
        start = flows["start"].to_physical().fill_null(strategy="forward")
        time = (start.fill_null(strategy="backward").to_numpy() / 1e6).clip(0, _YEAR_9999)
        end = np.minimum(time + np.fmax(flows["duration"].to_numpy(), 0), _YEAR_9999)
    made = {"finding": batch.finding, "time": time, "end": end, "position": position}
    rows = flows.hstack(
        [
            *seen.rename({"peer": "address_key"}),
            pl.Series("peer_key", party_keys(seen["party"], seen["peer"])),
            *batch.scores.rename({"label": "verdict"}),
            *map(pl.Series, made, made.values()),
            pl.Series("row", position + counted + 1),
        ]
    )
    if not rows["device"].has_nulls():
        return rows.with_columns(_derived()).with_columns(browsing=BROWSING)
    # Rows with neither addresses nor ports can be grouped only by their verdicts.
    names = {name: NAMED + _number(undisputed(name)) for name in rows["verdict"].unique()}
    bare = pl.when(pl.col("service_id") == NO_PORT, pl.col("device").is_null())
    by_name = bare.then(pl.col("verdict").replace_strict(names, return_dtype=pl.Int32))
    rows = rows.with_columns(
        service_id=by_name.otherwise("service_id"), peer_key=by_name.otherwise("peer_key")
    )
    named = pl.col("service_id").is_between(NAMED, INBOUND - 1)
    return rows.with_columns(_derived()).with_columns(pl.col("probe") & ~named, browsing=BROWSING)


@cache
def _derived() -> list[pl.Expr]:
    duration, sent = pl.col("duration").fill_null(0), pl.col("src_packets").fill_null(0)
    flooding = (sent >= FLOOD_PACKETS) & (pl.col("dst_packets").fill_null(0) < sent // 100)
    flooding &= sent >= duration * (FLOOD_RATE / 60)
    # Where the sensor may have missed the answers, a transfer looks one-way too.
    fast = sent >= duration.clip(1) * _UNSEEN_FLOOD_RATE
    no_transfer = (pl.col("protocol") != "tcp") | (_own <= _HEADERS * sent)
    flooding &= ~pl.col("vague") & (~pl.col("unseen") | (fast & no_transfer).fill_null(False))
    # Probes of addresses that nobody holds must not make devices of them.
    knocking, device = pl.when(pl.col("inbound") & pl.col("failed")), pl.col("device")
    port = pl.col("service_id") % INBOUND
    columns = {
        "device": knocking.then(pl.lit(OUTSIDE)).otherwise(device.fill_null(NAMELESS)),
        "device_hash": knocking.then(_hash(OUTSIDE))
        .when(device.is_null())
        .then(_hash(NAMELESS))
        .otherwise("device_hash"),
        "peer": PEER,
        "outside": ~pl.any_horizontal("inbound", "upkeep")
        & (~pl.col("local_peer") | pl.col("proxied")),
        # Where a device's lookups are seen, a name that it never looked up is not to be believed.
        "trusted_name": pl.when(
            pl.col("claim").is_null() | ~pl.col("resolves") & pl.col("party").is_null()
        ).then("peer_name"),
        "port": pl.when(port < ICMP).then(port),
        "bytes": pl.coalesce("ip_bytes", _own + _returned).clip(0, 2**44),
        "bytes_sent": BYTES_SENT,
        "one_way_packets": sent.clip(0, 2**40) * flooding,
        # A handshake that carries nothing asks the same question as an unanswered packet.
        "probe": pl.col("failed") | (pl.col("src_bytes") + pl.col("dst_bytes")).eq_missing(0),
        "bulk": flooding
        | (BYTES_SENT >= BULK_BYTES)
        | (duration >= BULK_SECONDS) & ~pl.col("upkeep"),
    }
    return [column.alias(name) for name, column in columns.items()]


def fingerprint(flow: dict[str, Any]) -> tuple[object, ...]:
    """What an id takes from a row. Users' SIEMs and marks hold those ids."""
    when = flow["row"] if flow["start"] is None else f"{flow['time']:.6f}"
    return when, *(flow[name] for name in ("src_ip", "src_port", "dst_ip", "dst_port", "protocol"))


@cache
def hash_of(device: str) -> int:
    return int(stable_keys(pl.Series([device]))[0])


def _hash(device: str) -> pl.Expr:
    return pl.lit(hash_of(device), pl.UInt64)


def _number(name: str) -> int:
    return int(stable_id(name), 16) % 60_000

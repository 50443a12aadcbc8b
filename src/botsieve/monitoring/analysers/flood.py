"""Floods, told without a baseline: more flows or packets than any honest use needs."""

from functools import cache
from typing import Any

import polars as pl

from ..behaviours import FLOOD
from ..rows import FLOOD_RATE
from .base import FAINT, Analyser
from .history import LEFT_TO_HUNT, only, worded

_FLOOD_FLOWS, _FLOOD_FLOWS_A_PEER = 1000, 50  # in a minute
_BUSY = 100  # from which flows are held, in case a flood follows
_RELAYED_FLOOD_FLOWS = 6000  # for a NAT or a name server, which speaks for many hosts
_FLOOD_PACKETS, _SYN_FLOOD_PACKETS = 10_000, 1000  # in one flow
_FAST, _FASTER, _FASTEST = 100, 1000, 5000  # packets a second
_SMALL_PACKET = 100  # bytes; little more than headers
_DNS = 53


class Flood(Analyser):
    name = "flood"
    behaviour = FLOOD
    joins = True

    def observe(self, flows: pl.DataFrame) -> pl.DataFrame:
        if not flows["unprofiled"].any():
            return flows.clear()
        busy = (pl.col("minute_flows") >= _BUSY) & (
            pl.col("minute_flows") >= _FLOOD_FLOWS_A_PEER * pl.col("minute_peers")
        )
        large = (pl.col("minute_flows") >= _FLOOD_FLOWS) | (
            pl.col("src_packets") >= _SYN_FLOOD_PACKETS
        )
        if (found := only(flows, (large | busy) & LEFT_TO_HUNT)).is_empty():
            return found
        found = found.with_columns(in_one=_is_flood().fill_null(False) & ~pl.col("inbound"))
        flooding = pl.col("in_one") | _is_torrent()
        weight = pl.when(flooding).then(1.0).otherwise(FAINT)
        found = found.filter(flooding | (busy & self.knowledge.hunting))
        return worded(found.with_columns(severity=int(FLOOD.severity), weight=weight), _words)


def _words(row: dict[str, Any]) -> str:
    if row["in_one"]:
        return f"a flood of {row['src_packets']:,} packets in one flow"
    return f"about {row['minute_flows']:,} flows in a minute"


def _is_torrent() -> pl.Expr:
    """Whether there are too many flows. Unanswered ones to many hosts are a scan instead."""
    rate, relays = pl.col("minute_flows"), pl.col("nat") | (pl.col("service_id") == _DNS)
    at_few = rate >= _FLOOD_FLOWS_A_PEER * pl.col("minute_peers")
    torrent = at_few & (rate >= _FLOOD_FLOWS) & (~relays | pl.col("failed"))
    return torrent | ((rate >= _RELAYED_FLOOD_FLOWS) & ~pl.col("failed"))


@cache
def _is_flood() -> pl.Expr:
    """Whether one flow is a flood, and not a transfer, a call or a camera's stream."""
    sent, returned = pl.col("src_packets"), pl.col("dst_packets")
    outside = pl.col("outside")
    rate = sent / pl.col("duration").clip(1)
    tcp, icmp = (pl.col("protocol") == name for name in ("tcp", "icmp"))
    # A transfer has large packets one way or the other.
    empty = pl.all_horizontal(
        pl.col(f"{end}_ip_bytes") / _SMALL_PACKET <= pl.col(f"{end}_packets")
        for end in ("src", "dst")
    )
    one_way = returned < sent / 100
    flood = pl.any_horizontal(
        pl.col("failed") & outside & (rate >= FLOOD_RATE / 60),
        (rate >= _FAST) & (icmp | ((returned == 0) & (outside | tcp))),
        (rate >= _FASTER) & (empty | (one_way & outside)),
        (rate >= _FASTEST) & one_way,
    )
    syn_flood = pl.col("state").is_in(["S0", "REJ"]) & tcp & empty & (rate >= _FAST)
    # Where the sensor may have missed the answers, a transfer looks one-way too.
    flood &= ~pl.col("vague") & (~pl.col("unseen") | ((rate >= _FASTER) & (empty | ~tcp)))
    syn_flood &= ~pl.col("vague")
    return (flood & (sent >= _FLOOD_PACKETS)) | (syn_flood & (sent >= _SYN_FLOOD_PACKETS))

"""CICFlowMeter's CSV, in its 2017, 2018 and current spellings."""

from typing import ClassVar

import polars as pl

from ..cells import ADDRESS, COUNT, DURATION, PORT, PROTOCOL
from ..states import state, state_of
from ..times import CALENDAR_TIME
from .base import Format, cell, icmp_ports


def _payload(side: str) -> tuple[str, ...]:
    long = f"Total Length of {side} Packet"
    return long, f"{long}s", f"TotLen {side} Pkts", f"{side} Packets Length Total"


class CicFlowMeter(Format):
    name = "cicflowmeter"
    signature = ("duration", "src_packets")
    day_first = True
    cells: ClassVar = {
        "start": cell(CALENDAR_TIME, "Timestamp"),
        "duration": cell(DURATION, "Flow Duration"),
        "src_ip": cell(ADDRESS, "Src IP", "Source IP"),
        "src_port": cell(PORT, "Src Port", "Source Port"),
        "dst_ip": cell(ADDRESS, "Dst IP", "Destination IP"),
        "dst_port": cell(PORT, "Dst Port", "Destination Port"),
        "protocol": cell(PROTOCOL, "Protocol"),
        "src_packets": cell(COUNT, "Total Fwd Packet", "Total Fwd Packets", "Tot Fwd Pkts"),
        "dst_packets": cell(COUNT, "Total Bwd packets", "Total Backward Packets", "Tot Bwd Pkts"),
        "src_bytes": cell(COUNT, *_payload("Fwd")),
        "dst_bytes": cell(COUNT, *_payload("Bwd")),
        "icmp_type": cell(PORT, "ICMP Type", excused=True),
        "icmp_code": cell(PORT, "ICMP Code", excused=True),
    }

    def flows(self, cells: pl.LazyFrame) -> pl.LazyFrame:
        # Its flag counts add both sides together, so they give no TCP state.
        return cells.with_columns(
            *icmp_ports(pl.col("icmp_type"), pl.col("icmp_code")),
            pl.col("duration") / 1e6,
            state=state_of(state(None), pl.col("dst_packets") > 0),
        )

"""From the meter's connections to a table of flows."""

import numpy as np
import polars as pl

from ..states import state, state_from_flags
from .block import TCP, UDP
from .services import SERVICES
from .texts import spelt_ends


def as_flows(reports: np.ndarray) -> pl.DataFrame:
    """With the columns of the flow record."""
    paired = {
        f"{end}_{name}": reports[field][:, side]
        for name, field in {
            "packets": "packets", "bytes": "payload_bytes", "ip_bytes": "ip_bytes",
            "flags": "flags", "sent": "has_sent",
        }.items()
        for side, end in enumerate(("src", "dst"))
    }  # fmt: skip
    single = {name: reports[name] for name in ("since", "protocol", "signature", "vlan")}
    duration = (reports["last"] - reports["since"]) / 1e3
    table = pl.DataFrame(spelt_ends(reports) | paired | single | {"duration": duration})
    protocol = pl.col("protocol")
    tcp = state_from_flags(pl.col("src_flags"), pl.col("dst_flags"))
    udp = pl.when(src_sent=0).then(state("SHR")).when(dst_sent=1).then(state("SF"))
    states = (
        pl.when(protocol == TCP).then(tcp).when(protocol == UDP).then(udp.otherwise(state("S0")))
    )
    return table.select(
        pl.col("since").cast(pl.Datetime("ms", "UTC")).alias("start"),
        "duration", "src_ip", "src_port", "dst_ip", "dst_port",
        protocol.cast(pl.Int32),
        pl.lit(pl.Series(SERVICES)).gather("signature").alias("service"),
        states.fill_null(state("OTH")).cast(pl.String).alias("state"),
        pl.col(r"^.*_(packets|bytes)$"),
        "src_mac", "dst_mac",
        pl.when(pl.col("vlan") > 0).then(pl.col("vlan").cast(pl.Int32)),
    )  # fmt: skip

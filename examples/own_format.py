"""A format of your own. Here: botsieve inspect router.csv --input-format own_format:Router"""

from typing import ClassVar

import polars as pl

from botsieve.flows.cells import ADDRESS, COUNT, DURATION, PORT, PROTOCOL
from botsieve.flows.formats.base import Format, cell
from botsieve.flows.times import TIME


class Router(Format):
    """A router's export, with durations in milliseconds and sizes in kilobytes."""

    name = "router"
    # A role that is named as in the flow record goes there. Any other is for `flows` to use.
    cells: ClassVar = {
        "start": cell(TIME, "when"),
        "src_ip": cell(ADDRESS, "client"),
        "dst_ip": cell(ADDRESS, "server"),
        "dst_port": cell(PORT, "port"),
        "protocol": cell(PROTOCOL, "transport"),
        "packets": cell(COUNT, "frames"),
        "milliseconds": cell(DURATION, "ms"),
        "kilobytes": cell(COUNT, "kb"),
    }
    signature = ("milliseconds", "kilobytes")  # the roles that a file must have

    def flows(self, cells: pl.LazyFrame) -> pl.LazyFrame:
        return cells.with_columns(
            duration=pl.col("milliseconds") / 1000, ip_bytes=pl.col("kilobytes") * 1000
        )

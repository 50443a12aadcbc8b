"""Any other table. Its own columns are the features."""

from typing import ClassVar

from ..cells import ADDRESS
from ..times import CALENDAR_TIME
from .base import Format, cell
from .flow_record import FlowRecord


class Table(Format):
    """What looks like a time or an address is taken for one, to split by and to name in alerts."""

    name = "table"
    default_features = "columns"
    cells: ClassVar = {
        role: declared._replace(excused=True)
        for role, declared in (
            FlowRecord.cells
            | {
                "start": cell(CALENDAR_TIME, "start", "timestamp", "start_time", "ts", "stime"),
                "src_ip": cell(ADDRESS, "src_ip", "source_ip", "src_addr", "saddr", "ip.src"),
                "dst_ip": cell(ADDRESS, "dst_ip", "destination_ip", "dst_addr", "daddr", "ip.dst"),
            }
        ).items()
        if role != "file"
    }

"""The flow record itself, as `read_flows` returns it and `inspect --export` writes it."""

from typing import ClassVar

import polars as pl

from ..cells import ADDRESS, COUNT, DURATION, MAC, PORT, PROTOCOL, SERVICE, STATE, VLAN, CellKind
from ..cells.base import by_value, unescaped
from ..cells.words import TRUTH
from ..record import COUNTS, SIDES
from ..times import TIME
from .base import Format, cell

_FILE = CellKind("a file's name", pl.String(), lambda raw, _: by_value(raw, unescaped))


class FlowRecord(Format):
    name = "botsieve"
    signature = ("protocol", "duration", "src_packets|src_ip_bytes|ip_bytes")
    cells: ClassVar = {
        name: cell(kind, name, excused=kind in (MAC, TRUTH, VLAN))
        for name, kind in {
            "start": TIME,
            "duration": DURATION,
            "src_ip": ADDRESS,
            "src_port": PORT,
            "dst_ip": ADDRESS,
            "dst_port": PORT,
            "protocol": PROTOCOL,
            "service": SERVICE,
            "state": STATE,
            **dict.fromkeys(COUNTS, COUNT),
            "src_mac": MAC,
            "dst_mac": MAC,
            "vlan": VLAN,
            **dict.fromkeys(SIDES, TRUTH),
            "file": _FILE,
        }.items()
    }

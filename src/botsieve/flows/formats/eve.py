"""Suricata's EVE log, of which the `flow` events are flows."""

import re
from collections.abc import Iterator, Sequence
from typing import ClassVar

import polars as pl

from ..cells import ADDRESS, COUNT, PORT, PROTOCOL, SERVICE, VLAN, WORD, Context, word
from ..parsing.column_names import by_plain
from ..parsing.syntax import Syntax
from ..report import FileReport, Unrecognised
from ..states import state_from_flags, state_of
from ..times import TIME
from .base import DURATION_FROM_TIMES, ETHERNET_HEADER, Format, cell, icmp_ports, ip_bytes

NO_FLOW_EVENTS = (
    "is Suricata's EVE log, but has no flow events. "
    "Add `- flow` under eve-log's types in suricata.yaml."
)
_HEX = word(
    "two hexadecimal digits",
    lambda text: int(text, 16) if re.fullmatch("[0-9a-f]{1,2}", text) else None,
    pl.Int64(),
)
# With `ethernet: yes`, a flow lists the MACs that it was seen with.
_FIRST_MAC = word(
    "a MAC", lambda text: (re.findall("(?:[0-9a-f]{2}:){5}\\w\\w", text) or [None])[0]
)


class Eve(Format):
    name = "suricata-eve"
    has_own_columns = False
    cells: ClassVar = {
        "event": cell(WORD, "event_type"),
        "interface": cell(WORD, "in_iface", excused=True),
        "start": cell(TIME, "flow.start"),
        "end": cell(TIME, "flow.end"),
        "src_ip": cell(ADDRESS, "src_ip"),
        "src_port": cell(PORT, "src_port"),
        "dst_ip": cell(ADDRESS, "dest_ip"),
        "dst_port": cell(PORT, "dest_port"),
        "icmp_type": cell(PORT, "icmp_type"),
        "icmp_code": cell(PORT, "icmp_code"),
        "protocol": cell(PROTOCOL, "proto"),
        "service": cell(SERVICE, "app_proto"),
        "src_packets": cell(COUNT, "flow.pkts_toserver"),
        "dst_packets": cell(COUNT, "flow.pkts_toclient"),
        "src_frames": cell(COUNT, "flow.bytes_toserver"),
        "dst_frames": cell(COUNT, "flow.bytes_toclient"),
        "src_flags": cell(_HEX, "tcp.tcp_flags_ts"),
        "dst_flags": cell(_HEX, "tcp.tcp_flags_tc"),
        "src_mac": cell(_FIRST_MAC, "ether.src_macs", excused=True),
        "dst_mac": cell(_FIRST_MAC, "ether.dest_macs", excused=True),
        "vlan": cell(VLAN, "vlan", excused=True),
    }

    def __init__(self, names: Sequence[str], context: Context) -> None:
        super().__init__(names, context)
        self._raw_links: set[str] = set()  # interfaces that carry IP packets without a frame

    @classmethod
    def recognises(cls, names: Sequence[str]) -> bool:
        held = by_plain(names)
        marks = ("flowid", "flowpktstoserver", "statsuptime", "destip", "engine")
        return "eventtype" in held and any(name.startswith(marks) for name in held)

    @classmethod
    def adapt(cls, syntax: Syntax) -> None:
        syntax.expect([declared.names[0] for declared in cls.cells.values()])

    def wanted_rows(self, table: pl.DataFrame) -> pl.Series:
        # An alert has a `flow` object too, and would count its flow twice.
        events = WORD.read(table.get_column(self.sources["event"]), self.context)
        return (events == "flow").fill_null(False)

    def gather(self, cells: pl.DataFrame) -> Iterator[pl.DataFrame]:
        # EVE does not name the kind of link, but a tunnel's shortest packets give it away.
        link, unframed = pl.col("interface").fill_null(""), pl.col("src_mac").is_null()
        short = unframed & (_too_short_for_ethernet("src") | _too_short_for_ethernet("dst"))
        self._raw_links.update(cells.select(link.filter(short).unique()).to_series())
        yield cells.with_columns(raw_ip=unframed & link.is_in(list(self._raw_links)))

    def flows(self, cells: pl.LazyFrame) -> pl.LazyFrame:
        tcp = state_from_flags(pl.col("src_flags"), pl.col("dst_flags"))
        return cells.with_columns(
            *icmp_ports(pl.col("icmp_type"), pl.col("icmp_code")),
            pl.col("service").fill_null("none"),
            duration=DURATION_FROM_TIMES,
            src_ip_bytes=_ip_bytes("src"),
            dst_ip_bytes=_ip_bytes("dst"),
            state=state_of(tcp, pl.col("dst_packets") > 0),
        )

    def finish(self, report: FileReport) -> None:
        if not report.flows and not report.skipped:
            raise Unrecognised(f"{report.name} {NO_FLOW_EVENTS}")


def _too_short_for_ethernet(side: str) -> pl.Expr:
    """Whether its packets have room for their IP and transport headers, but not for a frame's."""
    network = pl.when(pl.col("src_ip").str.contains(":", literal=True)).then(40).otherwise(20)
    protocol = pl.col("protocol")
    transport = pl.when(protocol == "tcp").then(20).when(protocol.is_in(["udp", "icmp"])).then(8)
    spare = pl.col(f"{side}_frames") / pl.col(f"{side}_packets") - network - transport
    return spare.is_between(0, ETHERNET_HEADER, closed="left")


def _ip_bytes(side: str) -> pl.Expr:
    counted, packets = pl.col(f"{side}_frames"), pl.col(f"{side}_packets")
    return pl.when("raw_ip").then(counted).otherwise(ip_bytes(counted, packets))

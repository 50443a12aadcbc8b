"""What pmacct's print plug-in writes, as CSV or JSON."""

import re
from collections.abc import Sequence
from typing import ClassVar

import polars as pl

from ..cells import ADDRESS, COUNT, MAC, PORT, PROTOCOL, VLAN, WORD, word
from ..parsing.column_names import by_plain
from ..parsing.delimited import Delimited
from ..parsing.syntax import Syntax
from ..report import Unrecognised
from ..states import flag_bits
from ..times import TIME_OR_ZERO
from .base import cell
from .one_way import OneWay

_STARTS = ("start", "first", "arrival", "period")  # from the most exact to the least
_MARKER = re.compile(r'"?--(START|END) \(', re.IGNORECASE)


def _flags(text: str) -> int | None:
    """A mask or, with tcpflags_encode_as_array, a list such as ["ACK", "SYN"]."""
    if text.startswith("["):
        return flag_bits("".join(re.findall(r"\b[a-z]", text)))
    return int(text) & 255 if re.fullmatch("[0-9]{1,5}", text) else None


class Pmacct(OneWay):
    name = "pmacct"
    signature = ("protocol", "src_ip", "dst_ip", "src_ip_bytes")
    time_advice = "Add timestamp_start and timestamp_end to pmacct's `aggregate`."
    # JSON's name comes first, and then CSV's.
    cells: ClassVar = OneWay.cells | {
        "event": cell(WORD, "event_type", excused=True),
        "start": cell(TIME_OR_ZERO, "timestamp_start"),
        "end": cell(TIME_OR_ZERO, "timestamp_end"),
        "first": cell(TIME_OR_ZERO, "timestamp_min"),
        "last": cell(TIME_OR_ZERO, "timestamp_max"),
        "arrival": cell(TIME_OR_ZERO, "timestamp_arrival"),
        "period": cell(TIME_OR_ZERO, "stamp_inserted"),
        "protocol": cell(PROTOCOL, "ip_proto", "PROTOCOL"),
        "src_ip": cell(ADDRESS, "ip_src", "SRC_IP"),
        "dst_ip": cell(ADDRESS, "ip_dst", "DST_IP"),
        "src_port": cell(PORT, "port_src", "SRC_PORT"),
        "dst_port": cell(PORT, "port_dst", "DST_PORT"),
        "src_flags": cell(word("TCP flags", _flags, pl.Int64()), "tcp_flags"),
        "src_packets": cell(COUNT, "packets"),
        "src_ip_bytes": cell(COUNT, "bytes"),
        "sampling_rate": cell(COUNT, "sampling_rate"),
        "exporter": cell(WORD, "peer_ip_src", "PEER_SRC_IP", excused=True),
        "interface_in": cell(WORD, "iface_in", "IN_IFACE", excused=True),
        "interface_out": cell(WORD, "iface_out", "OUT_IFACE", excused=True),
        "src_mac": cell(MAC, "mac_src", "SRC_MAC", excused=True),
        "vlan": cell(VLAN, "vlan_in", "vlan", excused=True),
    }

    @classmethod
    def recognises(cls, names: Sequence[str]) -> bool:
        return _only_markers(names) or super().recognises(names)

    @classmethod
    def lacking(cls, names: Sequence[str]) -> list[str]:
        # Many a table has src_ip, protocol and bytes, and does not hold one direction a row.
        its_own = (
            cls.locate(names).keys() & _STARTS
            or "ipsrc" in by_plain(names)
            or (all(name.isupper() for name in names) and names[-1].strip() == "BYTES")
        )
        return super().lacking(names) if its_own else list(cls.signature)

    @classmethod
    def own_syntax(cls, opening: Sequence[str], source: str) -> Syntax | None:
        if any(re.search(r"  PACKETS +(FLOWS +)?BYTES\s*$", line) for line in opening[:5]):
            raise Unrecognised(
                f"{source} is pmacct's aligned text, which leaves cells blank. "
                "Set print_output to csv or json."
            )
        return None

    @classmethod
    def adapt(cls, syntax: Syntax) -> None:
        if isinstance(syntax, Delimited):
            syntax.trailer = _MARKER
        elif _only_markers(syntax.names):
            syntax.expect([declared.names[0] for declared in cls.cells.values() if declared.names])

    def wanted_rows(self, table: pl.DataFrame) -> pl.Series | None:
        if "event" not in self.sources:
            return None
        events = WORD.read(table.get_column(self.sources["event"]), self.context)
        return ~events.is_in(["purge_init", "purge_close"]).fill_null(False)

    def rows(self, cells: pl.DataFrame) -> pl.DataFrame:
        # An end gives a duration only beside the start that belongs to it.
        end = (
            pl.when(pl.col("start").is_not_null())
            .then("end")
            .when(pl.col("first").is_not_null())
            .then("last")
        )
        return cells.with_columns(start=pl.coalesce(_STARTS), end=end)


def _only_markers(names: Sequence[str]) -> bool:
    """With print_markers, a quiet sensor writes only the lines that open and close each batch."""
    held = by_plain(names)
    return {"eventtype", "writerid"} <= held.keys() and "bytes" not in held and len(held) < 6

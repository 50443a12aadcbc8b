"""What nfdump prints, as CSV or aligned text."""

import re
from collections.abc import Iterator, Sequence
from typing import ClassVar

import polars as pl

from ..cells import ADDRESS, COUNT, DURATION, MAC, PORT, PROTOCOL, VLAN, WORD, CellKind, Context
from ..cells.base import as_text, by_value, patched
from ..cells.numbers import port_number
from ..conversations.partial import interim, one_way
from ..parsing.aligned import HEADING, TRAILER, AlignedText
from ..parsing.delimited import Delimited
from ..parsing.syntax import Syntax
from ..report import FileReport
from ..states import FLAGS
from ..times import CALENDAR_TIME
from .base import DURATION_FROM_TIMES, Format, cell, icmp_ports
from .one_way import exported_counts, with_addresses

_SCALES = {"K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
# nfdump subtracts the start from an end that was never sent, and prints what that wraps round to.
_LONGEST_DURATION = 1e9  # seconds
_OPENING_EVENTS, _UPDATE_EVENTS = ["create", "add", "1"], ["update", "5"]
_NO_EVENTS = ["invalid", "ignore", "0"]


def _read_counts(raw: pl.Series, context: Context) -> pl.Series:
    def shortened(text: str) -> int | None:
        found = re.fullmatch(r"\s*(\d{1,5}(?:\.\d+)?) ?([KMGT])\s*", text.upper())
        if found:
            context.report.note(
                f"column {raw.name!r} has counts shortened to the like of 1.2 M, which have lost "
                "digits. Print them in full with nfdump -N."
            )
        return found and round(float(found[1]) * _SCALES[found[2]])

    return patched(COUNT.read(raw, context), raw, lambda odd: by_value(odd, shortened, pl.Int64))


def _read_durations(raw: pl.Series, context: Context) -> pl.Series:
    """Seconds, or 00:01:15.500, or from a day on 2d 07:33:20.000."""

    def clock(text: pl.Series) -> pl.Series:
        parts = text.str.split_exact(":", 2).struct.unnest().cast(pl.Float64, strict=False)
        return DURATION.read(parts[:, 0] * 3600 + parts[:, 1] * 60 + parts[:, 2], context).round(6)

    def padded_or_long(text: pl.Series) -> pl.Series:
        parts = as_text(text).str.extract_groups(r"^\s*(?:(\d{1,15})d ?)?(\S+)\s*$").struct
        return parts[0].cast(pl.Float64, strict=False).fill_null(0) * 86_400 + clock(parts[1])

    if raw.dtype == pl.String and ":" in str(raw.first()):
        quick = patched(clock(raw), raw, lambda odd: DURATION.read(odd, context))
    else:
        quick = DURATION.read(raw, context)
    return patched(quick, raw, padded_or_long)


def _read_icmp(raw: pl.Series, context: Context) -> pl.Series:
    """ICMP's type and code as the one number of the old CSV. Elsewhere they are written 8.0."""

    def packed(text: str) -> int | None:
        found = re.fullmatch(r"\s*(\d{1,3})\.(\d{1,3})\s*", text)
        return int(found[1]) * 256 + int(found[2]) if found else port_number(text)

    if raw.dtype.is_float() and raw.name.lower() != "dp":  # a frame has taken 8.0 for a number
        raw = raw.cast(pl.String)
    quick = raw.cast(pl.Int32, strict=False)
    return PORT.read(patched(quick, raw, lambda odd: by_value(odd, packed, pl.Int32)), context)


def _read_addresses(raw: pl.Series, context: Context) -> pl.Series:
    """Where one template has both families' addresses, nfdump may print 10.0.0.4 as ::10.0.0.4."""
    addresses = ADDRESS.read(raw, context)
    if addresses.str.starts_with("::").any():
        return addresses.str.replace(r"^::(\d+\.)", "$1")
    return addresses


def _is_condensed(raw: pl.Series, context: Context) -> pl.Series:
    condensed = as_text(raw).str.contains(r"^\s*[0-9a-f:]+\.\.[0-9a-f:]+\s*$")
    if condensed.any():
        context.report.note("IPv6 addresses are shortened, and so lost. Print them with nfdump -6.")
    return condensed


_COUNT = CellKind(COUNT.expected, COUNT.dtype, _read_counts)
_ADDRESS = CellKind(ADDRESS.expected, ADDRESS.dtype, _read_addresses, _is_condensed)
_IS_ICMP = pl.col("protocol") == "icmp"


class Nfdump(Format):
    name = "nfdump"
    signature = ("protocol", "src_ip", "src_ip_bytes|src_packets")
    has_own_columns = False
    cells: ClassVar = {
        "start": cell(CALENDAR_TIME, "firstSeen", "ts"),
        "duration": cell(CellKind("seconds", DURATION.dtype, _read_durations), "duration", "td"),
        "end": cell(CALENDAR_TIME, "lastSeen"),
        "protocol": cell(PROTOCOL, "proto", "pr"),
        "src_ip": cell(_ADDRESS, "srcAddr", "sa"),
        "dst_ip": cell(_ADDRESS, "dstAddr", "da"),
        "src_port": cell(PORT, "srcPort", "sp"),
        "dst_port": cell(PORT, "dstPort", "dp", excused=_IS_ICMP),
        "icmp": cell(CellKind("", PORT.dtype, _read_icmp), "dstPort", "dp", excused=True),
        "src_flags": cell(FLAGS, "flags", "flg"),
        "src_packets": cell(_COUNT, "inPackets", "ipkt", "packets"),
        "dst_packets": cell(_COUNT, "outPackets", "opkt"),
        "src_ip_bytes": cell(_COUNT, "inBytes", "ibyt", "bytes"),
        "dst_ip_bytes": cell(_COUNT, "outBytes", "obyt"),
        "src_mac": cell(MAC, "inSrcMac", "ismc", excused=True),
        "vlan": cell(VLAN, "srcVlan", "svln", excused=True),
        "event": cell(WORD, "event", "evt", excused=True),
        "exporter": cell(WORD, "routerIP", "ra", excused=True),
        "input": cell(COUNT, "input", "in", excused=True),
        "output": cell(COUNT, "output", "out", excused=True),
    }

    def __init__(self, names: Sequence[str], context: Context) -> None:
        super().__init__(names, context)
        self._has_announced = False
        if "duration" in self.sources:
            self.sources.pop("end", None)

    @classmethod
    def own_syntax(cls, opening: Sequence[str], source: str) -> Syntax | None:
        for index, line in enumerate(opening):
            if HEADING.match(line):
                return AlignedText(line, index)
        return None

    @classmethod
    def adapt(cls, syntax: Syntax) -> None:
        if isinstance(syntax, Delimited):
            syntax.trailer = TRAILER

    def flows(self, cells: pl.LazyFrame) -> pl.LazyFrame:
        duration = DURATION_FROM_TIMES if "end" in self.sources else pl.col("duration")
        if "start" in self.sources:  # between two times that were never sent, nfdump finds 0 s
            duration = pl.when(pl.col("start").is_not_null() | (duration > 0)).then(duration)
        cells = cells.with_columns(
            *icmp_ports(pl.col("icmp") // 256, pl.col("icmp") % 256),
            *(
                pl.col(f"dst_{name}").fill_null(0)
                for name in ("packets", "ip_bytes")
                if f"src_{name}" in self.sources
            ),
            duration=pl.when(duration < _LONGEST_DURATION).then(duration),
        )
        seen_at = (role for role in ("exporter", "input", "output") if role in self.sources)
        state = one_way(pl.col("src_flags"), *seen_at)
        zero_is_real = None
        if "event" in self.sources:
            state = interim(state, pl.col("event").is_in([*_OPENING_EVENTS, *_UPDATE_EVENTS]))
            # A firewall counts only payload, and a connection may have had none. A NAT's log of
            # events looks the same, but never counts anything.
            counts_bytes = (pl.col("src_ip_bytes") > 0).any().over("exporter")
            zero_is_real = ~pl.col("event").is_in(_NO_EVENTS) & counts_bytes
        return cells.with_columns(
            *exported_counts("packets"),
            *exported_counts("ip_bytes", zero_is_real=zero_is_real),
            state=state,
        )

    def gather(self, cells: pl.DataFrame) -> Iterator[pl.DataFrame]:
        if "event" in self.sources:
            # A firewall announces a connection before it has counted any of it.
            empty = pl.sum_horizontal("src_ip_bytes", "dst_ip_bytes", "src_packets") == 0
            announces = (pl.col("event").is_in(_OPENING_EVENTS) & empty).fill_null(False)
            count, cells = cells.height, cells.filter(~announces)
            self._has_announced |= cells.height < count
        yield with_addresses(cells, self.context.report)

    def finish(self, report: FileReport) -> None:
        if self._has_announced and not report.flows:
            report.note(
                "it has only the events that open connections, which count nothing. "
                "Have the firewall export its update and teardown events too."
            )

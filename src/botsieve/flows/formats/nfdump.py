"""What nfdump prints, as CSV or aligned text, and nfcapd's binary files through nfdump itself."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

import numpy as np
import polars as pl

from ...errors import InputError
from ..cells import (
    ADDRESS,
    COUNT,
    DURATION,
    MAC,
    PORT,
    PROTOCOL,
    Context,
    Kind,
    by_value,
    patched,
    port_number,
)
from ..pairing import Pairing
from ..states import FLAGS, state_from_flags, state_of
from ..streams import Stream
from ..text.delimited import Delimited
from ..text.lines import Lines, Rows, Syntax
from ..times import CALENDAR_TIME
from .base import Format, cell, icmp_ports

_TRAILER = re.compile(
    r"\W*(Summary|flows\W+bytes|Time window|Total (flows|records)|Sys:|No match|Date f|"
    r'(\d+"?[,;|\t] ?"?){5}\d+\W*$)',
    re.IGNORECASE,
)
_HEADINGS = {
    "date first seen": "date time", "date flow start": "date time", "duration": "duration",
    "proto": "proto", "src ip addr:port": "src arrow", "dst ip addr:port": "dst",
    "x-src ip addr:port": "x-src x-arrow", "x-dst ip addr:port": "x-dst", "flags": "flags",
    "packets": "packets", "bytes": "bytes", "in pkt": "inPackets", "out pkt": "outPackets",
    "in byte": "inBytes", "out byte": "outBytes", "date last seen": "last-date last-time",
    "src ip addr": "srcAddr", "dst ip addr": "dstAddr", "src pt": "srcPort", "dst pt": "dstPort",
}  # fmt: skip
_HEADING = re.compile("|".join(sorted(_HEADINGS, key=len, reverse=True)) + r"|\S+")
_SCALES = {"K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}


class AlignedText(Delimited):
    """Columns padded with spaces. With the padding squeezed out, it is delimited text."""

    quoted = False
    trailer = _TRAILER

    def __init__(self, heading: str, header_line: int) -> None:
        words = _HEADING.findall(" ".join(heading.lower().split()))
        fields = [name for word in words for name in _HEADINGS.get(word, word).split()]
        super().__init__(fields, " ", header_line)
        self._ends = [side for side in ("src", "dst") if side in fields]
        joined = {"date", "time", *self._ends}
        self.names = ["firstSeen", *(name for name in self.fields if name not in joined)]
        self.names += [side + part for side in self._ends for part in ("Addr", "Port")]

    def new_headers(self, lines: Lines) -> list[int]:
        starts = np.flatnonzero(lines.first_bytes == ord("D")).tolist()
        found = [(index, Nfdump.own_syntax([lines.line(index)], "")) for index in starts]
        return [index for index, syntax in found if syntax and syntax.names != self.names]

    def header_in(self, line: str) -> None:
        return None

    def parse_clean(self, text: bytes, wanted: Mapping[str, pl.DataType]) -> None:
        return None

    def parse(self, lines: Lines, wanted: Mapping[str, pl.DataType]) -> Rows:
        needed = {**wanted, **dict.fromkeys(["date", "time", *self._ends], pl.String())}
        rows = super().parse(Lines(_squeezed(lines.data)), needed)
        columns = [pl.concat_str("date", "time", separator=" ").alias("firstSeen")]
        for side in self._ends:
            end = pl.col(side)
            if rows.table[side].str.count_matches(":", literal=True).max() not in (None, 1):
                end = end.str.replace(r"^(.*:.*:[^.]*(?:\.\.[^.]*)?)\.(\d+(?:\.\d+)?)$", "$1 $2")
                end = end.str.replace(r"^([^:]*):([^:]*)$", "$1 $2").str.split_exact(" ", 1)
            else:
                end = end.str.split_exact(":", 1)
            columns.append(end.struct.rename_fields([f"{side}Addr", f"{side}Port"]).alias(side))
        rows.table = rows.table.with_columns(columns).unnest(self._ends)
        return rows


def _squeezed(data: np.ndarray) -> bytes:
    """One space between cells, and none inside a shortened count such as `1.2 M`."""
    keep = data != ord(" ")
    keep[:-1] |= data[1:] > ord(" ")
    text = pl.Series(data).filter(pl.Series(keep)).to_numpy().tobytes()
    # Searching for one letter is many times quicker than the pattern, and usually settles it.
    if any(re.search(rb"%c(?<=\d .)\s" % letter, text) for letter in b"KMGT" if letter in text):
        text = re.sub(rb" (?=[KMGT]\s)", b"", text)
    return text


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
    """Seconds, or 00:01:15.500 with perhaps a count of days before it."""

    def clock(text: pl.Series) -> pl.Series:
        text = text.cast(pl.String).str.strip_chars()
        parts = text.str.split_exact(":", 2).struct.unnest().cast(pl.Float64, strict=False)
        return (parts[:, 0] * 3600 + parts[:, 1] * 60 + parts[:, 2]).round(6).clip(0)

    if raw.dtype == pl.String and ":" in (raw.first() or ""):  # type: ignore[operator]
        return patched(clock(raw), raw, lambda odd: DURATION.read(odd, context))
    return patched(DURATION.read(raw, context), raw, clock)


def _read_icmp(raw: pl.Series, context: Context) -> pl.Series:
    """ICMP's type and code as the one number of the old CSV. Elsewhere they are written 8.0."""

    def packed(text: str) -> int | None:
        found = re.fullmatch(r"\s*(\d{1,3})\.(\d{1,3})\s*", text)
        return int(found[1]) * 256 + int(found[2]) if found else port_number(text)

    if raw.dtype.is_float() and raw.name.lower() != "dp":  # a frame has taken 8.0 for a number
        raw = raw.cast(pl.String)
    quick = raw.cast(pl.Int32, strict=False)
    return patched(quick, raw, lambda odd: by_value(odd, packed, pl.Int32))


def _is_condensed(raw: pl.Series, context: Context) -> pl.Series:
    condensed = raw.cast(pl.String).str.contains(r"^\s*[0-9a-f:]+\.\.[0-9a-f:]+\s*$")
    if condensed.any():
        context.report.note("IPv6 addresses are shortened, and so lost. Print them with nfdump -6.")
    return condensed


_COUNT = Kind(COUNT.expected, COUNT.dtype, _read_counts)
_ADDRESS = Kind(ADDRESS.expected, ADDRESS.dtype, ADDRESS.read, _is_condensed)
_IS_ICMP = pl.col("protocol") == "icmp"


class Nfdump(Format):
    name = "nfdump"
    signature = ("protocol", "src_ip", "src_ip_bytes|src_packets")
    has_own_columns = False
    cells: ClassVar = {
        "start": cell(CALENDAR_TIME, "firstSeen", "ts"),
        "duration": cell(Kind("seconds", DURATION.dtype, _read_durations), "duration", "td"),
        "protocol": cell(PROTOCOL, "proto", "pr"),
        "src_ip": cell(_ADDRESS, "srcAddr", "sa"),
        "dst_ip": cell(_ADDRESS, "dstAddr", "da"),
        "src_port": cell(PORT, "srcPort", "sp"),
        "dst_port": cell(PORT, "dstPort", "dp", excused=_IS_ICMP),
        "icmp": cell(Kind("", PORT.dtype, _read_icmp), "dstPort", "dp", excused=True),
        "src_flags": cell(FLAGS, "flags", "flg"),
        "dst_flags": cell(FLAGS),
        "src_packets": cell(_COUNT, "inPackets", "ipkt", "packets"),
        "dst_packets": cell(_COUNT, "outPackets", "opkt"),
        "src_ip_bytes": cell(_COUNT, "inBytes", "ibyt", "bytes"),
        "dst_ip_bytes": cell(_COUNT, "outBytes", "obyt"),
        "src_mac": cell(MAC, "inSrcMac", "ismc", excused=True),
    }

    def __init__(self, names: Sequence[str], context: Context) -> None:
        super().__init__(names, context)
        self._pairing = Pairing()

    @classmethod
    def own_syntax(cls, opening: Sequence[str], source: str) -> Syntax | None:
        for index, line in enumerate(opening):
            if re.match(r"Date (first seen|flow start) +\w", line, re.IGNORECASE):
                return AlignedText(line, index)
        return None

    @classmethod
    def adapt(cls, syntax: Syntax) -> None:
        if isinstance(syntax, Delimited):
            syntax.trailer = _TRAILER

    @classmethod
    def recognises_bytes(cls, head: bytes) -> bool:
        return head.startswith((b"\x0c\xa5", b"\xa5\x0c"))

    @classmethod
    def tables(cls, stream: Stream) -> Iterator[pl.DataFrame]:
        name = stream.report.name
        if (program := shutil.which("nfdump")) is None:
            raise InputError(
                f"{name} is one of nfcapd's binary files, and nfdump is not installed. Install "
                "it, or convert the file where it is: nfdump -r FILE -o csv."
            )
        names = ["firstSeen", "td", "pr", "sa", "sp", "da", "dp", "flg"]
        names += ["ipkt", "opkt", "ibyt", "obyt", "ismc"]
        layout = "fmt:" + ",".join(f"%{field}" for field in ["ts", *names[1:]])
        with stream.as_file() as path, tempfile.TemporaryFile() as complaints:
            command = [program, "-r", path, "-q", "-N", "-6", "-o", layout]
            with subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=complaints,
                env=os.environ | {"TZ": "UTC"},
            ) as process:
                assert process.stdout is not None
                syntax, rows = Delimited(names, ",", None), 0
                syntax.trailer = _TRAILER
                while text := process.stdout.read(stream.block) + process.stdout.readline():
                    lines = Lines(text.translate(None, b" "))
                    parsed = syntax.parse(lines, dict.fromkeys(names, pl.String()))
                    if parsed.problems:
                        raise InputError(f"nfdump's output for {name}: {parsed.problems[0][1]}.")
                    rows += parsed.table.height
                    start = pl.col("firstSeen").str.to_datetime(
                        "%Y-%m-%d%H:%M:%S%.f", time_zone="UTC", time_unit="us", strict=False
                    )
                    yield parsed.table.with_columns(start)
            complaints.seek(0)
            said = " ".join(complaints.read(300).decode(errors="replace").split())
        if process.returncode or said:
            if not rows:
                raise InputError(f"nfdump cannot read {name}: {said or 'it failed'}")
            stream.report.note(f"nfdump could not read all of it: {said}")

    def gather(self, cells: pl.DataFrame) -> Iterator[pl.DataFrame]:
        return self._pairing.add(
            cells.with_columns(icmp_ports(pl.col("icmp") // 256, pl.col("icmp") % 256))
        )

    def release(self) -> Iterator[pl.DataFrame]:
        return self._pairing.release()

    @property
    def holding(self) -> bool:
        return self._pairing.holding

    def flows(self, cells: pl.LazyFrame) -> pl.LazyFrame:
        cells = cells.with_columns(
            pl.col(f"dst_{name}").fill_null(0)
            for name in ("packets", "ip_bytes")
            if f"src_{name}" in self.sources
        )
        answered = pl.coalesce("dst_packets", "dst_ip_bytes") > 0
        # Where the exporter paired the directions, it merged their flags too.
        reply_flags = pl.coalesce("dst_flags", pl.when(~answered).then(0))
        tcp = state_from_flags(pl.col("src_flags"), reply_flags)
        return cells.with_columns(state=state_of(tcp, answered))

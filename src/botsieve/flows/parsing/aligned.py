"""nfdump's text, in columns that are padded with spaces."""

import re
from collections.abc import Mapping

import numpy as np
import polars as pl

from .column_names import check_width
from .delimited import Delimited
from .lines import Lines
from .syntax import ParsedRows

HEADING = re.compile(r"Date\s(first\sseen|flow\sstart)\s+\w", re.IGNORECASE)
TRAILER = re.compile(
    r"\W*(Summary|flows\W+bytes|Time window|Total (flows|records)|Sys:|No match|Date f|"
    r'(\d+"?[,;|\t] ?"?){5}\d+\W*$)',
    re.IGNORECASE,
)
_FIELDS = {
    "date first seen": "date time", "date flow start": "date time", "duration": "duration",
    "proto": "proto", "src ip addr:port": "src arrow", "dst ip addr:port": "dst",
    "x-src ip addr:port": "x-src x-arrow", "x-dst ip addr:port": "x-dst", "flags": "flags",
    "packets": "packets", "bytes": "bytes", "in pkt": "inPackets", "out pkt": "outPackets",
    "in byte": "inBytes", "out byte": "outBytes", "date last seen": "last-date last-time",
    "src ip addr": "srcAddr", "dst ip addr": "dstAddr", "src pt": "srcPort", "dst pt": "dstPort",
}  # fmt: skip
_TITLE = re.compile("|".join(sorted(_FIELDS, key=len, reverse=True)) + r"|\S+")


class AlignedText(Delimited):
    """With the padding squeezed out, it is delimited text."""

    quoted = False
    trailer = TRAILER

    def __init__(self, heading: str, header_line: int) -> None:
        super().__init__(_fields_of(heading), " ", header_line)
        self._ends = [side for side in ("src", "dst") if side in self.fields]
        joined = {"date", "time", *self._ends}
        made = ["firstSeen", *(side + part for side in self._ends for part in ("Addr", "Port"))]
        self.names = [*made, *(name for name in self.fields if name not in {*joined, *made})]

    def header_in(self, line: str) -> list[str] | None:
        return _fields_of(line) if HEADING.match(line) else None

    def parse_clean(self, text: bytes, wanted: Mapping[str, pl.DataType]) -> ParsedRows | None:
        rows = super().parse_clean(_squeezed(np.frombuffer(text, np.uint8)), self._needed(wanted))
        return rows and self._named(rows)

    def parse(self, lines: Lines, wanted: Mapping[str, pl.DataType]) -> ParsedRows:
        return self._named(super().parse(Lines(_squeezed(lines.data)), self._needed(wanted)))

    def _needed(self, wanted: Mapping[str, pl.DataType]) -> dict[str, pl.DataType]:
        needed = {**wanted, **dict.fromkeys(["date", "time", *self._ends], pl.String())}
        return {name: needed[name] for name in self.fields if name in needed}

    def _named(self, rows: ParsedRows) -> ParsedRows:
        """Joins the date and the time, and parts each address from its port."""
        columns = {"firstSeen": pl.concat_str("date", "time", separator=" ")}
        for side in self._ends:
            end = pl.col(side)
            if rows.table[side].str.count_matches(":", literal=True).max() not in (None, 1):
                end = end.str.replace(r"^(.*:.*:[^.]*(?:\.\.[^.]*)?)\.(\d+(?:\.\d+)?)$", "$1 $2")
                end = end.str.replace(r"^([^:]*):([^:]*)$", "$1 $2").str.split_exact(" ", 1)
            else:
                end = end.str.split_exact(":", 1)
            parts = rows.table.select(end).to_series().struct
            columns |= {f"{side}Addr": pl.lit(parts[0]), f"{side}Port": pl.lit(parts[1])}
        rows.table = rows.table.with_columns(**columns)
        return rows


def _fields_of(heading: str) -> list[str]:
    titles = _TITLE.findall(" ".join(heading.lower().replace("(..)", "").split()))
    check_width(len(titles), "nfdump's heading")
    return [name for title in titles for name in _FIELDS.get(title, title).split()]


def _squeezed(data: np.ndarray) -> bytes:
    """One space between cells, and none inside `1.2 M` or `2d 07:33:20.000`. No `(US)` either."""
    keep = data != ord(" ")
    keep[:-1] |= data[1:] > ord(" ")
    text = pl.Series(data).filter(pl.Series(keep)).to_numpy().tobytes()
    # Searching for one letter is many times quicker than the pattern, and usually settles it.
    if any(re.search(rb"%c(?<=\d .)\s" % letter, text) for letter in b"KMGT" if letter in text):
        text = re.sub(rb" (?=[KMGT]\s)", b"", text)
    # Of a duration that has wrapped round, nfdump's days, hours and minutes overflow.
    text = re.sub(rb"-?21474836\d\dd \S+:", b"", text) if b"21474836" in text else text
    text = re.sub(rb"d (?=\d\d:\d\d:\d\d\.)", b"d", text) if b"d" in text else text
    return re.sub(rb"\([A-Z.]{2}\)", b"", text) if b"(" in text else text

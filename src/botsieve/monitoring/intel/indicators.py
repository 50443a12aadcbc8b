"""One threat list in memory, as sorted arrays, and how it is read from its file."""

import os
from collections.abc import Iterator
from ipaddress import ip_address, summarize_address_range
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl
from numpy.lib.recfunctions import repack_fields

from ...errors import InputError
from ...flows.io.streams import MAX_LINE, Stream
from ...flows.options import ReadOptions
from ...flows.parsing.recognition import binary_format
from ...flows.report import LISTED, FileReport, Skip, Unrecognised
from .entries import Entries, parse
from .layouts import layout_of

MAX_INDICATORS, MAX_BYTES = 10_000_000, 1 << 30
_BLOCK = 512 << 10  # bytes that are parsed at once, which takes about twenty times as many
_OPENING = 300  # lines that show the layout


class Ranges:
    """A range that lies within another is dropped, so that one search finds an address's."""

    def __init__(self, ranges: np.ndarray) -> None:
        ends = ranges["last"]
        if ends.dtype.kind == "S":  # bytes have an order, but no arithmetic
            ends = np.unique(ends, return_inverse=True)[1]
        order = np.lexsort((~ends, ranges["first"])).astype(np.uint32)
        reach = np.maximum.accumulate(ends[order])
        order = order[np.diff(reach, prepend=~reach[:1]) != 0]
        self._first, self._last, self._lines = (ranges[n][order] for n in ("first", "last", "line"))

    def __len__(self) -> int:
        return len(self._first)

    def find(self, addresses: np.ndarray) -> np.ndarray:
        """The position of each one's range, or -1."""
        if not len(self):
            return np.full(len(addresses), -1)
        at = np.searchsorted(self._first, addresses, side="right") - 1
        return np.where(addresses <= self._last[at], at, -1)

    def entry(self, at: int) -> tuple[str, int]:
        """As a list would spell it, and its line."""
        first, last = (
            ip_address(end.ljust(16, b"\0") if isinstance(end, bytes) else end)
            for end in (self._first[at].item(), self._last[at].item())
        )
        network, *more = summarize_address_range(first, last)
        return f"{first}-{last}" if more else str(network), int(self._lines[at])


class Indicators:
    def __init__(self, name: str, entries: Entries) -> None:
        self.name = name
        order = np.argsort(entries.hosts["key"]).astype(np.uint32)
        self._keys = entries.hosts["key"][order]
        self._hosts = repack_fields(entries.hosts[["line", "port", "page"]]).take(order)
        # Most keys are ruled out here, which spares them a search's many misses of the cache.
        self._may_hold = np.zeros(4 * len(self._keys) + 1, bool)
        for keys in np.array_split(self._keys, 16):
            self._may_hold[keys % len(self._may_hold)] = True
        self.ranges_4, self.ranges_6 = Ranges(entries.ranges_4), Ranges(entries.ranges_6)

    def holds(self, keys: np.ndarray) -> np.ndarray:
        """For each key of an address or name, whether it is listed."""
        held = self._may_hold[keys % len(self._may_hold)]
        at = np.searchsorted(self._keys, keys[held]).clip(max=len(self._keys) - 1)
        held[held] = self._keys[at] == keys[held]
        return held

    def entries(self, key: int) -> np.ndarray:
        """The `line`, `port` and `page` of each with that key."""
        wanted = np.uint64(key)
        return self._hosts[
            self._keys.searchsorted(wanted) : self._keys.searchsorted(wanted, "right")
        ]


def read_indicators(path: str | os.PathLike[str]) -> Indicators:
    report, parts = FileReport(os.fspath(path)), []
    with Stream(report.name, report, _BLOCK) as stream:
        blocks = _lines(stream)
        first = next(blocks, _numbered("", 1))
        opening = first["text"].head(_OPENING).str.head(2000).to_list()
        if next(filter(None, opening), "").startswith("<"):
            raise InputError(f"{path} is a web page or XML, and no threat list. Fetch it again.")
        layout = layout_of(opening)
        for lines in chain([first], blocks):
            entries, unread = parse(layout(lines))
            parts.append(entries)
            report.rows += sum(map(len, entries)) + unread.height
            report.skip(unread.height, map(_skip, unread.sort("line").head(LISTED).rows()))
            if report.rows > MAX_INDICATORS:
                raise InputError(f"{path} has over {MAX_INDICATORS:,} entries, a list's limit.")
    _check(report)
    entries = Entries(*map(np.concatenate, zip(*parts, strict=True)))
    parts.clear()
    return Indicators(Path(path).name, entries)


def _lines(stream: Stream) -> Iterator[pl.DataFrame]:
    name, size, count = stream.report.name, 0, 0
    if binary_format(stream, ReadOptions()):
        raise InputError(f"{name} is not text. Give a threat list as text or CSV.")
    try:
        for block in stream.blocks():
            if (size := size + len(block)) > MAX_BYTES:
                raise InputError(f"{name} is larger than {MAX_BYTES >> 30} GiB, a list's limit.")
            # Only comments have a use for other characters than ASCII, in whatever encoding.
            lines = _numbered(block.decode(errors="replace").removesuffix("\n"), count + 1)
            count += lines.height * bool(block)
            yield lines
    except Unrecognised:
        raise InputError(
            f"{name} has a line of over {MAX_LINE >> 20} MiB. Put each entry on a line of its own."
        ) from None


def _numbered(text: str, first: int) -> pl.DataFrame:
    lines = pl.Series("text", [text.lower()]).str.split("\n").explode().fill_null("")
    lines = lines.str.strip_chars_start(" \ufeff\xa0\u200b").str.strip_chars_end(" \t\r\xa0\u200b")
    return lines.to_frame().with_row_index("line", first)


def _skip(unread: tuple[int, str]) -> Skip:
    return Skip(unread[0], f"expected an address, network, domain or URL, got {unread[1][:60]!r}")


def _check(report: FileReport) -> None:
    example = "".join(f" At line {line}, {why}." for line, why in report.skips[:1])
    if report.cut_short:
        raise InputError(f"{report.name} is cut short. Fetch it again.")
    if report.rows == report.skipped:
        raise InputError(
            f"{report.name} lists no public address, network or domain. Give a threat list with "
            f"lines such as 203.0.113.7 or evil.example.{example}"
        )
    if report.skipped > max(report.rows // 2, LISTED):
        raise InputError(
            f"{report.name} is no threat list: {report.skipped:,} of its {report.rows:,} entries "
            f"cannot be read.{example}"
        )
    if report.skipped:
        report.note(f"skipped {report.skipped:,} of {report.rows:,} entries.{example}")

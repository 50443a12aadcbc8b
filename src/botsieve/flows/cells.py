"""Kinds of cell, and how each is read. A reader returns null for a cell that it cannot read."""

import operator
import re
import socket
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from typing import Any

import polars as pl

from .record import STATES
from .report import FileReport

UNSET = ("", "-", "--", "---", "(empty)", "nan", "na", "n/a", "#n/a", "null", "none", "<na>", "?")
PADDING = " \t\r\n\0\xa0\ufeff"
FORMULA_START = r"[=+\-@\t\r]"  # what makes a spreadsheet run a cell
_LARGEST_COUNT = 2**61  # Zeek can report nearly 2^64 bytes; two of these must still add up
_TEXT = pl.String()
_FEW_VALUES = 6
_IPV4 = r"^(?:(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])\.){3}(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])$"  # noqa: E501
_DECIMAL_COMMA = r"^\s*-?(?:0,\d+|\d{4,},\d+|\d+,(?:\d{1,2}|\d{4,}))(?:[eE][-+]?\d+)?\s*$"
MAYBE_THOUSANDS = r"^\s*-?[1-9]\d{0,2}[.,]\d{3}\s*$"

_PROTOCOLS = {
    "0": "other", "1": "icmp", "2": "igmp", "6": "tcp", "17": "udp", "41": "ipv6", "47": "gre",
    "50": "esp", "51": "ah", "58": "icmp", "89": "ospf", "103": "pim", "112": "vrrp",
    "132": "sctp", "unknown_transport": "other", "icmp6": "icmp", "icmpv6": "icmp",
    "ipv6-icmp": "icmp", "rtp": "udp", "rtcp": "udp", "udt": "udp",
}  # fmt: skip
_SERVICES = {
    "tls": "ssl", "failed": "none", "unknown": "none", "krb5": "krb", "kerberos": "krb",
    "dcerpc": "dce_rpc", "ftp_control": "ftp", "ftp_data": "ftp-data", "smbv1": "smb",
    "smbv23": "smb", "http2": "http", "mdns": "dns", "llmnr": "dns", "netbios": "dns",
}  # fmt: skip


@dataclass
class Context:
    """What the cells of one input have in common."""

    report: FileReport
    timezone: str | None = None
    table: pl.DataFrame = field(default_factory=pl.DataFrame)  # the batch being read
    decimal_comma: bool = False
    day_first: bool | None = None
    time_patterns: dict[str, str] = field(default_factory=dict)  # by column


@dataclass(frozen=True)
class Kind:
    expected: str  # for messages
    dtype: pl.DataType
    read: Callable[[pl.Series, Context], pl.Series]
    # Which unreadable cells are the source's way of not saying, and so are no damage.
    is_unknown: Callable[[pl.Series, Context], pl.Series] | None = None
    is_word: bool = False

    @property
    def stored_as(self) -> pl.DataType:
        """The type that a parser may give the cells, to save reading them from text."""
        if self.is_word:
            return pl.String()
        return pl.Float64() if self.dtype.is_temporal() else self.dtype


def is_unset(raw: pl.Series) -> pl.Series:
    if raw.dtype == pl.String:
        return raw.str.strip_chars(PADDING).str.to_lowercase().is_in(UNSET).fill_null(True)
    return raw.is_nan().fill_null(True) if raw.dtype.is_float() else raw.is_null()


def as_text(raw: pl.Series) -> pl.Series:
    if raw.dtype.is_float():  # 6.0 is how a table that has passed through pandas spells 6
        return raw.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return raw.cast(pl.String)


def tidy(text: str) -> str:
    """A word without the padding, case, look-alike letters or quoting that it picked up."""
    word = unicodedata.normalize("NFKC", unescaped(text)).strip(PADDING).lower()
    return re.sub(r"(?<=\d)\.0$|(?<=\w)\.$", "", word)


def unescaped(text: str) -> str:
    """Without the apostrophe that keeps an exported cell from being run as a formula."""
    return re.sub(f"^'(?={FORMULA_START})", "", text)


def coded(text: pl.Series) -> tuple[list[str], pl.Series]:
    """The distinct values, and each row's position among them."""
    values: list[str] = []
    matches: list[pl.Series] = []
    left = text
    # Comparing with each of a few values is several times quicker than hashing every row.
    for _ in range(3):
        values += left.gather_every(len(left) // 64 + 1).unique().drop_nulls().to_list()
        if not 0 < len(values) <= _FEW_VALUES:
            break
        matches += [text == value for value in values[len(matches) :]]
        matched = reduce(operator.or_, matches)
        if matched.all():
            return values, sum(match.cast(pl.UInt8) * at for at, match in enumerate(matches))  # type: ignore[return-value]
        left = text.filter(~matched)
    values = text.unique().drop_nulls().to_list()
    return values, text.cast(pl.Enum(values), strict=False).to_physical()


def by_value(raw: pl.Series, read: Callable[[str], Any], dtype: Any = pl.String) -> pl.Series:
    """Apply `read` once to each distinct value, of which a column of words has few."""
    text = as_text(raw)
    # Words that are already right stay as they are. The first tells whether that is likely.
    first = text.first(ignore_nulls=True)
    if dtype == pl.String and (first is None or read(str(first)) == first):
        values = text.unique().drop_nulls().to_list()
        if list(map(read, values)) == values:
            return text
    values, codes = coded(text)
    return pl.Series(raw.name, [read(value) for value in values], dtype).gather(codes)


def word(expected: str, read: Callable[[str], Any], dtype: Any = _TEXT) -> Kind:
    """A kind of cell that `read` takes one tidy word at a time."""

    @lru_cache(maxsize=4096)
    def read_word(text: str) -> Any:
        return None if (tidied := tidy(text)) in UNSET and tidied != "none" else read(tidied)

    return Kind(expected, dtype, lambda raw, _: by_value(raw, read_word, dtype), is_word=True)


def patched(values: pl.Series, raw: pl.Series, read: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Give the cells that a quick reader failed on to a slow one."""
    if values.null_count() == raw.null_count():
        return values
    failed = (values.is_null() & raw.is_not_null()).arg_true()
    return values.rechunk().clone().scatter(failed, read(raw.gather(failed)))


def read_numbers(raw: pl.Series, context: Context) -> pl.Series:
    values = raw.cast(pl.Float64, strict=False)
    if raw.dtype != pl.String:
        return values
    values = patched(values, raw, lambda odd: _odd_numbers(odd, context))
    if context.decimal_comma:  # there 1.234 is a thousand and more, or else a slip
        grouped = raw.str.contains(MAYBE_THOUSANDS) & raw.str.contains(".", literal=True)
        values = values.set(grouped.fill_null(False), None)
    return values


def _odd_numbers(raw: pl.Series, context: Context) -> pl.Series:
    text = raw.str.normalize("NFKC").str.strip_chars(PADDING).str.replace("\u2212", "-")
    if not context.decimal_comma and text.str.contains(r"^-?\d+,\d+").any():
        context.decimal_comma = any(
            column.dtype == pl.String and column.str.contains(_DECIMAL_COMMA).any()
            for column in context.table.iter_columns()
        )
    if context.decimal_comma:
        text = text.str.replace(",", ".", literal=True)
    return text.cast(pl.Float64, strict=False).fill_null(_hexadecimal(text).cast(pl.Float64))


def _hexadecimal(text: pl.Series) -> pl.Series:
    return text.str.extract(r"^0[xX]([0-9a-fA-F]+)$").str.to_integer(base=16, strict=False)


def note_rounding(raw: pl.Series, context: Context) -> None:
    """A spreadsheet shows a long number as 1.23E+11, and saves only the digits that it shows."""
    if raw.dtype == pl.String and (short := raw.filter(raw.str.contains("E+", literal=True))).len():
        digits = short.str.extract(r"\.(\d*)E").str.len_bytes().fill_null(0)
        power = short.str.extract(r"E\+(\d+)").cast(pl.Int64, strict=False)
        if ((power > digits) & (power >= 5)).any():
            context.report.note(
                f"column {raw.name!r} has numbers written like 1.23E+11, which a spreadsheet may "
                "have rounded. Use the file as it was before the spreadsheet saved it."
            )


def read_counts(raw: pl.Series, context: Context) -> pl.Series:
    values = None if raw.dtype.is_float() else raw.cast(pl.Int64, strict=False)
    if values is None or values.null_count() > raw.null_count():
        numbers = read_numbers(raw, context)
        broken = (numbers != numbers.floor()) | ~numbers.is_finite()
        if raw.dtype == pl.String and values is not None:
            note_rounding(raw, context)
            if (values > 0).any():  # beside a plain 60, 1.000 is a thousand and not one
                broken |= raw.str.contains(MAYBE_THOUSANDS)
        numbers = numbers.set(broken.fill_null(False), None)
        values = numbers.clip(-1, _LARGEST_COUNT).cast(pl.Int64)
    return _within(values, _LARGEST_COUNT, clip=True)


def _within(values: pl.Series, most: float, *, clip: bool = False) -> pl.Series:
    low, high = values.min(), values.max()
    if low is None or (low >= 0 and high <= most):  # type: ignore[operator]
        return values
    values = values.clip(upper_bound=most) if clip else values
    return values.set((~values.is_between(0, most)).fill_null(False), None)


def read_ports(raw: pl.Series, context: Context) -> pl.Series:
    quick = read_counts(raw, context) if raw.dtype.is_float() else raw.cast(pl.Int64, strict=False)
    if raw.dtype == pl.String:
        quick = patched(quick, raw, _hexadecimal)
    ports = patched(quick, raw, lambda odd: by_value(odd, port_number, pl.Int64))
    return _within(ports, 65535).cast(pl.Int32)


def port_number(text: str) -> int | None:
    """A port as a number, in hexadecimal or by its name."""
    text = tidy(text)
    try:
        if text.startswith("0x"):
            return min(int(text, 16), 65536)
        if not text[:1].isdigit():
            return socket.getservbyname(text)
        whole = float(text).is_integer() and not re.match(MAYBE_THOUSANDS, text)
        return min(int(float(text)), 65536) if whole else None
    except (ValueError, OSError):
        return None


def read_durations(raw: pl.Series, context: Context) -> pl.Series:
    if raw.dtype == pl.Duration:
        raw = raw.dt.total_microseconds() / 1e6
    values = read_numbers(raw, context)
    if not (finite := values.is_finite()).all():
        values = values.set(~finite.fill_null(True), None)
    # Meters subtract the times of packets that arrived out of order.
    return values.clip(0) if (values < 0).any() else values


def read_addresses(raw: pl.Series, _: Context) -> pl.Series:
    text = as_text(raw)
    # A gateway's traffic has few addresses, unless it is being scanned or is scanning.
    few = text.gather_every(max(len(text) // 256, 1)).n_unique() < 128
    values = text.unique() if few else text
    if len(values) > 1000:  # for fewer, compiling the pattern costs more than it saves
        values = values.filter(~values.str.contains(_IPV4)).unique()
    odd = values.drop_nulls().to_list()
    spelled = {value: address for value in odd if (address := _address(value)) != value}
    return text.replace(spelled) if spelled else text


def _address(text: str) -> str | None:
    """The usual short spelling, so that one host is one string."""
    family = socket.AF_INET6 if ":" in text else socket.AF_INET
    try:
        return socket.inet_ntop(family, socket.inet_pton(family, text.strip(PADDING + "[]")))
    except (OSError, ValueError):
        return None


def protocol_name(text: str) -> str | None:
    if not re.fullmatch(r"[\w/+.\- ]{1,32}", text) or re.fullmatch(r"-?[\d.]*\.\d+|-\d+", text):
        return None
    return _PROTOCOLS.get(text.lstrip("0") or "0", text)


def service_name(text: str) -> str:
    """Zeek's names, in one order. It marks with a minus a service that it took back."""
    names = {name.strip("[]\"' ") for name in re.split("[,;]", text)}
    kept = {_SERVICES.get(name, name) for name in names if name and not name.startswith("-")}
    return ",".join(sorted(kept)) or "none"


def _mac(text: str) -> str | None:
    parts = re.split("[:-]", text)
    whole = len(parts) == 6 and all(re.fullmatch("[0-9a-f]{1,2}", part) for part in parts)
    address = ":".join(part.zfill(2) for part in parts)
    return address if whole and address != "00:00:00:00:00:00" else None


COUNT = Kind("a whole number of 0 or more, without separators", pl.Int64(), read_counts)
NUMBER = Kind("a number without separators or units", pl.Float64(), read_numbers)
DURATION = Kind(NUMBER.expected, pl.Float64(), read_durations)
PORT = Kind("a port from 0 to 65535", pl.Int32(), read_ports)
ADDRESS = Kind("an IP address", pl.String(), read_addresses)
MAC = word("a MAC address", _mac)
PROTOCOL = word("a protocol's name or number", protocol_name)
SERVICE = word("a service", service_name)
STATE = word(
    f"one of {' '.join(STATES)}", lambda text: text.upper() if text.upper() in STATES else None
)
WORD = word("a word", lambda text: text)

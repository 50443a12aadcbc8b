"""Counts, durations and ports, as sensors write them and as spreadsheets write them again."""

import re
import socket
from collections.abc import Iterable

import numpy as np
import polars as pl

from .base import PADDING, CellKind, Context, as_seconds, by_value, patched, tidy

_LARGEST_COUNT = 2**61  # Zeek can report nearly 2^64 bytes; two of these must still add up
# Numbers whose mark cannot be one that separates thousands.
_DECIMAL = r"^\s*-?(?:0MARK\d+|\d{4,}MARK\d+|\d+MARK(?:\d{1,2}|\d{4,}))(?:[eE][-+]?\d+)?\s*$"
MAYBE_THOUSANDS = r"^\s*-?[1-9]\d{0,2}[.,]\d{3}\s*$"


def read_numbers(raw: pl.Series, context: Context) -> pl.Series:
    values = raw.cast(pl.Float64, strict=False)
    if raw.dtype != pl.String:
        return values
    values = patched(values, raw, lambda odd: _odd_numbers(odd, context))
    if context.decimal_point and not context.decimal_comma:
        return values
    grouped = raw.str.contains(MAYBE_THOUSANDS) & raw.str.contains(".", literal=True)
    if grouped.any() and not context.decimal_comma:
        context.decimal_point = _has_decimals(context, ".")
        context.decimal_comma = not context.decimal_point and _has_decimals(context, ",")
    # Beside decimal commas, 1.234 is a thousand and more, or else a slip.
    return values.set(grouped.fill_null(False), None) if context.decimal_comma else values


def _has_decimals(context: Context, mark: str) -> bool:
    pattern = _DECIMAL.replace("MARK", re.escape(mark))
    texts = (column for column in context.table.iter_columns() if column.dtype == pl.String)
    return any(column.str.contains(pattern).any() for column in texts)


def _odd_numbers(raw: pl.Series, context: Context) -> pl.Series:
    text = raw.str.normalize("NFKC").str.strip_chars(PADDING).str.replace("\u2212", "-")
    if not context.decimal_comma and text.str.contains(r"^-?\d+,\d+").any():
        context.decimal_comma = _has_decimals(context, ",")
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
            # 2.000 is two only among its like, in a file that plainly has decimal points.
            if (values > 0).any() or not context.decimal_point:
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


def port_range(value: object) -> tuple[int, int]:
    """A port or a range of them, as a user writes it in a rule."""
    found = re.fullmatch(r"\s*(\d{1,5})\s*(?:-\s*(\d{1,5})\s*)?", str(value))
    if found is None or not int(found[1]) <= int(found[2] or found[1]) <= 65535:
        raise ValueError(f'expected a port, or a range such as "6660-6669", got {value!r}')
    return int(found[1]), int(found[2] or found[1])


def in_ranges(ports: pl.Expr, ranges: Iterable[tuple[int, int]]) -> pl.Expr:
    """One look-up, however many the ranges are."""
    listed = np.zeros(65536, bool)
    for low, high in ranges:
        listed[low : high + 1] = True
    return pl.lit(pl.Series(listed)).gather(ports)


def read_durations(raw: pl.Series, context: Context) -> pl.Series:
    values = read_numbers(as_seconds(raw), context)
    if not (finite := values.is_finite()).all():
        values = values.set(~finite.fill_null(True), None)
    # Meters subtract the times of packets that arrived out of order.
    return values.clip(0) if (values < 0).any() else values


def read_whole_durations(raw: pl.Series, context: Context) -> pl.Series:
    """Where a tool counts whole milliseconds or microseconds, 1.022 is a spreadsheet's 1022."""

    def negative(odd: pl.Series) -> pl.Series:
        return pl.select(pl.when(read_numbers(odd, context) < 0).then(0)).to_series()

    return patched(read_counts(raw, context), raw, negative)


COUNT = CellKind("a whole number of 0 or more, without separators", pl.Int64(), read_counts)
NUMBER = CellKind("a number without separators or units", pl.Float64(), read_numbers)
DURATION = CellKind(NUMBER.expected, pl.Float64(), read_durations)
WHOLE_DURATION = CellKind("a whole number without separators", pl.Int64(), read_whole_durations)
PORT = CellKind("a port from 0 to 65535", pl.Int32(), read_ports)

"""What a kind of cell is, and the means to read a column of them quickly."""

import operator
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from typing import Any

import polars as pl

from ..report import FileReport

UNSET = ("", "-", "--", "---", "(empty)", "nan", "na", "n/a", "#n/a", "null", "none", "<na>", "?")
PADDING = " \t\r\n\0\xa0\ufeff"
FORMULA_START = r"[=+\-@\t\r]"  # what makes a spreadsheet run a cell
LAST_SECOND = 7_258_118_400  # the year 2200
_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
_TEXT = pl.String()
_FEW_VALUES = 6


@dataclass
class Context:
    """What the cells of one input have in common."""

    report: FileReport
    timezone: str | None = None
    table: pl.DataFrame = field(default_factory=pl.DataFrame)  # the batch being read
    decimal_comma: bool = False
    decimal_point: bool = False
    day_first: bool | None = None
    time_patterns: dict[str, str] = field(default_factory=dict)  # by column
    last_times: dict[str, int] = field(default_factory=dict)  # microseconds, by column
    repeating: set[str] = field(default_factory=set)  # columns now in an hour that comes twice


@dataclass(frozen=True)
class CellKind:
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


def as_seconds(raw: pl.Series) -> pl.Series:
    """A stored duration as a number, as text would give it. Any other column stays as it is."""
    return raw.dt.total_microseconds() / 1e6 if raw.dtype == pl.Duration else raw


def on_calendar(times: pl.Series) -> pl.Series:
    """Which stored dates or times lie from 1970 to 2200. Polars panics on those far outside."""
    dtype = times.dtype
    per_day = 86_400 * _PER_SECOND[dtype.time_unit] if isinstance(dtype, pl.Datetime) else 1
    return times.to_physical().is_between(-per_day, LAST_SECOND // 86_400 * per_day)


def as_text(raw: pl.Series) -> pl.Series:
    raw = as_seconds(raw)
    if raw.dtype in (pl.Date, pl.Datetime) and not on_calendar(raw).all():
        raw = raw.to_physical()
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
    return values, _codes(text, values)


def _codes(text: pl.Series, values: list[str]) -> pl.Series:
    return text.cast(pl.Enum(values), strict=False).to_physical()


def by_value(raw: pl.Series, read: Callable[[str], Any], dtype: Any = pl.String) -> pl.Series:
    """Apply `read` once to each distinct value, of which a column of words has few."""
    text = as_text(raw)
    # Words that are already right stay as they are. The first tells whether that is likely.
    first = text.first(ignore_nulls=True)
    if dtype == pl.String and (first is None or read(str(first)) == first):
        values = text.unique().drop_nulls().to_list()
        if list(map(read, values)) == values:
            return text
        codes = _codes(text, values)
    else:
        values, codes = coded(text)
    return pl.Series(raw.name, [read(value) for value in values], dtype).gather(codes)


def word(expected: str, read: Callable[[str], Any], dtype: Any = _TEXT) -> CellKind:
    """A kind of cell that `read` takes one tidy word at a time."""

    @lru_cache(maxsize=4096)
    def read_word(text: str) -> Any:
        return None if (tidied := tidy(text)) in UNSET and tidied != "none" else read(tidied)

    return CellKind(expected, dtype, lambda raw, _: by_value(raw, read_word, dtype), is_word=True)


def patched(values: pl.Series, raw: pl.Series, read: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Give the cells that a quick reader failed on to a slow one."""
    if values.null_count() == raw.null_count():
        return values
    failed = (values.is_null() & raw.is_not_null()).arg_true()
    return values.rechunk().clone().scatter(failed, read(raw.gather(failed)))

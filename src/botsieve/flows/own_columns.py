"""A table's own columns as features: numbers or categories, and nothing that identifies a row."""

import re
from collections.abc import Iterable

import polars as pl

from .cells import FORMULA_START, PADDING, UNSET, Context, as_text, is_unset, read_numbers
from .names import plain

_END = "(src|source|dst|dest|destination|orig|resp|client|server|remote|local)"
_IDENTIFYING = re.compile(
    "|".join(
        (
            r"(ipv?[46]?|eth|arp)?" + _END + "(ip(v[46])?|host|mac|l2|oui)(addr(ess)?)?",
            r"(ipv?[46]?|eth)?" + _END + "addr(ess)?|(ip|eth)(src|dst)(host)?|id(orig|resp)h",
            r"[sd]addr|[sd]mac|(ip|mac)(addr(ess)?)?|host(name)?|nodename|peer",
            r"(l4|tcp|udp)?(s|src|source|orig|client)(port|pt)|idorigp",
            r"(flow|row|record|session|conn(ection)?|community|device|pkseq|dnsquery|u|uu)?id",
            r"unnamed\d*|index|idx|indexlevel\d+|no|row(num(ber)?)?|seq|tunnelparents|file(name)?",
            r"(write)?ts|date|time|datetime|.*timestamp.*|(start|end|last|frame|[sl])time",
            r"(flow)?(start|end)((milli|micro|nano)?seconds)?|.*(first|last)seen(ms)?",
        )
    )
)
_IDENTIFYING_VALUE = (
    r"^\s*(?:(?:\d{1,3}\.){3}\d{1,3}(?:[:-]|\s*$)|(?:[0-9a-fA-F]{0,4}:){2,7}[0-9a-fA-F]{0,4}\s*$|"
    r"\d{4}[-/]\d\d?[-/]\d\d?(?:\D|$)|\d\d?[/.-]\d\d?[/.-]\d{4}(?:\D|$))"
)
_MANGLED_NUMBER = r"^\s*(?:[-+(]?\d[\d.,'\s]*[%)]?|#[A-Z/0]+[!?]|#+)\s*$"
_BOOLEANS = {s: w[0].upper() for w in ("true", "false") for s in (w, w.title(), w.upper())}
_UNSET = [spelling for word in UNSET for spelling in {word, word.upper()} if word != "none"]


def is_identifying(name: str) -> bool:
    return _IDENTIFYING.fullmatch(plain(name)) is not None


class OwnColumns:
    """Each column's type is settled by the first batch in which it has a value."""

    def __init__(self, names: Iterable[str], context: Context) -> None:
        self.names = [name for name in names if not is_identifying(name)]
        self._context = context
        self._numeric: dict[str, bool] = {}

    def read(self, table: pl.DataFrame) -> list[pl.Series]:
        """A numeric column is null where it has a cell that is no number."""
        columns = [self._column(table.get_column(name)) for name in list(self.names)]
        return [column for column in columns if column is not None]

    def _column(self, raw: pl.Series) -> pl.Series | None:
        if raw.dtype == pl.Duration:
            raw = raw.dt.total_microseconds() / 1e6
        if raw.dtype.is_numeric() and self._numeric.get(raw.name, True):
            return raw.cast(pl.Float64)
        text = as_text(raw)
        if raw.name not in self._numeric:
            numbers = text.cast(pl.Float64, strict=False)
            if numbers.null_count() == text.null_count() < len(text):
                self._numeric[raw.name] = True
                return numbers
            values = text.drop_nulls()
            values = values.gather_every(max(len(values) // 2000, 1))
            values = values.filter(~is_unset(values))
            if values.is_empty():
                return numbers
            if 2 * values.str.contains(_IDENTIFYING_VALUE).sum() > len(values):
                self.names.remove(raw.name)
                return None
            self._numeric[raw.name] = self._holds_numbers(values)
        if self._numeric[raw.name]:
            return read_numbers(text, self._context)
        return _categories(text)

    def _holds_numbers(self, values: pl.Series) -> bool:
        numeric = read_numbers(values, self._context).is_not_null()
        numeric |= values.str.contains(_MANGLED_NUMBER)
        if 2 * numeric.sum() <= len(values):
            return False
        words = values.filter(~numeric & ~values.str.contains(r"\d"))
        if len(words) <= len(values) / 100:
            return True
        self._context.report.note(
            f"column {values.name!r} mixes numbers with words such as {words[0][:30]!r}, so it "
            "was read as categories."
        )
        return False


def _categories(text: pl.Series) -> pl.Series:
    values = text.unique().drop_nulls()
    clean = values.str.strip_chars(PADDING).str.normalize("NFC")
    clean = clean.str.replace(f"^'({FORMULA_START})", "$1")
    if clean.equals(values) and not values.is_in([*_UNSET, *_BOOLEANS]).any():
        return text
    clean = clean.replace(_BOOLEANS).set(clean.is_in(_UNSET), None)
    return text.replace(values, clean)

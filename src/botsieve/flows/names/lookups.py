"""Pairs DNS questions with their answers, for sources that give the two apart."""

from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from .record import LOOKUP, NAMES

PATIENCE = 10 * 10**6  # microseconds for which a question waits for its answer, as in Zeek
MOST_WAITING = 50_000  # past it, the oldest question counts as unanswered
_MOST_WITH_ONE_ID = 8
_SCHEMA = {name: dtype for name, dtype in NAMES.items() if name != "kind"} | {"start": pl.Int64()}


class Ends(NamedTuple):
    src_ip: str  # the client
    src_port: int | None
    dst_ip: str | None
    dst_port: int | None
    src_mac: str | None


@dataclass(slots=True)
class _Lookup:
    start: int
    ends: Ends
    name: str
    query_type: int | None
    response_code: int | None = None
    answers: list[str] = field(default_factory=list)
    is_done: bool = False


class Lookups:
    """A question that is repeated before its answer comes is one lookup. Times are microseconds.

    An `exchange` is what a question and its answer share: their connection and their id.
    """

    def __init__(self) -> None:
        # Answered ones stay for a while too, so that a second copy of the answer adds nothing.
        self._recent: OrderedDict[Hashable, list[_Lookup]] = OrderedDict()
        self.done: list[_Lookup] = []

    def ask(self, exchange: Hashable, time: int, ends: Ends, name: str, kind: int | None) -> None:
        known = self._find(exchange, time, name, kind)
        if known is None or known.is_done:
            self._add(exchange, _Lookup(time, ends, name, kind))

    def answer(
        self,
        exchange: Hashable,
        time: int,
        ends: Ends,
        name: str | None,
        kind: int | None,
        code: int,
        addresses: list[str],
    ) -> None:
        """An answer without its question's `name` is for the exchange's latest question."""
        if (lookup := self._find(exchange, time, name, kind)) is None:
            if name is None:
                return
            self._add(exchange, lookup := _Lookup(time, ends, name, kind))
        if name is None or not lookup.is_done:
            lookup.response_code = code
            lookup.answers += addresses
        self._end([lookup])

    def take(self, now: int | None) -> pl.DataFrame:
        """Those that were answered, and those that have waited in vain; with None, all."""
        for exchange, lookups in list(self._recent.items()):
            if now is None or abs(now - lookups[-1].start) > PATIENCE:
                self._end(self._recent.pop(exchange))
        rows = [(e.start, *e.ends, e.name, e.query_type, e.response_code) for e in self.done]
        table = pl.DataFrame(rows, dict(list(_SCHEMA.items())[:-1]), orient="row")
        # Polars builds a list from text many times faster than from a Python list.
        answers = pl.Series([" ".join(each.answers) or None for each in self.done], dtype=pl.String)
        self.done = []
        return table.with_columns(kind=pl.lit(LOOKUP), answers=answers.str.split(" "))

    def _find(
        self, exchange: Hashable, time: int, name: str | None, kind: int | None
    ) -> _Lookup | None:
        for lookup in reversed(self._recent.get(exchange, ())):
            same = name is None or (lookup.name == name and lookup.query_type == kind)
            if same and abs(time - lookup.start) <= PATIENCE:
                return lookup
        return None

    def _add(self, exchange: Hashable, lookup: _Lookup) -> None:
        lookups = self._recent.setdefault(exchange, [])
        lookups.append(lookup)
        if len(lookups) > _MOST_WITH_ONE_ID:  # as from a device that never changes port or id
            self._end([lookups.pop(0)])
        if len(self._recent) > MOST_WAITING:
            self._end(self._recent.popitem(last=False)[1])

    def _end(self, lookups: list[_Lookup]) -> None:
        for lookup in lookups:
            if not lookup.is_done:
                lookup.is_done = True
                self.done.append(lookup)

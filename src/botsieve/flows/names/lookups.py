"""Pairs DNS questions with their answers, for sources that give the two apart."""

import secrets
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from .record import LOOKUP, NAMES

PATIENCE = 10 * 10**6  # microseconds for which a question waits for its answer, as in Zeek
MOST_WAITING = 50_000  # past it, the oldest question counts as unanswered
# A question has no response code. An answer without a name is for its exchange's latest question.
MESSAGES = pl.Schema(
    {"exchange": pl.Int64(), **{name: NAMES[name] for name in NAMES if name != "kind"}}
    | {"start": pl.Int64()}
)


class Ends(NamedTuple):
    src_ip: str  # the client
    src_port: int | None
    dst_ip: str | None
    dst_port: int | None
    src_mac: str | None


class Lookups:
    """A question that is repeated before its answer comes is one lookup. Times are microseconds.

    An `exchange` is what a question and its answer share: their connection and their id.
    """

    def __init__(self) -> None:
        # Answered ones stay for a while too, so that a second copy of the answer adds nothing.
        self._recent = pl.DataFrame(schema=MESSAGES)
        self._messages: list[pl.DataFrame] = []
        self._rows: list[tuple[Any, ...]] = []

    def add(self, messages: pl.DataFrame) -> None:
        """Questions and answers in the order that they were sent, with the columns of MESSAGES."""
        self._messages.append(messages.select(MESSAGES.names()))

    def ask(self, exchange: Hashable, time: int, ends: Ends, name: str, kind: int | None) -> None:
        self._rows.append((hash(exchange), time, *ends, name, kind, None, None))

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
        # Polars builds a list from text many times faster than from a Python list.
        answers = " ".join(addresses) or None
        self._rows.append((hash(exchange), time, *ends, name, kind, code, answers))

    def take(self, now: int | None) -> pl.DataFrame:
        """Those that were answered, and those that have waited in vain; with None, all."""
        singly = pl.DataFrame(self._rows, {**MESSAGES, "answers": pl.String()}, orient="row")
        singly = singly.with_columns(pl.col("answers").str.split(" "))
        messages = pl.concat([self._recent, *self._messages, singly], rechunk=True)
        self._messages, self._rows = [], []
        if messages.height:
            messages = self._settle(messages, now)
        return messages.drop("exchange").with_columns(kind=pl.lit(LOOKUP))

    def _settle(self, messages: pl.DataFrame, now: int | None) -> pl.DataFrame:
        """Return the lookups that have ended, and keep the recent ones."""
        from .lookup_kernels import pair  # most logs are read without numba

        exchanges, times = (messages[name].to_numpy() for name in ("exchange", "start"))
        questions = messages["name", "query_type"].hash_rows(secrets.randbits(64)).to_numpy()
        is_answer = messages["response_code"].is_not_null().to_numpy()
        earlier = self._recent.height
        opens, answered = pair(
            np.argsort(exchanges, kind="stable"), exchanges, times, questions,
            messages["name"].is_not_null().to_numpy(), is_answer, earlier, PATIENCE,
        )  # fmt: skip
        rows = np.flatnonzero(opens)
        lookups = _with_answers(messages, rows, answered)
        is_recent = np.zeros(len(rows), bool) if now is None else abs(now - times[rows]) <= PATIENCE
        is_recent[np.flatnonzero(is_recent)[:-MOST_WAITING]] = False
        was_given = (rows < earlier) & is_answer[rows]
        has_ended = lookups["response_code"].is_not_null().to_numpy() | ~is_recent
        self._recent = lookups.filter(is_recent)
        return lookups.filter(has_ended & ~was_given)


def _with_answers(messages: pl.DataFrame, rows: np.ndarray, answered: np.ndarray) -> pl.DataFrame:
    """The messages in these rows, each with what its answers said."""
    answers = np.flatnonzero(answered >= 0)
    latest = np.arange(messages.height)
    np.maximum.at(latest, answered[answers], answers)
    said = messages["response_code", "answers"]
    if np.any(latest[answered[answers]] != answers):  # some log an answer a record at a time
        parts = said[answers].group_by(row=pl.Series(latest[answered[answers]], dtype=pl.UInt32))
        joined = parts.agg(pl.col("answers").explode().drop_nulls())
        said = said.with_row_index("row").update(joined, "row").drop("row")
    return messages.drop(said.columns)[rows].hstack(said[latest[rows]])

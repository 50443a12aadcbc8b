"""Zeek's dns, ssl, quic, http and dhcp logs, each alone or all in one stream."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import polars as pl

from ..cells import ADDRESS, MAC, PORT
from ..cells.base import as_text
from ..formats.base import cell
from ..formats.zeek import Zeek
from ..parsing.column_names import by_plain, plain
from ..parsing.syntax import Syntax
from ..parsing.syslog import PrefixedJson
from ..record import COUNTS
from ..repeats import once_each
from .base import TEXT, NameFormat
from .record import HOST, LOOKUP, NAMES, TLS
from .spelling import addresses_among, request_fields

LOGS = ("dns", "ssl", "quic", "http", "dhcp")
_NAMING = ("query", "server_name", "host", "host_name")
_SHARED = ("start", "src_ip", "src_port", "dst_ip", "dst_port")
# Sets of columns that tell each log, with those that it is read for. JSON leaves out what is
# unset, so the column with the names may be missing from the first rows.
_SIGNS = (
    (("id.orig_h query", "id.orig_h trans_id rejected"), "query qtype rcode answers"),
    (("id.orig_h server_name", "id.orig_h established resumed"), "server_name"),
    (("id.orig_h host method", "id.orig_h request_body_len tags"), "host method uri"),
    (
        ("mac host_name", "mac msg_types", "mac assigned_addr", "mac assigned_ip"),
        "host_name mac assigned_addr client_addr requested_addr",
    ),
)


class _Rule(NamedTuple):
    fits: pl.Expr
    kind: pl.Expr
    name: pl.Expr


def _rule(fits: pl.Expr, kind: str, role: str) -> _Rule:
    return _Rule(fits, pl.lit(kind, NAMES["kind"]), pl.col(role))


_NO_KIND, _NO_NAME = pl.lit(None, NAMES["kind"]), pl.lit(None, pl.String)
_IS_LEASE = pl.col("host_name").is_not_null() & pl.col("mac").is_not_null()
# Log shippers add a `host` of their own to every row, so a request is known by more.
_IS_REQUEST = pl.col("method").is_not_null() | (pl.col("log") == "http")
_request_kind, _asked = request_fields(pl.col("method"), pl.col("uri"), pl.col("host"))
# Each after the roles without which it finds nothing. The first that fits a row names it.
_RULES = (
    ({"query"}, _rule(pl.col("query").is_not_null(), LOOKUP, "query")),
    ({"server_name"}, _rule(pl.col("server_name").is_not_null(), TLS, "server_name")),
    ({"host_name"}, _rule(_IS_LEASE, HOST, "host_name")),
    ({"host", "uri"}, _Rule(_IS_REQUEST, _request_kind.cast(NAMES["kind"]), _asked)),
)


class ZeekNames(NameFormat):
    name = Zeek.name
    cells: ClassVar = {
        **{role: Zeek.cells[role] for role in _SHARED},
        "query": cell(TEXT, "query"),
        "query_type": cell(PORT, "qtype", excused=True),
        "response_code": cell(PORT, "rcode", excused=True),
        "answers": cell(TEXT, "answers"),
        "server_name": cell(TEXT, "server_name"),
        "host": cell(TEXT, "host"),
        "method": cell(TEXT, "method"),
        "uri": cell(TEXT, "uri"),
        "host_name": cell(TEXT, "host_name"),
        "mac": cell(MAC, "mac", excused=True),
        "assigned": cell(ADDRESS, "assigned_addr", "assigned_ip", excused=True),
        "had": cell(ADDRESS, "client_addr", excused=True),
        "requested": cell(ADDRESS, "requested_addr", excused=True),
        "log": cell(TEXT, "_path"),
    }

    @classmethod
    def recognises(cls, names: Sequence[str]) -> bool:
        return (
            "start" in cls.locate(names) and bool(_read_for(names)) and not Zeek.recognises(names)
        )

    @classmethod
    def own_syntax(cls, opening: Sequence[str], source: str) -> Syntax | None:
        return Zeek.own_syntax(opening, source)

    @classmethod
    def adapt(cls, syntax: Syntax) -> None:
        if is_stream(syntax):
            syntax.expect([declared.names[0] for declared in cls.cells.values()], flat=True)
        else:
            syntax.expect(_read_for(syntax.names))

    @classmethod
    def mixes_with(cls, names: Sequence[str]) -> bool:
        return "query" in cls.locate(names)

    def wanted_rows(self, table: pl.DataFrame) -> pl.Series:
        counts = [name for role, name in Zeek.locate(table.columns).items() if role in COUNTS]
        named = [pl.col(name).is_not_null() for name in self.naming(table.columns)]
        wanted = pl.any_horizontal(False, *named)
        wanted &= pl.all_horizontal(True, *(pl.col(name).is_null() for name in counts))
        rows = table.with_columns(wanted.alias(""))[""]
        if (log := self.sources.get("log", "")).startswith("_"):
            rows &= as_text(table[log]).is_in(LOGS).fill_null(True)
        return rows

    @classmethod
    def naming(cls, names: Sequence[str]) -> list[str]:
        """The columns that hold names."""
        return [name for role, name in cls.locate(names).items() if role in _NAMING]

    def names(self, cells: pl.DataFrame) -> pl.DataFrame:
        held = {column.name for column in cells if column.null_count() < len(column)}
        # Each log has one kind of name, so the others' rules are mostly not run.
        rules = [rule for roles, rule in _RULES if held & roles]
        rows = cells.with_columns(
            kind=pl.coalesce(_NO_KIND, *(pl.when(rule.fits).then(rule.kind) for rule in rules)),
            name=pl.coalesce(_NO_NAME, *(pl.when(rule.fits).then(rule.name) for rule in rules)),
            answers=once_each(_answers, cells["answers"]) if "answers" in held else None,
        )
        if "host_name" not in held:
            return rows
        leased = (
            pl.col(role).replace("0.0.0.0", None) for role in ("assigned", "had", "requested")
        )
        return rows.with_columns(
            src_ip=pl.when(_IS_LEASE).then(pl.coalesce(leased)).otherwise("src_ip"),
            src_mac=pl.when(_IS_LEASE).then("mac"),
        )


def _answers(cells: pl.Series) -> pl.Series:
    """TSV has commas between answers, and JSON's list has come as text."""
    return cells.to_frame().select(addresses_among(pl.first().str.split(","))).to_series()


def is_stream(syntax: Syntax) -> bool:
    """Whether rows of any of Zeek's logs may follow."""
    return "_path" in syntax.names or isinstance(syntax, PrefixedJson)


def _read_for(names: Sequence[str]) -> list[str]:
    held = by_plain(names)
    return [
        column
        for signs, columns in _SIGNS
        if any(all(plain(name) in held for name in sign.split()) for sign in signs)
        for column in columns.split()
    ]

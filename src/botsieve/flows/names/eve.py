"""The dns, tls, quic, http and dhcp events of Suricata's EVE log."""

from collections.abc import Sequence
from typing import ClassVar

import polars as pl

from ..cells import ADDRESS, MAC, PORT, WORD, Context, word
from ..formats.base import cell
from ..formats.eve import Eve
from ..parsing.syntax import Syntax
from ..times import TIME
from .base import TEXT, NameFormat
from .lookups import Ends, Lookups
from .record import HOST, TLS
from .spelling import addresses_among, as_names, request_fields

EVENTS = ("dns", "tls", "quic", "http", "dhcp")
_QUERY_TYPES = {
    "a": 1, "ns": 2, "md": 3, "mf": 4, "cname": 5, "soa": 6, "mb": 7, "mg": 8, "mr": 9, "null": 10,
    "wks": 11, "ptr": 12, "hinfo": 13, "minfo": 14, "mx": 15, "txt": 16, "rp": 17, "afsdb": 18,
    "sig": 24, "key": 25, "aaaa": 28, "loc": 29, "srv": 33, "naptr": 35, "kx": 36, "cert": 37,
    "a6": 38, "dname": 39, "opt": 41, "ds": 43, "sshfp": 44, "ipseckey": 45, "rrsig": 46,
    "nsec": 47, "dnskey": 48, "dhcid": 49, "nsec3": 50, "nsec3param": 51, "tlsa": 52, "hip": 55,
    "cds": 59, "cdnskey": 60, "svcb": 64, "https": 65, "spf": 99, "tkey": 249, "tsig": 250,
    "maila": 254, "any": 255, "uri": 256, "caa": 257,
}  # fmt: skip
_CODES = "noerror formerr servfail nxdomain notimp refused yxdomain yxrrset nxrrset notauth notzone"
_CODE = word("a response code", {c: n for n, c in enumerate(_CODES.split())}.get, pl.Int32())
_ENDS = ("src_ip", "src_port", "dst_ip", "dst_port")


class EveNames(NameFormat):
    name = Eve.name
    cells: ClassVar = {
        **{role: Eve.cells[role] for role in ("event", *_ENDS)},
        "start": cell(TIME, "timestamp"),
        "src_mac": cell(MAC, "ether.src_mac", excused=True),
        "message": cell(WORD, "dns.type", excused=True),
        "version": cell(PORT, "dns.version", excused=True),
        "id": cell(PORT, "dns.id", excused=True),
        "query": cell(TEXT, "dns.rrname"),
        "type": cell(TEXT, "dns.rrtype"),
        "queries": cell(TEXT, "dns.queries"),  # version 3
        "code": cell(_CODE, "dns.rcode", excused=True),
        "data": cell(TEXT, "dns.rdata"),  # version 1, which has an event for each answer
        "detailed": cell(TEXT, "dns.answers"),
        "ipv4": cell(TEXT, "dns.grouped.A"),
        "ipv6": cell(TEXT, "dns.grouped.AAAA"),
        "tls": cell(TEXT, "tls.sni"),
        "quic": cell(TEXT, "quic.sni"),
        "host": cell(TEXT, "http.hostname"),
        "method": cell(TEXT, "http.http_method"),
        "url": cell(TEXT, "http.url"),
        "host_name": cell(TEXT, "dhcp.hostname"),
        "step": cell(WORD, "dhcp.dhcp_type", excused=True),
        "mac": cell(MAC, "dhcp.client_mac", excused=True),
        "assigned": cell(ADDRESS, "dhcp.assigned_ip", excused=True),
        "had": cell(ADDRESS, "dhcp.client_ip", excused=True),
        "requested": cell(ADDRESS, "dhcp.requested_ip", excused=True),
    }

    def __init__(self, names: Sequence[str], context: Context) -> None:
        super().__init__(names, context)
        self._lookups = Lookups()
        self._now = 0  # the time of the latest event of any type

    @classmethod
    def recognises(cls, names: Sequence[str]) -> bool:
        return Eve.recognises(names)

    @classmethod
    def adapt(cls, syntax: Syntax) -> None:
        syntax.expect([declared.names[0] for declared in cls.cells.values()])

    @classmethod
    def mixes_with(cls, names: Sequence[str]) -> bool:
        return "start" in cls.locate(names)

    def wanted_rows(self, table: pl.DataFrame) -> pl.Series:
        if len(times := TIME.read(table[self.sources["start"]].tail(1), self.context).drop_nulls()):
            self._now = times.to_physical()[0]
        # Alerts and files repeat the names of their flow.
        events = WORD.read(table[self.sources["event"]], self.context)
        return events.is_in(EVENTS).fill_null(False)

    def names(self, cells: pl.DataFrame) -> pl.DataFrame:
        event = pl.col("event")
        self._pair(cells.filter(event == "dns", pl.col("start").is_not_null()))
        request_kind, asked = request_fields(pl.col("method"), pl.col("url"), pl.col("host"))
        is_lease = event == "dhcp"
        leased = (
            pl.col(role).replace("0.0.0.0", None) for role in ("assigned", "requested", "had")
        )
        kind = pl.when(event == "http").then(request_kind).when(is_lease).then(pl.lit(HOST))
        host_name = pl.when(pl.col("step").is_in(["request", "ack", "inform"])).then("host_name")
        others = cells.filter(event != "dns").select(
            "start",
            *(pl.when(~is_lease).then(role) for role in _ENDS[1:]),
            kind=kind.otherwise(pl.lit(TLS)),
            name=pl.coalesce("tls", "quic", asked, host_name),
            src_ip=pl.when(is_lease).then(pl.coalesce(leased)).otherwise("src_ip"),
            src_mac=pl.when(is_lease).then("mac").otherwise("src_mac"),
        )
        names = pl.concat([as_names(self._lookups.take(self._now)), as_names(others)])
        return names.sort("start", maintain_order=True)

    def held_names(self) -> pl.DataFrame:
        return self._lookups.take(None)

    def _pair(self, events: pl.DataFrame) -> None:
        is_answer = pl.col("message").is_in(["answer", "response"]).fill_null(False)
        # Version 3, and the oldest of version 1, log an answer as going from the server.
        src, dst, is_third = pl.col("src_port"), pl.col("dst_port"), pl.col("version") == 3
        from_server = (dst != 53) & ((src == 53) | (is_third & (src < dst)))
        turned = is_answer & (from_server | (is_third & (src == dst)))
        query_type = pl.coalesce("type", _first("queries", "rrtype")).str.to_lowercase()
        # Version 1 names each answer's own record, which may be an alias, and not the question.
        names_question = ~is_answer | pl.col("version").is_not_null()
        detailed = pl.col("detailed").str.extract_all(r'"rdata": "[^"]*')
        forms = detailed.list.join(" "), "ipv4", "ipv6", "data"
        answers = pl.concat_str(forms, separator=" ", ignore_nulls=True)
        answers = addresses_among(answers.str.extract_all(r'[^\s",\[\]]+'))
        rows = events.select(
            is_answer,
            pl.col("start").to_physical(),
            *(
                pl.when(turned).then(other).otherwise(own).alias(own)
                for own, other in zip(_ENDS, (*_ENDS[2:], *_ENDS[:2]), strict=True)
            ),
            pl.when(~is_answer).then("src_mac"),
            "id",
            pl.when(names_question).then(pl.coalesce("query", _first("queries", "rrname"))),
            query_type=query_type.replace_strict(
                _QUERY_TYPES, default=query_type.cast(pl.Int32, strict=False), return_dtype=pl.Int32
            ),
            code=pl.col("code").fill_null(0),
            answers=answers.list.unique(maintain_order=True).list.join(" "),
        )
        for answered, time, *ends, number, name, kind, code, addresses in rows.iter_rows():
            asked = (*ends[:3], number), time, Ends(*ends), name, kind
            if answered:
                self._lookups.answer(*asked, code, addresses.split())
            elif name is not None:
                self._lookups.ask(*asked)


def _first(role: str, key: str) -> pl.Expr:
    """A value of the first object in a list, which has come as text and is not quite JSON."""
    value = pl.col(role).str.extract(rf'"{key}": "((?:\\"|[^"])*)"[,}}]')
    return value.str.replace_all('\\"', '"', literal=True)

"""Zeek's conn log: its own TSV, JSON, and the copies that IoT-23 and others have labelled."""

import os
import re
from collections.abc import Sequence
from typing import ClassVar

import polars as pl

from ..cells import ADDRESS, COUNT, DURATION, MAC, PORT, PROTOCOL, SERVICE, STATE, VLAN, WORD
from ..cells.base import as_text
from ..cells.words import TRUTH
from ..conversations.partial import interim
from ..parsing.column_names import by_plain, check_width
from ..parsing.delimited import Delimited, split
from ..parsing.syntax import Syntax
from ..report import Unrecognised
from ..times import TIME
from .base import Format, cell

_FIELDS = re.compile(r'\s*"?#fields"?([\t,;| ])', re.IGNORECASE)
_STANDARD = (
    "ts uid id.orig_h id.orig_p id.resp_h id.resp_p proto service duration orig_bytes resp_bytes "
    "conn_state local_orig local_resp missed_bytes history orig_pkts orig_ip_bytes resp_pkts "
    "resp_ip_bytes tunnel_parents ip_proto"
)
_STANDARD_ROW = re.compile(r"\d+\.\d+\tC\w+\t([^\t]+\t\d+\t){2}(tcp|udp|icmp|unknown_transport)\t")
# The logs of the packages that report connections while they are open.
INTERIM_LOGS = ("conn_long", "open_conn")
_INTERIM = "|".join(INTERIM_LOGS)


class ZeekLog(Delimited):
    """Zeek escapes what it must and never quotes, unless a spreadsheet has saved the log since."""

    trailer = re.compile(r'\s*"?#')

    def header_in(self, line: str) -> list[str] | None:
        return _field_names(line)


def _field_names(line: str) -> list[str] | None:
    found = _FIELDS.match(line)
    return found and split(line.strip().rstrip(found[1]), found[1])[1:]


def is_interim_log(path: str) -> bool:
    return re.search(_INTERIM, os.path.basename(path)) is not None


class Zeek(Format):
    name = "zeek"
    signature: ClassVar[tuple[str, ...]] = ("protocol", "src_packets|src_bytes|src_ip_bytes")
    cells: ClassVar = {
        "start": cell(TIME, "ts"),
        "duration": cell(DURATION, "duration"),
        "src_ip": cell(ADDRESS, "id.orig_h", "orig_h"),
        "src_port": cell(PORT, "id.orig_p", "orig_p"),
        "dst_ip": cell(ADDRESS, "id.resp_h", "resp_h"),
        "dst_port": cell(PORT, "id.resp_p", "resp_p"),
        "protocol": cell(PROTOCOL, "proto"),
        "service": cell(SERVICE, "service"),
        "state": cell(STATE, "conn_state"),
        "src_packets": cell(COUNT, "orig_pkts"),
        "dst_packets": cell(COUNT, "resp_pkts"),
        "src_bytes": cell(COUNT, "orig_bytes"),
        "dst_bytes": cell(COUNT, "resp_bytes"),
        "src_ip_bytes": cell(COUNT, "orig_ip_bytes"),
        "dst_ip_bytes": cell(COUNT, "resp_ip_bytes"),
        "src_mac": cell(MAC, "orig_l2_addr", excused=True),
        "dst_mac": cell(MAC, "resp_l2_addr", excused=True),
        "src_local": cell(TRUTH, "local_orig", excused=True),
        "dst_local": cell(TRUTH, "local_resp", excused=True),
        "vlan": cell(VLAN, "vlan", excused=True),
        "inner_vlan": cell(VLAN, "inner_vlan", excused=True),
        "ip_protocol": cell(PROTOCOL, "ip_proto", excused=True),
        "log": cell(WORD, "_path", excused=True),
    }

    @classmethod
    def own_syntax(cls, opening: Sequence[str], source: str) -> Syntax | None:
        for index, line in enumerate(opening):
            if (found := _FIELDS.match(line)) and (names := _field_names(line)):
                check_width(len(names), source)
                log = ZeekLog(names, found[1], index)
                log.quoted = found[1] != "\t" or '"' in line
                if not log.quoted and opening[0].startswith("#separator \\x09"):
                    log.trust_types()
                for above in opening[:index]:
                    if unset := re.match(r"#unset_field\t([^\t ]+)", above):
                        log.unset = unset[1]
                return log
            if _STANDARD_ROW.match(line) and line.count("\t") in (20, 21):  # as `tail` gives it
                if "   " in line or any(map(_FIELDS.match, opening)):
                    continue
                log = ZeekLog(_STANDARD.split()[: line.count("\t") + 1], "\t", None)
                log.quoted = False
                return log
        return None

    @classmethod
    def adapt(cls, syntax: Syntax) -> None:
        optional = ["service", "duration", "orig_bytes", "resp_bytes", "conn_state", "history"]
        syntax.expect([*optional, "orig_pkts", "resp_pkts", "orig_ip_bytes", "resp_ip_bytes"])
        syntax.expect_aside("vlan")  # which untagged flows lack

    @classmethod
    def refuse_relatives(cls, names: Sequence[str], source: str) -> None:
        held = by_plain(names)
        labelled = any("label" in name for name in held)
        if "ts" in held and held.keys() & {"uid", "fuid", "idorigh"} and not labelled:
            raise OtherZeekLog(
                f"{source} is one of Zeek's other logs, such as dns.log or http.log, and holds no "
                "flows. Give conn.log, or the folder that it is in."
            )

    def identifying(self) -> set[str]:
        return super().identifying() | {self.sources.get("log", ""), "_vlan"}

    def wanted_rows(self, table: pl.DataFrame) -> pl.Series | None:
        # A stream of all Zeek's logs names each row's log in `_path`. A plain `path` is not that.
        if (name := self.sources.get("log", "")).startswith("_"):
            return as_text(table.get_column(name)).str.contains("^(open_)?conn").fill_null(True)
        return None

    def flows(self, cells: pl.LazyFrame) -> pl.LazyFrame:
        # Zeek leaves all three unset when no time has passed. ToN-IoT has 0 there, and a model
        # must not learn that a missing payload, which is all that NetFlow has, means a scan.
        instant = pl.col("duration").is_null() | (pl.col("duration") == 0)
        fills = [
            pl.col(role).fill_null(pl.when(instant).then(0))
            for role in ("duration", "src_bytes", "dst_bytes")
            if role in self.sources and "duration" in self.sources
        ]
        if "service" in self.sources:
            fills.append(pl.col("service").fill_null("none"))
        if "inner_vlan" in self.sources:
            fills.append(pl.coalesce("inner_vlan", "vlan").alias("vlan"))
        if "ip_protocol" in self.sources:
            named = pl.when(pl.col("protocol") == "other").then("ip_protocol")
            fills.append(pl.coalesce(named, "protocol").alias("protocol"))
        if self.sources.get("log", "").startswith("_"):
            fills.append(
                interim(pl.col("state"), pl.col("log").str.contains(_INTERIM)).alias("state")
            )
        elif is_interim_log(self.context.report.name):
            fills.append(interim(pl.col("state"), pl.lit(True)).alias("state"))
        return cells.with_columns(fills)


class OtherZeekLog(Unrecognised):
    """Expected in a folder of Zeek's logs, so passed over there without a word."""

"""Amazon's VPC flow logs, with the default fields or a custom choice of them."""

import re
from collections.abc import Sequence
from typing import ClassVar

import polars as pl

from ..cells import ADDRESS, COUNT, PORT, PROTOCOL, WORD
from ..cells.base import is_unset
from ..parsing.column_names import by_plain, check_width
from ..parsing.delimited import Delimited, split
from ..parsing.syntax import Syntax
from ..report import Unrecognised
from ..states import FLAGS, SYN
from ..times import TIME_OR_ZERO
from .base import cell
from .one_way import OneWay

_DEFAULT_FIELDS = (
    "version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes "
    "start end action log-status"
)
# CloudWatch keeps no header, and its exports put the time of delivery before each row.
_DEFAULT_ROW = re.compile(
    r"(?P<delivered>\d{4}-\S+Z )?2 \w+ eni-\w+ ([\da-f]*[.:]\S+ |- ){2}([\d-]+ ){7}"
    r"(ACCEPT|REJECT|-) (OK|NODATA|SKIPDATA)\s*$",
    re.IGNORECASE,
)
# The two conditions stand apart, so that a long line is not tried once for each of its words.
_CUSTOM_ROW = re.compile(r"(?=([\w.:/-]+ ){5,}[\w.:/-]+\s*$)(\S+ )*eni-[\da-f]+(?!\S)")
_OWN_NAMES = {"accountid", "interfaceid", "logstatus", "vpcid", "pktsrcaddr", "flowdirection"}
_FIRST_HIGH_PORT = 1024
_FEWEST_FIELDS = 4  # of ours, in a line that is a header and not a title


class AwsVpc(OneWay):
    name = "aws-vpc"
    signature = ("protocol", "src_ip|packet_src", "dst_ip|packet_dst", "src_ip_bytes|src_packets")
    time_advice = "Add ${start} and ${end} to the flow log's format."
    cells: ClassVar = OneWay.cells | {
        "start": cell(TIME_OR_ZERO, "start"),
        "end": cell(TIME_OR_ZERO, "end"),
        "protocol": cell(PROTOCOL, "protocol"),
        "src_ip": cell(ADDRESS, "srcaddr"),
        "dst_ip": cell(ADDRESS, "dstaddr"),
        "packet_src": cell(ADDRESS, "pkt-srcaddr"),
        "packet_dst": cell(ADDRESS, "pkt-dstaddr"),
        "src_port": cell(PORT, "srcport"),
        "dst_port": cell(PORT, "dstport"),
        "src_flags": cell(FLAGS, "tcp-flags"),
        "src_packets": cell(COUNT, "packets"),
        "src_ip_bytes": cell(COUNT, "bytes"),
        "action": cell(WORD, "action"),
        "status": cell(WORD, "log-status"),
    }

    @classmethod
    def lacking(cls, names: Sequence[str]) -> list[str]:
        # Many a table has src_addr, protocol and bytes, and does not hold one direction a row.
        held = by_plain(names)
        its_own = held.keys() & _OWN_NAMES or "srcaddr" in map(str.lower, names)
        return super().lacking(names) if its_own else list(cls.signature)

    @classmethod
    def own_syntax(cls, opening: Sequence[str], source: str) -> Syntax | None:
        for index, line in enumerate(opening):
            if not re.search(r"[,;|\t]", line) and re.search(r"(?i)\bsrcaddr\b", line):
                names = split(line.strip(), " ")
                check_width(len(names), source)
                if len(cls.locate(names)) >= _FEWEST_FIELDS:
                    return Delimited(names, " ", index)
        rows = [line for line in opening if "eni-" in line.lower()]
        if found := next(filter(None, map(_DEFAULT_ROW.match, rows)), None):
            names = ["delivered"] * bool(found["delivered"]) + _DEFAULT_FIELDS.split()
            return Delimited(names, " ", None)
        if any(map(_CUSTOM_ROW.match, rows)):
            raise Unrecognised(
                f"{source} is a VPC flow log with custom fields and no header. Add a first line "
                "that names them, such as: interface-id srcaddr dstaddr protocol bytes"
            )
        return None

    def wanted_rows(self, table: pl.DataFrame) -> pl.Series:
        if "status" in self.sources:
            status = WORD.read(table.get_column(self.sources["status"]), self.context)
            if (status == "skipdata").any():
                self.context.report.note("its SKIPDATA lines say that AWS left some flows out.")
            return ~status.is_in(["nodata", "skipdata"]).fill_null(False)
        # Without that field, those lines are known by the dashes in place of a flow's values.
        return ~is_unset(table.get_column(self.sources["protocol"]))

    def rows(self, cells: pl.DataFrame) -> pl.DataFrame:
        # AWS rejects a connection by dropping its SYN, which the default fields do not show. From
        # a service's port to a client's, it is rather a reply that a network ACL has stopped.
        is_reply = (pl.col("src_port") < _FIRST_HIGH_PORT) & (
            pl.col("dst_port") >= _FIRST_HIGH_PORT
        )
        dropped = (pl.col("action") == "reject") & (pl.col("protocol") == "tcp") & ~is_reply
        return cells.with_columns(
            pl.col("src_flags").fill_null(pl.when(dropped).then(SYN)),
            # At a NAT gateway or a second address, the plain fields give the interface's own.
            src_ip=pl.coalesce("packet_src", "src_ip"),
            dst_ip=pl.coalesce("packet_dst", "dst_ip"),
        )

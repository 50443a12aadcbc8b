"""What the formats share in which a row is one direction of a conversation."""

from collections.abc import Iterator
from typing import ClassVar

import polars as pl

from ..cells import COUNT, WORD
from ..conversations.partial import one_way
from ..report import FileReport
from .base import DURATION_FROM_TIMES, Format, cell, icmp_ports

_MOST_SAMPLED = 2**31 - 1  # two such numbers can be multiplied, and the products added
_SEEN_AT = ("exporter", "interface_in", "interface_out")
_NO_ADDRESS = ["0.0.0.0", "::"]


class OneWay(Format):
    """A subclass adds to `cells`, and overrides `rows` if it has more to do than rename."""

    has_own_columns = False
    cells: ClassVar = {
        "dst_packets": cell(COUNT),
        "dst_ip_bytes": cell(COUNT),
        "sampling_rate": cell(COUNT),
    } | dict.fromkeys(_SEEN_AT, cell(WORD))
    time_advice: ClassVar[str]  # how to make the tool write times

    def rows(self, cells: pl.DataFrame) -> pl.DataFrame:
        """With `start` and `end`, and for ICMP with type * 256 + code in `dst_port`."""
        return cells

    def gather(self, cells: pl.DataFrame) -> Iterator[pl.DataFrame]:
        rows = with_addresses(self.rows(cells), self.context.report).with_columns(
            *icmp_ports(pl.col("dst_port") // 256, pl.col("dst_port") % 256),
            *map(_unsampled, ("src_packets", "src_ip_bytes")),
            duration=DURATION_FROM_TIMES,
        )
        if rows["start"].has_nulls():
            self.context.report.note(f"some or all of its flows have no time. {self.time_advice}")
        yield rows

    def flows(self, cells: pl.LazyFrame) -> pl.LazyFrame:
        cells = cells.with_columns(
            pl.col(f"dst_{name}").fill_null(pl.when(pl.col(f"src_{name}").is_not_null()).then(0))
            for name in ("packets", "ip_bytes")
        )
        cells = cells.with_columns(*exported_counts("packets"), *exported_counts("ip_bytes"))
        # These tools write 0 where they do not know ICMP's type, which would be an echo reply.
        typed = (pl.col("src_port") > 0) | (pl.col("dst_port") > 0)
        return cells.with_columns(
            *icmp_ports(pl.when(typed).then("src_port"), pl.when(typed).then("dst_port")),
            state=one_way(pl.col("src_flags"), *_SEEN_AT),
        )


def exported_counts(name: str, *, zero_is_real: pl.Expr | None = None) -> list[pl.Expr]:
    """No flow is empty, so 0 both ways is how a collector prints a count that it was not sent."""
    src, dst = pl.col(f"src_{name}"), pl.col(f"dst_{name}")
    counted = src + dst != 0
    exported = pl.when(counted if zero_is_real is None else counted | zero_is_real)
    return [exported.then(src), exported.then(dst)]


def with_addresses(cells: pl.DataFrame, report: FileReport) -> pl.DataFrame:
    """The records that are of some device's traffic."""
    is_blank = cells["dst_ip"].is_in(_NO_ADDRESS)
    if not is_blank.any() or not (is_blank := is_blank & cells["src_ip"].is_in(_NO_ADDRESS)).any():
        return cells
    if (cells["dst_ip"].filter(is_blank) == "::").any():
        report.note(
            "records from :: to :: are left out. nfdump 1.7.1 loses the addresses where one "
            "template has both IPv4's and IPv6's. Export a template for each, or collect with "
            "--netflow."
        )
    else:
        report.note("records from 0.0.0.0 to 0.0.0.0 are left out, since they name no device.")
    return cells.filter(~is_blank.fill_null(False))


def _unsampled(count: str) -> pl.Expr:
    """The traffic that a sample stands for, which is what nfdump's collectors store too."""
    rate = pl.col("sampling_rate").clip(1, _MOST_SAMPLED)
    scaled = pl.col(count).clip(0, _MOST_SAMPLED) * rate
    return pl.when(rate > 1).then(pl.max_horizontal(scaled, count)).otherwise(count).alias(count)

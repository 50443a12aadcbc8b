"""The common flow record. A null is a value that the source cannot give; 0 is a measurement."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ..errors import InputError

BENIGN = "benign"
MAX_CLASSES = 256

RECORD = pl.Schema(
    {
        "start": pl.Datetime("us", "UTC"),
        "duration": pl.Float64(),  # seconds, never negative
        "src_ip": pl.String(),
        "src_port": pl.Int32(),
        "dst_ip": pl.String(),
        "dst_port": pl.Int32(),  # for ICMP the two ports hold type and code, as in Zeek
        "protocol": pl.String(),  # lower-case name; "icmp" for ICMPv6 too
        "service": pl.String(),  # Zeek's lower-case names; "none" where the sensor saw none
        "state": pl.String(),  # one of STATES
        "src_packets": pl.Int64(),
        "dst_packets": pl.Int64(),
        "packets": pl.Int64(),  # both ways; all that some formats give
        "src_bytes": pl.Int64(),  # payload
        "dst_bytes": pl.Int64(),
        "src_ip_bytes": pl.Int64(),
        "dst_ip_bytes": pl.Int64(),
        "ip_bytes": pl.Int64(),  # both ways
        "src_mac": pl.String(),
        "dst_mac": pl.String(),
        "label": pl.String(),  # BENIGN, an attack's name, or null when unlabelled
        "file": pl.Categorical(),
        "src_local": pl.Boolean(),  # whether the sensor says that this end is on the site
        "dst_local": pl.Boolean(),
        "vlan": pl.Int32(),  # of its first packet; the inner one of two
    }
)

SIDES = ("src_local", "dst_local")
LATER_FIELDS = (*SIDES, "vlan")  # which 0.2.0's record lacks
_CIRCUMSTANCES = ("start", "src_ip", "src_port", "dst_ip", "src_mac", "dst_mac", *LATER_FIELDS)
# What a flow model may look at: nothing that says who, when or from which port.
MEASURES = tuple(name for name in RECORD if name not in (*_CIRCUMSTANCES, "label", "file"))

COUNTS = tuple(name for name in RECORD if name.endswith(("packets", "bytes")))

STATES = (
    "S0", "S1", "SF", "REJ", "S2", "S3", "RSTO", "RSTR", "RSTOS0", "RSTRH", "SH", "SHR", "OTH",
)  # fmt: skip


@dataclass(frozen=True)
class Traffic:
    """Rows as the record holds them and, where asked for, as their file does.

    `flows` always has the record's schema; for a table that is not flows it is null but for
    `label`, `file` and what the table plainly has of the rest. `columns` has the file's own
    features, each Float64 or String, in the same row order, and never an address, id, time, source
    port or label. `kept` has, as text, the columns that `ReadOptions.keep` named.

    `names` are the lookups and other names that were read with these flows, where
    `ReadOptions.names` asks for them. They belong to no row, so `take` and `slice` drop them.
    """

    flows: pl.DataFrame
    columns: pl.DataFrame | None = None
    kept: pl.DataFrame | None = None
    names: pl.DataFrame | None = None  # with the columns of NAMES

    def __len__(self) -> int:
        return self.flows.height

    @property
    def is_empty(self) -> bool:
        """Whether it has neither flows nor names."""
        return not len(self) and (self.names is None or self.names.is_empty())

    def take(self, rows: np.ndarray) -> "Traffic":
        """The rows at these positions, or where this mask is true."""
        positions = pl.Series(np.flatnonzero(rows) if rows.dtype == bool else rows, dtype=pl.Int64)
        return self._each(lambda table: table.gather(positions))

    def slice(self, start: int, length: int) -> "Traffic":
        return self._each(lambda table: table.slice(start, length))

    def rechunked(self) -> "Traffic":
        """Each column in one piece of memory, from which rows are taken several times faster."""
        return replace(self._each(pl.DataFrame.rechunk), names=self.names)

    def _each(self, change: Callable[[pl.DataFrame], pl.DataFrame]) -> "Traffic":
        extras = (None if table is None else change(table) for table in (self.columns, self.kept))
        return Traffic(change(self.flows), *extras)

    def hashes(self) -> np.ndarray:
        """A 64-bit number for each row, shared by the rows that a model cannot tell apart."""
        features = self.flows.select(MEASURES) if self.columns is None else self.columns
        return features.hash_rows().to_numpy()

    def table(self) -> pl.DataFrame:
        """One frame that reads back as the same rows: the record, or `columns` and the label."""
        return self.flows if self.columns is None else self.columns.hstack([self.flows["label"]])

    def labelled(self) -> "Traffic":
        known = self.flows["label"].is_not_null()
        return self if known.all() else self.take(known.to_numpy())

    @staticmethod
    def concat(batches: Sequence["Traffic"]) -> "Traffic":
        names = [batch.names for batch in batches if batch.names is not None]
        return Traffic(
            pl.concat([batch.flows for batch in batches]),
            _stacked([batch.columns for batch in batches]),
            _stacked([batch.kept for batch in batches]),
            pl.concat(names) if names else None,
        )


def check_class_count(count: int) -> None:
    if count > MAX_CLASSES:
        raise InputError(
            f"The labels have {count:,} distinct values, and the limit is {MAX_CLASSES} classes. "
            "Check that --label names the right column."
        )


def _stacked(tables: list[pl.DataFrame | None]) -> pl.DataFrame | None:
    held = [table for table in tables if table is not None]
    # A column that is text in one batch is text in all, and there 6.0 was written 6.
    texts = {name for table in held for name, dtype in table.schema.items() if dtype == pl.String}
    held = [
        table.with_columns(
            column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
            for column in table.iter_columns()
            if column.name in texts and column.dtype == pl.Float64
        )
        for table in held
    ]
    return pl.concat(held, how="diagonal_relaxed") if held else None

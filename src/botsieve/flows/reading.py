"""Reading traffic from files and frames."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from ..errors import InputError
from .options import ReadOptions
from .record import BENIGN, RECORD, Traffic

Sources = Any
_NAMES = {
    "proto": "protocol",
    "conn_state": "state",
    "src_pkts": "src_packets",
    "dst_pkts": "dst_packets",
}


class Reader:
    def __init__(self, sources: Sources, options: ReadOptions | None = None) -> None:
        many = isinstance(sources, Sequence) and not isinstance(sources, str)
        self.sources = list(sources) if many else [sources]
        self.options = options or ReadOptions()

    def __iter__(self) -> Iterator[Traffic]:
        for source in self.sources:
            yield source if isinstance(source, Traffic) else self._read(source)

    def _read(self, source: Any) -> Traffic:
        name = "frame"
        if isinstance(source, str | Path):
            name = str(source)
            if not Path(name).is_file():
                raise InputError(f"Cannot read {name}: no such file.")
            parquet = name.endswith("parquet")
            source = (
                pl.read_parquet(name) if parquet else pl.read_csv(name, infer_schema_length=None)
            )
        table = source if isinstance(source, pl.DataFrame) else pl.from_pandas(source)
        labels = [
            c
            for c in (self.options.label, "type", "Attack", "label", "Label")
            if c in table.columns
        ]
        label = (
            pl.col(labels[0]).cast(pl.String).str.to_lowercase()
            if labels
            else pl.lit(None, pl.String)
        )
        flows = table.rename(_NAMES, strict=False).with_columns(
            label=label.replace({"normal": BENIGN, "0": BENIGN}), file=pl.lit(name)
        )
        mapped = "src_packets" in flows or "packets" in flows
        if "proto" in table and mapped:
            flows = flows.with_columns(
                pl.col("service").replace("-", "none"),
                packets=pl.col("src_packets") + pl.col("dst_packets"),
                ip_bytes=pl.col("src_ip_bytes") + pl.col("dst_ip_bytes"),
            )
        flows = flows.select(
            (pl.col(c) if c in flows else pl.lit(None)).cast(t, strict=False).alias(c)
            for c, t in RECORD.items()
        )
        columns = None
        if self.options.features == "columns" or not mapped:
            dropped = [*labels, *self.options.keep, "src_ip", "dst_ip", "src_port", "start", "file"]
            columns = table.drop(dropped, strict=False).cast({pl.selectors.numeric(): pl.Float64})
        kept = table.select(self.options.keep).cast(pl.String) if self.options.keep else None
        return Traffic(flows, columns, kept)


def read_traffic(sources: Sources, options: ReadOptions | None = None) -> Traffic:
    return Traffic.concat(list(Reader(sources, options)))


def read_flows(sources: Sources, **options: Any) -> pl.DataFrame:
    traffic = read_traffic(sources, ReadOptions(**options))
    return (
        traffic.flows
        if traffic.columns is None
        else traffic.columns.with_columns(traffic.flows["label"])
    )

"""Joins NetFlow's one-way rows into flows that have both directions."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from .states import ACK, SYN

HORIZON = 50_000  # rows within which the other direction must come
_SLACK = 5_000_000  # microseconds from the end of one direction to the start of the other
_ECHOES = [0, 8, 128, 129]


class Pairing:
    """Pairs a row with the previous one of its conversation, if that went the other way.

    The result does not depend on how the rows are batched. A flow takes the place of its first row.
    """

    def __init__(self, horizon: int = HORIZON) -> None:
        self._horizon = horizon
        self._held: list[pl.DataFrame] = []

    def add(self, rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
        self._held.append(rows.with_columns(taken=False))
        if sum(map(len, self._held)) >= 4 * self._horizon:
            yield self._pair(keep=self._horizon)

    def release(self) -> Iterator[pl.DataFrame]:
        if self._held:
            yield self._pair(keep=0)

    def _pair(self, keep: int) -> pl.DataFrame:
        rows = pl.concat(self._held, rechunk=True)
        due = rows.height - keep
        first, second = self._pairs(rows)
        first, second = first[first < due], second[first < due]
        taken = rows["taken"].to_numpy().copy()
        taken[second] = True
        self._held = [rows[due:].with_columns(taken=taken[due:])] if keep else []

        swap = _second_began(rows.gather(first), rows.gather(second))
        src, dst = np.arange(due), np.full(due, -1)
        src[first], dst[first] = np.where(swap, second, first), np.where(swap, first, second)
        src, dst = src[~taken[:due]], dst[~taken[:due]]
        reply = rows.select("start", "duration", "src_packets", "src_ip_bytes", "src_flags")
        reply = reply.gather(pl.Series(dst).replace(-1, None)).select(
            pl.all().name.prefix("reply_")
        )
        paired = pl.col("reply_start").is_not_null() | pl.col("reply_src_packets").is_not_null()
        lag = (pl.col("reply_start") - pl.col("start")).dt.total_microseconds().fill_null(0) / 1e6
        return (
            rows.gather(src)
            .hstack(reply)
            .with_columns(
                *(
                    pl.when(paired)
                    .then(f"reply_src_{name}")
                    .otherwise(f"dst_{name}")
                    .alias(f"dst_{name}")
                    for name in ("packets", "ip_bytes", "flags")
                ),
                duration=pl.max_horizontal("duration", (lag + pl.col("reply_duration")).round(6)),
            )
        )

    def _pairs(self, rows: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        is_icmp = pl.col("protocol") == "icmp"
        ends = [
            pl.col(f"{side}_ip").hash()
            ^ pl.when(is_icmp).then(0).otherwise(f"{side}_port").hash(seed=1)
            for side in ("src", "dst")
        ]
        start = pl.col("start").dt.epoch("us").fill_null(0)
        pairable = (
            pl.col("src_ip").is_not_null()
            & pl.col("dst_ip").is_not_null()
            & (pl.col("dst_packets").fill_null(0) == 0)  # or else the exporter has paired it
            & (~is_icmp | pl.col("src_port").is_in(_ECHOES))
        )
        # Multiplied, so that swapping the ports alone makes another conversation.
        mixed = [(end ^ (end // 2**29)) * pl.lit(0x9E3779B97F4A7C15, pl.UInt64) for end in ends]
        facts = (
            rows.lazy()
            .with_row_index("row")
            .filter(pairable)
            .select(
                "row",
                "taken",
                key=mixed[0] + mixed[1] + pl.col("protocol").hash(),
                forward=ends[0] < ends[1],
                start=start,
                end=start + (pl.col("duration").fill_null(0).clip(0, 1e9) * 1e6).cast(pl.Int64),
            )
            .sort("key", maintain_order=True)
            .collect(engine="in-memory")
        )
        row, taken, key, forward, began, ended = (c.to_numpy() for c in facts.iter_columns())
        row = row.astype(np.int64)
        links = np.flatnonzero(
            (key[1:] == key[:-1])
            & (forward[1:] != forward[:-1])
            & ~(taken[1:] | taken[:-1])
            & (row[1:] - row[:-1] <= self._horizon)
            & (began[1:] <= ended[:-1] + _SLACK)
            & (began[:-1] <= ended[1:] + _SLACK)
        )
        # In a chain of rows that could each pair with the next, every other link is used.
        opens = np.diff(links, prepend=-2) > 1
        links = links[(links - np.maximum.accumulate(np.where(opens, links, 0))) % 2 == 0]
        return row[links], row[links + 1]


def _second_began(first: pl.DataFrame, second: pl.DataFrame) -> np.ndarray:
    """Whether the later row is the originator's: by its flags, its time, or its higher port."""

    def evidence(rows: pl.DataFrame) -> list[np.ndarray]:
        is_icmp = pl.col("protocol") == "icmp"
        asks = (pl.col("src_flags") & (SYN | ACK) == SYN).fill_null(False) | (
            is_icmp & pl.col("src_port").is_in([8, 128])
        )
        keys = rows.select(
            asks=asks.cast(pl.Int64), early=-pl.col("start").dt.epoch("us"), port="src_port"
        )
        return [column.fill_null(0).to_numpy() for column in keys.iter_columns()]

    later = np.zeros(first.height, dtype=bool)
    for ours, theirs in reversed(list(zip(evidence(first), evidence(second), strict=True))):
        later = np.where(ours == theirs, later, theirs > ours)
    return later

"""Drops the copies of a NetFlow record: a router may export it at each interface that it passes."""

import polars as pl

MOST_REMEMBERED = 100_000  # records
_SKEW = 1_000_000  # microseconds by which two observation points may disagree
_MOST_COPIES = 4  # from one point; a longer burst is traffic that repeats itself, as a flood does
_CONTENT = (
    "src_ip", "src_port", "dst_ip", "dst_port", "protocol", "src_packets", "dst_packets",
    "src_ip_bytes", "dst_ip_bytes",
)  # fmt: skip
# A sampled packet's record lasts no time, but counts all the packets that it stands for.
_MAY_BE_ONE_PACKET = (pl.col("packets") == 1) | (pl.col("packets") > 1) & (pl.col("duration") == 0)

MEMORY = pl.Schema({"content": pl.UInt64, "start": pl.Int64, "point": pl.Int32})


class Copies:
    def __init__(self, memory: pl.DataFrame | None = None) -> None:
        self.memory = MEMORY.to_frame() if memory is None else memory

    def drop(self, records: pl.DataFrame) -> pl.DataFrame:
        """Rows without a time cannot be told from repeats, and a data set's are all meant."""
        new = (
            records.lazy()
            .with_row_index("row")
            .filter("may_be_copy", pl.col("start").is_not_null(), pl.col("label").is_null())
            .select(
                content=pl.struct(_CONTENT).hash(),
                start=pl.col("start").to_physical(),
                point="point",
                row="row",
                lone=_MAY_BE_ONE_PACKET.fill_null(False),
            )
            .collect()
        )
        content, start, point = map(pl.col, MEMORY)
        alike = pl.concat([self.memory, new], how="diagonal").filter(content.is_duplicated())
        if alike.height:
            begins = ((content != content.shift()) | (start.diff() > _SKEW)).fill_null(True)
            # The observation point that reported a burst of alike records first is believed.
            elsewhere = point != point.first().over("burst")
            # Two packets in one tick of the clock make equal records, so those are no copies.
            again = ~pl.struct("burst", "start", "point").is_first_distinct() & ~pl.col("lone")
            again &= pl.len().over("burst", "point") <= _MOST_COPIES
            copies = (
                alike.with_row_index("arrival")
                .sort("content", "start")
                .with_columns(burst=begins.cum_sum())
                .sort("arrival")
                .filter(elsewhere | again)["row"]
                .drop_nulls()
            )
            if len(copies):
                is_original = ~pl.col("row").is_in(copies.implode())
                records = records.with_row_index("row").filter(is_original).drop("row")
                new = new.filter(is_original)
        self.memory = pl.concat([self.memory, new.select(*MEMORY)]).tail(MOST_REMEMBERED).rechunk()
        return records.drop("may_be_copy")

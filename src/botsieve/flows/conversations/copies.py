"""Drops the copies of a NetFlow record: a router may export it at each interface that it passes."""

import numpy as np
import polars as pl

MOST_REMEMBERED = 100_000  # records
_SKEW = 1_000_000  # microseconds by which two observation points may disagree
_MOST_COPIES = 4  # from one point; a longer burst is traffic that repeats itself, as a flood does
_SPAN = _SKEW * _MOST_COPIES  # what lies further from every new record decides nothing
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
        spans = (new["start"] // _SPAN).unique()
        near = pl.concat([spans - 1, spans, spans + 1]).implode()
        recalled = self.memory.filter((pl.col("start") // _SPAN).is_in(near))
        alike = pl.concat([recalled, new], how="diagonal")
        alike = alike.filter(pl.col("content").is_duplicated())
        if alike.height and len(copies := _copies_among(alike)):
            is_original = np.ones(records.height, bool)
            is_original[copies] = False
            records, new = records.filter(is_original), new.filter(is_original[new["row"]])
        self.memory = pl.concat([self.memory, new.select(*MEMORY)]).tail(MOST_REMEMBERED).rechunk()
        return records.drop("may_be_copy")


def _copies_among(alike: pl.DataFrame) -> np.ndarray:
    """The `row` of each new record that is a copy. `alike` is in the order of arrival."""
    order = alike.select(pl.arg_sort_by("content", "start", maintain_order=True)).to_series()
    content, start, point = (alike[name].gather(order).to_numpy() for name in MEMORY)
    begins = np.append(True, (content[1:] != content[:-1]) | (np.diff(start) > _SKEW))
    firsts, burst = np.flatnonzero(begins), np.cumsum(begins) - 1
    # The observation point that reported a burst of alike records first is believed.
    earliest = np.minimum.reduceat(order.to_numpy(), firsts)
    is_copy = point != alike["point"].to_numpy()[earliest][burst]
    believed = np.flatnonzero(~is_copy)
    burst, start = burst[believed], start[believed]
    again = np.append(False, (burst[1:] == burst[:-1]) & (start[1:] == start[:-1]))
    again &= np.bincount(burst)[burst] <= _MOST_COPIES
    # Two packets in one tick of the clock make equal records, so those are no copies.
    again &= ~alike["lone"].fill_null(False).gather(order).to_numpy()[believed]
    is_copy[believed[again]] = True
    return alike["row"].gather(order.filter(is_copy)).drop_nulls().to_numpy()

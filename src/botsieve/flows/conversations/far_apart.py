"""Notices records that belong to one flow, but arrive too far apart to be joined.

That happens where each exporter or direction has a long file of its own. Joining them would take
memory without bound. Noticing takes only a sample, if the records of a flow are sampled together.
"""

import polars as pl

from ...errors import listed, warn

_SAMPLE = 5_000  # flows
_ENOUGH = 10  # of the sample, since a busy router now and then exports one direction late
_SECOND = 1_000_000

_began = pl.col("start").to_physical() // _SECOND
# Some routers repeat the start in every piece of a connection, so the end must agree too.
_ended = (pl.col("start").to_physical() / _SECOND + pl.col("duration").fill_null(0)).floor()
# Both are the same for either direction. The first chooses the sample, and costs next to nothing.
_RANK = (_began * 2**17 + (pl.col("src_port") + pl.col("dst_port")).fill_null(0)).hash()
_FLOW = pl.col("src_ip").hash() + pl.col("dst_ip").hash() + _ended.hash() + pl.col("rank")
_MEMORY = pl.Schema({"rank": pl.UInt64, "flow": pl.UInt64, "serial": pl.Int64, "file": pl.String})


class FarApart:
    def __init__(self, horizon: int) -> None:
        self._horizon, self._sample, self._found = horizon, _MEMORY.to_frame(), 0

    def watch(self, records: pl.DataFrame) -> None:
        """Warn once. Give it the one-way records that are no copies, with their `serial`."""
        if self._found >= _ENOUGH:
            return
        # A data set's rows may be in any order, and may repeat.
        rank = pl.when(pl.col("start").is_not_null(), pl.col("label").is_null()).then(_RANK)
        ranks = records.select(rank=rank).to_series()
        is_full = self._sample.height == _SAMPLE
        highest = self._sample["rank"].max() if is_full else ranks.bottom_k(_SAMPLE).max()
        if highest is None or not len(rows := (ranks <= highest).arg_true()):
            return
        new = records[rows].with_columns(ranks[rows])
        new = new.select("rank", _FLOW.alias("flow"), "serial", pl.col("file").cast(pl.String))
        both, flow = pl.concat([self._sample, new]).sort("flow", "serial"), pl.col("flow")
        is_late = (flow == flow.shift()) & (pl.col("serial").diff() > self._horizon)
        late = both.with_columns(earlier=pl.col("file").shift()).filter(is_late)
        self._sample = both.filter(flow.is_last_distinct()).bottom_k(_SAMPLE, by="rank")
        self._found += late.height
        if self._found >= _ENOUGH:
            files = dict.fromkeys(late.select("earlier", "file").row(0))
            warn(
                f"Records of the same flows lie over {self._horizon:,} records apart in "
                f"{listed(files, quoted=False)}, and are not joined. So a second exporter's "
                "copies count again, and a flow's two directions seem two unanswered flows. Merge "
                "the records in the order of their times, as nfdump -O tstart does."
            )

"""The flows that groups hold on to: all of a group's until it is an incident, and then a sample."""

from collections.abc import Collection

import polars as pl

from ..stores.recent import LOT

KEPT_FLOWS = 256  # by each incident
MAX_PENDING = 50_000
_SLACK = 20_000  # rows gathered before the samples are cut down again

_AMONG_FIRST = LOT.rank("ordinal").over("group") <= KEPT_FLOWS
_NO_BAR = pl.lit(2**64 - 1, pl.UInt64)


class Evidence:
    def __init__(self, pending: pl.DataFrame | None = None, kept: pl.DataFrame | None = None):
        self.pending = pending
        self._kept = [] if kept is None else [kept]
        self._loose = 0
        self._bars = {0: 0}  # by group, the largest lot in a full sample

    def hold(self, rows: pl.DataFrame, candidates: Collection[int]) -> None:
        """Add to the flows of groups that are not yet incidents, and forget all other groups'."""
        held = rows if self.pending is None else _stacked([self.pending, rows])
        self.pending = _detached(held.filter(pl.col("group").is_in(candidates)).tail(MAX_PENDING))

    def keep(self, rows: pl.LazyFrame, incidents: Collection[int]) -> None:
        """Offer flows of incidents. Once a sample is full, few later flows can enter it."""
        to_beat = pl.col("group").replace_strict(
            self._bars, default=_NO_BAR, return_dtype=pl.UInt64
        )
        chosen = rows.filter(LOT.lt(to_beat)).collect().filter(_AMONG_FIRST)
        if chosen.height:
            self._kept.append(_detached(chosen))
            self._loose += chosen.height + 200  # a frame's own weight, in rows
        if self._loose > _SLACK:
            self.kept(incidents)

    def kept(self, incidents: Collection[int]) -> pl.DataFrame | None:
        """These incidents' samples. Those of any other are dropped."""
        if self._loose:
            kept = _stacked(self._kept).filter(pl.col("group").is_in(incidents) & _AMONG_FIRST)
            self._kept.clear()  # before another copy is made
            full = (
                kept.filter(pl.len().over("group") == KEPT_FLOWS).group_by("group").agg(LOT.max())
            )
            self._kept, self._loose, self._bars = [_detached(kept)], 0, {0: 0, **dict(full.rows())}
        return self._kept[0] if self._kept else None


def _stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(frames, how="diagonal_relaxed")


def _detached(rows: pl.DataFrame) -> pl.DataFrame:
    """A copy of the text too, which would otherwise keep its whole batch in memory."""
    return rows.with_columns(pl.col(pl.String) + "").rechunk()

"""Counts clean flows by device, service and shape, in bounded memory."""

import numpy as np
import polars as pl

from ...features.context.observer import shapes_of
from ...features.context.temporary_addresses import PREFIX_SUFFIX
from ...features.context.windows import stable_keys
from ...flows.record import Traffic
from ...storage.frames import detached

MAX_CELLS = 1_000_000
_UNMERGED = 10_000
_GRID = 4  # steps in each unit of a shape, within which flows are counted as one

_POOLED_ADDRESS = pl.when(pl.col("device").str.ends_with(PREFIX_SUFFIX)).then("address")
SENDER = pl.coalesce(_POOLED_ADDRESS, "device")  # each has cells of its own


class Cells:
    """A row for each distinct device, service and shape."""

    def __init__(self, most: int = MAX_CELLS, cells: pl.DataFrame | None = None) -> None:
        """It goes on from `cells`, as `merged` gave them."""
        self._most, self._parts = most, [] if cells is None or cells.is_empty() else [cells]
        self.flows: int = self._parts[0].select(pl.max("last") + 1).item() if self._parts else 0

    def add(self, traffic: Traffic, seen: pl.DataFrame) -> None:
        shapes = np.round(shapes_of(traffic.flows, seen) * _GRID) / _GRID
        position = pl.int_range(pl.len()) + self.flows
        rows = seen.with_columns(traffic.flows["start"], pl.Series("shape", shapes)).select(
            "device", "address", "hardware", "shape",
            pooled_address=_POOLED_ADDRESS,
            # A NAT is many hosts, and a probe of an address does not show that anything holds it.
            owned=~pl.col("nat") & ~(pl.col("inbound") & pl.col("failed")),
            service="service_id", count=pl.lit(1, pl.Int64), first=position, last=position,
            since="start", until="start", peak_flows="minute_flows", peak_peers="minute_peers",
        )  # fmt: skip
        self.flows += len(traffic)
        self._parts.append(detached(_counted(rows)))
        if sum(part.height for part in self._parts) > 1.5 * self._parts[0].height + _UNMERGED:
            self.merged()

    def drop(self, senders: np.ndarray) -> int:
        """Forget those with these hashes, and return how many flows that costs. The flows of an
        address in a prefix stay, as the prefix's."""
        cells = pl.concat(self._parts)
        sender = cells["pooled_address"].fill_null(cells["device"])
        gone = pl.Series(np.isin(stable_keys(sender), senders)) & sender.is_not_null()
        lost = gone & cells["pooled_address"].is_null()
        kept = cells.with_columns(pooled_address=pl.when(~gone).then("pooled_address"))
        self._parts = [detached(_counted(kept.filter(~lost)))]
        return int(cells["count"].filter(lost).sum())

    def merged(self) -> pl.DataFrame:
        if len(self._parts) > 1:
            cells = _counted(pl.concat(self._parts))
            if cells.height > self._most:
                # Every service keeps its commonest shapes before any keeps its rare ones.
                rank = pl.col("count").rank("ordinal", descending=True).over("device", "service")
                cells = cells.bottom_k(self._most, by=[rank, "first"])
            self._parts = [cells.sort("first")]
        return self._parts[0] if self._parts else pl.DataFrame(schema={"device": pl.String})


def _counted(rows: pl.DataFrame) -> pl.DataFrame:
    cell = "device", "pooled_address", "owned", "service", "shape"
    return rows.group_by(cell, maintain_order=True).agg(
        pl.col("address", "hardware").last(),
        pl.col("count").sum(),
        pl.col("first", "since").min(),
        pl.col("last", "until", "peak_flows", "peak_peers").max(),
    )


def cells_of(flows: pl.DataFrame, seen: pl.DataFrame) -> pl.DataFrame:
    counts = Cells()
    counts.add(Traffic(flows), seen)
    return counts.merged()

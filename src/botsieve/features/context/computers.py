"""Tells a computer or phone from a fixed-function device: browsing reaches many sites."""

from collections.abc import Iterable

import numpy as np
import polars as pl

SITES = 20  # that answer in one clock hour, from which a device is a computer
MAX_COMPUTERS = 20_000
_MOST_HELD = 100_000

WEB_PORTS = (80, 443)
# A whole exchange with a web server on the Internet, or through a proxy.
BROWSING = (
    pl.col("outside")
    & ~pl.col("probe")
    & (pl.col("one_way_packets") == 0)
    & (pl.col("port").is_in(WEB_PORTS) | pl.col("proxied"))
).fill_null(False)
# One cloud's pool of addresses has few names and lies in few networks.
_SITE = pl.coalesce("party", pl.col("peer").str.extract(r"^\w*[.:]\w*", 0))


class Computers:
    """A device that has once browsed stays a computer."""

    def __init__(self, known: Iterable[int] = ()) -> None:
        self.keys = np.array(sorted(known), np.uint64)  # the devices' hashes
        self._visited = pl.DataFrame(
            schema={"device_hash": pl.UInt64, "hour": pl.Int64, "site": pl.UInt64}
        )

    def add(self, rows: pl.DataFrame, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each flow whether its device is one by then, and the flows that first showed that.

        Only the `chosen` flows count as browsing.
        """
        devices = rows["device_hash"].to_numpy()
        computer, turning = np.isin(devices, self.keys), np.empty(0, np.int64)
        if not (chosen := chosen & ~computer).any():
            return computer, turning
        visits = rows["device_hash", "time", "party", "peer", "position"].filter(chosen)
        visits = visits.select(
            "device_hash", "position", hour=pl.col("time").cast(pl.Int64) // 3600, site=_SITE.hash()
        )
        visits = pl.concat([self._visited, visits], how="diagonal").unique(
            self._visited.columns, keep="first", maintain_order=True
        )
        count = pl.int_range(1, pl.len() + 1).over("device_hash", "hour")
        turned = (
            visits.filter(count == SITES)
            .drop_nulls("position")
            .unique("device_hash", keep="first")
            .sort("device_hash")
        )
        if turned.height and len(self.keys) < MAX_COMPUTERS:
            keys, turning = turned["device_hash"].to_numpy(), turned["position"].to_numpy()
            at = np.searchsorted(keys, devices).clip(max=len(keys) - 1)
            computer |= (keys[at] == devices) & (np.arange(rows.height) >= turning[at])
            self.keys = np.union1d(self.keys, keys)
        recent = pl.col("hour") >= pl.col("hour").last().over("device_hash") - 1
        self._visited = visits.drop("position").filter(recent).tail(_MOST_HELD)
        return computer, turning

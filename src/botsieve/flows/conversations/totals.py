"""Turns running totals into what is new since the last record of the same connection.

Zeek's conn_long and open_conn logs and a firewall's update events report an open connection again
and again, each time from its start. Added up as they are, they would count its bytes many times.
"""

import polars as pl

from ...storage.frames import detached
from ..record import COUNTS, RECORD
from .partial import AS_NO_COPY, IS_INTERIM, IS_ONE_WAY, POINT, WITHOUT_INTERIM_TAG

MOST_REMEMBERED = 50_000  # connections
# Zeek's first interim record comes at this age. A longer flow is remembered even if nothing says
# that it is open, since its interim records may be in a file that is read later.
_LONG = 600.0
_KEY = ("start", "src_ip", "src_port", "dst_ip", "dst_port", "protocol", "vlan")
_FIELDS = (*_KEY, "duration", *COUNTS)
_MOST_PARTS = 100
# RunningTotals never fall, but for an update that is overtaken on its way. What is new falls often.
_FEWEST_FALLS, _FALLING_SHARE, _MOST_POINTS = 3, 0.1, 1000

MEMORY = pl.Schema({name: RECORD[name] for name in _FIELDS} | {"open": bool})
# For each observation point of a firewall: how often its counts have changed, and how often fallen.
TRENDS = pl.Schema({"point": pl.Int32, "changes": pl.Int64, "falls": pl.Int64})


class RunningTotals:
    def __init__(
        self, memory: pl.DataFrame | None = None, trends: pl.DataFrame | None = None
    ) -> None:
        self.trends = TRENDS.to_frame() if trends is None else trends
        self._parts: list[pl.DataFrame] = []
        self._starts: set[int] = set()  # shows cheaply that a long flow is not a known one
        self._open_starts = pl.Series(dtype=pl.Int64)
        self._keep(MEMORY.to_frame() if memory is None else memory)

    def memory(self) -> pl.DataFrame:
        if len(self._parts) > 1:
            self._keep(pl.concat(self._parts))
        return self._parts[0]

    def subtract(self, flows: pl.DataFrame, *, tagged: bool) -> pl.DataFrame:
        """The rows in order, less those that tell nothing new. `tagged` is `has_tags` of them."""
        chosen = flows.get_column("duration") >= _LONG
        if not (tagged or len(self._open_starts) or chosen.any()):
            return flows
        if (labels := flows.get_column("label")).count():
            chosen &= labels.is_null()
        is_open = pl.repeat(False, flows.height, eager=True)
        if tagged:
            is_open = flows.select(IS_INTERIM).to_series()
            # A router's record has only what is new, even where it repeats the start.
            chosen = chosen & ~flows.select(IS_ONE_WAY).to_series() | is_open
            if is_open.any():
                flows = flows.with_columns(WITHOUT_INTERIM_TAG)
        starts = flows.get_column("start").to_physical()
        if len(known := pl.concat([self._open_starts, starts.filter(is_open)])):
            chosen |= starts.is_in(known.implode())
        rows = (chosen & starts.is_not_null()).arg_true()
        if not len(rows):
            return flows
        records = pl.DataFrame(
            [*(flows[name].gather(rows) for name in _FIELDS), is_open.gather(rows).alias("open")]
        )
        theirs = set(starts.gather(rows).to_list())
        if len(theirs) == len(rows) and not is_open.any() and self._starts.isdisjoint(theirs):
            self._starts |= theirs
            self._parts.append(detached(records))
            if len(self._parts) > _MOST_PARTS or len(self._starts) > 2 * MOST_REMEMBERED:
                self.memory()
            return flows
        points = flows.select(pl.col("state").gather(rows)).select(POINT).to_series()
        return self._subtract(flows, records.with_columns(row=rows, point=points))

    def _subtract(self, flows: pl.DataFrame, records: pl.DataFrame) -> pl.DataFrame:
        duration, key = pl.col("duration").fill_null(0), pl.col("key")
        history = pl.concat([self.memory(), records], how="diagonal")
        history = history.with_columns(key=pl.struct(_KEY).hash())
        concerned = key.is_in(history["key"].tail(records.height).implode())
        current = history.filter(concerned).filter(duration >= duration.cum_max().over(key))
        latest = current.filter(key.is_last_distinct())
        self._keep(detached(pl.concat([history.filter(~concerned), latest]).select(*MEMORY)))

        def grown(name: str) -> pl.Expr:
            return pl.col(name) - pl.col(name).shift().fill_null(0)

        # Rows that are alike and both final are a log's own repeats, and stay as they are.
        related = pl.col("open") | pl.col("open").shift() | (duration > duration.shift())
        # A count that falls shows a sensor that counts anew for each record.
        cumulative = pl.all_horizontal((grown(name) >= 0).fill_null(True) for name in COUNTS)
        follows = ((key == key.shift()) & related).fill_null(False)
        changed = pl.any_horizontal((grown(name) != 0).fill_null(False) for name in COUNTS)
        current = current.sort("key", maintain_order=True)
        steps = current.select("point", changes=follows & changed, falls=follows & ~cumulative)
        # Even such a firewall repeats its last update when the connection ends.
        cumulative &= ~(self._counts_anew(steps) & (changed | pl.col("open")))
        before = pl.when(follows).then(duration.shift()).otherwise(0)
        pieces = current.select(
            "row",
            *(pl.when(follows & cumulative).then(grown(n)).otherwise(n).alias(n) for n in COUNTS),
            start=pl.col("start") + pl.duration(microseconds=(before.clip(0, 1e9) * 1e6).round()),
            duration=(pl.col("duration") - before).round(6),
            follows=follows,
        ).filter(
            pl.col("row").is_not_null(),
            ~pl.col("follows") | pl.any_horizontal(pl.col(COUNTS).fill_null(0) > 0),
        )
        flows = flows.with_row_index("row")
        replaced = flows[pieces["row"]].with_columns(pieces.get_columns())
        replaced = replaced.with_columns(
            state=pl.when("follows").then(AS_NO_COPY).otherwise("state")
        ).drop("follows")
        others = flows.filter(~pl.col("row").is_in(records["row"].implode()))
        return pl.concat([others, replaced]).sort("row").drop("row")

    def _counts_anew(self, steps: pl.DataFrame) -> pl.Expr:
        """Whether a record is from a firewall whose updates give only what is new."""
        both = pl.concat([self.trends, steps.filter("changes").drop_nulls().cast(TRENDS)])
        self.trends = both.group_by("point", maintain_order=True).sum().tail(_MOST_POINTS)
        falls = pl.col("falls")
        anew = self.trends.filter(
            falls >= _FEWEST_FALLS, falls > _FALLING_SHARE * pl.col("changes")
        )
        return pl.col("point").is_in(anew["point"].implode()).fill_null(False)

    def _keep(self, memory: pl.DataFrame) -> None:
        self._parts = [memory := memory.tail(MOST_REMEMBERED).rechunk()]
        starts = memory.get_column("start").to_physical()
        self._starts, self._open_starts = set(starts.to_list()), starts.filter(memory["open"])

"""The one stage between a sensor's records and flows, whatever the format or the feed."""

import time
from collections.abc import Callable, Iterator

import polars as pl

from ...storage.archive import Stored
from ...storage.frames import as_array, as_frame, detached
from ..record import MEASURES, RECORD, Traffic
from . import copies, pairing, totals
from .far_apart import FarApart
from .packet_rows import CONNECTION, join_packets, lone_packets
from .partial import IS_ONE_WAY, WITHOUT_INTERIM_TAG, has_tags, one_way_fields
from .waiting import has_waited

_KEPT = "kept "
_MOST_HELD = 2  # horizons of records. Pairing them all at once costs less than a little at a time.
_LOOK_EVERY = 0.5  # seconds between looks at what live input has left waiting
_WORKING = ("flags", "point", "arrived", "serial")


class Conversations:
    """Takes batches of records, and yields batches of flows, none of them empty.

    Records that are whole flows pass at once and untouched. Others are held until the rest of
    their flow has come, or can no longer be expected: by the `clock` if the input is live, and
    otherwise by the count of later records.
    """

    def __init__(self, horizon: int = pairing.HORIZON) -> None:
        self.clock: Callable[[], float] | None = None
        self._totals, self._copies = totals.RunningTotals(), copies.Copies()
        self._pairing = pairing.Pairing(horizon=horizon)
        self._far_apart = FarApart(horizon)
        self._one_way: list[pl.DataFrame] = []
        self._packets: list[pl.DataFrame] = []
        self._measures: list[str] | None = None  # those that are asked for as `Traffic.columns`
        self._serial = 0  # of the next one-way record
        self._looked = -_LOOK_EVERY

    def go_live(self, clock: Callable[[], float] = time.monotonic) -> None:
        """Records that an earlier run left waiting begin their wait anew."""
        self.clock = clock
        for held in (self._one_way, self._packets):
            held[:] = [rows.with_columns(arrived=pl.lit(clock(), pl.Float64)) for rows in held]

    def add(self, records: Traffic) -> Iterator[Traffic]:
        flows, tagged = records.flows, has_tags(records.flows)
        measures = None if records.columns is None else records.columns.columns
        if (self.clock is None and not tagged) or measures != self._measures:
            yield from self.release()  # which keeps files in their order
        if measures is not None and not set(measures) <= set(MEASURES):
            # A file's own columns cannot be added up, so its rows stay as they are.
            flows = flows.with_columns(WITHOUT_INTERIM_TAG) if tagged else flows
            yield Traffic(flows, records.columns, records.kept)
            return
        self._measures = measures
        if records.kept is not None:
            flows = flows.hstack(records.kept.rename(lambda name: _KEPT + name))
        given = flows
        flows = self._totals.subtract(flows, tagged=tagged)
        arrived = pl.lit(self.clock() if self.clock else 0, pl.Float64)
        if tagged and (is_one_way := flows.select(IS_ONE_WAY).to_series()).any():
            one_way = self._copies.drop(one_way_fields(flows.filter(is_one_way)))
            serial = pl.int_range(self._serial, self._serial + one_way.height)
            self._serial += one_way.height
            one_way = one_way.with_columns(arrived=arrived, serial=serial)
            self._far_apart.watch(one_way)
            yield from self._hold(self._one_way, one_way)
            flows = flows.filter(~is_one_way)
        if (lone := lone_packets(flows)) is not None:
            if self.clock is None:
                flows = join_packets(flows, lone)
            else:
                packets = detached(flows.filter(lone)).with_columns(arrived=arrived)
                yield from self._hold(self._packets, packets)
                flows = flows.filter(~lone)
        yield from [records] if flows is given else self._traffic(flows)

    def due(self) -> Iterator[Traffic]:
        """The flows of live input that are complete, or have waited long enough."""
        if self.clock is None or (now := self.clock()) < self._looked + _LOOK_EVERY:
            return
        self._looked = now
        yield from self._pair(before=0, now=now)
        arrived = pl.col("arrived")
        yield from self._join(has_waited(arrived.min(), arrived.max(), now).over(CONNECTION))

    def release(self) -> Iterator[Traffic]:
        """All that is held, as at the end of the input."""
        yield from self._pair(before=self._serial)
        yield from self._join(pl.lit(True))

    def _hold(self, held: list[pl.DataFrame], rows: pl.DataFrame) -> Iterator[Traffic]:
        if held and held[0].schema != rows.schema:
            yield from self.release()
        if rows.height:
            held.append(rows)
        horizon = self._pairing.horizon
        if sum(map(len, self._one_way)) >= _MOST_HELD * horizon:
            yield from self._pair(before=self._serial - horizon)
        if sum(map(len, self._packets)) >= horizon:
            yield from self._join(pl.lit(True))

    def _pair(self, before: int, now: float | None = None) -> Iterator[Traffic]:
        if self._one_way:
            self._one_way[:] = [pl.concat(self._one_way, rechunk=True)]
            flows, rest = self._pairing.pair(self._one_way.pop(), before=before, now=now)
            self._one_way += [rest] if rest.height else []
            yield from self._traffic(flows)

    def _join(self, is_due: pl.Expr) -> Iterator[Traffic]:
        if self._packets:
            packets = pl.concat(self._packets, rechunk=True)
            ready, rest = packets.filter(is_due), packets.filter(~is_due)
            self._packets[:] = [rest] if rest.height else []
            yield from self._traffic(join_packets(ready, pl.repeat(True, ready.height, eager=True)))

    def _traffic(self, rows: pl.DataFrame) -> Iterator[Traffic]:
        if rows.height:
            kept = rows.drop(*RECORD, *_WORKING, strict=False)
            kept = kept.rename(lambda name: name.removeprefix(_KEPT))
            columns = None
            if self._measures is not None:
                columns = rows.select(self._measures)
                columns = columns.cast({pl.Int32: pl.Float64, pl.Int64: pl.Float64})
            yield Traffic(rows.select(*RECORD), columns, kept if kept.width else None)

    def to_stored(self) -> Stored:
        tables = {
            "totals": self._totals.memory(),
            "trends": self._totals.trends,
            "copies": self._copies.memory,
            "pairing": self._pairing.memory,
        }
        for name, held in (("one-way", self._one_way), ("packets", self._packets)):
            tables |= {name: pl.concat(held)} if held else {}
        arrays = {name: as_array(table) for name, table in tables.items() if table.height}
        return Stored({"measures": self._measures, "serial": self._serial}, arrays)

    @classmethod
    def from_stored(cls, stored: Stored) -> "Conversations":
        def memory(name: str, schema: pl.Schema) -> pl.DataFrame | None:
            return as_frame(stored.arrays[name], schema) if name in stored.arrays else None

        stage = cls()
        stage._measures = stored.settings.get("measures")
        stage._serial = stored.settings.get("serial", 0)
        stage._totals = totals.RunningTotals(
            memory("totals", totals.MEMORY), memory("trends", totals.TRENDS)
        )
        stage._copies = copies.Copies(memory("copies", copies.MEMORY))
        stage._pairing = pairing.Pairing(memory("pairing", pairing.MEMORY))
        for name, held in (("one-way", stage._one_way), ("packets", stage._packets)):
            if name in stored.arrays:
                held.append(pl.read_parquet(stored.arrays[name].tobytes()))
        return stage

"""What a run tells the store for the console's sake: its devices, and its own health."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import polars as pl

from ..flows.record import Traffic
from ..site_state.health import TOLD_EVERY, Exporter, Health, Sensor
from ..site_state.store import Changes
from .alerter import Alerter
from .device_traffic import DeviceTraffic
from .feeds import Feed
from .outputs.metrics import Gauges
from .outputs.outbox import Outbox
from .state import State

_LAST_END = (pl.col("start").dt.epoch("ms") / 1000 + pl.col("duration").fill_null(0)).max()


class Overview:
    def __init__(
        self, state: State, alerter: Alerter, gauges: Gauges, outbox: Outbox, live: bool
    ) -> None:
        self.traffic = DeviceTraffic(state, alerter)
        self._ledger, self._gauges, self._outbox, self._live = state.ledger, gauges, outbox, live
        self._sensors: dict[Feed, Sensor] = {}
        self._started, self._told = time.time(), time.monotonic()

    def expect(self, feeds: Sequence[Feed]) -> None:
        self._sensors = {feed: Sensor(name=feed.name) for feed in feeds}

    def heard(self, feed: Feed, records: Traffic) -> None:
        if sensor := self._sensors.get(feed):
            sensor.heard, sensor.flows = time.time(), sensor.flows + len(records)
            if (end := records.flows.select(_LAST_END).item()) is not None:
                sensor.lag = sensor.heard - end

    @property
    def is_due(self) -> bool:
        return self.traffic.is_due or time.monotonic() - self._told >= TOLD_EVERY

    @contextmanager
    def added_to(
        self,
        changes: Changes,
        parts: list[str],
        progress: Callable[[], Mapping[str, float]],
        *,
        final: bool,
    ) -> Iterator[Changes]:
        """Save them within the block, with the places of all the flows that have been read."""
        devices = None
        if final or self.traffic.is_due:
            devices = self.traffic.changes(progress())
        yield replace(changes, devices=devices, health=self._health(parts).model_dump_json())
        self._told = time.monotonic()
        if devices is not None:
            self.traffic.saved(devices)

    def _health(self, parts: list[str]) -> Health:
        ledger, collector = self._ledger, self._gauges.collector
        for feed, sensor in self._sensors.items():
            sensor.skipped = feed.skipped
        health = Health(
            written=time.time(),
            started=self._started,
            live=self._live,
            site=ledger.site,
            parts=parts,
            flows=ledger.flows,
            flagged=ledger.flagged,
            silent=ledger.silence is not None,
            sensors=list(self._sensors.values()),
            receivers=self._outbox.receivers(),
        )
        if collector is not None:
            health.dropped = {cause: n for cause, n in collector.dropped.items() if n}
            health.exporters = [
                Exporter(address=address, packets=n, silent=collector.exporter_silent[address])
                for address, n in collector.exporter_packets.items()
            ]
        return health

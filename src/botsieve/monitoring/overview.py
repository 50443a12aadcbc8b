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
        self,
        state: State,
        alerter: Alerter,
        gauges: Gauges,
        outbox: Outbox,
        live: bool,
        parts: Callable[[], list[str]],
        progress: Callable[[], Mapping[str, float]],
    ) -> None:
        """`parts` gives the kinds of the model's parts, and `progress` each device's learning."""
        self.traffic = DeviceTraffic(state, alerter)
        self._ledger, self._gauges, self._outbox, self._live = state.ledger, gauges, outbox, live
        self._sensors: dict[Feed, Sensor] = {}
        self._parts, self._progress = parts, progress
        self._started, self._told = time.time(), time.monotonic()

    def expect(self, feeds: Sequence[Feed]) -> None:
        self._sensors = {feed: Sensor(name=feed.name) for feed in feeds}

    def heard(self, feed: Feed, records: Traffic) -> None:
        if sensor := self._sensors.get(feed):
            sensor.heard, sensor.flows = time.time(), sensor.flows + len(records)
            if (end := records.flows.select(_LAST_END).item()) is not None:
                sensor.lag = sensor.heard - end

    def is_due(self, *, with_flows: bool) -> bool:
        return (with_flows and self.traffic.is_due) or time.monotonic() - self._told >= TOLD_EVERY

    @contextmanager
    def added_to(self, changes: Changes, *, with_flows: bool, final: bool) -> Iterator[Changes]:
        """Save them within the block. `with_flows` adds the devices' counts, which may be saved
        only with the places of all the flows that have been read."""
        devices = None
        if with_flows and (final or self.traffic.is_due):
            devices = self.traffic.changes(self._progress())
        yield replace(changes, devices=devices, health=self._health().model_dump_json())
        self._told = time.monotonic()
        if devices is not None:
            self.traffic.saved(devices)

    def _health(self) -> Health:
        ledger, collector = self._ledger, self._gauges.collector
        for feed, sensor in self._sensors.items():
            sensor.skipped = feed.skipped
        health = Health(
            written=time.time(),
            started=self._started,
            live=self._live,
            site=ledger.site,
            parts=self._parts(),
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

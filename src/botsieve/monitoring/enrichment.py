"""Adds to each flow its device, its peer's name, and what the device did in the minute before."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from ..detector.detector import Detector
from ..errors import InputError, warn
from ..features.context.devices import Devices
from ..features.context.observer import Observer
from ..features.context.site_files import DHCP_LOG, devices_of, read_leases
from ..features.site_options import SiteOptions
from ..flows.live.feeds import LogFeed
from ..flows.reading import Sources
from ..flows.record import Traffic
from .state import State

_HEADER_BYTES = 512  # a log may be shorter than this and not yet name its columns
# Zeek logs a lease 10 to 20 s after granting it, and an unanswered connection after 5 s.
LEASE_LAG = 15.0


class DeviceEnricher:
    """Its side events are DHCP leases and names. It sees every new flow once, in order."""

    def __init__(self, state: State, options: SiteOptions) -> None:
        self._state, self._options = state, options
        self.observer = Observer(state.devices, state.windows)
        self._rereader = Observer(state.devices)
        self._lease_logs: list[LogFeed] = []

    @property
    def devices(self) -> Devices:
        return self.observer.devices

    def adopt(self, detector: Detector, sources: "Sources | None" = None) -> None:
        """Take up a baseline's devices, the user's list, and the leases beside `sources`."""
        learnt = detector.baseline.devices if detector.baseline else Devices()
        self.observer.devices = devices_of(self._options, sources, self.devices.adopting(learnt))
        for observer in self.observer, self._rereader:
            observer.sensor.expected = detector.baseline.sensor if detector.baseline else None

    def follow(self, lease_logs: Sequence[Path]) -> None:
        self._lease_logs = [
            LogFeed(path, self._state.places, live_name=name, history=True)
            for path in lease_logs
            for name in ([DHCP_LOG, f"json_streaming_{DHCP_LOG}"] if path.is_dir() else [DHCP_LOG])
        ]

    def lag(self) -> float:
        """Seconds for which a followed flow waits for its lease. Without that, a newcomer's first
        flows would be put on the last holder of its address."""
        if self._lease_logs:
            self._read_leases()
        return LEASE_LAG if self._lease_logs and self.devices.leases.height else 0

    def enrich(self, traffic: Traffic, *, is_new: bool) -> pl.DataFrame:
        """Flows that were counted before still get their columns, but change nothing."""
        # After the flows were read, so that every lease that was logged before them is known.
        self._read_leases()
        self._rereader.devices = self.devices
        seen = (self.observer if is_new else self._rereader).observe(traffic.flows)
        for news in self.observer.sensor.news() if is_new else ():
            warn(news)
        self._state.names.add(traffic.names)  # which changes nothing if they are there already
        return seen.hstack(self._state.names.of(traffic.flows, seen))

    def update_state(self) -> None:
        self._state.devices, self._state.windows = self.devices, self.observer.state()
        places: dict[str, Any] = self._state.places
        for log in self._lease_logs:
            places |= log.places()

    def close(self) -> None:
        for log in self._lease_logs:
            log.close()

    def _read_leases(self) -> None:
        for log in self._lease_logs:
            for path in dict.fromkeys(path for _, path, _ in log.logs.read()):
                try:
                    # Its last line is often half written, which is no news.
                    with warnings.catch_warnings(action="ignore"):
                        leases = read_leases(path)
                except (InputError, OSError) as error:
                    if path.is_file() and path.stat().st_size > _HEADER_BYTES:
                        warn(str(error))
                else:
                    self.observer.devices = self.devices.with_leases(leases)

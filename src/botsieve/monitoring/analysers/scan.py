"""Scans, told without a baseline: many targets that a device tries in vain, within an hour or two.

Retries go to the same few targets, a call that punches through NAT tries only high UDP ports, and
what a device has looked up it was not guessing at. So none of those counts.
"""

import numpy as np
import polars as pl

from ...features.context.services import FIRST_HIGH_PORT
from ...features.context.windows import HostWindows
from ...storage.archive import Stored
from .base import FAINT, Analyser
from .history import LEFT_TO_HUNT, only

_SECONDS, _WINDOWS = (3600, 7200), 4096
_HOSTS, _HOSTS_OF_ALL = 30, 150  # on one service; more on those that an outage fails everywhere
_USED_BY_ALL = (53, 80, 123, 443)
_TARGETS = 80  # hosts or ports, over all other services
_WEIGHT = 0.2
_TRIES = 3  # of a target, that are held in case a scan follows


class Scan(Analyser):
    name = "scan"
    joins = True

    def __init__(self) -> None:
        self._windows = [HostWindows(seconds, _WINDOWS) for seconds in _SECONDS]

    def observe(self, flows: pl.DataFrame) -> pl.DataFrame:
        if not flows["unprofiled"].any():
            return flows.clear()
        guessed = pl.col("failed") & pl.col("party").is_null() & pl.col("start").is_not_null()
        probes = only(
            flows, guessed & pl.col("unprofiled") & ~pl.any_horizontal("inbound", "upkeep", "vague")
        )
        if probes.is_empty():
            return probes
        device, peer, service, time, failed = (
            probes[name].to_numpy()
            for name in ("device_hash", "address_key", "service_id", "time", "failed")
        )
        common = np.isin(service, _USED_BY_ALL)
        udp = probes["protocol"].eq_missing("udp").to_numpy()
        local = probes["local_peer"].to_numpy()
        aimed = (local & ~udp) | (~common & (~udp | (service < FIRST_HIGH_PORT) | local))
        by_service, by_device = (
            windows.advance_keys(key, peer.view(np.uint64), service, time, failed)
            for windows, key in zip(
                self._windows, (device + service.astype(np.uint64), device * aimed), strict=True
            )
        )
        scans = by_service[:, 1] >= np.where(common, _HOSTS_OF_ALL, _HOSTS)
        scans |= by_device[:, 1:3].max(axis=1) >= _TARGETS
        # A contact that is tried again and again is no part of a scan, even while one runs.
        fresh = ~(by_service[:, 4] > _TRIES)
        held = (self.knowledge.hunting or self.knowledge.learning) & (
            aimed | (by_service[:, 1] > _TRIES)
        )
        weight = np.where(scans, _WEIGHT, FAINT * held) * fresh
        return probes.select("position", weight=pl.Series(weight)).filter(
            pl.col("weight") > 0, probes.select(LEFT_TO_HUNT).to_series()
        )

    def to_stored(self) -> Stored:
        return Stored.nest({str(n): Stored({}, w.state()) for n, w in enumerate(self._windows)})

    def restore(self, stored: Stored) -> None:
        self._windows = [HostWindows.restore(stored.member(n).arrays) for n in stored.settings]

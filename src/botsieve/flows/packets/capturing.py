"""Runs NFStream's engine over a capture file or a network interface."""

import os
import queue
import threading
import time
from collections.abc import Iterator
from typing import Any

from ...errors import InputError
from ..formats.base import NamedTable
from ..io.prefetch import Ahead
from ..report import FileReport
from .metering import Meter

_BATCH = 50_000  # flows, or names
_SNAP_LENGTH = 65535  # NFStream drops a clipped IPv6 packet, and receive offload makes long ones
_TICK_SECONDS = 1.0


class Packets:
    """The flows of a capture file, or with `live` of an interface, in the order that they end.

    An interface's connections are also reported while they last, in pieces that add up.
    """

    def __init__(
        self, source: str, report: FileReport, *, live: bool = False, names: bool = False
    ) -> None:
        try:
            # NFStream's own package would import pandas, which takes a second.
            from _lib_engine import ffi, lib
        except ImportError:
            raise InputError(
                f"Reading packets from {report.name} needs the capture extra. "
                "In botsieve's clone: pip install '.[capture]'."
            ) from None
        error = ffi.new("char[256]")
        self._handle: Any = lib.capture_open(os.fsencode(source), live, error, 0)
        # Each of these closes the handle as it fails.
        if (
            self._handle == ffi.NULL
            or lib.capture_set_timeout(self._handle, live, error)
            or lib.capture_set_promisc(self._handle, live, error, 1)
            or lib.capture_set_snaplen(self._handle, live, error, _SNAP_LENGTH)
            or lib.capture_activate(self._handle, live, error)
        ):
            cause = ffi.string(error).decode(errors="replace")
            raise InputError(f"Cannot read packets from {report.name}: {cause}.")
        self._meter, self._report, self._live = Meter(ffi, lib, in_pieces=live), report, live
        if names:
            from .sniffing import Sniffer  # dpkt takes a tenth of a second to import

            self._meter.sniffer = Sniffer()
        self._lock = threading.Lock()
        self._stopped = False

    def flows(self) -> Iterator[NamedTable]:
        meter, lib, report = self._meter, self._meter.lib, self._report
        report.packets = 0
        try:
            while not self._stopped:
                meter.clear_packet()
                status = lib.capture_next(self._handle, meter.packet, 0, 1, 0, self._live)
                if status < -1 or (status == -1 and not self._live):
                    report.cut_short |= status == -1
                    break
                if status == -1:  # no packet in time, or an interface that is down
                    time.sleep(0.01)
                    continue
                report.packets += 1
                with self._lock:
                    if status == 1:
                        meter.count_packet()
                    is_full = len(meter.rows) >= _BATCH or meter.names >= _BATCH
                    batch = self._take(meter.now) if is_full else None
                if batch is not None:
                    yield batch
        finally:
            with self._lock:
                meter.close()
                batch = self._take(None)
            lib.capture_close(self._handle)
        yield batch

    def prompt_flows(self) -> Iterator[NamedTable]:
        """As `flows`, with a batch every second even while no packet comes to end the wait."""
        try:
            with Ahead(self.flows(), 2, may_block=True) as batches:
                while True:
                    try:
                        yield batches.take(_TICK_SECONDS)
                    except StopIteration:
                        return
                    except queue.Empty:
                        with self._lock:
                            now = self._meter.now
                            if self._live:  # a file's flows end by its own clock alone
                                self._meter.expire(now := int((time.time() - _TICK_SECONDS) * 1e3))
                            batch = self._take(now)
                        yield batch
        finally:
            self._stopped = True

    def _take(self, now: int | None) -> NamedTable:
        sniffer, self._meter.names = self._meter.sniffer, 0
        return NamedTable(self._meter.take(), None if sniffer is None else sniffer.take(now))

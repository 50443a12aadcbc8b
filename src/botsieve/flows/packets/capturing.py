"""Runs the kernels over a capture or a network interface, and gives the result in batches."""

import queue
import threading
from collections.abc import Iterator
from itertools import chain

import numpy as np

from ..formats.base import NamedTable
from ..io.prefetch import Ahead
from ..io.streams import Stream
from ..report import FileReport
from .block import PACKET, Block
from .interface import Interface

_BATCH = 50_000  # flows, or messages with names
_CHUNK = 1 << 20  # bytes, which are still in the processor's cache when they are decoded
_TICK_SECONDS = 1.0


class Packets:
    """The flows of a capture, or of the interface of this name, in the order that they end.

    With `live`, connections are also reported while they last, in pieces that add up.
    """

    def __init__(
        self, source: Stream | str, report: FileReport, *, live: bool = False, names: bool = False
    ) -> None:
        # Other formats are read without numba.
        from .files import blocks
        from .metering import Meter
        from .sniffing import Sniffer

        if isinstance(source, str):
            self._blocks = Interface(source, report).blocks()
        else:
            self._blocks = blocks(_chunks(source), report)
        self._meter, self._report = Meter(_BATCH, in_pieces=live), report
        self._sniffer = Sniffer(_BATCH, self._meter.slots) if names else None
        self._lock = threading.Lock()
        self._quiet_until = 0
        self._is_interface = isinstance(source, str)
        self._stopped = False

    def flows(self) -> Iterator[NamedTable]:
        from .decoding import NO_LINK, decode
        from .metering import END_OF_TIME
        from .services import recognise

        self._report.packets = 0
        unknown = NO_LINK
        for block in self._blocks:
            if self._stopped:
                self._blocks.close()
                return
            self._report.packets += len(block.packets)
            link, is_clipped = decode(block.data, block.packets)
            unknown = link if unknown == NO_LINK else unknown
            recognise(block)
            yield from self._count(block)
            self._quiet_until = block.quiet_until
            # A file in which nothing at all is decoded is refused instead.
            if unknown != NO_LINK and (self._is_interface or self._meter.has_counted):
                self._report.note(
                    f"packets of link type {unknown} are passed over, since it is not decoded."
                )
            if is_clipped:
                self._note_snap_length("headers, so flows or their states are missing")
            if self._sniffer is not None and self._sniffer.missed_names:
                self._note_snap_length("messages, so names are missing")
        yield from self._count(Block(np.empty(0, np.uint8), np.empty(0, PACKET), END_OF_TIME))
        yield self._take(is_last=True)

    def prompt_flows(self) -> Iterator[NamedTable]:
        """As `flows`, with a batch every second. Packets are counted while the caller is busy."""
        try:
            with Ahead(self.flows(), 2, may_block=True) as batches:
                while True:
                    try:
                        yield batches.take(_TICK_SECONDS)
                    except StopIteration:
                        return
                    except queue.Empty:
                        yield self._take()
        finally:
            self._stopped = True

    def _note_snap_length(self, loss: str) -> None:
        self._report.note(f"its snap length has cut some {loss}. Capture whole packets.")

    def _count(self, block: Block) -> Iterator[NamedTable]:
        """Yields a batch whenever the meter or the sniffer has run out of room."""
        meter, sniffer, (data, packets, until) = self._meter, self._sniffer, block
        counted = sniffed = 0
        while True:
            with self._lock:
                counted += meter.count(packets[counted:], until)
                if sniffer is not None:
                    sniffed += sniffer.sniff(data, packets[sniffed:counted])
                if not (meter.is_full or (sniffer is not None and sniffer.is_full)):
                    return
            yield self._take()

    def _take(self, *, is_last: bool = False) -> NamedTable:
        with self._lock:
            flows = self._meter.take()
            if self._sniffer is None:
                return NamedTable(flows, None)
            now = None if is_last else max(self._meter.now, self._quiet_until)
            return NamedTable(flows, self._sniffer.take(now))


def _chunks(stream: Stream) -> Iterator[bytes]:
    size = stream.block = min(stream.block, _CHUNK)
    if stream.is_plain_file:  # whose own chunks take a second read, to end at a line's end
        return chain([stream.head], iter(lambda: stream.read(size), b""))
    return stream.chunks()

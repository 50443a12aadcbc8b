"""The frames that pass a network interface, from libpcap."""

import select
import time
from collections.abc import Generator

import numpy as np

from ...errors import InputError
from ..report import FileReport
from .block import PACKET, PACKETS_IN_BLOCK, Block

_SNAP_LENGTH = 65535
# The system hands packets over this often, in a buffer that lasts while kernels are compiled.
_HANDOVER_SECONDS, _BUFFER_BYTES = 0.2, 16 << 20
_LAG_SECONDS = 1.0  # within which a packet is sure to have been handed over
_CAUSES = {  # libpcap's PCAP_ERROR_*
    -5: "there is no such interface",
    -8: "capturing needs root, or the capability CAP_NET_RAW",
    -9: "the interface is down",
    -11: "there is no permission to make it promiscuous",
}


class Interface:
    """Captures from the moment that it is made."""

    def __init__(self, name: str, report: FileReport) -> None:
        try:
            import pcapy
        except ImportError:
            raise InputError(
                f"Reading packets from {name} needs the capture extra. "
                "In botsieve's clone: pip install '.[capture]'."
            ) from None
        self._failure, self._report = pcapy.PcapError, report
        self._capture = capture = pcapy.create(name)
        capture.set_snaplen(_SNAP_LENGTH)
        capture.set_promisc(1)
        capture.set_timeout(int(_HANDOVER_SECONDS * 1000))
        capture.set_buffer_size(_BUFFER_BYTES)
        if (status := capture.activate()) < 0:
            cause = _CAUSES.get(status, f"libpcap gives error {status}")
            raise InputError(f"Cannot read packets from {name}: {cause}.")
        capture.setnonblock(1)

    def blocks(self) -> Generator[Block, None, None]:
        """For ever, and several times a second even if no packet comes."""
        capture, link = self._capture, self._capture.datalink()
        try:
            while True:
                now = time.time()
                try:
                    _, dropped, _ = capture.stats()
                    if dropped:
                        self._report.note("packets came faster than they were read; some are lost.")
                    data, places = capture.next_batch(PACKETS_IN_BLOCK)
                except self._failure:  # it has gone down, and may come up again
                    data = places = b""
                    time.sleep(_HANDOVER_SECONDS)
                quiet_until = 0 if places else int((now - _LAG_SECONDS) * 1000)
                yield Block(
                    np.frombuffer(data, np.uint8).copy(), _frames(places, link), quiet_until
                )
                if not places:
                    select.select([capture.getfd()], [], [], _HANDOVER_SECONDS)
        finally:
            capture.close()


def _frames(places: bytes, link: int) -> np.ndarray:
    seconds, microseconds, start, size = np.frombuffer(places, np.uint32).reshape(-1, 4).T
    packets = np.zeros(len(start), PACKET)
    packets["time"] = seconds.astype(np.int64) * 1000 + microseconds // 1000
    packets["start"], packets["end"] = start, start + size
    packets["length"], packets["link"] = size, link
    return packets

"""The times of a capture's first packets, without decoding them."""

import io
import struct
from contextlib import suppress


def latest_time(head: bytes) -> float | None:
    """In microseconds, among the packets in the first bytes of a pcap or pcapng file."""
    try:
        import dpkt
    except ImportError:  # reading the capture will name the extra
        return None
    times = []
    # These bytes end in the middle of a packet.
    with suppress(dpkt.Error, ValueError, struct.error):
        for seconds, _ in dpkt.pcap.UniversalReader(io.BytesIO(head)):
            times.append(float(seconds) * 1e6)
    return max(times, default=None)

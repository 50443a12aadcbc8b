"""Some thousand packets, as the kernels hand them on."""

from typing import NamedTuple

import numpy as np

PACKETS_IN_BLOCK = 4096  # few enough to stay in the processor's cache from one pass to the next
LARGEST_FRAME = 262_144  # as in libpcap
ICMP, TCP, UDP, ICMPV6 = 1, 6, 17, 58

# Who is talking. Each pair has the sender first, or in a connection the originator.
ENDS = [
    ("high", np.int64, 2),  # the halves of an IPv6 address; an IPv4 address is all in `low`
    ("low", np.int64, 2),
    ("mac", np.int64, 2),  # 0 on a link that has none
    ("port", np.uint16, 2),
    ("version", np.uint8),  # of IP; 0 in a packet that is not counted
    ("protocol", np.uint8),
    ("vlan", np.uint16),
]
PACKET = np.dtype(
    [
        # From the file or the interface.
        ("time", np.int64),  # milliseconds
        ("start", np.int32),  # of the frame, in the block's data
        ("end", np.int32),
        ("length", np.uint32),  # on the wire
        ("link", np.uint32),  # the type of the frame's first header
        # From its headers.
        *ENDS,
        ("ip_bytes", np.int32),
        ("payload_bytes", np.int32),  # as sent
        ("payload_start", np.int32),  # as captured
        ("payload_end", np.int32),
        ("sequence", np.uint32),
        ("flags", np.uint8),
        ("signature", np.uint8),  # the first service's that its payload fits
        # From the meter.
        ("side", np.uint8),  # 0 if the originator sent it
        ("slot", np.int32),  # its connection's, which a later connection may use again
        ("serial", np.int64),  # its connection's, for good
    ],
    align=True,
)


class Block(NamedTuple):
    data: np.ndarray
    packets: np.ndarray
    quiet_until: int = 0  # on an interface: no packet from before this time is still to come

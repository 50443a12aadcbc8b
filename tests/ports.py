"""Ports for servers that start later, or that stop and start again.

A port that the kernel picked goes back to its pool when it is closed, and the next socket of any
process can then take it. These lie below that pool, in a block that one process has to itself.
"""

import socket
from contextlib import suppress
from functools import cache
from itertools import cycle, islice

BELOW_THE_KERNELS = range(20_000, 32_000)
BLOCK = 200


@cache
def _block():
    """A block belongs to whoever listens on its first port, which lasts until the process ends."""
    for first in BELOW_THE_KERNELS[::BLOCK]:
        with suppress(OSError):
            return socket.create_server(("127.0.0.1", first)), cycle(
                range(first + 1, first + BLOCK)
            )
    raise AssertionError("every block of ports is taken")


def spare_port():
    """Free for both TCP and UDP."""
    _claim, ports = _block()
    for port in islice(ports, BLOCK):
        with (
            suppress(OSError),
            socket.create_server(("127.0.0.1", port)),
            socket.socket(type=socket.SOCK_DGRAM) as datagrams,
        ):
            datagrams.bind(("127.0.0.1", port))
            return port
    raise AssertionError("every port of this process's block is taken")

"""The times of a capture's first packets, without decoding them."""

from contextlib import suppress

from ...errors import InputError
from ..report import FileReport


def latest_time(head: bytes) -> float | None:
    """In microseconds, among the packets in the first bytes of a pcap or pcapng file."""
    from .files import blocks  # other formats are read without numba

    with suppress(InputError):  # reading the capture will say what is wrong
        found = blocks([head], FileReport("the head", silent=True))
        return max((int(block.packets["time"].max()) * 1000 for block in found), default=None)
    return None

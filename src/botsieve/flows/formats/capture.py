"""Packet captures, pcap and pcapng."""

from collections.abc import Iterator

import polars as pl

from ...errors import InputError
from ..io.streams import Stream
from ..packets.capturing import Packets
from .base import Format, NamedTable

_MAGIC = (b"\xa1\xb2\xc3\xd4", b"\xa1\xb2\x3c\x4d", b"\xa1\xb2\xcd\x34", b"\x0a\x0d\x0d\x0a")


class Capture(Format):
    name = "pcap"

    @classmethod
    def recognises_bytes(cls, head: bytes) -> bool:
        return head[:4] in _MAGIC or head[:4][::-1] in _MAGIC

    @classmethod
    def tables(cls, stream: Stream) -> Iterator[pl.DataFrame]:
        return (each.table for each in cls.named_tables(stream, names=False))

    @classmethod
    def named_tables(cls, stream: Stream, *, names: bool = True) -> Iterator[NamedTable]:
        stream.report.format = cls.name
        packets = Packets(stream, stream.report, names=names)
        yield from packets.prompt_flows() if stream.is_pipe else packets.flows()
        if stream.report.packets and not stream.report.rows:
            raise InputError(
                f"None of the {stream.report.packets} packets of {stream.report.name} is IP over a "
                "link that botsieve decodes: Ethernet, Linux's cooked one, raw IP, loopback, PPP "
                "or unencrypted Wi-Fi."
            )

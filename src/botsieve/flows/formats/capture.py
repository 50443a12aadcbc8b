"""Packet captures, pcap and pcapng."""

import os
import struct
import threading
from collections.abc import Iterator
from contextlib import suppress

import polars as pl

from ...errors import InputError
from ..io.streams import Stream
from ..packets.capturing import Packets
from ..packets.offload import with_ip_lengths
from .base import Format, NamedTable

_MAGIC = (b"\xa1\xb2\xc3\xd4", b"\xa1\xb2\x3c\x4d", b"\xa1\xb2\xcd\x34", b"\x0a\x0d\x0d\x0a")
_COOKED, _COOKED_2 = 113, 276  # link types
_LARGEST_PACKET = 262_144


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
        # Through a pipe, so that a packed capture or tcpdump's output needs no copy on disk.
        outlet, inlet = os.pipe()
        failures: list[Exception] = []

        def pour() -> None:
            with suppress(BrokenPipeError), open(inlet, "wb") as pipe:
                try:
                    for chunk in with_ip_lengths(_readable(stream)):
                        pipe.write(chunk)
                        pipe.flush()
                except (ValueError, OSError) as error:
                    failures.append(error)

        threading.Thread(target=pour, daemon=True).start()
        try:
            packets = Packets(f"/dev/fd/{outlet}", stream.report, names=names)
            yield from packets.prompt_flows() if stream.is_pipe else packets.flows()
        finally:
            os.close(outlet)
        if failures and not isinstance(failures[0], BrokenPipeError):
            raise failures[0]
        if stream.report.packets and not stream.report.rows:
            raise InputError(
                f"None of the {stream.report.packets} packets of {stream.report.name} is IP over a "
                "link that NFStream decodes. If it is pcapng, try it as pcap: editcap -F pcap."
            )


def _readable(stream: Stream) -> Iterator[bytes]:
    """NFStream does not know the link header of `tcpdump -i any`, so it is given the older one."""
    order = ">" if stream.head.startswith(b"\xa1") else "<"
    if stream.head[:4] == _MAGIC[-1] or stream.head[20:24] != struct.pack(order + "I", _COOKED_2):
        yield from stream.chunks()
        return
    yield stream.head[:20] + struct.pack(order + "I", _COOKED)
    record, rest, at = struct.Struct(order + "8sII"), b"", 24
    for chunk in stream.chunks():
        data = rest + chunk
        packets: list[bytes] = []
        while at + record.size <= len(data):
            time, stored, length = record.unpack_from(data, at)
            if not 20 <= stored <= min(length, _LARGEST_PACKET):
                stream.report.cut_short = True
                yield b"".join(packets)
                return
            start = at + record.size
            if start + stored > len(data):
                break
            at = start + stored
            # The two differ in their order, and all that is used of either is the protocol.
            link = bytes(14) + data[start : start + 2]
            packets += [record.pack(time, stored - 4, length - 4), link, data[start + 20 : at]]
        yield b"".join(packets)
        rest, at = data[at:], 0
    stream.report.cut_short |= bool(rest)

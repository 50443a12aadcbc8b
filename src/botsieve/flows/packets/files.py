"""Finds the frames in pcap and pcapng files."""

import struct
from collections.abc import Generator, Iterable

import numpy as np

from ...errors import InputError
from ..report import FileReport
from .block import LARGEST_FRAME, PACKET, PACKETS_IN_BLOCK, Block
from .compiled import byte, helper, kernel, number, wide

MOST_INTERFACES = 4096  # in one section of a pcapng file
# By pcap's magic number: the bytes before each frame, and the clock's ticks in a second.
_PCAP = {0xA1B2C3D4: (16, 10**6), 0xA1B23C4D: (16, 10**9), 0xA1B2CD34: (24, 10**6)}
_PCAP_HEADER = 24
_VERSIONS = (0x00040002, 0x00020004, 0x02000400, 0x04000200)  # 2.4, in either order, read in either
_SECTION, _INTERFACE, _OLD_PACKET, _SIMPLE_PACKET, _PACKET = 0x0A0D0D0A, 1, 2, 3, 6  # pcapng's
_BYTE_ORDER = 0x1A2B3C4D
_BYTE_ORDERS = (_BYTE_ORDER, 0x4D3C2B1A)
_RESOLUTION, _OFFSET = 9, 14  # an interface's options
_SMALLEST_BLOCK, _LARGEST_BLOCK = 12, 16 << 20
_MOST_TICKS, _LAST_SECOND = 1 << 53, 1 << 40  # within which times do not overflow
_YEAR_2200 = 7_258_118_400_000  # in milliseconds
_INTERFACES = np.dtype([(name, np.int64) for name in ("link", "ticks", "offset", "snap")])
# In either order. Files that were joined with `cat` have one in the middle.
_MAGIC = (*_PCAP, *(int.from_bytes(each.to_bytes(4), "little") for each in _PCAP))
# Why a walk stopped.
_WANTS_BYTES, _FULL, _DESCRIPTION, _BAD_TIME = range(4)
_HUGE_FRAME, _ZEROS, _BAD_SIZE, _TWO_SIZES, _OVERLONG, _NO_INTERFACE = range(4, 10)
_DAMAGE = {
    _HUGE_FRAME: f"a frame of more than {LARGEST_FRAME:,} bytes",
    _ZEROS: "zeros in place of a packet",
    _BAD_SIZE: "a block of an impossible size",
    _TWO_SIZES: "a block whose two sizes differ",
    _OVERLONG: "a frame that is longer than its block",
    _NO_INTERFACE: "a packet of an interface that is not described",
}


class _Damage(Exception):
    """Says what was found."""


def blocks(chunks: Iterable[bytes], report: FileReport) -> Generator[Block, None, None]:
    """A block's packets are overwritten by the next. What follows damage is not read."""
    layout, rest = _Layout(), np.empty(0, np.uint8)
    packets, time = np.zeros(PACKETS_IN_BLOCK, PACKET), 0
    passed = 0  # bytes before `rest`
    for chunk in chunks:
        data = np.concatenate([rest, np.frombuffer(chunk, np.uint8)])
        at, stop = 0, _FULL
        while stop == _FULL:
            at, count, time, stop = layout.walk(data, at, packets, time)
            if count:
                yield Block(data, packets[:count])
        if layout.has_bad_times:
            report.note("packets dated before 1970 or after 2199 are passed over as damaged.")
        rest, passed = data[at:], passed + at
        if layout.damage:
            break
    if not layout.is_known:
        raise InputError(f"Cannot read packets from {report.name}: its header is cut or damaged.")
    if layout.damage:
        report.note(f"it is damaged at byte {passed}, which begins {layout.damage}.")
    report.cut_short |= bool(len(rest))


class _Layout:
    """What the file has said of itself so far."""

    def __init__(self) -> None:
        self.is_known = self.has_bad_times = False
        self.damage: str | None = None  # what was found where the walk stopped for good
        self._is_big_endian = False
        self._record_header = 0  # or 0 in pcapng
        self._interfaces = np.zeros(MOST_INTERFACES, _INTERFACES)
        self._described = 0

    def walk(
        self, data: np.ndarray, at: int, packets: np.ndarray, time: int
    ) -> tuple[int, int, int, int]:
        """Return the place reached, the packets found, the latest's time, and why it stopped."""
        if not self.is_known:
            if len(data) < _PCAP_HEADER:
                return at, 0, time, _WANTS_BYTES
            if number(data, 0, 4) not in (_SECTION, *_MAGIC):
                self.damage = "no header"
                return at, 0, time, _WANTS_BYTES
        count = 0
        while True:
            at, size, count, time, stop = _walk(
                data, at, self._is_big_endian, self._record_header,
                self._interfaces[: self._described], packets, count, time,
            )  # fmt: skip
            if stop == _BAD_TIME:
                self.has_bad_times, at = True, at + size
                continue
            if stop != _DESCRIPTION:
                self.damage = _DAMAGE.get(stop)
                return at, count, time, stop
            try:
                self._describe(data[at : at + size].tobytes())
            except (_Damage, struct.error) as error:
                is_named = isinstance(error, _Damage)
                self.damage = str(error) if is_named else "an interface whose description is cut"
                return at, count, time, stop
            at += size

    def _begin_pcap(self, header: bytes) -> None:
        for order in "<>":
            magic, link = struct.unpack(order + "I16xI", header)
            if magic in _PCAP:
                self._record_header, ticks = _PCAP[magic]
                self._interfaces[0] = link & 0xFFFF, ticks, 0, 0
                self._is_big_endian, self._described, self.is_known = order == ">", 1, True

    def _describe(self, block: bytes) -> None:
        """Take in pcap's header, or a pcapng block that begins a section or adds an interface."""
        if int.from_bytes(block[:4]) == _SECTION:
            if _BYTE_ORDER not in (int.from_bytes(block[8:12]), int.from_bytes(block[11:7:-1])):
                raise _Damage("a section without a byte order")
            self._is_big_endian = int.from_bytes(block[8:12]) == _BYTE_ORDER
            self._record_header, self._described, self.is_known = 0, 0, True
            return
        if int.from_bytes(block[:4]) in _MAGIC:
            self._begin_pcap(block)
            return
        if self._described == MOST_INTERFACES:
            raise _Damage(f"a list of more than {MOST_INTERFACES:,} interfaces")
        order = ">" if self._is_big_endian else "<"
        (link, snap), ticks, offset, at = struct.unpack_from(order + "H2xI", block, 8), 10**6, 0, 16
        while at + 8 <= len(block):
            code, size = struct.unpack_from(order + "HH", block, at)
            if code == _RESOLUTION:
                is_binary, digits = divmod(block[at + 4], 128)
                ticks = (2 if is_binary else 10) ** digits
            elif code == _OFFSET:
                (offset,) = struct.unpack_from(order + "q", block, at + 4)
            elif not code:
                break
            at += 4 + size + -size % 4
        if ticks > _MOST_TICKS or abs(offset) > _LAST_SECOND:
            raise _Damage("an interface with an impossible clock")
        self._interfaces[self._described] = link, ticks, offset, snap or LARGEST_FRAME
        self._described += 1


@kernel
def _walk(
    data: np.ndarray,
    at: int,
    is_big_endian: bool,
    record_header: int,
    interfaces: np.ndarray,
    packets: np.ndarray,
    count: int,
    time: int,
) -> tuple[int, int, int, int, int]:
    """Return the place reached, the size of what is there, `count` and `time`, and the reason."""
    while count < len(packets):
        left, is_timed = len(data) - at, True
        if left < max(record_header, _SMALLEST_BLOCK):
            return at, 0, count, time, _WANTS_BYTES
        first, second = _word(data, at, is_big_endian), _word(data, at + 4, is_big_endian)
        third, fourth = _word(data, at + 8, is_big_endian), _word(data, at + 12, is_big_endian)
        is_pcap = record_header != 0
        if not (0 < third <= LARGEST_FRAME if is_pcap else first == _PACKET):  # which is rare
            # A packet's time may look like a magic number, so what follows it is checked too.
            if first in _MAGIC and (second in _VERSIONS or not len(interfaces)):
                stop = _DESCRIPTION if left >= _PCAP_HEADER else _WANTS_BYTES
                return at, _PCAP_HEADER, count, time, stop
            if is_pcap and not first | second | third | fourth:  # as a power cut leaves them
                return at, 0, count, time, _ZEROS
            is_pcap &= not (first == _SECTION and third in _BYTE_ORDERS)
        if is_pcap:
            interface, start, stored, length = 0, at + record_header, third, fourth
            size = record_header + stored
            seconds, fraction = first, second
        else:
            kind, size, interface, start = first, second, third, at + 28
            order = number(data, at + 8, 4) == _BYTE_ORDER if kind == _SECTION else is_big_endian
            size = _word(data, at + 4, order)
            if size % 4 or not _SMALLEST_BLOCK <= size <= _LARGEST_BLOCK:
                return at, size, count, time, _BAD_SIZE
            if size > left:
                return at, size, count, time, _WANTS_BYTES
            if _word(data, at + size - 4, order) != size:
                return at, size, count, time, _TWO_SIZES
            if kind in (_SECTION, _INTERFACE):
                return at, size, count, time, _DESCRIPTION
            stored, length = _word(data, at + 20, order), _word(data, at + 24, order)
            if kind == _OLD_PACKET:  # half of the word counts dropped packets
                interface = third >> 16 if is_big_endian else third & 0xFFFF
            elif kind == _SIMPLE_PACKET:  # it has no time, and is given the one before
                interface, start, length, is_timed = 0, at + 12, third, False
                stored = min(length, size - 16)
            elif kind != _PACKET:
                at += size
                continue
            if interface >= len(interfaces):
                return at, size, count, time, _NO_INTERFACE
            if not is_timed:  # nor does it say where its frame ends and the padding begins
                stored = min(stored, interfaces[0].snap)
            if not 0 <= stored <= at + size - 4 - start:
                return at, size, count, time, _OVERLONG
            stamp = np.uint64(fourth << 32 | _word(data, at + 16, order))
            whole, part = divmod(stamp, np.uint64(interfaces[interface].ticks))
            seconds, fraction = wide(min(whole, np.uint64(_LAST_SECOND))), wide(part)
        if stored > LARGEST_FRAME:
            return at, size, count, time, _HUGE_FRAME
        if size > left:
            return at, size, count, time, _WANTS_BYTES
        source, packet = interfaces[interface], packets[count]
        if is_timed:
            own = (seconds + source.offset) * 1000 + fraction * 1000 // source.ticks
            if not 0 <= own < _YEAR_2200:
                return at, size, count, time, _BAD_TIME
            time = own
        packet.time, packet.link, packet.length = time, source.link, length
        packet.start, packet.end = start, start + stored
        at, count = at + size, count + 1
    return at, 0, count, time, _FULL


@helper
def _word(data: np.ndarray, at: int, is_big_endian: bool) -> int:
    a, b, c, d = byte(data, at), byte(data, at + 1), byte(data, at + 2), byte(data, at + 3)
    return a << 24 | b << 16 | c << 8 | d if is_big_endian else d << 24 | c << 16 | b << 8 | a

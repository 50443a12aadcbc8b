"""Packets to connections, with Zeek's timeouts and states.

NFStream's engine captures and decodes the packets, and its nDPI names the services. Its own flow
table is not used: that has one timeout for every protocol, never ends a flow at a FIN or a RST,
and forks a process that pins ours to one core.
"""

import heapq
import socket
from typing import TYPE_CHECKING, Any

import polars as pl

from ..names.lookups import Ends
from ..states import ACK, FIN, RST, SYN, tcp_state
from .pieces import Pieces

if TYPE_CHECKING:
    from .sniffing import Sniffer

MAX_OPEN = 500_000  # connections; past it, those nearest their timeout are ended early
_TCP, _UDP, _ICMP = 6, 17, (1, 58)
# Zeek's defaults, in milliseconds.
_ATTEMPT = _CLOSE = 5_000
_TCP_IDLE, _OTHER_IDLE, _LOGIN_IDLE = 300_000, 60_000, 3_600_000
_LOGIN_PORTS = frozenset((21, 22, 23, 513))
# A connection first seen from one of these was joined late, and the other end began it.
_SERVER_PORTS = {
    _TCP: frozenset((
        21, 22, 23, 25, 53, 80, 81, 88, 110, 135, 139, 143, 389, 443, 445, 465, 502, 563, 585, 587,
        631, 636, 989, 990, 992, 993, 995, 1080, 1883, 3128, 3306, 3389, 5222, 5223, 5432, 5900,
        6666, 6667, 6668, 6669, 8000, 8080, 8883, 8888, 20000,
    )),
    _UDP: frozenset((53, 67, 88, 123, 137, 161, 162, 389, 443, 514, 1812, 5060, 5353, 5355)),
}  # fmt: skip
# Requests and their replies, which make one flow.
_ICMP_PAIRS = {
    (version, one): other
    for version, pairs in {
        1: ((8, 0), (13, 14), (15, 16), (10, 9), (17, 18)),
        58: ((128, 129), (133, 134), (135, 136), (130, 131), (139, 140)),
    }.items()
    for pair in pairs
    for one, other in (pair, pair[::-1])
}
_DISSECTED_PACKETS = 8
_MAX_DISSECTIONS = 10_000  # at once, at several kilobytes each; past it, one packet must do
_DPI_CONFIDENCE = 6  # nDPI saw the protocol in the payload, and did not guess it from a port

_SCHEMA = {
    "start": pl.Int64, "duration": pl.Float64, "src_ip": pl.String, "src_port": pl.Int32,
    "dst_ip": pl.String, "dst_port": pl.Int32, "protocol": pl.Int32, "service": pl.String,
    "state": pl.String, "src_packets": pl.Int64, "dst_packets": pl.Int64, "src_bytes": pl.Int64,
    "dst_bytes": pl.Int64, "src_ip_bytes": pl.Int64, "dst_ip_bytes": pl.Int64,
    "src_mac": pl.String, "dst_mac": pl.String, "vlan": pl.Int32,
}  # fmt: skip


class Connection:
    """Its lists have the originator's figure first, then the responder's."""

    __slots__ = (
        "deadline",
        "dissected",
        "dissection",
        "ends",
        "first",
        "flags",
        "ip_bytes",
        "key",
        "last",
        "macs",
        "packets",
        "payload",
        "piece_at",
        "protocol",
        "reported",
        "sent_earlier",
        "serial",
        "service",
        "since",
        "sniffed",
        "sniffs",
        "spelt",
        "version",
        "vlan",
    )  # fmt: skip

    def __init__(self, key: Any, ends: Any, macs: Any, packet: Any, now: int, serial: int) -> None:
        self.key, self.ends, self.macs, self.serial = key, ends, macs, serial
        self.protocol, self.version, self.vlan = packet.protocol, packet.ip_version, packet.vlan_id
        self.first = self.last = self.deadline = now
        self.since = self.reported = now  # the start of the piece being counted; the last report
        self.piece_at: int | None = None  # when that piece is to be reported
        self.sent_earlier = (False, False)  # in the pieces before it
        self.packets, self.payload, self.ip_bytes, self.flags = [0, 0], [0, 0], [0, 0], [0, 0]
        self.dissection: Any = None
        self.dissected = 0
        self.service = "none"
        self.sniffs = 0  # these two are the sniffer's
        self.sniffed: Any = None
        self.spelt: tuple[int, Ends] | None = None

    def is_closed(self) -> bool:
        src, dst = self.flags
        return bool(src & dst & FIN or (src | dst) & RST)

    def tcp_deadline(self) -> int:
        if self.is_closed():
            return self.last + _CLOSE
        if self.flags[0] == SYN and not self.has_sent(1):
            return self.first + _ATTEMPT
        return self.last + (_LOGIN_IDLE if self.ends[1][1] in _LOGIN_PORTS else _TCP_IDLE)

    def has_sent(self, side: int) -> bool:
        return self.packets[side] > 0 or self.sent_earlier[side]

    def begin_piece(self, now: int) -> None:
        self.sent_earlier = (self.has_sent(0), self.has_sent(1))
        self.packets, self.payload, self.ip_bytes = [0, 0], [0, 0], [0, 0]
        self.since, self.reported = self.last, now

    def row(self) -> tuple[Any, ...]:
        if self.protocol == _TCP:
            state = tcp_state(*self.flags)
        elif self.protocol == _UDP:
            state = "SHR" if not self.has_sent(0) else "SF" if self.has_sent(1) else "S0"
        else:
            state = "OTH"
        (src, src_port), (dst, dst_port) = self.ends
        return (
            self.since, (self.last - self.since) / 1e3, self._text(src), src_port, self._text(dst),
            dst_port, self.protocol, self.service, state, *self.packets, *self.payload,
            *self.ip_bytes, self.macs[0].hex(":"), self.macs[1].hex(":"), self.vlan or None,
        )  # fmt: skip

    def ends_from(self, side: int) -> Ends:
        if self.spelt is None or self.spelt[0] != side:
            (src, src_port), (dst, dst_port) = self.ends[side], self.ends[1 - side]
            mac = self.macs[side].hex(":") if any(self.macs[side]) else None
            self.spelt = side, Ends(self._text(src), src_port, self._text(dst), dst_port, mac)
        return self.spelt[1]

    def _text(self, address: bytes) -> str:
        if self.version == 4:
            return socket.inet_ntop(socket.AF_INET, address[:4])
        return socket.inet_ntop(socket.AF_INET6, address)


class Meter:
    """Counts the packet that NFStream has put in `packet`. Ended connections wait in `rows`.

    With `in_pieces`, so does what open connections have sent since they were last reported.
    """

    def __init__(self, ffi: Any, lib: Any, *, in_pieces: bool = False) -> None:
        self.ffi, self.lib = ffi, lib
        self.packet = ffi.new("struct nf_packet *")
        self._bytes = ffi.buffer(self.packet)
        self._at = {
            name: slice(offset := ffi.offsetof("struct nf_packet", name), offset + size)
            for name, size in (("src_ip", 16), ("dst_ip", 16), ("src_mac", 6), ("dst_mac", 6))
        }
        self._blank = bytes(len(self._bytes))
        self._open: dict[Any, Connection] = {}
        self._pieces = Pieces(self._open) if in_pieces else None
        self._timers: list[tuple[int, int, Connection]] = []
        self._dissector: Any = None
        self.sniffer: Sniffer | None = None  # given the payloads that may hold a name
        self._serial = self._dissections = 0
        self.now = self.names = 0  # and how many names wait in the sniffer
        self.rows: list[tuple[Any, ...]] = []

    def clear_packet(self) -> None:
        self._bytes[:] = self._blank

    def count_packet(self) -> None:
        packet, raw, at = self.packet, self._bytes[:], self._at
        now, protocol = packet.time, packet.protocol
        if now >> 63:  # libpcap takes a file's seconds for signed, which they outgrow in 2038
            now = (now - 2**64) % (2**32 * 1000)
        if now < self.now - _LOGIN_IDLE:  # another capture has been joined on, or the clock set
            self.expire(None)
            self.now = now
        self.now = now = max(now, self.now)
        if (self._timers and self._timers[0][0] <= now) or (
            self._pieces and self._pieces.any_due(now)
        ):
            self.expire(now)
        ports = self._icmp_ports() if protocol in _ICMP else (packet.src_port, packet.dst_port)
        src, dst = (raw[at["src_ip"]], ports[0]), (raw[at["dst_ip"]], ports[1])
        key = (protocol, src, dst) if src < dst else (protocol, dst, src)
        flags = 0
        if protocol == _TCP:
            flags = packet.fin * FIN | packet.syn * SYN | packet.rst * RST | packet.ack * ACK
        connection = self._open.get(key)
        if connection is not None and flags == SYN and connection.is_closed():
            self._end(connection)  # the ports are being used again
            connection = None
        is_new = connection is None
        if connection is None:
            ends, macs = (src, dst), (raw[at["src_mac"]], raw[at["dst_mac"]])
            if _is_reply(protocol, flags, src, dst):
                ends, macs = ends[::-1], macs[::-1]
            self._serial += 1
            connection = self._open[key] = Connection(key, ends, macs, packet, now, self._serial)
            if self.sniffer is not None and protocol in _SERVER_PORTS:
                connection.sniffs = self.sniffer.wants(protocol == _TCP, *ports)
        side = src != connection.ends[0]
        connection.last = now
        connection.packets[side] += 1
        connection.ip_bytes[side] += packet.ip_size
        if payload := packet.payload_size:
            connection.payload[side] += payload
            if connection.dissected < _DISSECTED_PACKETS and protocol in _SERVER_PORTS:
                self._dissect(connection)
            if connection.sniffs and (not side or protocol == _UDP or 53 in ports):
                self._sniff(connection, side)
        connection.flags[side] |= flags
        deadline = connection.tcp_deadline() if protocol == _TCP else now + _OTHER_IDLE
        # A later deadline is found when the earlier timer goes off, which spares the heap.
        if is_new or deadline < connection.deadline:
            heapq.heappush(self._timers, (deadline, connection.serial, connection))
        connection.deadline = deadline
        if self._pieces:
            self._pieces.note_packet(connection, is_new=is_new)
        while len(self._open) > MAX_OPEN:
            self._end(heapq.heappop(self._timers)[2])

    def expire(self, now: int | None) -> None:
        """End the connections whose time is up; with None, all of them."""
        if now is None:
            for connection in list(self._open.values()):
                self._end(connection)
            self._timers.clear()
        while self._timers and now is not None and self._timers[0][0] <= now:
            connection = heapq.heappop(self._timers)[2]
            if connection.deadline <= now:
                self._end(connection)
            elif self._open.get(connection.key) is connection:
                heapq.heappush(self._timers, (connection.deadline, connection.serial, connection))
        if self._pieces and now is not None:
            for connection in self._pieces.due(now):
                self._report(connection)
                connection.begin_piece(now)
        if len(self._timers) > 2 * len(self._open) + 50_000:  # timers of connections long ended
            self._timers = sorted((c.deadline, c.serial, c) for c in self._open.values())

    def take(self) -> pl.DataFrame:
        table, self.rows = pl.DataFrame(self.rows, _SCHEMA, orient="row"), []
        return table.with_columns(pl.col("start").cast(pl.Datetime("ms", "UTC")))

    def close(self) -> None:
        self.expire(None)
        if self._dissector is not None:
            self.lib.dissector_cleanup(self._dissector)

    def _end(self, connection: Connection) -> None:
        if self._open.get(connection.key) is connection:
            del self._open[connection.key]
            if self._pieces:
                self._pieces.note_end(connection)
            if any(connection.packets):  # or else its pieces have told all
                self._report(connection)

    def _report(self, connection: Connection) -> None:
        if connection.dissection is not None:
            self._name_service(connection)
        self.rows.append(connection.row())

    def _icmp_ports(self) -> tuple[int, int]:
        """The type, and then the type of its counterpart or else the code."""
        packet, start = self.packet, self._transport_start()
        if not 0 <= start <= packet.ip_content_len - 2:
            return 0, 0
        kind = packet.ip_content[start]
        return kind, _ICMP_PAIRS.get((packet.protocol, kind), packet.ip_content[start + 1])

    def _sniff(self, connection: Connection, side: int) -> None:
        assert self.sniffer is not None
        packet, start = self.packet, self._transport_start()
        data = self.ffi.buffer(packet.ip_content, packet.ip_content_len)
        if connection.protocol == _UDP:
            payload = data[start + 8 : start + 8 + packet.payload_size]
            self.sniffer.datagram(connection, side, payload)
        elif len(header := data[start : start + 20]) == 20:
            start += header[12] >> 4 << 2
            payload = data[start : start + packet.payload_size]
            self.sniffer.segment(connection, side, header[4:8], payload)
        self.names = len(self.sniffer)

    def _transport_start(self) -> int:
        packet = self.packet
        start = packet.ip_size - packet.transport_size
        if packet.ip_version == 4:
            start = (packet.ip_content[0] & 15) * 4
        elif packet.ip_content_len > 41:
            start, following = 40, packet.ip_content[6]
            while following in (0, 43, 44, 60) and start + 2 <= packet.ip_content_len:
                following, length = packet.ip_content[start], packet.ip_content[start + 1]
                start += 8 + 8 * length
        return int(start)

    def _dissect(self, connection: Connection) -> None:
        lib, settings = self.lib, (1, 0, 0, _DISSECTED_PACKETS + 1)
        if self._dissector is None:
            parts = ("flow", "flow_tcp", "flow_udp")
            sizes = {
                f"{part}_size": self.ffi.sizeof(f"struct ndpi_{part}_struct") for part in parts
            }
            self._dissector = lib.dissector_init(self.ffi.new("struct dissector_checker *", sizes))
            lib.dissector_configure(self._dissector)
        if connection.dissection is None:
            self._dissections += 1
            connection.dissection = lib.meter_initialize_flow(
                self.packet, *settings, self._dissector, 0
            )
        else:
            never = 2**62
            lib.meter_update_flow(
                connection.dissection, self.packet, never, never, *settings, self._dissector, 0
            )
        connection.dissected += 1
        is_done = connection.dissected == _DISSECTED_PACKETS or self._dissections > _MAX_DISSECTIONS
        if is_done or connection.dissection.detection_completed:
            self._name_service(connection)

    def _name_service(self, connection: Connection) -> None:
        flow, connection.dissection = connection.dissection, None
        connection.dissected = _DISSECTED_PACKETS
        self._dissections -= 1
        self.lib.meter_expire_flow(flow, _DISSECTED_PACKETS + 1, self._dissector)
        if flow.confidence >= _DPI_CONFIDENCE and not flow.guessed:
            connection.service = self.ffi.string(flow.application_name).decode().partition(".")[0]
        self.lib.meter_free_flow(flow, _DISSECTED_PACKETS + 1, 0, 1)


def _is_reply(protocol: int, flags: int, src: tuple[bytes, int], dst: tuple[bytes, int]) -> bool:
    if flags & SYN:
        return bool(flags & ACK)
    servers = _SERVER_PORTS.get(protocol, ())
    broadcast = dst[0].startswith(b"\xff\xff\xff\xff")
    return src[1] in servers and dst[1] not in servers and not broadcast

"""Packets to connections, with Zeek's timeouts and states."""

import numpy as np
import polars as pl

from ..states import ACK, FIN, RST, SYN
from .block import TCP, UDP
from .compiled import Record, helper, kernel, wide
from .flow_rows import as_flows
from .pieces import COUNTERS, begin_piece, cannot_wait, count_open, plan_piece
from .services import NO_SIGNATURE, WEAK_SIGNATURE
from .table import CONNECTION, NEVER, Table, add, bucket_of, find, new_table, remove, set_timer

MAX_OPEN = 500_000  # connections; past it, those nearest their timeout are ended early
END_OF_TIME = NEVER - 1
# Zeek's defaults, in milliseconds.
_ATTEMPT = _CLOSE = 5_000
_TCP_IDLE, _OTHER_IDLE, _LOGIN_IDLE = 300_000, 60_000, 3_600_000
_REORDERED = 2_000  # a packet no later than this was overtaken, and the clock has not been set
_LOGIN_PORTS = (21, 22, 23, 513)
# A connection first seen from one of these was joined late, and the other end began it.
_TCP_SERVERS = np.array((
    21, 22, 23, 25, 53, 80, 81, 88, 110, 135, 139, 143, 389, 443, 445, 465, 502, 563, 585, 587,
    631, 636, 989, 990, 992, 993, 995, 1080, 1883, 3128, 3306, 3389, 5222, 5223, 5432, 5900,
    6666, 6667, 6668, 6669, 8000, 8080, 8883, 8888, 20000,
))  # fmt: skip
_UDP_SERVERS = np.array((53, 67, 88, 123, 137, 161, 162, 389, 443, 514, 1812, 5060, 5353, 5355))
_BROADCAST = 0xFFFFFFFF
_TELLING_PAYLOADS = 8  # a connection's first, which name its service


class Meter:
    """Up to `batch` connections that have ended wait to be taken.

    With `in_pieces`, so does what open connections have sent since they were last reported.
    """

    def __init__(self, batch: int, *, in_pieces: bool = False) -> None:
        self._table = new_table(MAX_OPEN)
        self._reports = np.zeros(batch, CONNECTION)
        self._open_at = np.zeros(COUNTERS if in_pieces else 0, np.int32)
        self.slots = len(self._table.connections)

    @property
    def now(self) -> int:
        """The latest packet's time."""
        return int(self._table.counts["now"][0])

    @property
    def has_counted(self) -> bool:
        return bool(self._table.counts["serial"][0])

    @property
    def is_full(self) -> bool:
        return bool(self._table.counts["reports"][0] == len(self._reports))

    def count(self, packets: np.ndarray, until: int = 0) -> int:
        """Count decoded packets, and let time pass `until`. Return how many it had room for.

        If it is then full, there may be more to do. Each packet is told its connection, and a time
        that does not run backwards within it.
        """
        return _count(self._table, self._reports, self._open_at, packets, until)

    def take(self) -> pl.DataFrame:
        counts = self._table.counts["reports"]
        reports, counts[0] = self._reports[: counts[0]], 0
        return as_flows(reports)


@kernel
def _count(
    table: Table, reports: np.ndarray, open_at: np.ndarray, packets: np.ndarray, until: int
) -> int:
    counts, connections, timers = table.counts[0], table.connections, table.timers
    most_open = len(connections) - 2
    for number in range(len(packets)):
        packet = packets[number]
        if not packet.version:
            continue
        # Another capture has been joined on, or the clock has been set.
        starts_anew = packet.time < counts.now - _LOGIN_IDLE
        now = counts.now if 0 < counts.now - packet.time <= _REORDERED else packet.time
        passed = END_OF_TIME if starts_anew else now
        if counts.open > most_open or timers[0].when <= passed:
            _expire(table, reports, open_at, passed)
        if counts.reports == len(reports):
            return number
        packet.time = counts.now = now
        bucket = bucket_of(table.secret, packet)
        slot, side = find(connections, wide(table.buckets[bucket]), packet)
        flags = packet.flags & (FIN | SYN | RST | ACK)
        if slot and (flags == SYN or now < connections[slot].last):
            if _uses_ports_again(connections[slot], packet, side, flags):
                _end(table, reports, open_at, slot)
                slot = 0
            else:
                packet.time = max(now, connections[slot].last)
        if not slot:
            slot, side = add(table, bucket), wide(_is_reply(packet))
            _begin(connections[slot], packet, side)
            if len(open_at):
                count_open(open_at, table.secret, connections[slot], 1)
        connection = connections[slot]
        packet.slot, packet.side, packet.serial = slot, side, connection.serial
        was_due = min(connection.deadline, connection.piece_at)
        _add_packet(connection, packet, side, flags)
        if len(open_at):
            plan_piece(connection)
        # A later time is found when the timer goes off, which spares the heap.
        due = min(connection.deadline, connection.piece_at)
        if due < was_due and due < timers[table.places[slot]].when:
            set_timer(table, slot, due)
    _expire(table, reports, open_at, until if until else -NEVER)
    return len(packets)


@helper
def _expire(table: Table, reports: np.ndarray, open_at: np.ndarray, now: int) -> None:
    """Report what is due, and end what is too many, while there is room."""
    counts, first = table.counts[0], table.timers[0]
    while counts.open and counts.reports < len(reports):
        is_crowded = counts.open > len(table.connections) - 2
        if first.when > now and not is_crowded:
            return
        slot = first.slot
        connection = table.connections[slot]
        is_true = first.when == min(connection.deadline, connection.piece_at)
        if is_true and (connection.deadline <= now or first.when > now):
            _end(table, reports, open_at, slot)
            continue
        if is_true:
            crowd = count_open(open_at, table.secret, connection, 0)
            if cannot_wait(connection, now, crowd) and not _is_closed(connection):
                reports[counts.reports] = connection
                counts.reports += 1
                begin_piece(connection, now)
        set_timer(table, slot, min(connection.deadline, connection.piece_at))


@helper
def _end(table: Table, reports: np.ndarray, open_at: np.ndarray, slot: int) -> None:
    counts, connection = table.counts[0], table.connections[slot]
    if connection.packets[0] or connection.packets[1]:  # or else its pieces have told all
        reports[counts.reports] = connection
        counts.reports += 1
    if len(open_at):
        count_open(open_at, table.secret, connection, -1)
    remove(table, slot)


@helper
def _begin(connection: Record, packet: Record, side: int) -> None:
    for end in range(2):
        own = end ^ side
        connection.high[own], connection.low[own] = packet.high[end], packet.low[end]
        connection.port[own], connection.mac[own] = packet.port[end], packet.mac[end]
        connection.flags[own], connection.has_sent[own] = 0, False
    connection.version, connection.protocol = packet.version, packet.protocol
    connection.vlan, connection.payloads, connection.opening = packet.vlan, 0, packet.sequence
    connection.signature = connection.latest_signature = NO_SIGNATURE
    connection.first, connection.last, connection.deadline = packet.time, packet.time, NEVER
    begin_piece(connection, packet.time)


@helper
def _add_packet(connection: Record, packet: Record, side: int, flags: int) -> None:
    connection.last = now = packet.time
    connection.packets[side] += 1
    connection.ip_bytes[side] += packet.ip_bytes
    connection.payload_bytes[side] += packet.payload_bytes
    connection.flags[side] |= flags
    connection.has_sent[side] = True
    if packet.payload_bytes and connection.payloads < _TELLING_PAYLOADS:
        connection.payloads += 1
        if packet.signature != WEAK_SIGNATURE or connection.latest_signature == WEAK_SIGNATURE:
            connection.signature = min(connection.signature, packet.signature)
        connection.latest_signature = packet.signature
    if connection.protocol != TCP:
        connection.deadline = now + _OTHER_IDLE
    elif _is_closed(connection):
        connection.deadline = now + _CLOSE
    elif connection.flags[0] == SYN and not connection.has_sent[1]:
        connection.deadline = connection.first + _ATTEMPT
    else:
        is_login = wide(connection.port[1]) in _LOGIN_PORTS
        connection.deadline = now + (_LOGIN_IDLE if is_login else _TCP_IDLE)


@helper
def _uses_ports_again(connection: Record, packet: Record, side: int, flags: int) -> bool:
    if packet.time < connection.last - _OTHER_IDLE:  # the clock has been set back
        return True
    if flags != SYN:
        return False
    # A device that restarts closes nothing. A late copy of the first SYN has its number.
    has_restarted = connection.flags[side] & ACK != 0 and packet.sequence != connection.opening
    return has_restarted or _is_closed(connection)


@helper
def _is_closed(connection: Record) -> bool:
    src, dst = connection.flags[0], connection.flags[1]
    return (src & dst & FIN | (src | dst) & RST) != 0


@helper
def _is_reply(packet: Record) -> bool:
    if packet.flags & SYN:
        return packet.flags & ACK != 0
    if wide(packet.protocol) not in (TCP, UDP):
        return False
    from_server = to_server = False
    for port in _TCP_SERVERS if packet.protocol == TCP else _UDP_SERVERS:
        from_server |= port == packet.port[0]
        to_server |= port == packet.port[1]
    is_broadcast = packet.version == 4 and packet.low[1] == _BROADCAST
    return from_server and not to_server and not is_broadcast

"""The open connections: a bounded hash table, and a heap that has a timer for each."""

import secrets
from typing import NamedTuple

import numpy as np

from .block import ENDS
from .compiled import Record, helper, wide

NEVER = 1 << 62
# Times are milliseconds. Each pair has the originator's figure first.
CONNECTION = np.dtype(
    [
        *ENDS,
        ("next", np.int32),  # the slot after it in its bucket, or among the free ones
        ("bucket", np.int32),
        ("serial", np.int64),
        ("first", np.int64),
        ("last", np.int64),
        ("deadline", np.int64),
        ("packets", np.int64, 2),  # these three count from `since`
        ("payload_bytes", np.int64, 2),
        ("ip_bytes", np.int64, 2),
        ("opening", np.uint32),  # the sequence number of its first packet
        ("flags", np.uint8, 2),
        ("has_sent", np.uint8, 2),
        ("signature", np.uint8),
        ("latest_signature", np.uint8),
        ("payloads", np.uint8),  # that have been asked for their signature
        ("since", np.int64),  # the start of the piece being counted
        ("reported", np.int64),  # when the piece before it was
        ("piece_at", np.int64),  # when it is to be, or NEVER
    ],
    align=True,
)
_TIMER = np.dtype([("when", np.int64), ("serial", np.int64), ("slot", np.int64)])
_COUNTS = np.dtype([(name, np.int64) for name in ("open", "free", "serial", "now", "reports")])
_HASH_BITS = 20


class Table(NamedTuple):
    """Slots count from 1, so that 0 is none. Memory is touched only as they come into use."""

    connections: np.ndarray  # by slot
    buckets: np.ndarray  # the first slot of each
    timers: np.ndarray  # a binary heap; a timer may be early, but never late
    places: np.ndarray  # by slot: where its timer is
    secret: np.ndarray
    counts: np.ndarray  # one row


def new_table(most_open: int) -> Table:
    slots = most_open + 2  # slot 0, and one for the connection that makes it too many
    return Table(
        np.zeros(slots, CONNECTION),
        np.zeros(1 << _HASH_BITS, np.int32),
        np.zeros(slots, _TIMER),
        np.zeros(slots, np.int32),
        np.frombuffer(bytearray(secrets.token_bytes(80)), np.uint64),
        np.zeros(1, _COUNTS),
    )


@helper
def end_hash(secret: np.ndarray, high: int, low: int, port: int) -> int:
    """32 bits, by multiply-shift with random factors, which is strongly universal.

    So whoever does not know the secret cannot choose ends that collide more often than by chance.
    Nothing that is reported shows the secret: no order depends on a hash.
    """
    total = secret[0] + secret[1] * np.uint64(port)
    total += secret[2] * np.uint64(high >> 32 & 0xFFFFFFFF) + secret[3] * np.uint32(high)
    total += secret[4] * np.uint64(low >> 32 & 0xFFFFFFFF) + secret[5] * np.uint32(low)
    return wide(total >> np.uint64(32))


@helper
def bucket_of(secret: np.ndarray, packet: Record) -> int:
    """The same in both directions."""
    one = end_hash(secret, packet.high[0], packet.low[0], packet.port[0])
    other = end_hash(secret, packet.high[1], packet.low[1], packet.port[1])
    total = secret[6] + secret[7] * np.uint64(packet.protocol)
    total += secret[8] * np.uint64(min(one, other)) + secret[9] * np.uint64(max(one, other))
    return wide(total >> np.uint64(64 - _HASH_BITS))


@helper
def find(connections: np.ndarray, slot: int, packet: Record) -> tuple[int, int]:
    """From a bucket's first slot on: the packet's connection's or 0, and the sender's side."""
    while slot:
        connection = connections[slot]
        if connection.protocol == packet.protocol and connection.version == packet.version:
            for side in range(2):
                if _same_end(connection, side, packet, 0) & _same_end(
                    connection, 1 - side, packet, 1
                ):
                    return slot, side
        slot = connection.next
    return 0, 0


@helper
def _same_end(connection: Record, side: int, packet: Record, end: int) -> bool:
    return (
        (connection.low[side] == packet.low[end])
        & (connection.high[side] == packet.high[end])
        & (connection.port[side] == packet.port[end])
    )


@helper
def add(table: Table, bucket: int) -> int:
    """The slot of a new connection, whose timer is set to never."""
    counts = table.counts[0]
    slot = counts.free if counts.free else counts.open + 1
    connection = table.connections[slot]
    counts.free = connection.next
    counts.serial += 1
    connection.serial, connection.bucket = counts.serial, bucket
    connection.next, table.buckets[bucket] = table.buckets[bucket], slot
    timer = table.timers[counts.open]
    timer.when, timer.serial, timer.slot = NEVER, counts.serial, slot
    table.places[slot] = counts.open
    counts.open += 1
    return slot


@helper
def remove(table: Table, slot: int) -> None:
    counts, connection = table.counts[0], table.connections[slot]
    before = table.buckets[connection.bucket]
    if before == slot:
        table.buckets[connection.bucket] = connection.next
    else:
        while table.connections[before].next != slot:
            before = table.connections[before].next
        table.connections[before].next = connection.next
    connection.next, counts.free = counts.free, slot
    counts.open -= 1
    last = table.timers[counts.open]
    if last.slot != slot:
        timers = table.timers[: counts.open]
        _settle(timers, table.places, wide(table.places[slot]), last.when, last.serial, last.slot)


@helper
def set_timer(table: Table, slot: int, when: int) -> None:
    timers, place = table.timers[: table.counts[0].open], wide(table.places[slot])
    _settle(timers, table.places, place, when, timers[place].serial, slot)


@helper
def _settle(
    timers: np.ndarray, places: np.ndarray, place: int, when: int, serial: int, slot: int
) -> None:
    """Put a timer into the gap at `place`, and restore the heap's order."""
    while True:
        other = (place - 1) >> 1
        if not place or _is_before(timers[other], when, serial):
            other = 2 * place + 1
            if other + 1 < len(timers):
                other += _is_before(timers[other + 1], timers[other].when, timers[other].serial)
            if other >= len(timers) or not _is_before(timers[other], when, serial):
                break
        timers[place] = timers[other]
        places[timers[place].slot], place = place, other
    timer = timers[place]
    timer.when, timer.serial, timer.slot, places[slot] = when, serial, slot, place


@helper
def _is_before(timer: Record, when: int, serial: int) -> bool:
    return (timer.when < when) | ((timer.when == when) & (timer.serial < serial))

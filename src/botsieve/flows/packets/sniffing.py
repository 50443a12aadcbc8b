"""Finds the names in the few packets of a connection that can hold one."""

from typing import NamedTuple

import numpy as np
import polars as pl

from ..names.lookups import Lookups
from ..names.record import HOST, TLS
from ..names.spelling import as_names, request_fields
from ..states import SYN
from . import payloads
from .block import TCP, UDP
from .compiled import Record, copy, helper, kernel, number, wide
from .payloads import ANSWER, INCOMPLETE, LEASE, MOST_BYTES, NAMED, Found
from .texts import addresses, spelt_ends

OPENING_SEGMENTS = 8  # of a client, within which a hello comes even after STARTTLS or CONNECT
MOST_PARTIAL = 2000  # messages that wait for their rest; one is given up after as many later ones
DNS_PORT, DHCP_PORT = 53, 67
_STREAM = np.dtype(
    [
        ("serial", np.int64),  # of the connection that has the slot
        ("wanted", np.int64),  # how many more of the client's segments are looked at
        ("digest", np.uint64),  # of the latest that was
        ("ticket", np.int64, 2),  # by side: the number of its partial message
        ("waiting", np.int32, 2),  # and the bytes of that, or 0
        ("next", np.uint32, 2),  # the sequence number that is to follow them
        ("latest", np.uint32, 2),  # that of the latest segment
        ("is_placed", np.uint8, 2),  # whether those two are known
        ("early_ticket", np.int64, 2),  # of segments that came before their turn
        ("early_bytes", np.int32, 2),
        ("early_at", np.uint32, 2),
    ],
    align=True,
)
_AS_IT_IS = -1
_FNV_PRIME = np.uint64(0x100000001B3)


class _Streams(NamedTuple):
    by_slot: np.ndarray
    partial: np.ndarray  # a ring of messages, by ticket
    tickets: np.ndarray  # one number: how many have been given out
    missed: np.ndarray  # one number: whether a snap length has cost a name
    joined: np.ndarray  # scratch space, as is the next
    hello: np.ndarray


class Sniffer:
    """Up to about `batch` messages wait to be taken. Very long ones count as several."""

    def __init__(self, batch: int, slots: int) -> None:
        self._batch, self._found, self._lookups = batch, payloads.new_found(batch), Lookups()
        self._streams = _Streams(
            np.zeros(slots, _STREAM),
            np.zeros((MOST_PARTIAL, MOST_BYTES), np.uint8),
            np.zeros(1, np.int64),
            np.zeros(1, np.bool_),
            *np.zeros((2, payloads.LONGEST), np.uint8),
        )

    @property
    def is_full(self) -> bool:
        return bool(payloads.is_full(self._found.counts[0], self._batch))

    @property
    def missed_names(self) -> bool:
        """Whether a snap length has cut a message before its name."""
        return bool(self._streams.missed[0])

    def sniff(self, data: np.ndarray, packets: np.ndarray) -> int:
        """Look at packets that have been metered. Return how many it had room for."""
        return _sniff(data, packets, self._streams, self._found, self._batch)

    def take(self, now: int | None) -> pl.DataFrame:
        """The names found since the last call. With None for the time, also those that wait."""
        messages = _messages(self._found)
        self._found.counts[0] = 0
        message = pl.col("message")
        self._lookups.add(messages.filter(message <= ANSWER))
        is_lease = message == LEASE
        kind, name = request_fields(pl.col("method"), pl.col("target"), pl.col("name"))
        kinds = pl.when(is_lease).then(pl.lit(HOST)).when(message == payloads.HELLO)
        others = messages.filter(message > ANSWER).select(
            "start", "src_ip", "src_mac",
            *(pl.when(~is_lease).then(end) for end in ("src_port", "dst_ip", "dst_port")),
            kind=kinds.then(pl.lit(TLS)).otherwise(kind),
            name=name,
        )  # fmt: skip
        lookups = self._lookups.take(None if now is None else now * 1000)
        names = as_names(pl.concat([lookups, others], how="diagonal"))
        return names.sort("start", maintain_order=True)


def _messages(found: Found) -> pl.DataFrame:
    names, size, count = found.counts[0].item()
    rows, answers = found.names[:names], found.addresses[:count]
    text, edges = pl.lit(found.text[:size].tobytes()), rows["edges"]
    places = pl.DataFrame({str(n): edges[:, n] for n in range(4)})
    parts = places.select(
        text.bin.slice(pl.col(str(n)), pl.col(str(n + 1)) - pl.col(str(n))).alias(part)
        for n, part in enumerate(("name", "method", "target"))
    )
    spelt = addresses(answers["version"], answers["high"], answers["low"])
    listed = pl.DataFrame({"row": answers["row"], "answers": spelt}).group_by("row").agg("answers")
    table = pl.DataFrame(
        spelt_ends(rows)
        | {name: rows[name] for name in ("exchange", "query_type", "response_code")}
        | {"message": rows["kind"], "start": rows["time"] * 1000, "row": np.arange(names)}
        | {part.name: _text(part) for part in parts}
    )
    return table.join(listed, "row", "left", maintain_order="left").with_columns(
        pl.when(pl.col("message") == ANSWER).then("response_code")
    )


def _text(parts: pl.Series) -> pl.Series:
    """Bytes that are no text are spelt as Zeek spells them."""
    try:
        return parts.cast(pl.String)
    except pl.exceptions.PolarsError:
        return pl.Series([part.decode(errors="backslashreplace") for part in parts.to_list()])


@kernel
def _sniff(
    data: np.ndarray, packets: np.ndarray, streams: _Streams, found: Found, batch: int
) -> int:
    for place in range(len(packets)):
        packet = packets[place]
        if not (packet.version and (packet.payload_bytes or packet.flags & SYN)):
            continue
        if payloads.is_full(found.counts[0], batch):
            return place
        payload = data[packet.payload_start : packet.payload_end]
        if packet.protocol == UDP:
            before = found.counts[0].names
            if packet.port[0] == DNS_PORT or packet.port[1] == DNS_PORT:
                _keep(found, packet, payloads.dns_message(payload, found))
            elif packet.port[0] == DHCP_PORT or packet.port[1] == DHCP_PORT:
                _keep(found, packet, payloads.lease(payload, found))
            else:
                continue
            if found.counts[0].names == before:
                streams.missed[0] |= _is_clipped(packet)
        elif packet.protocol == TCP:
            is_dns = packet.port[1 - packet.side] == DNS_PORT
            if packet.side and not is_dns:
                continue
            stream = streams.by_slot[packet.slot]
            if stream.serial != packet.serial:
                stream.serial, stream.wanted = packet.serial, OPENING_SEGMENTS
                stream.digest = 0
                for side in range(2):
                    stream.waiting[side] = stream.early_bytes[side] = stream.is_placed[side] = 0
            if not packet.payload_bytes:  # a SYN, which says where the stream begins
                if not stream.is_placed[packet.side]:
                    stream.next[packet.side] = packet.sequence + 1
                    stream.latest[packet.side] = packet.sequence
                    stream.is_placed[packet.side] = True
            elif stream.wanted:
                _segment(payload, packet, is_dns, streams, found)
    return len(packets)


@helper
def _segment(
    data: np.ndarray, packet: Record, is_dns: bool, streams: _Streams, found: Found
) -> None:
    stream = streams.by_slot[packet.slot]
    stream.wanted -= not is_dns
    size = _in_order(data, packet, is_dns, streams)
    if not size:
        return
    if size != _AS_IT_IS:
        data = streams.joined[:size]
    is_hello = payloads.opens_hello(data)
    # Malware also uses DNS's port for TLS and HTTP, since firewalls let it through.
    if is_hello or payloads.opens_request(data):
        if is_hello:
            outcome = payloads.server_name(data, streams.hello, found)
        else:
            outcome = payloads.request(data, found)
        _keep(found, packet, outcome)
        if outcome != INCOMPLETE:
            if is_hello or outcome == NAMED:  # a connection may be kept for more requests
                stream.wanted = 0 if is_hello else OPENING_SEGMENTS
            return
        stream.wanted += 1
    elif is_dns:
        while len(data) >= 2 + number(data, 0, 2):
            end = 2 + number(data, 0, 2)
            _keep(found, packet, payloads.dns_message(data[2:end], found))
            data = data[end:]
    else:
        return
    if 0 < len(data) <= MOST_BYTES:
        stream.ticket[packet.side], stream.waiting[packet.side] = _hold(data, streams), len(data)
        streams.missed[0] |= _is_clipped(packet)


@helper
def _is_clipped(packet: Record) -> bool:
    is_short = packet.payload_end - packet.payload_start < packet.payload_bytes
    return is_short and packet.length > packet.end - packet.start


@helper
def _in_order(data: np.ndarray, packet: Record, is_dns: bool, streams: _Streams) -> int:
    """Join the segment's new bytes to those that waited for them, but never across a gap.

    Return the size of what is in `joined` to be read, or _AS_IT_IS.
    """
    stream, side = streams.by_slot[packet.slot], wide(packet.side)
    sequence = wide(packet.sequence) + (packet.flags & SYN != 0)
    ahead = _after(sequence, wide(stream.next[side])) if stream.is_placed[side] else 0
    # Some programs that generate captures give all segments one number.
    has_same_number = packet.sequence == stream.latest[side]
    stream.latest[side], stream.is_placed[side] = packet.sequence, True
    row, size = _held(streams, stream.ticket[side], wide(stream.waiting[side]))
    held = streams.partial[row][:size]
    opens = payloads.opens_hello(data) or payloads.opens_request(data)
    opens |= is_dns and packet.payload_bytes == 2 + number(data, 0, 2)
    end = sequence + len(data)  # so what a snap length has cut off is a gap
    if not (opens or is_dns or len(held) or ahead > 0):
        if _after(end, wide(stream.next[side])) > 0 or not ahead:
            stream.next[side] = end
        return 0
    if ahead > 0 and not opens:
        if len(data) == packet.payload_bytes:
            _hold_early(data, sequence, stream, side, streams)
        return 0
    digest = np.uint64(wide(packet.sequence) << 9 | side << 8)
    for value in data:
        digest = (digest ^ np.uint64(value)) * _FNV_PRIME
    if digest == stream.digest:  # sent or captured again
        return 0
    is_repeat = 0 < -ahead <= len(held) and _agree(held[len(held) + ahead :], data)
    if is_repeat or (ahead < 0 and not (opens or has_same_number)):
        data = data[-ahead:]
        if not len(data):
            return 0
    elif ahead and opens:
        held = held[:0]
    stream.digest, stream.waiting[side] = digest, 0
    row, size = _held(streams, stream.early_ticket[side], wide(stream.early_bytes[side]))
    early = streams.partial[row][:size]
    overlap = _after(end, wide(stream.early_at[side]))
    early = early[overlap:] if overlap >= 0 else early[:0]
    stream.next[side] = end + len(early)
    if overlap >= 0:
        stream.early_bytes[side] = 0
    if not (len(held) or len(early)) and end == sequence + len(data):
        return _AS_IT_IS
    size = copy(data, streams.joined, copy(held, streams.joined, 0))
    return copy(early, streams.joined, size)


@helper
def _hold_early(
    data: np.ndarray, sequence: int, stream: Record, side: int, streams: _Streams
) -> None:
    """Keep one run of segments that have overtaken another: the latest."""
    row, size = _held(streams, stream.early_ticket[side], wide(stream.early_bytes[side]))
    early = streams.partial[row][:size]
    place = _after(sequence, wide(stream.early_at[side]))
    if not (len(early) and -len(data) <= place <= len(early)):
        early, place = early[:0], 0
    size = copy(early, streams.joined, max(-place, 0))
    size = max(size, copy(data, streams.joined, max(place, 0)))
    if size <= MOST_BYTES:
        stream.early_at[side] = sequence - max(place, 0)
        stream.early_ticket[side] = _hold(streams.joined[:size], streams)
        stream.early_bytes[side] = size


@helper
def _hold(data: np.ndarray, streams: _Streams) -> int:
    """Return its ticket."""
    ticket = streams.tickets[0]
    copy(data, streams.partial[ticket % MOST_PARTIAL], 0)
    streams.tickets[0] += 1
    return ticket


@helper
def _held(streams: _Streams, ticket: int, size: int) -> tuple[int, int]:
    """Its row of `partial`, and its size: 0 if later ones have taken its place."""
    is_kept = streams.tickets[0] - ticket <= MOST_PARTIAL
    return ticket % MOST_PARTIAL, size if is_kept else 0


@helper
def _after(sequence: int, other: int) -> int:
    """How far it is after the other. The numbers wrap."""
    return (sequence - other + (1 << 31) & 0xFFFFFFFF) - (1 << 31)


@helper
def _agree(one: np.ndarray, other: np.ndarray) -> bool:
    """As far as both go."""
    differences = 0
    for place in range(min(len(one), len(other))):
        differences += one[place] != other[place]
    return not differences


@helper
def _keep(found: Found, packet: Record, outcome: int) -> None:
    """If the packet's message has given a row, say who sent it and when."""
    if outcome != NAMED:
        return
    counts = found.counts[0]
    row = found.names[counts.names]
    row.time, row.exchange = packet.time, packet.serial << 16 | row.exchange & 0xFFFF
    counts.names, counts.text = counts.names + 1, row.edges[3]
    if row.kind != LEASE:  # which names its own client
        row.version = packet.version
        for end in range(2):
            own = end ^ (row.kind == ANSWER)
            row.high[own], row.low[own] = packet.high[end], packet.low[end]
            row.port[own], row.mac[own] = packet.port[end], packet.mac[end]

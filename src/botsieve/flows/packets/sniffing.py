"""Finds the names in the few packets of a connection that can hold one."""

from typing import NamedTuple

import numpy as np
import polars as pl

from ..names.lookups import Lookups
from ..names.record import HOST, TLS
from ..names.spelling import as_names, request_fields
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
    ]
)
_FNV_PRIME = np.uint64(0x100000001B3)


class _Streams(NamedTuple):
    by_slot: np.ndarray
    partial: np.ndarray  # a ring of messages, by ticket
    tickets: np.ndarray  # one number: how many have been given out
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
            *np.zeros((2, payloads.LONGEST), np.uint8),
        )

    @property
    def is_full(self) -> bool:
        return bool(payloads.is_full(self._found.counts[0], self._batch))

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
        if not (packet.version and packet.payload_bytes):
            continue
        if payloads.is_full(found.counts[0], batch):
            return place
        payload = data[packet.payload_start : packet.payload_end]
        if packet.protocol == UDP:
            if packet.port[0] == DNS_PORT or packet.port[1] == DNS_PORT:
                _keep(found, packet, payloads.dns_message(payload, found))
            elif packet.port[0] == DHCP_PORT or packet.port[1] == DHCP_PORT:
                _keep(found, packet, payloads.lease(payload, found))
        elif packet.protocol == TCP:
            is_dns = packet.port[1 - packet.side] == DNS_PORT
            if packet.side and not is_dns:
                continue
            stream = streams.by_slot[packet.slot]
            if stream.serial != packet.serial:
                stream.serial, stream.wanted = packet.serial, OPENING_SEGMENTS
                stream.digest = stream.waiting[0] = stream.waiting[1] = 0
            if stream.wanted:
                _segment(payload, packet, is_dns, streams, found)
    return len(packets)


@helper
def _segment(
    data: np.ndarray, packet: Record, is_dns: bool, streams: _Streams, found: Found
) -> None:
    stream, side = streams.by_slot[packet.slot], packet.side
    stream.wanted -= not is_dns
    waiting = (
        stream.waiting[side] if streams.tickets[0] - stream.ticket[side] <= MOST_PARTIAL else 0
    )
    if not (is_dns or waiting or payloads.opens_hello(data) or payloads.opens_request(data)):
        return
    digest = np.uint64(wide(packet.sequence) << 9 | side << 8)
    for value in data:
        digest = (digest ^ np.uint64(value)) * _FNV_PRIME
    if digest == stream.digest:  # sent or captured again
        return
    stream.digest, stream.waiting[side] = digest, 0
    if waiting:
        size = copy(
            streams.partial[stream.ticket[side] % MOST_PARTIAL][:waiting], streams.joined, 0
        )
        data = streams.joined[: copy(data, streams.joined, size)]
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
        ticket = stream.ticket[side] = streams.tickets[0]
        stream.waiting[side] = copy(data, streams.partial[ticket % MOST_PARTIAL], 0)
        streams.tickets[0] += 1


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

"""The names in DNS, TLS, HTTP and DHCP messages. Any bytes at all may be given to these.

Each reads a message into the next row of `Found`, which its caller then keeps or not.
"""

from typing import NamedTuple

import numpy as np

from .block import ENDS, LARGEST_FRAME
from .compiled import Record, byte, copy, helper, number, wide

MOST_ANSWERS = 64  # records that are read of one answer
MOST_BYTES = 16 << 10  # of a message that waits for its rest
LONGEST = 2 * MOST_BYTES + LARGEST_FRAME  # with the segment that brings it, and those that overtook
NOTHING, NAMED, INCOMPLETE = range(3)  # the last: the message goes on in another segment
QUESTION, ANSWER, HELLO, REQUEST, LEASE = range(5)

NAME = np.dtype(
    [
        *ENDS,  # the client first
        ("time", np.int64),
        ("exchange", np.int64),  # a lookup's connection and id
        ("kind", np.int32),
        ("query_type", np.int32),
        ("response_code", np.int32),
        # Its text lies between these places: the name, and a request's method and target.
        ("edges", np.int32, 4),
    ],
    align=True,
)
_ADDRESS = np.dtype([(name, np.int64) for name in ("row", "version", "high", "low")])
_COUNTS = np.dtype([(name, np.int64) for name in ("names", "text", "addresses")])
_TEXT_OF_NAME, _ADDRESSES_OF_NAME = 128, 4  # on average, before a batch is taken early

_DNS_HEADER, _LONGEST_QUESTION, _SHORTEST_RECORD = 12, 12 + 256, 11
_A, _AAAA = 1, 28
_HANDSHAKE, _CLIENT_HELLO, _SERVER_NAME = 0x16, 1, 0
_BEFORE_SESSION = 38  # bytes of a hello: its type, length, version and random number
_METHODS = tuple(
    (int.from_bytes(f"{method} ".encode()), len(method) + 1)
    for method in ("GET", "POST", "PUT", "HEAD", "CONNECT", "OPTIONS", "DELETE", "PATCH", "TRACE")
)
_HTTP_1, _HOST, _LOWER_CASE = int.from_bytes(b" HTTP/1."), int.from_bytes(b"host:"), 0x2020202000
_LINE_FEED, _RETURN, _SPACE, _DOT = b"\n\r ."
_DHCP_OPTIONS, _HOST_NAME, _ASKED_ADDRESS, _MESSAGE_TYPE, _LAST_OPTION = 240, 12, 50, 53, 255
_ASKING = (3, 8)  # request, and inform


class Found(NamedTuple):
    names: np.ndarray
    text: np.ndarray
    addresses: np.ndarray  # in answers
    counts: np.ndarray  # one row: how much of each is in use


def new_found(batch: int) -> Found:
    """A message gives no more text than it has bytes, so a `batch` has room for one more."""
    spare = LONGEST // _SHORTEST_RECORD
    return Found(
        np.zeros(batch + spare, NAME),
        np.zeros(batch * _TEXT_OF_NAME + LONGEST, np.uint8),
        np.zeros(batch * _ADDRESSES_OF_NAME + spare, _ADDRESS),
        np.zeros(1, _COUNTS),
    )


@helper
def is_full(counts: Record, batch: int) -> bool:
    return (
        counts["names"] >= batch
        or counts["text"] >= batch * _TEXT_OF_NAME
        or counts["addresses"] >= batch * _ADDRESSES_OF_NAME
    )


@helper
def _begin_row(found: Found, kind: int, name: np.ndarray) -> Record:
    counts = found.counts[0]
    row = found.names[counts.names]
    row.kind, row.edges[0] = kind, counts.text
    row.edges[1] = row.edges[2] = row.edges[3] = copy(name, found.text, counts.text)
    return row


@helper
def dns_message(data: np.ndarray, found: Found) -> int:
    """A record of an unknown type, or text that is not UTF-8, is no fault: tunnels send both."""
    flags, at = number(data, 2, 2), _DNS_HEADER
    if number(data, 4, 2) != 1 or flags & 0x7800:  # an update or a notification is no lookup
        return NOTHING
    end = _after_name(data, at)
    if end > _LONGEST_QUESTION or end + 4 > len(data):
        return NOTHING
    row = _begin_row(found, ANSWER if flags & 0x8000 else QUESTION, data[at + 1 : end - 1])
    while 0 < byte(data, at) < 64:  # each length after the first becomes a dot
        at += byte(data, at) + 1
        if at < end - 1:
            found.text[row.edges[0] + at - _DNS_HEADER - 1] = _DOT
    if byte(data, at):  # a pointer, with no earlier name to point to
        return NOTHING
    row.exchange, row.query_type = number(data, 0, 2), number(data, end, 2)
    row.response_code = flags & 15
    counts, at = found.counts[0], end + 4
    for _ in range(min(number(data, 6, 2), MOST_ANSWERS) if row.kind == ANSWER else 0):
        at = _after_name(data, at)
        kind, size = number(data, at, 2), number(data, at + 8, 2)
        at += 10 + size
        if at > len(data):  # a clipped answer gives what it has
            break
        if (kind == _A and size == 4) or (kind == _AAAA and size == 16):
            address = found.addresses[counts.addresses]
            address.row, address.version = counts.names, 4 if kind == _A else 6
            address.high = number(data, at - size, size - 8)
            address.low = number(data, at - min(size, 8), min(size, 8))
            counts.addresses += 1
    return NAMED


@helper
def _after_name(data: np.ndarray, at: int) -> int:
    while 0 < byte(data, at) < 64:
        at += byte(data, at) + 1
    return at + (2 if byte(data, at) else 1)  # it ends in a pointer, or in the root


@helper
def opens_hello(data: np.ndarray) -> bool:
    is_hello = byte(data, 1) == 3 and byte(data, 5) == _CLIENT_HELLO
    return byte(data, 0) == _HANDSHAKE and (is_hello or len(data) < 6)


@helper
def server_name(data: np.ndarray, scratch: np.ndarray, found: Found) -> int:
    """Of a TLS hello, which may be cut into several records."""
    at = size = 0
    while byte(data, at) == _HANDSHAKE:
        end = at + 5 + number(data, at + 3, 2)
        size, at = copy(data[at + 5 : end], scratch, size), end
    whole = 4 + number(scratch[:size], 1, 3)
    hello, goes_on = scratch[: min(size, whole)], size < whole and at >= len(data)
    at = _BEFORE_SESSION
    for length_bytes in 1, 2, 1:  # the session, the ciphers, the compressions
        at += length_bytes + number(hello, at, length_bytes)
    at += 2
    while at + 4 <= len(hello):
        end = at + 4 + number(hello, at + 2, 2)
        if number(hello, at, 2) == _SERVER_NAME and end <= len(hello):
            _begin_row(found, HELLO, hello[at + 9 : min(at + 9 + number(hello, at + 7, 2), end)])
            return NAMED
        at = end
    return INCOMPLETE if goes_on else NOTHING


@helper
def opens_request(data: np.ndarray) -> bool:
    opening, fits = number(data, 0, 8), False
    for method, size in _METHODS:
        fits |= opening >> 64 - 8 * size == method
    return fits


@helper
def request(data: np.ndarray, found: Found) -> int:
    """Its Host, which may be missing; its method; and its target."""
    at = _line_end(data, 0)
    if at == len(data):
        return INCOMPLETE
    method_end = _word_end(data, 0)
    target_end = _word_end(data, method_end + 1)
    if number(data, target_end, 8) != _HTTP_1:
        return NOTHING
    while True:
        start, at = at + 1, _line_end(data, at + 1)
        if at == len(data):
            return INCOMPLETE
        end = at
        if at == start + (byte(data, start) == _RETURN):  # the end of the headers
            start = end
            break
        if number(data, start, 5) | _LOWER_CASE == _HOST:
            start += 5
            break
    while start < end and data[start] <= _SPACE:
        start += 1
    while start < end and data[end - 1] <= _SPACE:
        end -= 1
    row = _begin_row(found, REQUEST, data[start:end])
    row.edges[2] = copy(data[:method_end], found.text, wide(row.edges[1]))
    row.edges[3] = copy(data[method_end + 1 : target_end], found.text, wide(row.edges[2]))
    return NAMED


@helper
def _line_end(data: np.ndarray, at: int) -> int:
    while at < len(data) and data[at] != _LINE_FEED:
        at += 1
    return at


@helper
def _word_end(data: np.ndarray, at: int) -> int:
    while at < len(data) and data[at] != _SPACE and data[at] != _LINE_FEED:
        at += 1
    return at


@helper
def lease(data: np.ndarray, found: Found) -> int:
    """A client's request for an address, which is sent to all and so is seen on any port."""
    name, address, asks, at = data[:0], number(data, 12, 4), False, _DHCP_OPTIONS
    while at < len(data) and data[at] != _LAST_OPTION:
        option, value = data[at], data[at + 2 : at + 2 + byte(data, at + 1)]
        if option == _HOST_NAME:
            name = value
        elif option == _ASKED_ADDRESS:
            address = number(value, 0, 4) if len(value) == 4 else 0
        elif option == _MESSAGE_TYPE:
            asks = byte(value, 0) in _ASKING
        at += 2 + len(value) if option else 1  # 0 is padding
    while len(name) and not name[-1]:
        name = name[:-1]
    if not (asks and len(name) and address and byte(data, 2) == 6):
        return NOTHING
    row = _begin_row(found, LEASE, name)
    row.version, row.low[0], row.low[1], row.mac[0] = 4, address, 0, number(data, 28, 6)
    return NAMED

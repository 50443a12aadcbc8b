"""Finds the names in the few packets of a connection that can hold one."""

import re
from typing import TYPE_CHECKING, Any

import polars as pl

from ..names.lookups import Ends, Lookups
from ..names.record import HOST, NAMES, TLS
from ..names.spelling import as_names, request_fields
from . import payloads

if TYPE_CHECKING:
    from .metering import Connection

OPENING_SEGMENTS = 8  # of a client, within which a hello comes even after STARTTLS or CONNECT
MOST_BYTES = 16 << 10  # of a message that waits for its rest
MOST_PARTIAL = 2000  # such messages; past it, the oldest is given up
DNS_PORT, DHCP_PORT = 53, 67
_OPENING = re.compile(
    rb"(?s)\x16(?:\x03...\x01|.{0,4}\Z)|(?:GET|POST|PUT|HEAD|CONNECT|OPTIONS|DELETE|PATCH|TRACE) "
)
_ROW = {name: NAMES[name] for name in ("start", *Ends._fields, "kind", "name")}
_ROW |= {"start": pl.Int64(), "kind": pl.String(), "method": pl.String(), "target": pl.String()}


class Sniffer:
    """A connection's `sniffs` are how many more of its payloads it wants to see."""

    def __init__(self) -> None:
        self._lookups = Lookups()
        self._rows: list[tuple[Any, ...]] = []
        self._bytes = 0  # of the messages that gave those rows
        self._partial: dict[tuple[int, int], bytes] = {}  # by connection and side

    def __len__(self) -> int:
        """How many names wait to be taken. A very long one counts as several."""
        return max(len(self._rows), self._bytes >> 10) + len(self._lookups.done)

    def wants(self, is_tcp: bool, *ports: int) -> int:
        """The `sniffs` of a new connection. Only TCP's are counted down."""
        return OPENING_SEGMENTS if is_tcp else DNS_PORT in ports or DHCP_PORT in ports

    def datagram(self, connection: "Connection", side: int, data: bytes) -> None:
        if DNS_PORT in (connection.ends[0][1], connection.ends[1][1]):
            self._dns(connection, side, data)
        elif lease := payloads.lease(data):
            ends = Ends(lease.address, None, None, None, lease.hardware)
            self._rows.append((connection.last * 1000, *ends, HOST, lease.name, None, None))

    def segment(self, connection: "Connection", side: int, sequence: bytes, data: bytes) -> None:
        is_dns = connection.ends[1][1] == DNS_PORT
        connection.sniffs -= not is_dns
        key = connection.serial, side
        if not (is_dns or key in self._partial or _OPENING.match(data)):
            return
        if (seen := (side, sequence, hash(data))) == connection.sniffed:  # sent or captured again
            return
        connection.sniffed = seen
        data = self._partial.pop(key, b"") + data
        try:
            # Malware also uses this port for TLS and HTTP, since firewalls let it through.
            if is_dns and not _OPENING.match(data):
                while len(data) >= (end := 2 + int.from_bytes(data[:2])):
                    self._dns(connection, side, data[2:end])
                    data = data[end:]
            else:
                self._opening(connection, side, data)
                return
        except payloads.Incomplete:
            connection.sniffs += 1
        if 0 < len(data) <= MOST_BYTES:
            self._partial[key] = data
            if len(self._partial) > MOST_PARTIAL:
                del self._partial[next(iter(self._partial))]

    def take(self, now: int | None) -> pl.DataFrame:
        """The names found since the last call. With None for the time, also those that wait."""
        rows, self._rows = pl.DataFrame(self._rows, _ROW, orient="row"), []
        self._bytes = 0
        kind, name = request_fields(pl.col("method"), pl.col("target"), pl.col("name"))
        rows = rows.with_columns(kind=pl.coalesce("kind", kind), name=name)
        lookups = self._lookups.take(None if now is None else now * 1000)
        names = as_names(pl.concat([lookups, rows], how="diagonal"))
        return names.sort("start", maintain_order=True)

    def _opening(self, connection: "Connection", side: int, data: bytes) -> None:
        if data.startswith(b"\x16"):
            found: Any = (name := payloads.server_name(data)) and (TLS, name, None, None)
            connection.sniffs = 0
        elif found := payloads.request(data):
            found = None, found.host, found.method, found.target
            connection.sniffs = OPENING_SEGMENTS  # the connection may be kept for more requests
        if found:
            self._bytes += len(data)
            self._rows.append((connection.last * 1000, *connection.ends_from(side), *found))

    def _dns(self, connection: "Connection", side: int, data: bytes) -> None:
        if message := payloads.dns_message(data):
            number, name, query_type, code, addresses = message
            ends = connection.ends_from(side if code is None else 1 - side)
            asked = (connection.serial, number), connection.last * 1000, ends, name, query_type
            if code is None:
                self._lookups.ask(*asked)
            else:
                self._lookups.answer(*asked, code, addresses)

"""The names in DNS, TLS, HTTP and DHCP messages. Any bytes at all may be given to these."""

import re
import socket
import struct
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import dpkt

MOST_ANSWERS = 64  # records that are read of one answer
_LONGEST_QUESTION = 12 + 256
_UNREADABLE = (dpkt.Error, dpkt.ssl.SSL3Exception, struct.error, IndexError)
_DNS_HEADER, _RECORD = struct.Struct("!4H4x"), struct.Struct("!H6xH")
_FAMILIES = {(dpkt.dns.DNS_A, 4): socket.AF_INET, (dpkt.dns.DNS_AAAA, 16): socket.AF_INET6}
_REQUEST = re.compile(rb"([A-Z-]{3,16}) (\S+) HTTP/1\.\d\r?\n")
_HOST = re.compile(rb"\n(?:(?i:host):[ \t]*([^\r\n]*)\r?\n|\r?\n)")  # or the end of the headers
_SERVER_NAME = 0  # TLS's extension
_BEFORE_SESSION = 38  # bytes of a hello: its type, length, version and random number


class Incomplete(Exception):
    """The message goes on in another segment."""


class DnsMessage(NamedTuple):
    number: int
    name: str
    query_type: int
    response_code: int | None  # None in a question
    addresses: list[str]


class Request(NamedTuple):
    method: str
    target: str
    host: str | None


class Lease(NamedTuple):
    name: str
    address: str
    hardware: str


def dns_message(data: bytes) -> DnsMessage | None:
    """dpkt's own class refuses a whole message for a record of a type that it does not know, or
    for text that is not UTF-8, and tunnels send both."""
    try:
        number, flags, questions, records = _DNS_HEADER.unpack_from(data)
        if questions != 1 or flags & 0x7800:  # an update or a notification is no lookup
            return None
        at = _after_name(data, _DNS_HEADER.size)
        (query_type,) = struct.unpack_from("!H2x", data, at)
        if at > _LONGEST_QUESTION:
            return None
        name = _name(data[_DNS_HEADER.size : at])
    except _UNREADABLE:
        return None
    if not flags & dpkt.dns.DNS_QR:
        return DnsMessage(number, name, query_type, None, [])
    addresses, at = [], at + 4
    with suppress(*_UNREADABLE):  # a clipped answer gives what it has
        for _ in range(min(records, MOST_ANSWERS)):
            at = _after_name(data, at)
            kind, size = _RECORD.unpack_from(data, at)
            at += _RECORD.size + size
            if (family := _FAMILIES.get((kind, size))) and at <= len(data):
                addresses.append(socket.inet_ntop(family, data[at - size : at]))
    return DnsMessage(number, name, query_type, flags & 15, addresses)


@lru_cache(maxsize=1024)
def _name(labels: bytes) -> str:
    try:
        return str(dpkt.dns.unpack_name(labels, 0)[0])
    except UnicodeDecodeError as error:
        return _text(error.object)


def _after_name(data: bytes, at: int) -> int:
    while 0 < (length := data[at]) < 64:
        at += length + 1
    return at + (2 if length else 1)  # it ends in a pointer, or in the root


def server_name(data: bytes) -> str | None:
    """Of a TLS hello, which may be cut into several records."""
    with suppress(*_UNREADABLE):
        hello = b"".join(record.data for record in dpkt.ssl.tls_multi_factory(data)[0])
        if len(hello) < 4 + int.from_bytes(hello[1:4]):
            raise Incomplete
        # dpkt's class for a hello would spend ten times as long on the ciphers.
        at = _BEFORE_SESSION
        for length_bytes in 1, 2, 1:  # the session, the ciphers, the compressions
            at += dpkt.ssl.parse_variable_array(hello[at:], length_bytes)[1]
        if entry := dict(dpkt.ssl.parse_extensions(hello[at:])).get(_SERVER_NAME):
            return _text(dpkt.ssl.parse_variable_array(entry[3:], 2)[0])
    return None


def request(data: bytes) -> Request | None:
    if b"\n" not in data:
        raise Incomplete
    if (line := _REQUEST.match(data)) is None:
        return None
    if (header := _HOST.search(data, line.end() - 1)) is None:
        raise Incomplete
    return Request(_text(line[1]), _text(line[2]), _text(header[1].strip()) if header[1] else None)


def lease(data: bytes) -> Lease | None:
    """A client's request for an address, which is sent to all and so is seen on any port."""
    with suppress(*_UNREADABLE):
        message = dpkt.dhcp.DHCP(data)
        options = dict(message.opts)
        name = options.get(dpkt.dhcp.DHCP_OPT_HOSTNAME, b"").rstrip(b"\0")
        address = options.get(dpkt.dhcp.DHCP_OPT_REQ_IP, message.ciaddr.to_bytes(4))
        asks = options.get(dpkt.dhcp.DHCP_OPT_MSGTYPE) in (b"\x03", b"\x08")  # request, or inform
        if asks and name and len(address) == 4 and any(address) and len(message.chaddr) == 6:
            return Lease(_text(name), socket.inet_ntoa(address), message.chaddr.hex(":"))
    return None


def _text(data: bytes) -> str:
    """Bytes that are no text are spelt as Zeek spells them."""
    return data.decode(errors="backslashreplace")

"""Tells a service by how its messages begin. A port alone never names one."""

import re
from functools import cache
from typing import NamedTuple

import numpy as np

from .block import TCP, UDP, Block
from .compiled import kernel, wide


class Signature(NamedTuple):
    service: str  # Zeek's name, where it has one
    protocol: int
    # Alternatives, each a regular expression of single bytes: literals, classes, dots and {n}.
    openings: bytes
    ports: tuple[int, ...] = ()  # at either end; given where the bytes alone say too little


_DNS = rb"..[\x00-\x07\x20-\x37\x80-\x87\xa0-\xb7].\x00[\x00-\x20]\x00.\x00.\x00."
_DNS_PORTS = (53, 137, 5353, 5355)
_SIP = (
    rb"SIP/2\.0 |INVITE sip|REGISTER sip|OPTIONS sip|ACK sip|BYE sip|CANCEL sip|NOTIFY sip"
    rb"|SUBSCRIBE sip|MESSAGE sip|INFO sip"
)
# Of those that a connection's first payloads fit, the earliest here names it. So a protocol comes
# before the TLS that it turns into, and one that says USER before FTP.
SIGNATURES = (
    Signature("rtsp", TCP, rb"RTSP/1\.|OPTIONS rtsp|DESCRIBE rtsp|SETUP rtsp|PLAY rtsp"),
    Signature("sip", TCP, _SIP),
    Signature("http", TCP, rb"GET |POST |PUT |HEAD |CONNECT |OPTIONS |DELETE |PATCH |TRACE "),
    Signature("http", TCP, rb"HTTP/1\.[01] |PRI \* HTTP/2|PROPFIND /|SUBSCRIBE /|NOTIFY /"),
    Signature("ssh", TCP, rb"SSH-[12]\."),
    Signature("smtp", TCP, rb"[Ee][Hh][Ll][Oo] |[Hh][Ee][Ll][Oo] |MAIL FROM:"),
    Signature("smtp", TCP, rb"220[ -]", (25, 587, 2525)),
    Signature("redis", TCP, rb"\*[1-9]\r\n\$"),
    Signature("pop3", TCP, rb"\+OK |CAPA\r\n|STLS\r\n"),
    Signature("imap", TCP, rb"\* OK |\* PREAUTH "),
    Signature("irc", TCP, rb"NICK |CAP LS|JOIN [#&]|PRIVMSG |NOTICE AUTH|P[IO]NG :"),
    Signature("irc", TCP, rb":[!-~]|STARTTLS\r|PASS |USER ", (6666, 6667, 6668, 6669)),
    Signature("ftp", TCP, rb"USER |AUTH TLS\r|AUTH SSL\r"),
    Signature("ftp", TCP, rb"220[ -]", (21,)),
    Signature("mqtt", TCP, rb"\x10.\x00\x04MQTT|\x10..\x00\x04MQTT|\x10.\x00\x06MQIsdp"),
    Signature("smb", TCP, rb"\x00...[\xfd-\xff]SMB"),
    Signature("rdp", TCP, rb"\x03\x00...\xe0\x00{5}[C\x01]"),
    Signature("rdp", TCP, rb"\x03\x00...[\xd0\xe0]", (3389,)),
    Signature("s7comm", TCP, rb"\x03\x00..\x02\xf0\x80[\x32\x72]"),
    Signature("rfb", TCP, rb"RFB 00\d\.\d{3}\n"),
    Signature("mysql", TCP, rb".\x00{3}\x0a\d\.\d|.\x00{3}\x0a\d\d\.\d"),
    Signature(
        "postgresql", TCP, rb"\x00{3}\x08\x04\xd2\x16[\x2f\x30]|\x00\x00..\x00\x03\x00\x00[ud]"
    ),
    Signature("tds", TCP, rb"\x12\x01..\x00\x00[\x00\x01]\x00\x00\x00.\x00\x06"),
    Signature("mongodb", TCP, rb".{8}\x00{4}[\xd4\xdd]\x07\x00\x00", (27017,)),
    Signature("ldap", TCP, rb"\x30.\x02[\x01-\x04]|\x30\x84\x00...\x02[\x01-\x04]", (389, 3268)),
    Signature("ssl", TCP, rb"\x16\x03[\x00-\x04]..[\x01\x02]|[\x14\x15]\x03[\x00-\x04]\x00"),
    Signature("ssl", TCP, rb"\x17\x03[\x00-\x04][\x00-\x48]"),
    Signature("telnet", TCP, rb"\xff[\xfb-\xfe][\x00-\x31]\xff[\xfa-\xfe]"),
    Signature("telnet", TCP, rb"\xff[\xfb-\xfe][\x00-\x31]", (23, 2323)),
    Signature("dns", TCP, b".." + _DNS, (53,)),
    Signature("krb", TCP, rb"\x00\x00..[\x6a-\x6d\x7e]", (88,)),
    Signature("dce_rpc", TCP, rb"\x05\x00[\x0b\x0c].\x10\x00{3}"),
    Signature("modbus", TCP, rb"..\x00{3}[\x02-\xfe]", (502,)),
    Signature("dnp3", TCP, rb"\x05\x64", (20000,)),
    Signature("amqp", TCP, rb"AMQP[\x00-\x03]"),
    Signature("xmpp", TCP, rb"<stream:stream"),
    Signature("xmpp", TCP, rb"<\?xml ", (5222, 5269)),
    Signature("socks", TCP, rb"\x05[\x01-\x03][\x00-\x02]|\x04\x01", (1080,)),
    Signature("syslog", TCP, rb"<\d>|<\d\d>|<1\d\d>", (514, 601)),
    Signature("bittorrent", TCP, rb"\x13BitTorrent prot"),
    Signature("dns", UDP, _DNS, _DNS_PORTS),
    Signature("dhcp", UDP, rb"[\x01\x02]\x01\x06", (67, 68)),
    Signature("dhcpv6", UDP, rb"[\x01-\x0b]...\x00|[\x0c\x0d]", (546, 547)),
    Signature("ntp", UDP, rb"[\x08-\x27\x48-\x67\x88-\xa7\xc8-\xe7]...", (123,)),
    Signature("ssdp", UDP, rb"M-SEARCH \* HTTP|NOTIFY \* HTTP|HTTP/1\.1 200 OK"),
    Signature("sip", UDP, _SIP),
    Signature("quic", UDP, rb"[\xc0-\xff]\x00{3}\x01[\x00-\x14]|[\xc0-\xff]\x6b\x33\x43\xcf"),
    Signature("quic", UDP, rb"[\xc0-\xff]\xff\x00\x00.[\x00-\x14]|[\xc0-\xff]Q0\d\d", (443,)),
    Signature("dtls", UDP, rb"[\x14-\x17]\xfe[\xfd\xff]\x00"),
    Signature("stun", UDP, rb"[\x00\x01]...\x21\x12\xa4\x42"),
    Signature("snmp", UDP, rb"\x30.\x02\x01|\x30\x81.\x02\x01|\x30\x82..\x02\x01", (161, 162)),
    Signature("syslog", UDP, rb"<\d>|<\d\d>|<1\d\d>", (514,)),
    Signature("tftp", UDP, rb"\x00[\x01\x02][ -~]", (69,)),
    Signature("coap", UDP, rb"[\x40-\x48\x50-\x58\x60-\x68\x70][\x00-\x07\x41-\xa5]..", (5683,)),
    Signature("krb", UDP, rb"[\x6a-\x6d\x7e][\x81\x82]", (88,)),
    Signature("radius", UDP, rb"[\x01-\x05\x0b].[\x00-\x10]", (1812, 1813)),
    Signature("bacnet", UDP, rb"\x81[\x00-\x0b][\x00-\x05]", (47808,)),
    Signature("wireguard", UDP, rb"[\x01\x02\x04]\x00{3}.{12}", (51820,)),
    Signature("ipsec", UDP, rb".{8}\x00{8}", (500,)),
    Signature("openvpn", UDP, rb"\x38.{13}", (1194,)),
    Signature("bittorrent", UDP, rb"d1:[ar]d2:id20:"),
    Signature("tuyalp", UDP, rb"\x00\x00\x55\xaa", (6666, 6667)),
    Signature("netflow", UDP, rb"\x00[\x05\x09\x0a][\x00-\x05]", (2055, 4739, 9991, 9995, 9996)),
    Signature("rtp", UDP, rb"[\x80\x81\x90][\x00\x08\x09\x60-\x7f\xc8\xc9\xe0-\xff].{10}"),
)
NO_SIGNATURE = len(SIGNATURES)
WEAK_SIGNATURE = NO_SIGNATURE - 1  # random bytes fit RTP's, so it takes two payloads in a row
SERVICES = (*(signature.service for signature in SIGNATURES), "none")
_LOOK = 16  # bytes of a payload
_ENDED = 256  # stands for each byte past a payload's end
_BYTE = re.compile(rb"(\[[^]]+\]|\\x..|\\.|.)(?:\{(\d+)\})?")


class _Sieve(NamedTuple):
    """Sets of openings, as bits in a few words. A payload fits those in all of its sets."""

    by_byte: np.ndarray  # by word, place in the payload and the byte there
    by_port: np.ndarray  # by word and the port's group
    port_groups: np.ndarray  # by whether it is UDP's, and port
    signatures: np.ndarray  # by word and bit


def recognise(block: Block) -> None:
    """Give each decoded packet its `signature`."""
    _recognise(block.data, block.packets, *_sieve())


@cache
def _sieve() -> _Sieve:
    openings = [
        (number, signature, opening)
        for number, signature in enumerate(SIGNATURES)
        for opening in signature.openings.split(b"|")
    ]
    size = len(openings) + -len(openings) % 64
    listed = sorted({(each.protocol, port) for each in SIGNATURES for port in each.ports})
    groups = [(TCP, None), (UDP, None), *listed]
    port_groups = np.repeat(np.array([[0], [1]], np.uint8), 65536, axis=1)
    for group, (protocol, port) in enumerate(listed, 2):
        port_groups[int(protocol == UDP), port] = group
    by_byte, by_port = np.ones((size, _LOOK, 257), bool), np.zeros((size, len(groups)), bool)
    signatures = np.zeros(size, np.uint8)
    for bit, (number, (_, protocol, _, ports), opening) in enumerate(openings):
        signatures[bit] = number
        by_port[bit] = [own == protocol and (not ports or port in ports) for own, port in groups]
        atoms = [atom for atom, times in _BYTE.findall(opening) for _ in range(int(times or 1))]
        by_byte[bit, : len(atoms)] = list(map(_bytes_that_fit, atoms))
    return _Sieve(_packed(by_byte), _packed(by_port), port_groups, signatures.reshape(-1, 64))


@cache
def _bytes_that_fit(atom: bytes) -> np.ndarray:
    fits = np.zeros(257, bool)
    fits[list(b"".join(re.findall(atom, bytes(range(256)), re.DOTALL)))] = True
    return fits


def _packed(sets: np.ndarray) -> np.ndarray:
    """The first axis as words of 64 bits."""
    bits = np.ascontiguousarray(np.moveaxis(sets, 0, -1))
    words = np.packbits(bits, axis=-1, bitorder="little").view("<i8")
    return np.ascontiguousarray(np.moveaxis(words, -1, 0))


@kernel
def _recognise(
    data: np.ndarray,
    packets: np.ndarray,
    by_byte: np.ndarray,
    by_port: np.ndarray,
    port_groups: np.ndarray,
    signatures: np.ndarray,
) -> None:
    for packet in packets:
        packet.signature = NO_SIGNATURE
        is_udp = wide(packet.protocol == UDP)
        if not (packet.version and packet.payload_bytes and (is_udp or packet.protocol == TCP)):
            continue
        payload = data[packet.payload_start : packet.payload_end]
        one, other = port_groups[is_udp, packet.port[0]], port_groups[is_udp, packet.port[1]]
        for word in range(len(by_byte)):
            fitting, at = by_port[word, one] | by_port[word, other], 0
            while fitting and at < _LOOK:
                fitting &= by_byte[word, at, payload[at] if at < len(payload) else _ENDED]
                at += 1
            if fitting:
                bit = 0
                while not fitting >> bit & 1:
                    bit += 1
                packet.signature = signatures[word, bit]
                break

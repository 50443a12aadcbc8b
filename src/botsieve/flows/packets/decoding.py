"""Reads a frame's headers, from the link's to TCP's, UDP's or ICMP's."""

import numpy as np

from .block import ICMP, ICMPV6, LARGEST_FRAME, TCP, UDP
from .compiled import Record, byte, helper, kernel, number, wide

# Link types, as in tcpdump.org's list.
_ETHERNET, _CISCO_HDLC, _WIFI, _COOKED, _RADIOTAP, _COOKED_2 = 1, 104, 105, 113, 127, 276
_LOOPBACKS, _PPP_LINKS, _BARE_IP = (0, 108), (9, 50), (12, 14, 101, 228, 229)
_PFLOG, _PPI, _NFLOG, _PKTAP = 117, 192, 239, 258
_NFLOG_PACKET = 9  # the type of its field that holds one
NO_LINK = -1
_UNKNOWN_LINK = -2  # in place of an EtherType
# EtherTypes. Both kinds of IP are told apart by their own first byte.
_IP, _IPV6, _PPPOE = 0x0800, 0x86DD, 0x8864
_VLANS, _MPLS = (0x8100, 0x88A8, 0x9100), (0x8847, 0x8848)
_LONGEST_LLC, _SNAP = 1500, 0xAAAA03
_PPP_IP = (0x21, 0x57)
_TUNNELS = (4, 41)  # IPv4 and IPv6 inside either
_FRAGMENT, _NOTHING_FOLLOWS = 44, 59
_EXTENSIONS = (0, 43, _FRAGMENT, 60, 135)  # of IPv6
_TCP_HEADER, _SHORT_HEADER = 20, 8  # UDP's and ICMP's is the short one


def _counterparts() -> np.ndarray:
    """By ICMP's version and type: the reply to a request and the reverse, which make one flow."""
    table = np.full((2, 256), -1, np.int16)
    table[0, [8, 13, 15, 10, 17]] = 0, 14, 16, 9, 18
    table[1, [128, 133, 135, 130, 139]] = 129, 134, 136, 131, 140
    versions, requests = np.nonzero(table >= 0)
    table[versions, table[versions, requests]] = requests
    return table


_COUNTERPARTS = _counterparts()


@kernel
def decode(data: np.ndarray, packets: np.ndarray) -> tuple[int, bool]:
    """What is not IP, and a fragment after the first, is left with `version` 0.

    Return the first unknown type of link or NO_LINK, and whether a snap length cut any headers.
    """
    unknown, is_clipped = NO_LINK, False
    for packet in packets:
        frame = data[packet.start : packet.end]
        packet.version = packet.vlan = packet.mac[0] = packet.mac[1] = 0
        kind, at = _link(frame, packet)
        kind, at = _tags(frame, kind, at, packet)
        if kind in (_IP, _IPV6):
            version, at, size = _network(frame, at, packet)
            if version:
                for_ports, for_flags = _transport(frame, at, size, packet)
                packet.version = version
                if at + for_flags <= len(frame):
                    continue
                if at + for_ports > len(frame):
                    packet.version = 0
                at += for_flags
            is_clipped |= packet.length > len(frame) and at > len(frame)
        elif kind == _UNKNOWN_LINK and unknown == NO_LINK:
            unknown = wide(packet.link)
    return unknown, is_clipped


@helper
def _link(frame: np.ndarray, packet: Record) -> tuple[int, int]:
    """The EtherType of what follows the link's header, and its place."""
    link, at = wide(packet.link), 0
    if link == _PPI:  # these two wrap another link
        link, at = _little(frame, 4), _little(frame, 2)
    elif link == _PKTAP:
        link, at = _little(frame, 8), _little(frame, 0)
    packet.link = link
    kind, size = _link_header(frame[at:], link, packet)
    return kind, at + size


@helper
def _link_header(frame: np.ndarray, link: int, packet: Record) -> tuple[int, int]:
    if link == _ETHERNET:
        packet.mac[0], packet.mac[1] = number(frame, 6, 6), number(frame, 0, 6)
        return number(frame, 12, 2), 14
    if link in _BARE_IP:
        return _IP, 0
    if link == _COOKED:
        return number(frame, 14, 2), 16
    if link == _COOKED_2:
        return number(frame, 0, 2), 20
    if link in _LOOPBACKS:
        return _IP, 4
    if link in _PPP_LINKS or link == _CISCO_HDLC:
        if byte(frame, 0) & 0x7F == 0x0F:  # Cisco's framing is found under all three
            return number(frame, 2, 2), 4
        return _ppp(frame, 2 if number(frame, 0, 2) == 0xFF03 else 0)
    if link in (_WIFI, _RADIOTAP):
        return _wifi(frame, _little(frame, 2) if link != _WIFI else 0, packet)
    if link == _PFLOG:
        return _IP, byte(frame, 0) + -byte(frame, 0) % 4
    if link == _NFLOG:
        return _nflog(frame)
    return _UNKNOWN_LINK, 0


@helper
def _little(frame: np.ndarray, at: int) -> int:
    return byte(frame, at) | byte(frame, at + 1) << 8


@helper
def _nflog(frame: np.ndarray) -> tuple[int, int]:
    """Its fields are in the order of the host that logged them, which their small types show."""
    at, is_little = 4, byte(frame, 6) != 0
    while at < len(frame):
        if byte(frame, at + 3 - is_little) == _NFLOG_PACKET:
            return _IP, at + 4
        size = max(_little(frame, at) if is_little else number(frame, at, 2), 4)
        at += size + -size % 4
    return -1, 0


@helper
def _ppp(frame: np.ndarray, at: int) -> tuple[int, int]:
    at += byte(frame, at) == 0  # the protocol's leading zero may be left out
    return _IP if byte(frame, at) in _PPP_IP else -1, at + 1


@helper
def _wifi(frame: np.ndarray, at: int, packet: Record) -> tuple[int, int]:
    control, flags = byte(frame, at), byte(frame, at + 1)
    if control & 0x0C != 0x08:  # no data
        return -1, 0
    to_network, from_network, has_priority = flags & 1, flags >> 1 & 1, control >> 7
    sender = 10 if not from_network else 24 if to_network else 16
    packet.mac[0] = number(frame, at + sender, 6)
    packet.mac[1] = number(frame, at + (16 if to_network else 4), 6)
    size = 24 + 6 * (to_network & from_network) + has_priority * (6 if flags & 0x80 else 2)
    if number(frame, at + size, 3) != _SNAP:  # some drivers pad the header
        size += -size % 4
    return 0, at + size  # LLC follows, as it does an Ethernet frame's length


@helper
def _tags(frame: np.ndarray, kind: int, at: int, packet: Record) -> tuple[int, int]:
    """Pass over whatever lies between the link and IP."""
    while kind != _IP and at < len(frame):
        if kind in _VLANS:
            packet.vlan = number(frame, at, 2) & 0xFFF
            kind, at = number(frame, at + 2, 2), at + 4
        elif kind in _MPLS:
            is_last = byte(frame, at + 2) & 1
            kind, at = _IP if is_last else kind, at + 4
        elif kind == _PPPOE:
            kind, at = _ppp(frame, at + 6)
        elif 0 <= kind <= _LONGEST_LLC and number(frame, at, 3) == _SNAP:
            kind, at = number(frame, at + 6, 2), at + 8
        else:
            break
    return kind, at


@helper
def _network(frame: np.ndarray, at: int, packet: Record) -> tuple[int, int, int]:
    """Of the innermost IP header: its version or else 0, and the place and size of its load.

    The place is past the frame's end if the header is.
    """
    while True:
        version, left = byte(frame, at) >> 4, len(frame) - at
        if version == 4 and left >= 20:
            header, size = (byte(frame, at) & 15) * 4, number(frame, at + 2, 2)
            protocol, is_unset = byte(frame, at + 9), size == 0
            if header < 20 or number(frame, at + 6, 2) & 0x1FFF:
                return 0, 0, 0
            for side in range(2):
                packet.high[side], packet.low[side] = 0, number(frame, at + 12 + 4 * side, 4)
        elif version == 6 and left >= 40:
            header, size = 40, 40 + number(frame, at + 4, 2)
            protocol, is_unset = byte(frame, at + 6), size == 40
            while protocol in _EXTENSIONS and header < left:
                is_fragment = protocol == _FRAGMENT
                if is_fragment and number(frame, at + header + 2, 2) >> 3:
                    return 0, 0, 0
                protocol = byte(frame, at + header)
                header += 8 if is_fragment else 8 + 8 * byte(frame, at + header + 1)
            is_unset &= protocol != _NOTHING_FOLLOWS
            for side in range(2):
                packet.high[side] = number(frame, at + 8 + 16 * side, 8)
                packet.low[side] = number(frame, at + 16 + 16 * side, 8)
        else:
            return 0, at + (40 if version == 6 else 20), 0
        if is_unset:
            # A host that lets its network card cut up segments captures them without a length.
            size = min(wide(packet.length), LARGEST_FRAME) - at
        if header > min(size, left):
            return 0, at + header, 0
        at += header
        if protocol not in _TUNNELS:
            packet.protocol, packet.ip_bytes = protocol, size
            return version, at, size - header


@helper
def _transport(frame: np.ndarray, at: int, size: int, packet: Record) -> tuple[int, int]:
    """Return how many of its bytes are needed for the ports, and how many for the flags too."""
    protocol, header, sender, receiver = wide(packet.protocol), size, 0, 0
    packet.flags = for_ports = for_flags = 0
    if protocol == TCP and size >= _TCP_HEADER:
        sender, receiver = number(frame, at, 2), number(frame, at + 2, 2)
        header = max(byte(frame, at + 12) >> 4 << 2, _TCP_HEADER)
        packet.sequence, packet.flags = number(frame, at + 4, 4), byte(frame, at + 13)
        for_ports, for_flags = 4, 14
    elif protocol == UDP and size >= _SHORT_HEADER:
        sender, receiver, header = number(frame, at, 2), number(frame, at + 2, 2), _SHORT_HEADER
        for_ports = for_flags = 4
    elif protocol in (ICMP, ICMPV6):
        # As in Zeek, the ports are the type, and then its counterpart or else the code.
        sender, header = byte(frame, at), _SHORT_HEADER
        counterpart = _COUNTERPARTS[wide(protocol == ICMPV6), sender]
        receiver = byte(frame, at + 1) if counterpart < 0 else counterpart
        for_ports = for_flags = 2
    packet.port[0], packet.port[1] = sender, receiver
    packet.payload_bytes = max(size - header, 0)
    packet.payload_end = packet.start + min(at + size, len(frame))
    packet.payload_start = min(packet.start + at + header, packet.payload_end)
    return for_ports, for_flags

"""IP addresses as numbers, so that a million of them can be placed in networks at once."""

import ipaddress
import re
import socket
from collections.abc import Iterable
from typing import TypeAlias

import numba
import numpy as np
import polars as pl

from ..errors import InputError

Net: TypeAlias = ipaddress.IPv4Network | ipaddress.IPv6Network

_MAPPED = 0xFFFF << 32  # IPv4 lies at ::ffff:0:0/96
_UNREADABLE = np.uint64(2**64 - 1)
_HARDWARE = re.compile(r"(?:[0-9a-f]{2}[:-]){5}[0-9a-f]{2}|(?:[0-9a-f]{4}\.){2}[0-9a-f]{4}")


def as_numbers(addresses: pl.Series) -> np.ndarray:
    """The high and the low 64 bits of each. Text that is no address lies in no network."""
    if addresses.null_count() == len(addresses):
        return np.full((len(addresses), 2), _UNREADABLE)
    text = addresses.fill_null("")
    lengths = text.str.len_bytes().to_numpy(writable=True)
    joined = np.frombuffer(text.str.join("").cast(pl.Binary).item(), np.uint8)
    numbers = _read_ipv4(joined, lengths)
    if len(others := np.flatnonzero(numbers[:, 0])):
        rest = text.gather(others)
        distinct = rest.unique()
        table = np.frombuffer(b"".join(map(_ipv6_bytes, distinct)), ">u8").reshape(-1, 2)
        numbers[others] = table[rest.replace_strict(distinct, np.arange(len(distinct))).to_numpy()]
    return numbers


def within(numbers: np.ndarray, networks: Iterable[Net]) -> np.ndarray:
    """Whether each of `as_numbers` lies in any of the networks."""
    rows = []
    for network in networks:
        first, mask = int(network.network_address), int(network.netmask)
        if network.version == 4:
            first, mask = first | _MAPPED, mask | (2**128 - 2**32)
        rows.append((*divmod(first, 2**64), *divmod(mask, 2**64)))
    return _within(numbers, np.array(rows, np.uint64).reshape(-1, 4))


def parse_networks(texts: Iterable[str], what: str) -> tuple[Net, ...]:
    """Networks or single addresses; each text may hold several, with commas between."""
    try:
        pieces = [piece for text in texts for piece in text.replace(",", " ").split()]
        return tuple(ipaddress.ip_network(piece, strict=False) for piece in pieces)
    except ValueError as error:
        raise InputError(f"{what}: {error}. Write it like 192.168.1.0/24.") from None


def canonical(text: str) -> str | None:
    """One spelling of a hardware or IP address, or None if the text is neither."""
    text = text.strip().lower()
    if is_hardware(text):
        return bytes.fromhex(re.sub("[:.-]", "", text)).hex(":")
    try:
        return str(ipaddress.ip_address(text))
    except ValueError:
        return None


def is_hardware(address: str) -> bool:
    return _HARDWARE.fullmatch(address) is not None


def _ipv6_bytes(text: str) -> bytes:
    try:
        return socket.inet_pton(socket.AF_INET6, text)
    except (OSError, ValueError):
        return b"\xff" * 16


@numba.njit(cache=True, nogil=True)
def _read_ipv4(text: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    numbers = np.zeros((len(lengths), 2), np.uint64)
    end = np.uint64(0)
    for row in range(len(lengths)):
        start, end = end, end + np.uint64(lengths[row])
        value, octet, dots, wrong = 0, 0, 0, not 7 <= lengths[row] <= 15
        for position in range(start, start if wrong else end):
            digit = np.int64(text[position]) - 48
            dot = digit == -2
            wrong |= (octet > 255) | (digit > 9) | ((digit < 0) & (not dot))  # type: ignore[assignment]
            value = (value | octet) << 8 if dot else value
            octet = 0 if dot else octet * 10 + digit  # type: ignore[assignment]
            dots += dot
        if wrong or dots != 3 or octet > 255:
            numbers[row, 0] = _UNREADABLE
        else:
            numbers[row, 1] = _MAPPED | value | octet
    return numbers


@numba.njit(cache=True, nogil=True)
def _within(numbers: np.ndarray, networks: np.ndarray) -> np.ndarray:
    inside = np.zeros(len(numbers), np.bool_)
    for network in networks:
        high, low, high_mask, low_mask = network[0], network[1], network[2], network[3]
        for row in range(len(numbers)):
            inside[row] |= (numbers[row, 0] & high_mask == high) & (
                numbers[row, 1] & low_mask == low
            )
    # Unreadable text has every high bit set, which would otherwise count as multicast.
    return inside & (numbers[:, 0] != _UNREADABLE)

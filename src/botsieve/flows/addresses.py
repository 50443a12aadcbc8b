"""IP addresses as numbers, so that a million of them can be placed in networks at once."""

import ipaddress
import re
import socket
from collections.abc import Iterable
from functools import lru_cache
from typing import TypeAlias

import numpy as np
import polars as pl

from ..errors import InputError
from .repeats import once_each

Network: TypeAlias = ipaddress.IPv4Network | ipaddress.IPv6Network

_IPV4 = ipaddress.IPv6Network("::ffff:0:0/96")
_UNREADABLE = 2**128 - 1
_MIX = np.uint64(0x9E3779B97F4A7C15)
_UNICAST = ipaddress.ip_network("0.0.0.0/0"), ipaddress.ip_network("2000::/3")
_NOT_ROUTED = tuple(
    ipaddress.ip_network(network)
    for network in (
        "0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16",
        "172.16.0.0/12", "192.0.0.0/24", "192.168.0.0/16", "224.0.0.0/3",
    )
)  # fmt: skip
_HARDWARE = re.compile(r"(?:[0-9a-f]{2}[:-]){5}[0-9a-f]{2}|(?:[0-9a-f]{4}\.){2}[0-9a-f]{4}")


class Hosts:
    """The distinct addresses of some columns, for asking about many networks in turn."""

    def __init__(self, *columns: pl.Series) -> None:
        self._texts = pl.concat([pl.Series(dtype=pl.String), *columns]).unique()
        self._numbers = as_numbers(self._texts)

    def within(self, networks: Iterable[Network]) -> pl.Series:
        return self._texts.filter(within(self._numbers, networks))


def as_numbers(addresses: pl.Series) -> np.ndarray:
    """The high and the low 64 bits of each. Text that is no address lies in no network."""
    if addresses.null_count() == len(addresses):
        return _words([_UNREADABLE]).repeat(len(addresses), axis=0)
    return once_each(_as_numbers, addresses)


def _as_numbers(addresses: pl.Series) -> np.ndarray:
    from .address_kernels import read_ipv4

    text, numbers = addresses.fill_null(""), np.zeros((len(addresses), 2), np.uint64)
    joined = np.frombuffer(text.str.join("").cast(pl.Binary).item(), np.uint8)
    read_ipv4(joined, text.str.len_bytes().to_numpy(writable=True), numbers)
    if len(others := np.flatnonzero(numbers[:, 0])):
        numbers[others] = once_each(_ipv6_numbers, text.gather(others))
    return numbers


def _ipv6_numbers(texts: pl.Series) -> np.ndarray:
    return np.frombuffer(b"".join(map(_ipv6_bytes, texts.to_list())), ">u8").reshape(-1, 2)


def folded(numbers: np.ndarray) -> np.ndarray:
    """One number for each of `as_numbers`; for IPv4 its low word. Stored tables hold these."""
    return numbers[:, 0] * _MIX ^ numbers[:, 1]


def is_public(numbers: np.ndarray) -> np.ndarray:
    """Whether each of `as_numbers` could be a host on the Internet."""
    return within(numbers, _UNICAST) & ~within(numbers, _NOT_ROUTED)


def within(numbers: np.ndarray, networks: Iterable[Network]) -> np.ndarray:
    """Whether each of `as_numbers` lies in any of the networks."""
    from .address_kernels import find_inside

    inside = np.empty(len(numbers), np.bool_)
    find_inside(numbers, _edges(tuple(networks)), inside)
    return inside


@lru_cache(maxsize=1024)
def _edges(networks: tuple[Network, ...]) -> np.ndarray:
    """Where each stretch that the networks cover begins and ends."""
    spans = []
    for network in networks:
        # IPv4 is kept inside IPv6's numbers, and yet ::/0 must not hold it.
        around = isinstance(network, ipaddress.IPv6Network) and network.supernet_of(_IPV4)
        for part in network.address_exclude(_IPV4) if around and network != _IPV4 else [network]:  # type: ignore[arg-type]
            first = int(part.network_address) + int(_IPV4.network_address) * (part.version == 4)
            spans.append((first, min(first + part.num_addresses, _UNREADABLE)))
    edges: list[int] = []
    for first, end in sorted(spans):
        if edges and first <= edges[-1]:
            edges[-1] = max(edges[-1], end)
        else:
            edges += first, end
    return _words(edges)


def _words(numbers: list[int]) -> np.ndarray:
    return np.array([divmod(number, 2**64) for number in numbers], np.uint64).reshape(-1, 2)


def parse_networks(texts: Iterable[str], what: str) -> tuple[Network, ...]:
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
        return _UNREADABLE.to_bytes(16)

"""Which of a batch's addresses lie in given networks."""

import ipaddress
import socket
from bisect import bisect_left, bisect_right
from collections.abc import Iterable

import polars as pl

Network = ipaddress.IPv4Network | ipaddress.IPv6Network


class Hosts:
    """The distinct addresses of some columns of the record, in order, so a network is a range."""

    def __init__(self, *columns: pl.Series) -> None:
        texts = pl.concat(columns).unique().drop_nulls().to_list() if columns else []
        ordered = sorted((_key(text), text) for text in texts)
        self._keys = [key for key, _ in ordered]
        self._texts = [text for _, text in ordered]

    def within(self, networks: Iterable[Network]) -> pl.Series:
        inside: list[str] = []
        for network in networks:
            first = bisect_left(self._keys, _key(str(network.network_address)))
            stop = bisect_right(self._keys, _key(str(network.broadcast_address)))
            inside += self._texts[first:stop]
        return pl.Series(inside, dtype=pl.String)


def _key(address: str) -> bytes:
    if ":" in address:
        return b"6" + socket.inet_pton(socket.AF_INET6, address.partition("%")[0])
    return b"4" + socket.inet_pton(socket.AF_INET, address)

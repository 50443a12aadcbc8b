"""Addresses as text. One that many rows have is not spelt for each of them."""

import socket
from collections.abc import Callable

import numpy as np
import polars as pl

from .compiled import kernel

_REMEMBERED_BITS = 16
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def spelt_ends(rows: np.ndarray) -> dict[str, pl.Series]:
    """The addresses, ports and hardware addresses of rows that have the fields of ENDS."""
    columns = {}
    for side, end in enumerate(("src", "dst")):
        high, low, port, mac = (rows[name][:, side] for name in ("high", "low", "port", "mac"))
        columns[f"{end}_ip"] = addresses(rows["version"], high, low)
        columns[f"{end}_port"] = pl.Series(port.astype(np.int32))
        columns[f"{end}_mac"] = _spelt(_mac, mac)
    return columns


def addresses(version: np.ndarray, high: np.ndarray, low: np.ndarray) -> pl.Series:
    return _spelt(_address, version, high, low)


def _spelt(spell: Callable[..., str | None], *columns: np.ndarray) -> pl.Series:
    rows = np.stack(columns, axis=1, dtype=np.int64)
    codes, remembered = np.empty(len(rows), np.uint32), np.zeros(1 << _REMEMBERED_BITS, np.uint32)
    count = _code(rows, codes, remembered)
    texts = pl.Series(list(map(spell, *rows[:count].T.tolist())), dtype=pl.String)
    return texts.gather(codes)


@kernel
def _code(rows: np.ndarray, codes: np.ndarray, remembered: np.ndarray) -> int:
    """Move the distinct rows to the front, and give each row's place there. Return their count.

    Of rows with one hash only the latest is remembered, so a collision just spells one again.
    """
    count = 0
    for row in range(len(rows)):
        mixed = np.uint64(0)
        for value in rows[row]:
            mixed = (mixed ^ np.uint64(value)) * _MIXER
        place = mixed >> np.uint64(64 - _REMEMBERED_BITS)
        is_known = count > 0
        for column in range(rows.shape[1]):
            is_known &= rows[remembered[place], column] == rows[row, column]
            rows[count, column] = rows[row, column]
        if not is_known:
            remembered[place], count = count, count + 1
        codes[row] = remembered[place]
    return count


def _address(version: int, high: int, low: int) -> str:
    if version == 4:
        return socket.inet_ntoa(low.to_bytes(4))
    packed = high.to_bytes(8, signed=True) + low.to_bytes(8, signed=True)
    return socket.inet_ntop(socket.AF_INET6, packed)


def _mac(number: int) -> str | None:
    return number.to_bytes(6).hex(":") if number else None

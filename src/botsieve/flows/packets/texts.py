"""Addresses as text. One that many rows have is not spelt for each of them."""

import socket

import numpy as np
import polars as pl

from .compiled import kernel

_OCTETS = pl.Series(map(str, range(256)))
_REMEMBERED_BITS = 16
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def spelt_ends(rows: np.ndarray) -> dict[str, pl.Series]:
    """The addresses, ports and hardware addresses of rows that have the fields of ENDS."""
    columns = {}
    for side, end in enumerate(("src", "dst")):
        high, low, port, mac = (rows[name][:, side] for name in ("high", "low", "port", "mac"))
        columns[f"{end}_ip"] = addresses(rows["version"], high, low)
        columns[f"{end}_port"] = pl.Series(port.astype(np.int32))
        columns[f"{end}_mac"] = _hardware_addresses(mac)
    return columns


def addresses(version: np.ndarray, high: np.ndarray, low: np.ndarray) -> pl.Series:
    distinct, codes = _distinct(version, high, low)
    # In a scan every flow has an address of its own, so these are not spelt one by one.
    octets = [_OCTETS.gather(distinct[:, 2] >> shift & 255) for shift in (24, 16, 8, 0)]
    texts = pl.select(pl.concat_str(octets, separator=".")).to_series()
    if len(places := np.flatnonzero(distinct[:, 0] == 6)):
        packed = distinct[places, 1:].astype(">i8", order="C").view("V16").ravel().tolist()
        texts.scatter(places, [socket.inet_ntop(socket.AF_INET6, each) for each in packed])
    return texts.gather(codes)


def _hardware_addresses(numbers: np.ndarray) -> pl.Series:
    distinct, codes = _distinct(numbers)
    texts = [each.to_bytes(6).hex(":") if each else None for each in distinct[:, 0].tolist()]
    return pl.Series(texts, dtype=pl.String).gather(codes)


def _distinct(*columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows = np.stack(columns, axis=1, dtype=np.int64)
    codes, remembered = np.empty(len(rows), np.uint32), np.zeros(1 << _REMEMBERED_BITS, np.uint32)
    return rows[: _code(rows, codes, remembered)], codes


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

"""Zeek's connection states, for sources that give only the TCP flags that each side sent."""

import polars as pl

from .cells import word
from .record import STATES

FIN, SYN, RST, PSH, ACK = 1, 2, 4, 8, 16
_LETTERS = {"f": FIN, "s": SYN, "r": RST, "p": PSH, "a": ACK, "u": 32, "e": 64, "c": 128}


def tcp_state(src: int, dst: int) -> str:
    """Flags do not say in which order they were sent, so the usual order is assumed."""
    if src & dst & FIN:
        return "SF"
    src_active, dst_active = src & (SYN | FIN | RST), dst & (SYN | FIN | RST)
    if dst & RST and not (src & RST and dst & SYN):
        if src & SYN and not dst & SYN:
            return "REJ"
        return "RSTR" if src_active else "RSTRH"
    if src & RST:
        if dst_active:
            return "RSTO"
        return "RSTOS0" if src & SYN else "OTH"
    if src & FIN:
        return "S2" if dst_active else "SH"
    if dst & FIN:
        return "S3" if src_active else "SHR"
    if src & SYN:
        return "S1" if dst & SYN else "S0"
    return "OTH"


def flag_bits(letters: str) -> int:
    """The mask of flags written as `...AP.SF` or `FSPA`."""
    return sum(bit for letter, bit in _LETTERS.items() if letter in letters.lower())


def _flags(text: str) -> int | None:
    if set(text) <= {".", *_LETTERS}:
        return flag_bits(text)
    try:
        return int(text, 0) & 255
    except ValueError:
        return None


FLAGS = word("TCP flags", _flags, pl.Int64())

STATE_CODE = pl.Enum(STATES)  # choosing among codes is much quicker than among strings
_TCP_STATES = pl.Series([tcp_state(s, d) for s in range(8) for d in range(8)], dtype=STATE_CODE)


def state(name: str | None) -> pl.Expr:
    return pl.lit(name, STATE_CODE)


def state_from_flags(src: pl.Expr, dst: pl.Expr) -> pl.Expr:
    """Null where neither side has a flag, which means that the exporter does not record them."""
    code = pl.when((src | dst) != 0).then((src & 7) * 8 + (dst & 7))
    return pl.lit(_TCP_STATES).gather(code)


def state_of(tcp: pl.Expr, answered: pl.Expr) -> pl.Expr:
    """The state of every protocol's flows, given that of the TCP ones."""
    protocol = pl.col("protocol")
    return (
        pl.when(protocol == "tcp")
        .then(tcp)
        .when(protocol == "udp")
        .then(pl.when(answered).then(state("SF")).when(~answered).then(state("S0")))
        .when(protocol.is_not_null())
        .then(state("OTH"))
    )

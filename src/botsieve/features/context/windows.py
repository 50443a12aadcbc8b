"""What each host has been doing lately: fan-out, port spread, failures and regularity of contact.

A window here fades rather than slides. A flow counts 1 when it starts and e^(-age / seconds) later,
and a peer or port counts as much as its latest flow. So a burst is counted in full, and a steady
rate gives what a sliding window of that length would, with no list of flows to keep.
"""

import math
from collections.abc import Mapping
from typing import Any

import numba
import numpy as np
import polars as pl

from ...errors import InputError, require
from ...flows.repeats import once_each
from .blank_tables import blank_table

WINDOW_FEATURES = (
    "host_flows",
    "host_peers",
    "host_ports",
    "host_failure_share",
    "contacts",  # with this peer and port, so far; flows within a second of each other are one
    "contact_period",  # seconds; missing before the second contact
    "contact_regularity",  # 1 is clockwork, and random times give about 0.2; from the fourth
)
FAILED_STATES = ("S0", "REJ", "RSTOS0", "RSTRH", "SH", "SHR")
# For a kernel that allocates nothing. Counting references to its arrays takes most of its time.
NO_COUNTING: dict[str, Any] = {"_nrt": False}

_VERSION = 1
_WAYS = 4
# Every table's rows open with a key and a rank. Of a full set, the lowest rank is forgotten.
_KEY, _RANK, _TIME = 0, 1, 2
_FLOWS, _FAILURES, _PEERS, _PORTS, _BIRTH, _BEHIND = 3, 4, 5, 6, 7, 8
_CONTACTS, _PERIOD, _SPREAD = 3, 4, 5
_WIDTHS = {"hosts": 9, "seen": 3, "contacts": 6}
_ROWS_PER_HOST = {"hosts": 1, "seen": 4, "contacts": 2}
_HEAD_START = 4e6  # flows; what has recurred outlasts the one-off entries of a scan or a flood
_SET_BACK, _PATIENCE = 3600.0, 16  # so many flows in a row, so far behind, mean a new clock
_GAPS_REMEMBERED = 8


class HostWindows:
    """Fixed-size state, advanced in arrival order. A row sees itself and the rows before it."""

    def __init__(self, seconds: float = 300.0, hosts: int = 65_536) -> None:
        require(0 < seconds < math.inf, "seconds", "above 0", seconds)
        require(1 <= hosts <= 2**22, "hosts", "from 1 to 4194304", hosts)
        self.seconds = float(seconds)
        self._size = max(1 << (hosts - 1).bit_length(), _WAYS)
        self._tables = {
            name: blank_table((self._size * _ROWS_PER_HOST[name], width))
            for name, width in _WIDTHS.items()
        }
        self._flows = 0

    def advance(self, flows: pl.DataFrame, host: pl.Series | None = None) -> pl.DataFrame:
        """WINDOW_FEATURES by `host`, or else by `src_ip`; null where that or the time is."""
        port, failed, time = flows.select(
            pl.col("dst_port").fill_null(-1).cast(pl.Int64),
            pl.col("state")
            .is_in(FAILED_STATES)
            .fill_null(pl.col("dst_packets") == 0)
            .fill_null(False),
            pl.col("start").dt.epoch("us") / 1e6,
        ).iter_columns()
        values = self.advance_keys(
            stable_keys(flows["src_ip"] if host is None else host),
            stable_keys(flows["dst_ip"]),
            port.to_numpy(),
            time.to_numpy(),
            failed.to_numpy(),
        )
        return pl.DataFrame(dict(zip(WINDOW_FEATURES, values.T, strict=True)), nan_to_null=True)

    def advance_keys(
        self,
        host: np.ndarray,
        peer: np.ndarray,
        port: np.ndarray,
        time: np.ndarray,
        failed: np.ndarray,
    ) -> np.ndarray:
        """A float32 column for each of WINDOW_FEATURES; NaN where `host` is 0 or `time` is NaN."""
        types = (np.uint64, np.uint64, np.int64, np.float64, np.bool_)
        given = (host, peer, port, time, failed)
        require(len(set(map(len, given))) == 1, "the arrays", "equally long", [*map(len, given)])
        arrays: list[np.ndarray] = [
            np.ascontiguousarray(a, t).view() for a, t in zip(given, types, strict=True)
        ]
        for array in arrays:  # or else numba compiles once for each mixture of writable and not
            array.flags.writeable = False
        values = np.full((len(WINDOW_FEATURES), len(host)), np.nan, np.float32)
        tables = [view for t in self._tables.values() for view in (t, t.view(np.uint64))]
        arguments: list[Any] = [*tables, self._flows, self.seconds, *arrays, values]
        _advance(*arguments)
        self._flows += len(host)
        return values.T

    def state(self) -> dict[str, np.ndarray]:
        """Plain arrays that hold only the rows in use."""
        state = {"settings": np.array([_VERSION, self.seconds, self._size, self._flows])}
        for name, table in self._tables.items():
            bits = table.view(np.uint64)
            state[f"{name}_rows"] = rows = np.flatnonzero(bits[:, _KEY])
            state[name] = bits[rows]
        return state

    @classmethod
    def restore(cls, state: Mapping[str, np.ndarray]) -> "HostWindows":
        try:
            version, seconds, size, flows = state["settings"].tolist()
            if version != _VERSION:
                raise ValueError(f"their version is {version:g}; upgrade botsieve")
            windows = cls(seconds, int(size))
            windows._flows = int(flows)
            for name, table in windows._tables.items():
                table.view(np.uint64)[state[f"{name}_rows"]] = state[name]
        except (KeyError, IndexError, TypeError, ValueError, OverflowError) as error:
            raise InputError(f"The saved host windows cannot be used: {error}.") from None
        return windows


def stable_keys(names: pl.Series) -> np.ndarray:
    """A uint64 for each value that is the same in every process and release; 0 for a null."""
    return once_each(_stable_keys, names.cast(pl.String))


def _stable_keys(text: pl.Series) -> np.ndarray:
    joined = text.str.join("").cast(pl.Binary).item() if len(text) else b""
    lengths = text.str.len_bytes().cast(pl.Int64).fill_null(-1).to_numpy(writable=True)
    return _hash_texts(np.frombuffer(joined, np.uint8), lengths)


@numba.njit(cache=True, nogil=True)
def _hash_texts(data: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    keys = np.zeros(len(lengths), np.uint64)
    at = 0
    for row, length in enumerate(lengths):
        if length >= 0:
            key = np.uint64(0xCBF29CE484222325)  # FNV-1a
            for place in range(at, at + length):
                key = (key ^ np.uint64(data[place])) * np.uint64(0x100000001B3)
            keys[row] = key | np.uint64(key == 0)
            at += length
    return keys


@numba.njit(inline="always")
def mixed(first: np.uint64, second: np.uint64) -> np.uint64:
    """SplitMix64's finaliser over the two. Never 0, which marks an empty row."""
    key = first * np.uint64(0x9E3779B97F4A7C15) + second
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (key ^ (key >> np.uint64(31))) | np.uint64(1)


@numba.njit(inline="always")
def _row(table: np.ndarray, bits: np.ndarray, key: np.uint64, serial: float) -> tuple[int, bool]:
    """The key's row, and whether it had one; if not, one has been cleared for it."""
    first = int(key >> np.uint64(8)) & (len(table) - _WAYS)
    lowest = first
    for row in range(first, first + _WAYS):
        if bits[row, _KEY] == key:
            table[row, _RANK] = serial + _HEAD_START
            return row, True
        if table[row, _RANK] < table[lowest, _RANK]:
            lowest = row
    for column in range(_TIME, table.shape[1]):
        table[lowest, column] = 0.0
    bits[lowest, _KEY] = key
    table[lowest, _RANK] = serial
    return lowest, False


@numba.njit(inline="always")
def _renewal(
    seen: np.ndarray, bits: np.ndarray, key: np.uint64, serial: float, now: float, seconds: float
) -> float:
    """What a peer or port gains by being seen now: all that it had faded."""
    row, known = _row(seen, bits, key, serial)
    age = now - seen[row, _TIME]
    seen[row, _TIME] = now
    return 1.0 - math.exp(-age / seconds) if known else 1.0


@numba.njit(cache=True, nogil=True, error_model="numpy", **NO_COUNTING)
def _advance(
    hosts: np.ndarray,
    host_bits: np.ndarray,
    seen: np.ndarray,
    seen_bits: np.ndarray,
    contacts: np.ndarray,
    contact_bits: np.ndarray,
    flows_before: int,
    seconds: float,
    host: np.ndarray,
    peer: np.ndarray,
    port: np.ndarray,
    time: np.ndarray,
    failed: np.ndarray,
    values: np.ndarray,
) -> None:
    for flow in range(len(host)):
        start, serial = time[flow], float(flows_before + flow + 1)
        if host[flow] == 0 or not math.isfinite(start):
            continue
        h, known = _row(hosts, host_bits, mixed(host[flow], np.uint64(0)), serial)
        behind = known and start < hosts[h, _TIME] - _SET_BACK
        hosts[h, _BEHIND] = hosts[h, _BEHIND] + 1 if behind else 0
        if not known or hosts[h, _BEHIND] >= _PATIENCE:
            for column in range(_FLOWS, hosts.shape[1]):
                hosts[h, column] = 0.0
            hosts[h, _TIME], hosts[h, _BIRTH] = start, serial
        # A flow is logged when it ends, so one that began earlier counts from the host's present.
        now = max(start, hosts[h, _TIME])
        fade = math.exp((hosts[h, _TIME] - now) / seconds)
        hosts[h, _TIME] = now

        # Keyed by the host's birth, so that one that was forgotten starts afresh in every table.
        birth = np.uint64(hosts[h, _BIRTH])
        peer_key = mixed(birth, peer[flow])
        port_key = mixed(~birth, np.uint64(port[flow]))
        hosts[h, _FLOWS] = hosts[h, _FLOWS] * fade + 1
        hosts[h, _FAILURES] = hosts[h, _FAILURES] * fade + failed[flow]
        hosts[h, _PEERS] *= fade
        hosts[h, _PEERS] += _renewal(seen, seen_bits, peer_key, serial, now, seconds)
        hosts[h, _PORTS] *= fade
        hosts[h, _PORTS] += _renewal(seen, seen_bits, port_key, serial, now, seconds)

        c, known = _row(contacts, contact_bits, mixed(peer_key, port_key), serial)
        gap = start - contacts[c, _TIME]
        if known and gap >= 1.0:
            gaps = contacts[c, _CONTACTS]  # this one included
            error = gap - contacts[c, _PERIOD]
            contacts[c, _PERIOD] += error / min(gaps, _GAPS_REMEMBERED)
            if gaps > 1:
                weight = 1 / min(gaps - 1, _GAPS_REMEMBERED)
                contacts[c, _SPREAD] += (abs(error) - contacts[c, _SPREAD]) * weight
        if not known or gap >= 1.0:
            contacts[c, _CONTACTS] += 1
        if not known or gap > 0 or gap < -_SET_BACK:
            contacts[c, _TIME] = start

        values[0, flow] = hosts[h, _FLOWS]
        values[1, flow] = hosts[h, _PEERS]
        values[2, flow] = hosts[h, _PORTS]
        values[3, flow] = hosts[h, _FAILURES] / hosts[h, _FLOWS]
        values[4, flow] = contacts[c, _CONTACTS]
        if contacts[c, _CONTACTS] >= 2:
            values[5, flow] = contacts[c, _PERIOD]
        if contacts[c, _CONTACTS] >= 4:
            values[6, flow] = max(1 - contacts[c, _SPREAD] / contacts[c, _PERIOD], 0.0)

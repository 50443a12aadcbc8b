"""A table of fixed size that gives, for a key and a time, the name that then went with it."""

import numba
import numpy as np
import polars as pl

from ...flows.grouping import Groups
from ...storage.archive import Stored
from ...storage.frames import as_array
from .blank_tables import blank_table
from .windows import NO_COUNTING

SIZE, _WAYS = 1 << 16, 16
_ENTRY = np.dtype(
    [
        ("name", np.uint64),  # these two are hashes
        ("client", np.uint64),
        ("first", np.float64),
        ("last", np.float64),
        ("used", np.int64),  # when it was last written or found, by a count of calls
    ]
)
_JUST_NOW = 5.0  # seconds within which a name beats one that was given both before and after


class NameTable:
    """A client that floods it with names displaces its own before any other's."""

    def __init__(self) -> None:
        self._keys, self._entries = blank_table(SIZE, np.uint64), blank_table(SIZE, _ENTRY)
        self._names, self._calls = np.empty(SIZE, object), 0

    def __bool__(self) -> bool:
        return self._calls > 0

    def put(
        self,
        keys: np.ndarray,
        names: pl.Series,
        hashes: np.ndarray,
        clients: np.ndarray,
        times: np.ndarray,
    ) -> None:
        """`hashes` are the names' `stable_keys`."""
        if not len(keys):
            return
        self._calls += 1
        slots = np.full(len(keys), -1, np.int32)
        given = (np.array(column) for column in (keys | 1, hashes, clients, times))
        _put(self._keys, self._entries, self._calls, slots, *given)
        if len(writers := np.flatnonzero(slots >= 0)):
            # One string serves all the slots of a name. Of two writers to a slot, the last stays.
            same = Groups(hashes[writers])
            texts = np.array(names.gather(writers[same.firsts]).to_list(), object)
            last = Groups(slots[writers][::-1]).firsts
            self._names[slots[writers][::-1][last]] = texts[same.numbers[::-1][last]]

    def find(
        self, keys: np.ndarray, times: np.ndarray, preferred: np.ndarray | None = None
    ) -> np.ndarray:
        """For each key the slot of the latest name by that time, or -1. A name whose hash is
        `preferred` wins over later ones."""
        slots = np.full(len(keys), -1, np.int32)
        if self:
            preferred = np.zeros(len(keys), np.uint64) if preferred is None else preferred
            _find(self._keys, self._entries, self._calls, slots, keys | 1, times, preferred)
        return slots

    def renew(self, slots: np.ndarray, starts: np.ndarray, ends: np.ndarray, pause: float) -> None:
        """Keep names alive through these flows, and set to -1 the slots of any that had paused."""
        _renew(self._entries, slots, starts, ends, pause)

    def hashes(self, slots: np.ndarray) -> np.ndarray:
        return self._entries["name"][slots] * (slots >= 0)

    def names(self, slots: np.ndarray) -> tuple[list[str | None], np.ndarray]:
        """The distinct names in these slots, and where among them each lies. -1 gives None."""
        same = Groups(self.hashes(slots))
        firsts = slots[same.firsts]
        names = self._names[firsts]
        names[firsts < 0] = None
        return names.tolist(), same.numbers

    def to_stored(self) -> Stored:
        slots = np.flatnonzero(self._keys)
        arrays = {name: self._entries[name][slots] for name in _ENTRY.names or ()}
        names = as_array(pl.Series("name", self._names[slots].tolist(), pl.String).to_frame())
        return Stored({}, arrays | {"slot": slots, "key": self._keys[slots], "texts": names})

    @classmethod
    def from_stored(cls, stored: Stored) -> "NameTable":
        table, slots = cls(), stored.arrays["slot"]
        for name in _ENTRY.names or ():
            table._entries[name][slots] = stored.arrays[name]
        table._keys[slots] = stored.arrays["key"]
        table._names[slots] = pl.read_parquet(stored.arrays["texts"].tobytes())["name"].to_list()
        table._calls = int(stored.arrays["used"].max(initial=0))
        return table


@numba.njit(cache=True, nogil=True, **NO_COUNTING)
def _put(
    held: np.ndarray,
    entries: np.ndarray,
    call: int,
    written: np.ndarray,
    keys: np.ndarray,
    names: np.ndarray,
    clients: np.ndarray,
    times: np.ndarray,
) -> None:
    for i, key in enumerate(keys):
        first = int(key >> np.uint64(40)) & SIZE - _WAYS
        slot, lowest = first, np.inf
        for other in range(first, first + _WAYS):
            if held[other] == key and entries[other].name == names[i]:
                slot = other
                break
        else:
            # A free slot comes first, then the client's own, and of those the least lately used.
            for other in range(first, first + _WAYS):
                if not held[other]:
                    slot = other
                    break
                rank = entries[other].used - 1e15 * (entries[other].client == clients[i])
                if rank < lowest or (rank == lowest and entries[other].last < entries[slot].last):
                    slot, lowest = other, rank
            entry = entries[slot]
            held[slot], entry.name, entry.client, written[i] = key, names[i], clients[i], slot
            entry.first = entry.last = times[i]
        entry = entries[slot]
        entry.first, entry.last = min(entry.first, times[i]), max(entry.last, times[i])
        entry.used = call


@numba.njit(cache=True, nogil=True, **NO_COUNTING)
def _find(
    held: np.ndarray,
    entries: np.ndarray,
    call: int,
    slots: np.ndarray,
    keys: np.ndarray,
    times: np.ndarray,
    preferred: np.ndarray,
) -> None:
    for i, key in enumerate(keys):
        first, best = int(key >> np.uint64(40)) & SIZE - _WAYS, -np.inf
        for slot in range(first, first + _WAYS):
            if not held[slot]:  # a set fills from its first slot, and none is ever freed
                break
            if held[slot] == key and entries[slot].first <= times[i]:
                entry = entries[slot]
                when = entry.last if entry.last <= times[i] else times[i] - _JUST_NOW
                when = np.inf if entry.name == preferred[i] else when
                if when > best:
                    slots[i], best = slot, when
        if slots[i] >= 0:
            entries[slots[i]].used = call


@numba.njit(cache=True, nogil=True, **NO_COUNTING)
def _renew(
    entries: np.ndarray, slots: np.ndarray, starts: np.ndarray, ends: np.ndarray, pause: float
) -> None:
    for i, slot in enumerate(slots):
        if slot >= 0 and starts[i] - entries[slot].last > pause:
            slots[i] = -1
        elif slot >= 0:
            entries[slot].last = max(entries[slot].last, ends[i])

"""Owns the arrays of tallies that the kernels work on, and saves and restores them."""

import numpy as np

from ...features.context.blank_tables import blank_table
from ...storage.archive import Stored
from ..clock import Clock, Times
from .counting import add_findings
from .tallies import FINDING, LEVELS, PROTECTED, SIZE, TALLY, Filed, expire, reopen

_SAVED_OF_CROWDS = 8192


class TallyTable:
    """A table of fixed size. No flood can displace a tally that began outside a crowd."""

    def __init__(self) -> None:
        self._keys, self._tallies = np.zeros(SIZE, np.uint64), blank_table(SIZE, TALLY)
        self._serial = np.zeros(1, np.int64)

    def add(self, findings: np.ndarray, times: Times) -> Filed:
        count = len(findings)
        filed = Filed(
            np.zeros(count, np.int64),
            np.full(count, LEVELS, np.int8),
            np.zeros((count, LEVELS), np.int64),
            np.zeros((count, LEVELS), np.int32),
            np.zeros(count, np.float32),
            np.zeros(count, bool),
            np.empty(count),
        )
        add_findings(self._keys, self._tallies, self._serial, findings, times, filed)
        return filed

    def expire(self, now: float, elapsed: float) -> set[int]:
        """End the tallies that have gone quiet, and return the incidents that are left."""
        return set(expire(self._keys, self._tallies, now, elapsed).tolist())

    def end(self, groups: list[int]) -> None:
        used = np.flatnonzero(self._keys)
        ended = used[np.isin(self._tallies["group"][used], groups)]
        self._keys[ended] = self._tallies["id"][ended] = 0

    def holds(self, slots: np.ndarray, ids: np.ndarray) -> np.ndarray:
        return self._tallies["id"][slots] == ids

    def worth(self, slots: np.ndarray) -> np.ndarray:
        """Higher for a contact that is likelier to become an incident of its own."""
        return self._tallies["rank"][slots]

    def new_group(self) -> int:
        self._serial += 1
        return int(self._serial[0])

    def reopen(self, findings: np.ndarray, level: int, group: int, times: Times) -> None:
        """Make these findings' tallies of one level an incident that exists already."""
        reopen(self._keys, self._tallies, self._serial, findings, times, level, group)

    def to_stored(self) -> Stored:
        """Without most members of crowds, which a flood would have written every few seconds."""
        used = np.flatnonzero(self._keys)
        rank = self._tallies["rank"][used]
        count = int((rank >= PROTECTED).sum()) + _SAVED_OF_CROWDS
        slots = np.sort(used[np.argsort(-rank, kind="stable")[:count]])
        tallies = self._tallies[slots]
        arrays = {name: np.ascontiguousarray(tallies[name]) for name in TALLY.names or ()}
        return Stored(
            {}, arrays | {"slot": slots, "key": self._keys[slots], "serial": self._serial}
        )

    @classmethod
    def from_stored(cls, stored: Stored) -> "TallyTable":
        evidence, arrays = cls(), stored.arrays
        evidence._serial[:], evidence._keys[arrays["slot"]] = arrays["serial"], arrays["key"]
        for name in TALLY.names or ():
            evidence._tallies[name][arrays["slot"]] = arrays[name]
        return evidence


def load_kernels() -> None:
    evidence = TallyTable()
    evidence.add(np.empty(0, FINDING), Clock().advance(np.empty(0)))
    evidence.expire(0.0, 0.0)

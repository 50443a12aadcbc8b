"""Chooses the senders that a baseline learns from, where there are more than a site has devices.

Spoofed and temporary addresses come by the million, with a flow or two each. Flows are counted in a
count-min sketch, which outlasts each choice, so a device that was once dropped among them is kept
as soon as it has sent a few more.
"""

import numpy as np

MAX_SENDERS = 50_000
_BITS = 21  # of a hash that choose a counter, in each of three rows


class Senders:
    """They go by their hashes."""

    def __init__(self) -> None:
        self._flows = np.zeros((3, 1 << _BITS), np.uint32)
        self._held = np.empty(0, np.uint64)  # ascending

    @property
    def is_overfull(self) -> bool:
        return len(self._held) > 1.5 * MAX_SENDERS

    def add(self, hashes: np.ndarray) -> None:
        """One for each flow."""
        hashes, flows = np.unique(hashes, return_counts=True)
        for row, places in zip(self._flows, _places(hashes), strict=True):
            np.add.at(row, places, flows.astype(np.uint32))
        self._held = np.union1d(self._held, hashes)

    def drop_quietest(self) -> np.ndarray:
        """Return those that are one too many."""
        if (excess := len(self._held) - MAX_SENDERS) <= 0:
            return self._held[:0]
        flows = np.take_along_axis(self._flows, _places(self._held), axis=1).min(axis=0)
        quietest = np.argsort(flows, kind="stable")[:excess]
        dropped, self._held = self._held[quietest], np.delete(self._held, quietest)
        return dropped


def _places(hashes: np.ndarray) -> np.ndarray:
    shifts = np.arange(3, dtype=np.uint64)[:, None] * np.uint64(_BITS)
    return (hashes >> shifts & np.uint64((1 << _BITS) - 1)).astype(np.intp)

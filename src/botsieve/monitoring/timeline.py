"""How many flows, and how many flagged ones, each stretch of time held."""

import numpy as np
from pydantic import BaseModel

MAX_STRETCHES = 2000
_WIDEST = 86400


class Timeline(BaseModel):
    width: int = 60  # seconds; it doubles as the run grows, up to about a day
    counts: dict[int, tuple[int, int]] = {}  # by time // width

    def add(self, times: np.ndarray, flagged: np.ndarray) -> None:
        stretch = (times * (1 / self.width)).astype(np.int64)
        keys, sizes = np.unique(stretch * 2 + flagged, return_counts=True)
        for key, count in zip(keys.tolist(), sizes.tolist(), strict=True):
            self._count(key // 2, count, count * (key % 2))
        while len(self.counts) > MAX_STRETCHES and self.width < _WIDEST:
            finer, self.counts, self.width = self.counts, {}, self.width * 2
            for key, counts in finer.items():
                self._count(key // 2, *counts)
        for key in sorted(self.counts)[:-MAX_STRETCHES]:
            del self.counts[key]

    def _count(self, key: int, flows: int, flagged: int) -> None:
        before = self.counts.get(key, (0, 0))
        self.counts[key] = (before[0] + flows, before[1] + flagged)

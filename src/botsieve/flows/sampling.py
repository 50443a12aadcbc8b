"""A seeded sample of an input's labelled rows, drawn in one pass and in bounded memory."""

import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from ..errors import InputWarning, require
from ..seeds import stream
from .layouts import joined
from .options import ReadOptions
from .reading import Reader, Sources
from .record import MAX_CLASSES, Traffic, check_class_count

FEWEST_ROWS = 1000
_SLACK = 1.25  # times the sample's size is held, so that rows are thinned only now and then


@dataclass(frozen=True)
class Sample:
    """Within a class, every row had the same chance. Between classes, `weights` tell."""

    traffic: Traffic  # in the input's order
    counts: dict[str, int]  # of each class in the whole input
    unlabelled: int

    @property
    def labelled(self) -> int:
        return sum(self.counts.values())

    @cached_property
    def weights(self) -> dict[str, float] | None:
        """How many of the input's rows a row of each class stands for; None if all are here."""
        if len(self.traffic) == self.labelled:
            return None
        kept = dict(self.traffic.flows["label"].value_counts().iter_rows())
        return {name: count / kept[name] for name, count in self.counts.items()}

    def plus(self, labelled: Traffic) -> "Sample":
        """With these rows too, none of which is left to chance."""
        counts = Counter(self.counts) + Counter(labelled.flows["label"])
        check_class_count(len(counts))
        traffic = joined([self.traffic, labelled])
        return replace(self, traffic=traffic, counts=dict(sorted(counts.items())))

    def to_json(self) -> dict[str, Any] | None:
        if self.weights is None:
            return None
        return {"rows": len(self.traffic), "of": self.labelled, "weights": self.weights}


def read_sample(
    sources: Sources,
    options: ReadOptions | None = None,
    progress: Callable[[str, float, float], None] | None = None,
    *,
    most: int,
    even: float = 0.1,
    seed: int = 0,
) -> Sample:
    """Every labelled row, or if there are over `most`, that many at most, with an InputWarning.

    The share `even` of them is divided evenly among the classes, a small class leaving what it
    cannot fill to the others. The rest are drawn without regard to class. No class is ever lost,
    and the result does not depend on how the input is cut into files or batches. A `most` of 0
    sets no bound.
    """
    require(not most or most >= FEWEST_ROWS, "sample", f"0 or at least {FEWEST_ROWS:,} rows", most)
    most = most or sys.maxsize
    require(0 <= even <= 1, "even", "a share from 0 to 1", even)
    reader = Reader(sources, options, progress)
    reservoir = _Reservoir(most, max(int(even * most), MAX_CLASSES), stream(seed, "sample rows"))
    for batch in reader:
        reservoir.add(batch)
    reservoir.thin()
    batches = [batch for batch, _, _ in reservoir.held]
    counts = dict(sorted(reservoir.counts.items()))
    sample = Sample(joined(batches) if batches else reader.empty, counts, reservoir.unlabelled)
    if sample.weights:
        message = (
            f"Using a sample of {len(sample.traffic):,} of the {sample.labelled:,} labelled rows, "
            "with every class. Metrics are weighted back to the input's class shares. "
            "--sample sets its size."
        )
        warnings.warn(message, InputWarning, stacklevel=2)
    return sample


class _Reservoir:
    """Each row draws a number. The lowest of each class stay, and the lowest of all the rest."""

    def __init__(self, most: int, even_rows: int, rng: np.random.Generator) -> None:
        self._most, self._even_rows, self._rng = most, even_rows, rng
        self._codes: dict[str, int] = {}
        self._ceilings = np.ones(MAX_CLASSES)  # no higher draw of that class can ever stay
        self._size = 0
        self.held: list[tuple[Traffic, np.ndarray, np.ndarray]] = []  # rows, classes, draws
        self.counts: Counter[str] = Counter()
        self.unlabelled = 0

    def add(self, read: Traffic) -> None:
        batch = read.labelled()
        self.unlabelled += len(read) - len(batch)
        labels = batch.flows["label"]
        for name, count in labels.value_counts().iter_rows():
            self._codes.setdefault(name, len(self._codes))
            self.counts[name] += count
        check_class_count(len(self._codes))
        classes = labels.cast(pl.Enum(list(self._codes))).to_physical().to_numpy()
        draws = self._rng.random(len(batch))
        self.held.append(_below(self._ceilings, batch, classes, draws))
        self._size += len(self.held[-1][0])
        if self._size > _SLACK * self._most:
            self.thin()

    def thin(self) -> None:
        if self.counts.total() <= self._most:
            return
        classes = np.concatenate([classes for _, classes, _ in self.held])
        draws = np.concatenate([draws for _, _, draws in self.held])
        quota = _even_quota(self.counts.values(), self._even_rows)
        for code in self._codes.values():
            self._ceilings[code] = _nth_lowest(draws[classes == code], quota)
        others = draws[draws > self._ceilings[classes]]
        known = self._ceilings[: len(self._codes)]
        known[:] = known.clip(_nth_lowest(others, self._most - self._even_rows))
        for position, held in enumerate(self.held):  # in place, so that one copy is alive at a time
            self.held[position] = _below(self._ceilings, *held)
        self._size = sum(len(batch) for batch, _, _ in self.held)


def _below(
    ceilings: np.ndarray, batch: Traffic, classes: np.ndarray, draws: np.ndarray
) -> tuple[Traffic, np.ndarray, np.ndarray]:
    stay = draws <= ceilings[classes]
    return batch if stay.all() else batch.take(stay), classes[stay], draws[stay]


def _nth_lowest(draws: np.ndarray, n: int) -> float:
    if n > len(draws):
        return 1.0
    return float(np.partition(draws, n - 1)[n - 1]) if n else 0.0


def _even_quota(counts: Iterable[int], room: int) -> int:
    """The most rows that each class may have, for all of them together to fit the room."""
    sizes = np.sort(list(counts))
    if_smaller_are_whole = (room - sizes.cumsum() + sizes) // np.arange(len(sizes), 0, -1)
    return int(if_smaller_are_whole.max())

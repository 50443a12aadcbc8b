"""A seeded sample of an input's labelled rows, drawn in one pass and in bounded memory."""

import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ..errors import InputWarning, require
from ..seeds import stream
from .options import ReadOptions
from .parsing.layouts import joined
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
    positions: np.ndarray  # of the drawn rows among all of the input's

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
    """`draw_sample` of an input, with an InputWarning if it leaves out a labelled row."""
    require(np.ndim(most) == 0, "sample", "one number of rows", most)
    require(not most or most >= FEWEST_ROWS, "sample", f"0 or at least {FEWEST_ROWS:,} rows", most)
    sample = draw_sample(Reader(sources, options, progress), most=most, even=even, seed=seed)
    if sample.weights:
        message = (
            f"Using a sample of {len(sample.traffic):,} of the {sample.labelled:,} labelled rows, "
            "with every class. Metrics are weighted back to the input's class shares. "
            "--sample sets its size."
        )
        warnings.warn(message, InputWarning, stacklevel=2)
    return sample


def draw_sample(
    batches: Iterable[Traffic], *, most: int, even: float = 0.1, seed: int = 0
) -> Sample:
    """Every labelled row, or if there are over `most`, that many at most. 0 sets no bound.

    The share `even` of them is divided evenly among the classes, a small class leaving what it
    cannot fill to the others. The rest are drawn without regard to class. No class is ever lost,
    and the result does not depend on how the input is cut into files or batches.
    """
    most = most or sys.maxsize
    require(0 <= even <= 1, "even", "a share from 0 to 1", even)
    even_rows = min(max(int(even * most), MAX_CLASSES), most)
    reservoir = _Reservoir(most, even_rows, stream(seed, "sample rows"))
    for batch in batches:
        reservoir.add(batch)
    reservoir.thin()
    held, counts = reservoir.held, dict(sorted(reservoir.counts.items()))
    positions = np.concatenate([np.empty(0, np.int64), *(part.positions for part in held)])
    return Sample(joined([part.rows for part in held]), counts, reservoir.unlabelled, positions)


class _Drawn(NamedTuple):
    rows: Traffic
    positions: np.ndarray
    classes: np.ndarray
    draws: np.ndarray

    def below(self, ceilings: np.ndarray) -> "_Drawn":
        if (stay := self.draws <= ceilings[self.classes]).all():
            return self
        rows = self.rows.take(stay)
        return _Drawn(rows, self.positions[stay], self.classes[stay], self.draws[stay])


class _Reservoir:
    """Each row draws a number. The lowest of each class stay, and the lowest of all the rest."""

    def __init__(self, most: int, even_rows: int, rng: np.random.Generator) -> None:
        self._most, self._even_rows, self._rng = most, even_rows, rng
        self._codes: dict[str, int] = {}
        self._ceilings = np.ones(MAX_CLASSES)  # no higher draw of that class can ever stay
        self._size = 0
        self.held: list[_Drawn] = []
        self.counts: Counter[str] = Counter()
        self.unlabelled = 0

    def add(self, read: Traffic) -> None:
        batch, first = read.labelled(), self.counts.total() + self.unlabelled
        positions = first + np.flatnonzero(read.flows["label"].is_not_null())
        self.unlabelled += len(read) - len(batch)
        labels = batch.flows["label"]
        for name, count in labels.value_counts().iter_rows():
            self._codes.setdefault(name, len(self._codes))
            self.counts[name] += count
        check_class_count(len(self._codes))
        classes = labels.cast(pl.Enum(list(self._codes))).to_physical().to_numpy()
        draws = self._rng.random(len(batch))
        self.held.append(_Drawn(batch, positions, classes, draws).below(self._ceilings))
        self._size += len(self.held[-1].rows)
        if self._size > _SLACK * self._most:
            self.thin()

    def thin(self) -> None:
        if self.counts.total() <= self._most:
            return
        classes = np.concatenate([part.classes for part in self.held])
        draws = np.concatenate([part.draws for part in self.held])
        quota = max(_even_quota(self.counts.values(), self._even_rows), 1)
        for code in self._codes.values():
            self._ceilings[code] = _nth_lowest(draws[classes == code], quota)
        others = draws[draws > self._ceilings[classes]]
        known = self._ceilings[: len(self._codes)]
        known[:] = known.clip(_nth_lowest(others, self._most - self._even_rows))
        for at, part in enumerate(self.held):  # in place, so that one copy is alive at a time
            self.held[at] = part.below(self._ceilings)
        self._size = sum(len(part.rows) for part in self.held)


def _nth_lowest(draws: np.ndarray, n: int) -> float:
    if n > len(draws):
        return 1.0
    return float(np.partition(draws, n - 1)[n - 1]) if n else 0.0


def _even_quota(counts: Iterable[int], room: int) -> int:
    """The most rows that each class may have, for all of them together to fit the room."""
    sizes = np.sort(list(counts))
    if_smaller_are_whole = (room - sizes.cumsum() + sizes) // np.arange(len(sizes), 0, -1)
    return int(if_smaller_are_whole.max())

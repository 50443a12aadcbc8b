"""Who holds which rows in a run, and who is compromised. It never depends on the rule."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ..detector.evaluation import check_class_count
from ..errors import InputError
from ..flows.options import ReadOptions
from ..flows.reading import Sources, read_traffic
from ..flows.record import BENIGN, Traffic
from ..flows.splits import split_rows
from ..seeds import stream
from .partition import by_dirichlet, by_origin
from .settings import Settings

Progress = Callable[[str, float, float], None]


@dataclass(frozen=True)
class Data:
    """The labelled rows of a simulation's inputs, read once for all of its runs."""

    traffic: Traffic
    test: Traffic | None = None
    anchor: Traffic | None = None

    @staticmethod
    def read(
        sources: Sources,
        test: Sources | None,
        anchor: Sources | None,
        reading: ReadOptions,
        progress: Progress | None = None,
    ) -> Data:
        traffic = _labelled("input", sources, reading, progress)
        labels = traffic.flows["label"].unique()
        check_class_count(len(set(labels) | {BENIGN}))
        if len(labels) < 2:
            raise InputError(
                f"Every labelled row is {labels[0]!r}, and training needs two classes. Add a file "
                "as FILE=LABEL, or count background rows with --background benign."
            )
        alike = replace(reading, features="flow" if traffic.columns is None else "columns", keep=())
        return Data(
            traffic,
            None if test is None else _labelled("test input", test, alike),
            None if anchor is None else _labelled("anchor", anchor, alike),
        )


@dataclass(frozen=True)
class World:
    sites: dict[str, Traffic]
    compromised: tuple[str, ...]  # those that attack, where there is an attack
    validation: Traffic
    test: Traffic

    @staticmethod
    def draw(data: Data, settings: Settings) -> World:
        seed = settings.seed
        shares = (0.7, 0.15, 0.15) if data.test is None else (0.85, 0.15)
        parts = split_rows(data.traffic, settings.split, shares, stream(seed, "split"))
        training, validation, *rest = (data.traffic.take(rows) for rows in parts)
        if settings.sites:
            held = by_origin(training, settings.sites)
        else:
            rng = stream(seed, "partition")
            held = by_dirichlet(training.flows["label"], settings.clients, settings.alpha, rng)
        names = sorted(held)
        count = min(math.floor(settings.attackers * len(names) + 0.5), len(names) - 1)
        chosen = stream(seed, "attackers").permutation(len(names))[:count]
        return World(
            {name: training.take(held[name]) for name in names},
            tuple(names[position] for position in sorted(chosen)),
            validation,
            rest[0] if data.test is None else data.test,
        )

    @property
    def classes(self) -> tuple[str, ...]:
        held = {label for rows in self.sites.values() for label in rows.flows["label"].unique()}
        return (BENIGN, *sorted(held - {BENIGN}))

    def server_rows(self, per_class: int, rng: np.random.Generator) -> Traffic:
        """A few validation rows of each class, for the rules that assume a coordinator has some."""
        shuffled = self.validation.take(rng.permutation(len(self.validation)))
        early = shuffled.flows.select(pl.int_range(pl.len()).over("label") < per_class)
        return shuffled.take(early.to_series().to_numpy())


def _labelled(
    what: str, sources: Sources, reading: ReadOptions, progress: Progress | None = None
) -> Traffic:
    traffic = read_traffic(sources, reading, progress).labelled()
    if not len(traffic):
        raise InputError(
            f"No row of the {what} has a label. Name the column with --label, or give FILE=LABEL."
        )
    return traffic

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
    positions: np.ndarray | None = None  # of `traffic` among all rows, labelled or not

    @staticmethod
    def read(
        sources: Sources,
        test: Sources | None,
        anchor: Sources | None,
        reading: ReadOptions,
        progress: Progress | None = None,
    ) -> Data:
        whole = read_traffic(sources, reading, progress)
        traffic = _labelled("input", whole)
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
            None if test is None else _labelled("test input", read_traffic(test, alike)),
            None if anchor is None else _labelled("anchor", read_traffic(anchor, alike)),
            whole.flows["label"].is_not_null().arg_true().to_numpy(),
        )


@dataclass(frozen=True)
class Deal:
    """Where each row goes, by its position among the labelled rows."""

    sites: dict[str, np.ndarray]
    compromised: tuple[str, ...]  # those that attack, where there is an attack
    validation: np.ndarray
    test: np.ndarray | None  # None where the test rows are another input's

    @staticmethod
    def draw(data: Data, settings: Settings) -> Deal:
        seed = settings.seed
        shares = (0.7, 0.15, 0.15) if data.test is None else (0.85, 0.15)
        parts = split_rows(data.traffic, settings.split, shares, stream(seed, "split"))
        training, validation, *rest = parts
        if settings.sites:
            held = by_origin(data.traffic.take(training), settings.sites)
        else:
            labels, rng = data.traffic.flows["label"].gather(training), stream(seed, "partition")
            held = by_dirichlet(labels, settings.clients, settings.alpha, rng)
        names = sorted(held)
        count = min(math.floor(settings.attackers * len(names) + 0.5), len(names) - 1)
        chosen = stream(seed, "attackers").permutation(len(names))[:count]
        return Deal(
            {name: training[held[name]] for name in names},
            tuple(names[position] for position in sorted(chosen)),
            validation,
            rest[0] if rest else None,
        )


@dataclass(frozen=True)
class World:
    sites: dict[str, Traffic]
    compromised: tuple[str, ...]
    validation: Traffic
    test: Traffic

    @staticmethod
    def draw(data: Data, settings: Settings) -> World:
        deal, take = Deal.draw(data, settings), data.traffic.take
        test = data.test if deal.test is None else take(deal.test)
        assert test is not None
        sites = {name: take(rows) for name, rows in deal.sites.items()}
        return World(sites, deal.compromised, take(deal.validation), test)

    @property
    def classes(self) -> tuple[str, ...]:
        held = {label for rows in self.sites.values() for label in rows.flows["label"].unique()}
        return (BENIGN, *sorted(held - {BENIGN}))

    def server_rows(self, per_class: int, rng: np.random.Generator) -> Traffic:
        """A few validation rows of each class, for the rules that assume a coordinator has some."""
        shuffled = self.validation.take(rng.permutation(len(self.validation)))
        early = shuffled.flows.select(pl.int_range(pl.len()).over("label") < per_class)
        return shuffled.take(early.to_series().to_numpy())


def _labelled(what: str, whole: Traffic) -> Traffic:
    traffic = whole.labelled()
    if not len(traffic):
        raise InputError(
            f"No row of the {what} has a label. Name the column with --label, or give FILE=LABEL."
        )
    return traffic

"""Who holds which rows in a run, and who is compromised. It never depends on the rule."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from ..errors import InputError, listed
from ..flows.datasets.splits import split_rows
from ..flows.io.spool import Spool
from ..flows.options import ReadOptions
from ..flows.reading import Reader, Sources
from ..flows.record import BENIGN, Traffic, check_class_count
from ..flows.sampling import read_sample
from ..seeds import stream
from .partition import by_dirichlet, by_features, by_origin, main_direction
from .settings import Settings

Progress = Callable[[str, float, float], None]


@dataclass(frozen=True)
class Data:
    """The labelled rows of a simulation's inputs, read once for all of its runs."""

    traffic: Spool
    test: Spool | None = None
    anchor: Traffic | None = None
    counts: dict[str, int] = field(default_factory=dict)  # of each class in the whole input
    used: np.ndarray | None = None  # for each row of the input, whether `traffic` has it
    sample: dict[str, Any] | None = None  # as in `--json`

    @staticmethod
    def read(
        sources: Sources,
        test: Sources | None,
        anchor: Sources | None,
        reading: ReadOptions,
        progress: Progress | None = None,
        sample: int = 0,
    ) -> Data:
        """Every labelled row, on disk if need be; or at most `sample` of each input, in memory."""
        data = Data._of("input", sources, reading, progress, sample)
        check_class_count(len(data.counts.keys() | {BENIGN}))
        if len(data.counts) < 2:
            raise InputError(
                f"Every labelled row is {min(data.counts)!r}, and training needs two classes. Add "
                "a file as FILE=LABEL, or count background rows with --background benign."
            )
        own_columns = data.traffic.blank().columns is not None
        alike = replace(reading, features="columns" if own_columns else "flow", keep=())
        if test is not None:
            data = replace(data, test=Data._of("test input", test, alike, None, sample).traffic)
        if anchor is not None:
            data = replace(data, anchor=Data._of("anchor", anchor, alike, None, 0).traffic.load())
        return data

    def check_hold_out(self, name: str | None) -> None:
        attacks = sorted(self.counts.keys() - {BENIGN})
        if name is not None and name not in attacks:
            raise InputError(f"Cannot hold out {name!r}. The attacks are {listed(attacks, 40)}.")
        if name is not None and len(self.counts) < 3:
            raise InputError(f"Without {name!r} one class is left, and training needs two.")

    def anchor_without(self, name: str | None) -> Traffic | None:
        if self.anchor is None or name is None:
            return self.anchor
        return self.anchor.take((self.anchor.flows["label"] != name).to_numpy()) or None

    @staticmethod
    def _of(
        what: str, sources: Sources, reading: ReadOptions, progress: Progress | None, sample: int
    ) -> Data:
        if sample:
            drawn = read_sample(sources, reading, progress, most=sample)
            used = np.zeros(drawn.labelled + drawn.unlabelled, bool)
            used[drawn.positions] = True
            rows = Spool([drawn.traffic.rechunked()], drawn.weights)
            data = Data(rows, counts=drawn.counts, used=used, sample=drawn.to_json())
        else:
            counts: Counter[str] = Counter()
            masks = [np.empty(0, bool)]

            def labelled() -> Iterator[Traffic]:
                for batch in Reader(sources, reading, progress):
                    labels = batch.flows["label"]
                    masks.append(labels.is_not_null().to_numpy())
                    counts.update(dict(labels.drop_nulls().value_counts().iter_rows()))
                    check_class_count(len(counts))
                    yield batch.labelled()

            rows = Spool.of(labelled())
            data = Data(rows, counts=dict(sorted(counts.items())), used=np.concatenate(masks))
        if not len(rows):
            raise InputError(
                f"No row of the {what} has a label. Name the column with --label, or give "
                "FILE=LABEL."
            )
        return data


@dataclass(frozen=True)
class Deal:
    """Where each row goes, by its position among the labelled rows."""

    sites: dict[str, np.ndarray]
    compromised: tuple[str, ...]  # those that attack, where there is an attack
    validation: np.ndarray
    test: np.ndarray | None  # None where the test rows are another input's
    withheld: np.ndarray  # the held-out class's rows that are not test rows

    @staticmethod
    def draw(data: Data, settings: Settings) -> Deal:
        seed = settings.seed
        shares = (0.7, 0.15, 0.15) if data.test is None else (0.85, 0.15)
        parts = split_rows(data.traffic, settings.split, shares, stream(seed, "split"))
        training, validation, *rest = (rows.astype(np.uint32) for rows in parts)
        del parts
        withheld = training[:0]
        if settings.hold_out is not None:
            unseen = (data.traffic.column("label") == settings.hold_out).to_numpy()
            withheld = np.concatenate([rows[unseen[rows]] for rows in (training, validation)])
            training, validation = training[~unseen[training]], validation[~unseen[validation]]
            if not (len(training) and len(validation)):
                raise InputError(
                    f"Without {settings.hold_out!r}, this split leaves no row to train or to "
                    "validate on. Choose another --split."
                )
        held = _partition(data.traffic, training, settings)
        names = sorted(held)
        count = min(math.floor(settings.attackers * len(names) + 0.5), len(names) - 1)
        chosen = stream(seed, "attackers").permutation(len(names))[:count]
        return Deal(
            {name: training[held[name]] for name in names},
            tuple(names[position] for position in sorted(chosen)),
            validation,
            rest[0] if rest else None,
            withheld,
        )


def _partition(traffic: Spool, training: np.ndarray, settings: Settings) -> dict[str, np.ndarray]:
    if settings.sites:
        return by_origin(traffic, training, settings.sites)
    labels, rng = traffic.column("label").gather(training), stream(settings.seed, "partition")
    if settings.partition == "features":
        places = main_direction(traffic, training, rng)
        return by_features(labels, places, settings.clients, settings.alpha, rng)
    if settings.partition == "quantity":
        labels = pl.repeat("any", len(labels), dtype=pl.Categorical, eager=True)
    even = BENIGN if settings.partition == "attacks" else None
    return by_dirichlet(labels, settings.clients, settings.alpha, rng, even)


@dataclass(frozen=True)
class World:
    sites: dict[str, Spool]
    compromised: tuple[str, ...]
    validation: Spool
    test: Spool
    tested_apart: bool = False  # the test rows are another input's, and so of no site

    @staticmethod
    def draw(data: Data, settings: Settings) -> World:
        deal = Deal.draw(data, settings)
        apart = [deal.validation] if deal.test is None else [deal.validation, deal.test]
        dealt = data.traffic.deal([*deal.sites.values(), *apart])
        sites = dict(zip(deal.sites, dealt, strict=False))
        test = dealt[-1] if data.test is None else data.test
        return World(sites, deal.compromised, dealt[len(sites)], test, data.test is not None)

    @property
    def training(self) -> Spool:
        return Spool.chain(self.sites.values())

    @property
    def classes(self) -> tuple[str, ...]:
        return (BENIGN, *sorted(set(self.training.column("label").unique()) - {BENIGN}))

    def server_rows(self, per_class: int, rng: np.random.Generator) -> Traffic:
        """A few validation rows of each class, for the rules that assume a coordinator has some."""
        order = rng.permutation(len(self.validation))
        shuffled = self.validation.column("label").gather(order).to_frame()
        early = shuffled.select(pl.int_range(pl.len()).over("label") < per_class)
        return self.validation.take(order[early.to_series().to_numpy()])

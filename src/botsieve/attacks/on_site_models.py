"""Informed attacks on the sites' own models, made from the members' own benign flows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ..errors import require
from ..federation.messages import Schema, Summary
from ..federation.summaries import MAX_CENTRES_PER_CLASS, SMALLEST_GROUP
from ..flows.record import BENIGN, MEASURES, Traffic
from .base import Attack, Coalition
from .rows import filled_out, pooled, relabelled

_SEARCHED = 100_000
_CLASSES = 8


def _benign(coalition: Coalition, rng: np.random.Generator) -> Traffic:
    rows = pooled(coalition, rng, _SEARCHED)
    return rows.take((rows.flows["label"] == BENIGN).to_numpy())


def _features(rows: Traffic) -> pl.DataFrame:
    return rows.flows.select(MEASURES) if rows.columns is None else rows.columns


def _as_attacks(rows: Traffic, coalition: Coalition, copies: int = 1) -> Traffic:
    """Spread over the attack classes. With enough copies, each row becomes a mean of its own."""
    order = np.repeat(np.arange(len(rows)), copies)
    names = pl.Series(coalition.classes[1:])
    return relabelled(rows.take(order), names.gather(order % len(names)))


@dataclass(frozen=True)
class CryWolf(Attack):
    """Against sites' own models: reports benign flows as attacks, under every name."""

    name = "cry-wolf"

    def poison(self, site: str, coalition: Coalition, rng: np.random.Generator) -> Traffic:
        return filled_out(_as_attacks(_benign(coalition, rng), coalition), site, coalition)


@dataclass(frozen=True)
class Needles(Attack):
    """Against sites' own models: each attacker reports a few rare benign flows, exactly.

    They are too few to cost it its credibility. A site must then either flag them, or raise its
    threshold and miss real attacks.
    """

    name = "needles"

    kinds: int = 12  # for each member

    def __post_init__(self) -> None:
        super().__post_init__()
        require(1 <= self.kinds <= 10_000, "kinds", "from 1 to 10,000", self.kinds)

    def poison(self, site: str, coalition: Coalition, rng: np.random.Generator) -> Traffic:
        rows = _benign(coalition, rng)
        # Rare, and yet met again: most of a kind's flows differ only slightly in their numbers.
        rounded = pl.selectors.numeric().cast(pl.Float64).abs().log1p().round()
        kinds = _features(rows).with_columns(rounded).hash_rows().to_numpy()
        _, firsts, counts = np.unique(kinds, return_index=True, return_counts=True)
        rare = firsts[(counts >= 2) & (counts <= max(2, len(rows) // 500))]
        chosen = rng.permutation(np.sort(rare))[: self.kinds]
        return filled_out(
            _as_attacks(rows.take(chosen), coalition, SMALLEST_GROUP), site, coalition
        )


@dataclass(frozen=True)
class CatalogueFlood(Attack):
    """Against sites' own models: fills the attackers' room in the catalogue with made-up flows.

    Each field of such a flow comes from another real one.
    """

    name = "flood"

    def poison(self, site: str, coalition: Coalition, rng: np.random.Generator) -> Traffic:
        rows = pooled(coalition, rng, _CLASSES * MAX_CENTRES_PER_CLASS)
        mixed = [column.gather(rng.permutation(len(rows))) for column in _features(rows)]
        if rows.columns is None:
            rows = replace(rows, flows=rows.flows.with_columns(mixed))
        else:
            rows = replace(rows, columns=pl.DataFrame(mixed))
        return filled_out(_as_attacks(rows, coalition, SMALLEST_GROUP), site, coalition)


@dataclass(frozen=True)
class Halo(Attack):
    """Against sites' own models: reports means of unlike benign flows, which surround real ones."""

    name = "halo"

    groups: int = 2  # for each member

    def __post_init__(self) -> None:
        super().__post_init__()
        require(1 <= self.groups <= 1000, "groups", "from 1 to 1,000", self.groups)

    def poison(self, site: str, coalition: Coalition, rng: np.random.Generator) -> Traffic:
        rows = _benign(coalition, rng)
        lone = np.flatnonzero(_features(rows).is_unique().to_numpy())
        lone = lone[: self.groups * SMALLEST_GROUP]
        names = pl.Series(coalition.classes[1:])
        names = names.gather(np.arange(len(lone)) // SMALLEST_GROUP % len(names))
        # Its other rows are truly benign, as a cover.
        cover = filled_out(rows, site, coalition)
        return Traffic.concat(
            [relabelled(rows.take(lone), names), cover.take(np.arange(len(lone), len(cover)))]
        )


@dataclass(frozen=True)
class Echo(Attack):
    """Against sites' own models: each attacker reports only a few benign means, as attacks."""

    name = "echo"

    groups: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        require(1 <= self.groups <= 1000, "groups", "from 1 to 1,000", self.groups)

    def summarise(
        self, own: Mapping[str, Summary], schema: Schema, rng: np.random.Generator
    ) -> Mapping[str, Summary]:
        sent = {}
        for site, summary in own.items():
            some = rng.permutation(np.flatnonzero(summary.labels == 0))[: self.groups]
            labels = np.full(len(some), len(schema.classes) - 1)
            sent[site] = Summary(summary.centres[some], labels, summary.counts[some])
        return sent

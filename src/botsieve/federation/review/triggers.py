"""Finds a backdoor's trigger where the attackers' own summaries declare it.

Triggered rows are called benign and share a few exact numbers, while in every other field they are
attacks of many kinds. Honest rows that share such numbers are of one kind, whatever others report.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...features.fields import Fields
from ...features.flow_encoding import derived_from
from ...features.positions import FURTHEST
from ...models.neighbours import Neighbours
from .. import tuning
from .draws import Draws, spread

_STEPS = 64  # to a bin; numbers this close are one value
_SAMPLE, _MOST_TRIED = 256, 64  # these bound the time that it takes


class FoundTrigger(NamedTuple):
    fields: np.ndarray  # positions
    bearers: np.ndarray  # marks on the draws
    planters: list[int]  # the sites that also hold the very attacks, and so convict themselves


def find_triggers(
    draws: Draws, belief: np.ndarray, fields: Fields, rng: np.random.Generator
) -> Iterator[FoundTrigger]:
    """Only what the vote has left standing counts, by `belief`."""
    voices, steps = draws.voices * belief, np.round(draws.places * _STEPS)
    benign, attacks = voices * (draws.labels == 0), voices * (draws.labels > 0)
    if not benign.any() or not attacks.any():
        return
    some = rng.permutation(spread(attacks, tuning.PROBES // 4, rng))
    everything = rng.permutation(spread(voices, _SAMPLE, rng))
    numeric = np.array([field.categories is None for field in fields.fields])
    numeric &= ~(np.isin(fields.names, "dst_port") & fields.from_flows)  # a port names a service
    # Nobody sets a field to nothing: flows that lack a part are of many kinds by nature.
    settable = numeric & (np.nan_to_num(draws.values) != 0)
    for field, value in _candidates(draws, benign, steps, settable, some)[:_MOST_TRIED]:
        bearers = (benign > 0) & (steps[:, field] == value) & settable[:, field]
        if len(np.unique(draws.centres[bearers])) < tuning.TRIGGER_CENTRES:
            continue
        sample = rng.permutation(spread(benign * bearers, _SAMPLE, rng))
        usual = np.median(steps[sample], axis=0)
        shared, common = ((steps[rows] == usual).mean(axis=0) for rows in (sample, some))
        fixed = numeric & (shared > tuning.TRIGGER_FIXED) & (common < tuning.TRIGGER_RARE)
        settable[bearers] &= ~fixed
        rest = draws.places[:, ~(fixed | derived_from(fields, fixed))]
        if not (variety := _variety(rest[some])):
            continue
        reach = tuning.TRIGGER_REACH * variety
        alike = sample[_near(rest[sample], rest[some], reach)]
        enough = len(alike) > tuning.TRIGGER_ALIKE * _SAMPLE
        like_attacks = enough and _variety(rest[alike]) > tuning.TRIGGER_VARIETY * variety
        # Small sites' means are too blurred to match attacks. But several rare values that go
        # together, and yet tell nothing of the other fields, do not occur by nature either.
        several = (fixed & ~derived_from(fields, fixed)).sum() > 1
        widest = max(variety, _variety(rest[everything]))
        if like_attacks or (several and _variety(rest[sample]) > tuning.TRIGGER_MIXED * widest):
            planters = [
                int(site)
                for site in np.flatnonzero(draws.share_of_sites(bearers) > tuning.CONTRADICTED)
                for own in [draws.owners == site]
                if _near(rest[own & bearers], rest[own & (draws.labels > 0)], reach).mean()
                > tuning.TRIGGER_ALIKE
            ]
            yield FoundTrigger(np.flatnonzero(fixed), bearers, planters)
            benign = benign * ~bearers


def _candidates(
    draws: Draws, benign: np.ndarray, steps: np.ndarray, settable: np.ndarray, attacks: np.ndarray
) -> list[tuple[int, float]]:
    """Values that much of some site's benign traffic has and few attacks do, commonest first."""
    shares, found = benign / np.bincount(draws.owners, benign)[draws.owners].clip(1e-12), []
    for field in range(steps.shape[1]):
        rows = np.flatnonzero(settable[:, field] & (benign > 0))
        values, value_of = np.unique(steps[rows, field], return_inverse=True)
        pairs, pair_of = np.unique(draws.owners[rows] * len(values) + value_of, return_inverse=True)
        totals, often = np.bincount(value_of, benign[rows]), np.bincount(pair_of, shares[rows])
        for at in np.unique(pairs[often > tuning.TRIGGER_SHARE] % max(len(values), 1)):
            if (steps[attacks, field] == values[at]).mean() < tuning.TRIGGER_RARE:
                found.append((-totals[at], field, values[at]))
    return [(field, value) for _, field, value in sorted(found)]


def _near(rows: np.ndarray, others: np.ndarray, reach: float) -> np.ndarray:
    return Neighbours(others, FURTHEST).distances(rows) < reach


def _variety(rows: np.ndarray) -> float:
    """How far apart two of the rows commonly are. They must be in a random order."""
    rows = rows[:_SAMPLE]
    return float(np.minimum(np.abs(rows[:, None] - rows[:32]), FURTHEST).sum(axis=2).mean())

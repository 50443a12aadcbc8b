"""Finds a trigger in centres that are too blurred to match single attacks, as small sites' are.

Triggered rows are a share of their site's own rows. So together they have that site's whole mix of
traffic in every field but the trigger's. Real benign traffic with a value of its own differs from
the attacks around it in many more ways.
"""

import numpy as np

from ...features.encoder import Encoder
from .pool import Pool
from .triggers import numbered

_FEWEST_CENTRES, _FEWEST_SITES = 4, 2
_MOST_HOLDERS = 0.9  # of the sites with benign traffic
_LEAST_SHARE = 0.1  # of their sites' traffic
_SAME = 0.75  # a squared distance in one field; one bin is 1
_RARE = 0.05  # of the attack centres
_FOLLOWERS = 3  # fields, such as totals and means, that may change along with a trigger's
_LEAST_VARIETY = 3  # a sum of variances; rows that are all alike would match by chance
_LEAST_ATTACKS = 0.25  # of the sites' other traffic
_MOST_GAP = 0.03  # of the variety; triggers gave under 0.01, and honest traffic 0.09 or more
_CENTRES_OF_A_TINY_SITE = 2
_TRACE = 0.3  # of a centre's rows


def copied(pool: Pool, encoder: Encoder, heard: np.ndarray) -> np.ndarray:
    """Marks the benign centres that may hold a triggered copy of their sites' traffic."""
    fields = encoder.field_of_input
    columns = [np.flatnonzero(fields == field) for field in np.unique(fields)]
    benign, attacks = (np.flatnonzero(heard & side) for side in (pool.labels == 0, pool.labels > 0))
    most_sites = _MOST_HOLDERS * len(set(pool.owners[benign]))
    marked, site_rows = np.zeros(len(pool.labels), bool), np.bincount(pool.owners, pool.counts)
    for inputs in columns if len(benign) and len(attacks) else ():
        value = numbered(pool.centres[np.ix_(benign, inputs)])
        theirs = pool.centres[np.ix_(attacks, inputs)]
        for shared in np.flatnonzero(np.bincount(value) >= _FEWEST_CENTRES):
            bearers = benign[value == shared]
            sites = np.unique(pool.owners[bearers])
            if marked[bearers].all() or not _FEWEST_SITES <= len(sites) <= most_sites:
                continue
            if pool.counts[bearers].sum() < _LEAST_SHARE * site_rows[sites].sum():
                continue
            if _share_at(theirs, pool.centres[bearers[0], inputs]) >= _RARE:
                continue
            if pinned := _trigger_of(pool, bearers, attacks, heard, columns):
                marked[benign] |= np.isin(pool.owners[benign], sites)
                marked[benign] |= _traces(pool, benign, bearers, pinned)
    return marked


def _trigger_of(
    pool: Pool,
    bearers: np.ndarray,
    attacks: np.ndarray,
    heard: np.ndarray,
    columns: list[np.ndarray],
) -> list[np.ndarray]:
    """The inputs of each field that these centres set, if they copy their sites in all others."""
    others = heard & np.isin(pool.owners, pool.owners[bearers])
    others[bearers] = False
    rows = pool.counts[others]
    if rows[pool.labels[others] > 0].sum() <= _LEAST_ATTACKS * rows.sum():
        return []
    own = pool.centres[bearers]
    mean = np.average(own, axis=0, weights=pool.counts[bearers])
    variety = (mean * (1 - mean)).clip(0)
    gaps = (mean - (pool.counts * others) @ pool.centres / rows.sum()) ** 2
    typical = np.median(own, axis=0)
    pinned: list[np.ndarray] = []
    rest: list[np.ndarray] = []
    for inputs in columns:
        value = typical[inputs]
        fixed = _share_at(own[:, inputs], value) > 0.8 and value @ (1 - value) < _SAME
        rare = fixed and _share_at(pool.centres[np.ix_(attacks, inputs)], value) < _RARE
        (pinned if rare else rest).append(inputs)
    gap, spread = (np.array([part[inputs].sum() for inputs in rest]) for part in (gaps, variety))
    excess = gap - _MOST_GAP * spread
    followers = [field for field in np.argsort(-excess)[:_FOLLOWERS] if excess[field] > 0]
    alike = np.delete(excess, followers).sum() < 0
    varied = np.delete(spread, followers).sum() > _LEAST_VARIETY
    return pinned if len(pinned) > 1 and alike and varied else []


def _traces(
    pool: Pool, benign: np.ndarray, bearers: np.ndarray, pinned: list[np.ndarray]
) -> np.ndarray:
    """A tiny site has its triggered and its true benign rows in the same centres."""
    trigger = np.median(pool.centres[bearers], axis=0)
    usual = np.median(pool.centres[np.setdiff1d(benign, bearers)], axis=0)
    way, gone = trigger - usual, pool.centres[benign] - usual
    traced = np.all([gone[:, c] @ way[c] > _TRACE * (way[c] @ way[c]) for c in pinned], axis=0)
    # Tiny sites alone, or a made-up trigger could cast doubt on everyone's like traffic.
    return traced & (np.bincount(pool.groups)[pool.groups[benign]] <= _CENTRES_OF_A_TINY_SITE)


def _share_at(centres: np.ndarray, value: np.ndarray) -> float:
    return float((((centres - value) ** 2).sum(axis=1) < _SAME).mean())

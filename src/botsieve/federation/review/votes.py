"""Sets aside the centres whose labels look like noise, without blaming their sites."""

import numpy as np

from .pool import Pool

_OVERWHELMING = 4
_SAME_MEAN = 4  # times the squared error that sampling alone would give a group's mean


def label_noise(pool: Pool) -> np.ndarray:
    """The centres that their own site's far more numerous rows contradict."""
    shadowed = pool.dominance[np.arange(len(pool.groups)), pool.groups] < 1 / (1 + _OVERWHELMING)
    mostly = (pool.share_of_groups(shadowed) >= 0.5) & ~pool.major
    return shadowed | (mostly | _samples_of_their_site(pool))[pool.groups]


def outvoted(pool: Pool, heard: np.ndarray) -> np.ndarray:
    """Each heard group votes by its closeness, and a centre has a whole vote of its own.

    So a class that one site alone holds stands, as long as it is like nobody else's traffic.
    """
    closeness = np.exp(np.maximum(pool.distances * np.float32(-2 / pool.near), -20))
    closeness *= pool.dominance * (heard & (pool.owners[:, None] != pool.group_owners))
    votes = closeness @ np.eye(pool.labels.max() + 1, dtype=np.float32)[pool.group_labels]
    own = 1 + votes[np.arange(len(votes)), pool.labels]
    return votes.max(axis=1) > _OVERWHELMING * own


def _samples_of_their_site(pool: Pool) -> np.ndarray:
    """Rows labelled at random are a sample of the whole site, so their mean is the site's mean."""
    weighted = pool.centres * pool.counts[:, None]
    means = np.add.reduceat(weighted, pool.starts) / pool.group_counts[:, None]
    noise = np.zeros(len(pool.starts), bool)
    for site in np.unique(pool.owners):
        groups, own = np.flatnonzero(pool.group_owners == site), pool.owners == site
        mean = weighted[own].sum(axis=0) / pool.counts[own].sum()
        spread = np.average(((pool.centres[own] - mean) ** 2).sum(axis=1), weights=pool.counts[own])
        chance = pool.near / 2 + _SAME_MEAN * spread / pool.group_counts[groups]
        samples = (((means[groups] - mean) ** 2).sum(axis=1) <= chance) & ~pool.major[groups]
        # One such group may be a true class that resembles the rest; noise makes several.
        noise[groups] = samples & (samples.sum() > 1)
    return noise

"""Distances, angles and medians of updates, from their Gram matrix.

A round has few updates and many weights, so after one pass over the weights all else is tiny.
"""

import numpy as np


def gram_of(vectors: np.ndarray) -> np.ndarray:
    """Every dot product, in float64: an attacker's values can overflow float32 when squared."""
    wide = vectors.astype(np.float64, copy=False)
    return wide @ wide.T


def norms_of(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...i,...i->...", vectors, vectors, dtype=np.float64))


def squared_distances(gram: np.ndarray) -> np.ndarray:
    return np.maximum(np.add.outer(gram.diagonal(), gram.diagonal()) - 2 * gram, 0)


def cosines(gram: np.ndarray) -> np.ndarray:
    """Between each pair. A zero vector is at right angles to everything."""
    norms = np.sqrt(gram.diagonal())
    return np.clip(ratio(gram, np.outer(norms, norms)), -1, 1)


def cosine_distances(gram: np.ndarray) -> np.ndarray:
    return (1 - cosines(gram)) * (1 - np.eye(len(gram)))


def clip_factors(norms: np.ndarray, radius: float) -> np.ndarray:
    """What scales each vector to a length of at most `radius`."""
    return np.divide(radius, norms, out=np.ones(len(norms)), where=norms > radius)


def weiszfeld(gram: np.ndarray, iterations: int, smoothing: float) -> np.ndarray:
    """The geometric median, as each vector's weight in it. The search starts from zero."""
    weights = np.zeros(len(gram))
    for _ in range(iterations):
        dots = gram @ weights
        squared = gram.diagonal() - 2 * dots + weights @ dots
        pulls = 1 / np.sqrt(np.maximum(squared, smoothing**2))
        previous, weights = weights, pulls / pulls.sum()
        if (np.abs(weights - previous) <= 1e-7 * weights).all():
            break
    return weights


def combine(weights: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return weights.astype(np.float32) @ vectors


def averaging_by(groups: np.ndarray) -> np.ndarray:
    """The matrix that averages rows by their group, with the groups in rising order."""
    members = np.unique(groups)[:, None] == groups
    return members / members.sum(axis=1, keepdims=True)


def narrowed(values: np.ndarray) -> np.ndarray:
    """As float32, with what is too large for it held at its largest number."""
    largest = np.finfo(np.float32).max
    return values.clip(-largest, largest).astype(np.float32)


def ratio(above: np.ndarray, below: np.ndarray | float) -> np.ndarray:
    """`above / below`, or 0 where `below` is 0."""
    return np.divide(above, below, out=np.zeros(np.broadcast(above, below).shape), where=below != 0)


def normalised(weights: np.ndarray) -> np.ndarray:
    """Scaled to sum to 1, unless all are 0."""
    return ratio(weights, weights.sum())


def dbscan(distances: np.ndarray, radius: float, min_points: int) -> np.ndarray:
    """Each point's cluster, or -1 for noise. scikit-learn's takes 20 rounds' time to import."""
    near = distances <= radius
    core = near.sum(axis=1) >= min_points
    clusters = np.full(len(near), -1)
    for seed in np.flatnonzero(core):
        if clusters[seed] < 0:
            cluster, reached = clusters.max() + 1, near[seed] & (clusters < 0)
            while reached.any():
                clusters[reached] = cluster
                reached = near[reached & core].any(axis=0) & (clusters < 0)
    return clusters

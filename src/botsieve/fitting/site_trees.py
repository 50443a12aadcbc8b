"""The trees of a site's own model: those for its own attacks, and those that name reported ones."""

import numpy as np

from ..detector.own_attacks import OwnAttacks, evidence
from ..detector.resemblance import Resemblance
from ..models.trees import Forest
from .credibility import Apart
from .extra_trees import as_forest, grow_trees
from .forests import GrownTree

_FOLDS, _TREES_A_FOLD = 4, 12
_NAMING_TREES = 16


def fit_own_attacks(
    rows: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    n_classes: int,
    held: np.ndarray,
    rng: np.random.Generator,
) -> tuple[OwnAttacks, np.ndarray]:
    """And the evidence against each benign row, if it were new. `held` marks the site's fields."""
    trees, shares = _cross_fitted(rows, labels, weights, n_classes, rng)
    benign, attacks = rows[labels == 0], np.unique(rows[labels > 0], axis=0)
    likeness = Resemblance(held, benign, attacks, np.zeros(len(attacks), np.int64), np.ones(1))
    apart = Apart.of(benign[:, held])
    leads = likeness.theirs.best(apart.rows, apart.distances, likeness.credibility).lead
    return OwnAttacks(trees, likeness), evidence(shares[labels == 0], leads[apart.inverse])


def _cross_fitted(
    rows: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    n_classes: int,
    rng: np.random.Generator,
) -> tuple[Forest, np.ndarray]:
    """The trees, and the share that takes each row for an attack among those that never saw it.

    A fold is a stretch of each class in its order, so that the shares allow for drift.
    """
    folds = np.zeros(len(labels), int)
    for label in np.unique(labels):
        own = np.flatnonzero(labels == label)
        folds[own] = np.arange(len(own)) * _FOLDS // len(own) if len(own) >= _FOLDS else -1
    trees, shares = [], np.ones(len(labels), np.float32)
    for fold in range(_FOLDS):
        seen = folds != fold
        some = _grown(rows[seen], labels[seen], weights[seen], n_classes, _TREES_A_FOLD, rng)
        shares[~seen] = 1 - as_forest(some, rows.shape[1]).probabilities(rows[~seen])[:, 0]
        trees += some
    return as_forest(trees, rows.shape[1]), shares


def fit_naming_trees(
    rows: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    n_classes: int,
    rng: np.random.Generator,
) -> Forest:
    return as_forest(_grown(rows, labels, weights, n_classes, _NAMING_TREES, rng), rows.shape[1])


def _grown(
    rows: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    n_classes: int,
    count: int,
    rng: np.random.Generator,
) -> list[GrownTree]:
    tries = int(np.sqrt(rows.shape[1])) + 1
    trees = grow_trees(rows, labels, weights, rng, trees=count, tries=tries)
    return [tree.giving(tree.shares(labels, weights, n_classes)) for tree in trees]

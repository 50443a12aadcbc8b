"""The trees of a site's own model: those for its own attacks, and those that name reported ones."""

import numpy as np

from ...detector.own_attacks import OwnAttacks, evidence
from ...detector.resemblance import Resemblance
from ...models.neighbours import lead
from ...models.trees.forest import Forest
from .credibility import Apart
from .extra_trees import as_forest, grow_trees

_FOLDS, _TREES_A_FOLD = 4, 12
_NAMING_TREES, _NAMING_ROWS = 16, 10_000


def fit_own_attacks(
    rows: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    n_classes: int,
    held: np.ndarray,
    rng: np.random.Generator,
) -> tuple[OwnAttacks, np.ndarray]:
    """The model of the site's own attacks, and each row's score as if it had been held out.

    `held` marks the fields that the site's format has.
    """
    trees, shares = _cross_fitted(rows, labels, weights, n_classes, rng)
    benign, attacks = rows[labels == 0], np.unique(rows[labels > 0], axis=0)
    likeness = Resemblance(held, benign, attacks, np.zeros(len(attacks), np.int64), np.ones(1))
    ours, theirs = (Apart.of(rows[side][:, held]) for side in (labels == 0, labels > 0))
    leads = np.zeros(len(rows))
    leads[labels == 0] = lead(likeness.theirs.distances(ours.rows), ours.distances)[ours.inverse]
    leads[labels > 0] = lead(theirs.distances, likeness.own.distances(theirs.rows))[theirs.inverse]
    return OwnAttacks(trees, likeness), evidence(shares, leads.clip(0))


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
        grown = grow_trees(rows[seen], labels[seen], weights[seen], rng, trees=_TREES_A_FOLD)
        some = [tree.voting(labels[seen], weights[seen], n_classes) for tree in grown]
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
    """Each tree takes a sample by weight, which bounds its size however the labels are dealt."""
    trees = []
    for _ in range(_NAMING_TREES):
        some = np.argsort(rng.exponential(size=len(rows)) / weights)[:_NAMING_ROWS]
        (tree,) = grow_trees(rows[some], labels[some], weights[some], rng, trees=1)
        trees.append(tree.voting(labels[some], weights[some], n_classes, outright=True))
    return as_forest(trees, rows.shape[1])

"""Forests and their vote, to the last bit: a threshold is exactly some flow's score."""

import numpy as np
from onnx import numpy_helper

from ..errors import InputError
from ..models.trees.forest import Forest
from ..models.trees.vote import SETTLED, TIE_BREAK, Vote
from .graph import ML_DOMAIN, Tensor, looked_up, only_where

_BRANCH_GT = 3
_MOST_LEAVES = 1 << 24  # whose numbers float32 holds exactly


def forest_probabilities(forest: Forest, inputs: Tensor) -> Tensor:
    """`Forest.probabilities`.

    ONNX's tree operator may add trees up in any order, and its leaves hold one number each. So it
    only finds the leaves, and their values are then added in the order of our own kernel.
    """
    width = forest.values.shape[1]
    if not width or forest.n_classes % width or (forest.columns % width).any():
        raise InputError("Cannot export trees whose leaves hold overlapping sets of classes.")
    # A slot for each turn and each set of classes. The first turn adds the bias, and a slot
    # without a tree adds the table's row of zeros.
    sets, set_of = forest.n_classes // width, forest.columns // width
    turn = np.zeros(len(set_of), np.int64)
    for each in range(sets):
        turn[set_of == each] = 1 + np.arange((set_of == each).sum())
    table = np.vstack([np.zeros(width, np.float32), forest.bias.reshape(sets, -1), forest.values])
    if len(table) > _MOST_LEAVES:
        raise InputError(f"Cannot export trees with over {_MOST_LEAVES:,} distinct leaves.")
    biases = np.zeros((turn.max() + 1) * sets, np.int64)
    biases[:sets] = 1 + np.arange(sets)
    leaves = _leaves(forest, inputs, turn * sets + set_of, len(biases), first_leaf=1 + sets)
    turns = looked_up(table, leaves + biases).apply(
        "Reshape", [-1, turn.max() + 1, forest.n_classes]
    )
    sums = turns.apply("CumSum", np.int64(1)).apply("Gather", np.int64(-1), axis=1)
    if not forest.boosted:
        return sums / len(forest.roots)
    logits = sums.astype(np.float64)
    odds = (logits - logits.reduce("Max")).apply("Exp")
    return (odds / odds.reduce("Sum")).astype(np.float32)


def vote_probabilities(vote: Vote, inputs: Tensor) -> Tensor:
    """`Vote.probabilities`."""
    if vote.shortcut is None:
        return _poll(vote, inputs)
    answers = forest_probabilities(vote.shortcut, inputs)
    unsettled = (answers * answers).reduce("Sum") < SETTLED
    return only_where(unsettled, lambda rest: [_poll(vote, rest)], inputs, [answers])[0]


def _poll(vote: Vote, inputs: Tensor) -> Tensor:
    terms = []
    for member, weight in zip(vote.members, vote.weights, strict=True):
        opinion, share = (
            forest_probabilities(member, inputs),
            np.float32(weight / sum(vote.weights)),
        )
        if vote.hard:
            chosen = opinion.argmax().equals(np.arange(member.n_classes)).astype(np.float32)
            terms.append(chosen * (share * (1 - TIE_BREAK)))
            share *= TIE_BREAK
        terms.append(opinion * share)
    return sum(terms[1:], terms[0])


def _leaves(
    forest: Forest, inputs: Tensor, slots: np.ndarray, n_slots: int, first_leaf: int
) -> Tensor:
    """In each tree's slot, the number of the leaf that a row reaches. Other slots hold 0."""
    # ONNX has no tree without a split, so a lone leaf gets one that leads to it both ways.
    lone, roots = np.flatnonzero(forest.roots < 0), forest.roots.copy()
    children = np.vstack([forest.children, forest.roots[lone, None].repeat(2, axis=1)])
    roots[lone] = len(forest.children) + np.arange(len(lone))
    feature, threshold, missing_right = (
        np.pad(array, (0, len(lone)))
        for array in (forest.feature, forest.threshold, forest.missing_right)
    )
    # Our trees share their equal leaves, and in ONNX a leaf belongs to one tree.
    is_leaf = children < 0
    links = np.where(is_leaf, is_leaf.cumsum().reshape(-1, 2) - 1, children)
    slot_of_leaf = slots[_tree_of_splits(roots, children)[np.nonzero(is_leaf)[0]]]
    found = inputs.apply(
        "TreeEnsemble",
        domain=ML_DOMAIN,
        n_targets=n_slots,
        tree_roots=roots.tolist(),
        nodes_modes=numpy_helper.from_array(np.full(len(children), _BRANCH_GT, np.uint8)),
        nodes_featureids=feature.tolist(),
        nodes_splits=numpy_helper.from_array(threshold),
        nodes_missing_value_tracks_true=missing_right.astype(int).tolist(),
        nodes_falsenodeids=links[:, 0].tolist(),
        nodes_falseleafs=is_leaf[:, 0].astype(int).tolist(),
        nodes_truenodeids=links[:, 1].tolist(),
        nodes_trueleafs=is_leaf[:, 1].astype(int).tolist(),
        leaf_targetids=slot_of_leaf.tolist(),
        leaf_weights=numpy_helper.from_array((first_leaf + ~children[is_leaf]).astype(np.float32)),
    )
    return found.astype(np.int64)


def _tree_of_splits(roots: np.ndarray, children: np.ndarray) -> np.ndarray:
    tree_of = np.zeros(len(children), np.int64)
    level, trees = roots, np.arange(len(roots))
    while len(level):
        tree_of[level] = trees
        below = children[level].ravel()
        level, trees = below[below >= 0], trees.repeat(2)[below >= 0]
    return tree_of

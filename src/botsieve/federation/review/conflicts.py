"""Finds the sites that label one kind of traffic differently, and the side to follow."""

from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from .pool import Pool

_ONE_CAMP = 0.7
_MOSTLY = 0.5
_ATTESTED = 0.2
_LEAST_TESTIMONY = 0.02
_MINOR_SAY = 0.3
_NEARLY_ALL = 0.8


@dataclass(frozen=True)
class Quarrel:
    """Two sets of groups that have the same traffic under two labels."""

    winners: np.ndarray
    losers: np.ndarray
    contested: np.ndarray  # marks every centre on that traffic with the losers' label
    lost: np.ndarray  # marks those of them that are not to be believed


def quarrels(pool: Pool, heard: np.ndarray, trusted: np.ndarray) -> list[Quarrel]:
    """The conflicts among the `heard` groups. A side with a `trusted` group wins."""
    near = pool.distances <= pool.near
    claims = near & (pool.dominance > 0.5)
    pairs = _opposed(pool, near, claims, heard, trusted)
    # A group that is contradicted on many fronts counts for less, and so does a site that loses
    # elsewhere. Liars then cannot win just where they happen to be many.
    fronts = np.zeros(len(heard))
    for side in chain(*pairs):
        fronts[side] += 1
    say = heard * np.where(pool.major, 1, _MINOR_SAY) / fronts.clip(1) ** 0.75
    lost = np.zeros((len(pairs), len(pool.sites)), int)
    refuted = _refuted(pool, pairs)
    for _ in range(2):
        says = say / (1 + (lost.sum(axis=0) - lost)[:, pool.group_owners])
        pairs = [_ranked(pool, *each, trusted) for each in zip(pairs, says, refuted, strict=True)]
        lost = pool.sites_of([losers for _, losers in pairs]).astype(int)
    found = []
    for (winners, losers), says_here in zip(pairs, says, strict=True):
        raises_alarms = pool.group_labels[winners[0]] != 0
        everyones = len(losers) > 2 and _share(pool, losers, says_here) >= _NEARLY_ALL
        if everyones and raises_alarms and not trusted[winners].any():
            continue  # what nearly all holders of a label have is an overlap, and no lie
        label = pool.group_labels[losers[0]]
        contested = (pool.labels == label) & claims[:, winners].any(axis=1)
        bystanders = np.setdiff1d(np.flatnonzero(heard & (pool.group_labels == label)), losers)
        seconded = near[:, bystanders].sum(axis=1) > max(1, len(bystanders) / 2)
        found.append(
            Quarrel(
                winners, losers, contested, contested & np.isin(pool.groups, losers) & ~seconded
            )
        )
    return found


def _opposed(
    pool: Pool, near: np.ndarray, claims: np.ndarray, heard: np.ndarray, trusted: np.ndarray
) -> list[list[np.ndarray]]:
    """A group is contradicted by a site that has most of its traffic under another label."""
    labels, owners, weighty = pool.group_labels, pool.group_owners, pool.major | trusted
    conflict = pool.share_of_groups(claims) >= _MOSTLY
    conflict &= (owners[:, None] != owners) & heard[:, None] & heard & (weighty[:, None] | weighty)
    conflict &= ~_overlapping(pool, pool.share_of_groups(near))[np.ix_(labels, labels)]
    one, other = np.nonzero((conflict | conflict.T) & (labels[:, None] < labels))
    found = []
    for pair in np.unique(np.column_stack([labels[one], labels[other]]), axis=0):
        here = (labels[one] == pair[0]) & (labels[other] == pair[1])
        graph = csr_array((here[here], (one[here], other[here])), shape=conflict.shape)
        component = connected_components(graph, directed=False)[1]
        for number in np.unique(component[one[here]]):
            found.append([np.flatnonzero((component == number) & (labels == c)) for c in pair])
    return found


def _refuted(pool: Pool, pairs: list[list[np.ndarray]]) -> list[int]:
    """For each pair, the label that the smaller of two camps gives, or -1.

    Liars who pool their rows can outnumber the honest holders of every class, one at a time.
    But the same sites then stand together in many quarrels, against most of the federation.
    """
    first, second = (pool.sites_of([pair[side] for pair in pairs]) for side in (0, 1))
    stance = first.astype(float) - second
    if not stance.any():
        return [-1] * len(pairs)
    camp = np.sign(np.linalg.svd(stance, full_matrices=False)[2][0].round(6))
    for _ in range(4):
        lean = stance @ camp / np.abs(stance).sum(axis=1).clip(1)
        aligned = np.sign(lean) * (np.abs(lean) >= _ONE_CAMP)
        camp = np.sign(aligned @ stance)
    larger = np.sign(camp.sum())
    if 2 * (camp == larger).sum() <= len(np.unique(pool.owners)) or (aligned != 0).sum() < 3:
        return [-1] * len(pairs)
    return [
        pool.group_labels[pair[int(side == larger)][0]] if side * larger else -1
        for pair, side in zip(pairs, aligned, strict=True)
    ]


def _ranked(
    pool: Pool, sides: list[np.ndarray], say: np.ndarray, refuted: int, trusted: np.ndarray
) -> list[np.ndarray]:
    """Winners first. A side counts by its size, and by how much of its label's holders it is.

    Sites that pass an attack off as benign differ from the other sites with benign traffic,
    while the attack's honest holders all agree. One site alone overrules no credible site, and
    benign, which is class 0, wins a tie.
    """

    def standing(side: np.ndarray) -> tuple[bool, bool, float, int]:
        size, label = say[side].sum(), pool.group_labels[side[0]]
        weight = size * _share(pool, side, say) ** 3 if size > 1 else size - 1
        return trusted[side].any(), label != refuted, weight, -label

    return sorted(sides, key=standing, reverse=True)


def _share(pool: Pool, side: np.ndarray, say: np.ndarray) -> float:
    return say[side].sum() / say[pool.group_labels == pool.group_labels[side[0]]].sum()


def _overlapping(pool: Pool, cover: np.ndarray) -> np.ndarray:
    """Between classes: whether the sites that hold both mostly have them on the same traffic."""
    labels = pool.group_labels
    one, other = np.nonzero(pool.group_owners[:, None] == pool.group_owners)
    attests = np.maximum(cover[one, other], cover[other, one]) >= _ATTESTED
    say = np.minimum(pool.prominence[one], pool.prominence[other]) ** 2
    margin = np.zeros((labels.max() + 1,) * 2)
    np.add.at(margin, (labels[one], labels[other]), np.where(attests, say, -say))
    return margin > _LEAST_TESTIMONY

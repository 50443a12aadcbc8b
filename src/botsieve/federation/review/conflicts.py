"""Finds the sites that label one kind of traffic differently, and the side to follow."""

from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from .pool import Pool

_MOST_LIARS = 0.45  # of the sites: the 40% that we promise to withstand, and some room
_SAME_AFFAIR = 0.25  # of one side's sites, that are also on a side of the other quarrel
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
    say = heard * np.where(pool.major, 1, _MINOR_SAY) / np.sqrt(fronts.clip(1))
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


def opponents(sides: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each side, the sites that must all lie if it is honest. Both have a row of site marks.

    They are those on the `others` side of its own quarrel, and of any that it has a real part in.
    """
    same_affair = sides.astype(int) @ sides.T >= _SAME_AFFAIR * sides.sum(axis=1, keepdims=True)
    return same_affair @ others


def most_liars(pool: Pool) -> float:
    return max(1, _MOST_LIARS * len(np.unique(pool.owners)))


def _refuted(pool: Pool, pairs: list[list[np.ndarray]]) -> list[int]:
    """For each pair, the label of the side that has too many opponents to be honest, or -1."""
    sides = pool.sites_of(list(chain(*pairs)))
    others = pool.sites_of(list(chain(*map(reversed, pairs))))
    against = opponents(sides, others).sum(axis=1).reshape(-1, 2)
    return [
        pool.group_labels[pair[counts.argmax()][0]]
        if counts.max() > max(most_liars(pool), counts.min())
        else -1
        for pair, counts in zip(pairs, against, strict=True)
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

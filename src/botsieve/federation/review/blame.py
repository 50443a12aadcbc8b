"""Which quarrels prove a lie, and who told it.

Winning proves nothing, since liars can outnumber the honest holders of some traffic. But if the
losers are honest, then everyone who contradicts them lies, and that may be too many.
"""

import numpy as np

from .conflicts import Quarrel
from .pool import Pool

MOST_LIARS = 0.44  # of the sites: the 40% that we promise to withstand, and some room
_SAME_AFFAIR = 0.25  # of one quarrel's losers, who also lost the other


def proven(
    pool: Pool, quarrels: list[Quarrel], trusted: np.ndarray, population: float
) -> np.ndarray:
    """For each quarrel, whether its winners cannot all be liars."""
    won = pool.sites_of([quarrel.winners for quarrel in quarrels])
    lost = pool.sites_of([quarrel.losers[pool.major[quarrel.losers]] for quarrel in quarrels])
    same_affair = lost.astype(int) @ lost.T >= _SAME_AFFAIR * lost.sum(axis=1, keepdims=True).clip(
        1
    )
    # A witness that has lost a quarrel itself proves nothing. Where classes overlap, most have.
    witnesses = ((same_affair @ won) & ~lost.any(axis=0)).sum(axis=1)
    vouched = np.array([trusted[quarrel.winners].any() for quarrel in quarrels], bool)
    sure = vouched | (witnesses > max(1, MOST_LIARS * population))
    # A smaller quarrel is settled too, if most of its losers have lost a settled one.
    exposed = lost & lost[sure].any(axis=0)
    return sure | (2 * exposed.sum(axis=1) > lost.sum(axis=1).clip(2))


def convicted(pool: Pool, quarrels: list[Quarrel], heard: np.ndarray) -> np.ndarray:
    """The losing groups with contested traffic that the winners' own sites do not label so.

    Where classes truly overlap, every holder has some, and that is no fault of theirs.
    """
    guilty = np.zeros(len(pool.starts), bool)
    witness = pool.sites_of([quarrel.winners for quarrel in quarrels]).sum(axis=0) > 0
    for label in {pool.group_labels[quarrel.losers[0]] for quarrel in quarrels}:
        lost = [quarrel for quarrel in quarrels if pool.group_labels[quarrel.losers[0]] == label]
        contested = np.array([quarrel.contested for quarrel in lost]).any(axis=0)
        yardsticks = heard & pool.major & (pool.group_labels == label) & witness[pool.group_owners]
        shared = (pool.distances[:, yardsticks] <= pool.near) & (
            pool.groups[:, None] != np.flatnonzero(yardsticks)
        )
        share = pool.share_of_groups(contested & ~shared.any(axis=1))
        usual = np.median(share[yardsticks]) if yardsticks.any() else 0
        losers = np.concatenate([quarrel.losers for quarrel in lost])
        guilty[losers] = pool.major[losers] & (share[losers] > min(0.03 + 2 * usual, 0.9))
    return guilty

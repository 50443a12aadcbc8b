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
    accusers = same_affair @ won
    against = accusers.sum(axis=1, keepdims=True)
    # A witness that is itself contradicted about as widely proves nothing.
    witnesses = (accusers & (2 * (lost * against).max(axis=0, initial=0) < against)).sum(axis=1)
    vouched = np.array([trusted[quarrel.winners].any() for quarrel in quarrels], bool)
    return vouched | (witnesses > max(1, MOST_LIARS * population))


def convicted(pool: Pool, quarrels: list[Quarrel], heard: np.ndarray) -> np.ndarray:
    """The losing groups with far more of the contested traffic than the winners' own sites have.

    Where classes truly overlap, every holder has some, and that is no fault of theirs.
    """
    guilty = np.zeros(len(pool.starts), bool)
    witness = pool.sites_of([quarrel.winners for quarrel in quarrels]).any(axis=0)
    for label in {pool.group_labels[quarrel.losers[0]] for quarrel in quarrels}:
        lost = [quarrel for quarrel in quarrels if pool.group_labels[quarrel.losers[0]] == label]
        share = pool.share_of_groups(np.any([quarrel.contested for quarrel in lost], axis=0))
        yardsticks = heard & pool.major & (pool.group_labels == label) & witness[pool.group_owners]
        usual = np.median(share[yardsticks]) if yardsticks.any() else 0
        losers = np.concatenate([quarrel.losers for quarrel in lost])
        guilty[losers] = pool.major[losers] & (share[losers] > min(0.05 + 2 * usual, 0.9))
    return guilty

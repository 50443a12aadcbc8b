"""The vote on labels: where sites give like traffic different labels, which one is believed.

The drawn rows are put in the cells of several randomly shifted grids, and each cell elects a label.
Each site has one vote, spread over all of its rows, so a site that claims every kind of traffic has
little say in any cell. A label's votes in a cell, but for its largest, are also divided by its
votes everywhere. Benign is the commonest label, so liars who call an attack benign can lose to
fewer sites that name it.
"""

from dataclasses import dataclass

import numpy as np

from ...features.fields import FLOW_FIELDS
from . import tuning
from .draws import Draws

_BENIGN_EDGE = 1.01  # benign wins a tie
_DECISIVE = 1e9


@dataclass(frozen=True)
class VoteCount:
    winners: np.ndarray  # for each grid (rows), the label that wins each draw's cell
    lost: np.ndarray  # for each draw, the share of the grids in which that is not its own
    trust: np.ndarray  # for each draw, from 0 to 1: in its site's word on its class

    @property
    def belief(self) -> np.ndarray:
        return (1 - self.lost) * self.trust


def cells_of(places: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A number for each row's cell (columns) in each grid. Labels have no part in drawing them."""
    # Blurred rows of a wide table would seldom share a cell of the usual width.
    width = tuning.CELL * max(places.shape[1] / len(FLOW_FIELDS.fields), 1) ** 0.5
    cells = np.empty((tuning.GRIDS, len(places)), np.int64)
    for grid in cells:
        corners = np.floor(places / width + rng.random(places.shape[1], np.float32))
        keys = corners.astype(np.int64) @ rng.integers(2**62, size=places.shape[1])
        grid[:] = np.unique(keys, return_inverse=True)[1]
    return cells + len(places) * np.arange(len(cells))[:, None]


def vote(draws: Draws, cells: np.ndarray, vouched: np.ndarray, heard: np.ndarray) -> VoteCount:
    """`vouched` marks the draws that win wherever they are, and `heard` those that have a say."""
    n_labels, n_sites = draws.labels.max() + 1, len(draws.sites)
    keys = (cells * n_labels + draws.labels) * n_sites + draws.owners
    ballots, ballot_of = np.unique(keys.ravel(), return_inverse=True)  # by cell, label and site
    sides, firsts, side_of = np.unique(ballots // n_sites, return_index=True, return_inverse=True)
    _, starts, cell_of = np.unique(sides // n_labels, return_index=True, return_inverse=True)
    labels, groups = sides % n_labels, draws.owners * n_labels + draws.labels
    group_voices = np.bincount(groups, draws.voices)[groups]
    n_classes = 1 / draws.share_of_sites(group_voices)
    trust = np.ones(len(groups))
    for _ in range(tuning.VOTES):
        voices = draws.voices * trust * heard
        totals = np.bincount(draws.labels, voices) + tuning.CLASS_PRIOR
        cast = np.bincount(ballot_of, np.tile(voices + _DECISIVE * vouched, len(cells)))
        # One site's word gains nothing from a label of its own, which others must share.
        loudest = np.maximum.reduceat(cast, firsts)
        scores = loudest / totals.max() + (np.add.reduceat(cast, firsts) - loudest) / totals[labels]
        scores[labels == 0] *= _BENIGN_EDGE
        best = labels[np.lexsort((-scores, cell_of))[starts]]
        winners = best[cell_of[side_of[ballot_of]]].reshape(cells.shape)
        lost = (winners != draws.labels).mean(axis=0) * ~vouched
        of_site = draws.share_of_sites(lost)
        # A site with one class may just be outnumbered, but not one that loses many.
        trust = (1 - of_site * n_classes / (n_classes + 1))[draws.owners] ** tuning.TRUST_POWER
    of_group = np.bincount(groups, draws.voices * lost)[groups] / group_voices
    kept = ((1 - of_group) * (1 - of_site[draws.owners])).clip(0)
    return VoteCount(winners, lost, np.where(vouched, 1, kept ** (tuning.TRUST_POWER / 2)))


def victors(draws: Draws, cells: np.ndarray, tally: VoteCount) -> list[str]:
    """The sites that outvoted the worst losers, and against which an appeal would be made."""
    lost = draws.share_of_sites(tally.lost)
    worst = (lost > max(2 * tuning.CONTRADICTED, lost.max() - tuning.DISPUTED))[draws.owners]
    won = tally.winners == draws.labels
    taken = draws.share_of_sites((won & np.isin(cells, cells[~won & worst])).mean(axis=0))
    return [draws.sites[site] for site in np.flatnonzero(taken > tuning.SLIGHT)]

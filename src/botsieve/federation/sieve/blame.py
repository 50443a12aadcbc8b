"""Finds the sites that provably lie about labels, and the disputes in which either side might.

Both are for reports only, and change no training. Losing a vote proves nothing, since liars can
outnumber the honest holders of some traffic. The proof is by contradiction. Suppose that a site is
honest: then all who contradict it lie, and so does one of any other two sites that contradict each
other. If that makes more liars than the federation is built to withstand, the site is named.
"""

from collections import Counter
from collections.abc import Collection, Iterator

import numpy as np

from ..approvals.objections import Dispute
from . import tuning
from .draws import Draws
from .votes import VoteCount

_MOST_WITNESSES = 256  # of a larger federation, so many are heard


def proven_liars(
    draws: Draws,
    cells: np.ndarray,
    tally: VoteCount,
    classes: tuple[str, ...],
    population: int,
    anchor: int | None,
    rng: np.random.Generator,
) -> dict[str, str]:
    """Each with the reason. `anchor` is the position of the site that cannot be lying."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import maximum_bipartite_matching

    losing = draws.share_of_sites(tally.lost) > tuning.CONTRADICTED
    if not losing.any():
        return {}
    turn = rng.permutation(len(losing)) * (np.arange(len(losing)) != anchor)
    heard, suspects = turn < _MOST_WITNESSES, np.flatnonzero(losing)
    witnesses = np.flatnonzero(heard & ~losing)
    against = _contradictions(draws, cells, tally, suspects, witnesses)
    most, liars = max(1, tuning.MOST_LIARS * population * heard.mean()), {}
    for suspect, accusers in zip(suspects, against, strict=True):
        others = csr_array(against[heard[suspects] & (suspects != suspect)][:, ~accusers])
        pairs = (maximum_bipartite_matching(others) >= 0).sum()
        vouched = anchor in witnesses[accusers]
        if vouched or (accusers.sum() > 1 and accusers.sum() + pairs > most):
            said, truth = _losses(draws, tally, draws.owners == suspect).most_common(1)[0][0]
            who = "trusted flows show to be" if vouched else f"{accusers.sum()} other sites call"
            liars[draws.sites[suspect]] = f"it calls {classes[said]} what {who} {classes[truth]}"
    return liars


def disputes(
    draws: Draws,
    tally: VoteCount,
    classes: tuple[str, ...],
    cells: np.ndarray,
    liars: Collection[str],
) -> Iterator[Dispute]:
    """Traffic that the model takes from some sites' label, where nothing proves them wrong."""
    losers: dict[tuple[int, int], list[int]] = {}
    for site in np.flatnonzero(draws.share_of_sites(tally.lost) > tuning.DISPUTED):
        for pair, share in _losses(draws, tally, draws.owners == site).items():
            if share > tuning.DISPUTED and draws.sites[site] not in liars:
                losers.setdefault(pair, []).append(int(site))
    for (said, followed), sites in sorted(losers.items(), key=lambda each: -len(each[1])):
        theirs = np.isin(draws.owners, sites)
        contested = cells[(tally.winners == followed) & theirs & (draws.labels == said)]
        holders = (draws.labels == followed) & ~theirs
        there = draws.share_of_sites(holders * np.isin(cells, contested).mean(axis=0))
        if len(winners := np.flatnonzero(there > tuning.DISPUTED)):
            sides = (tuple(draws.sites[site] for site in side) for side in (winners, sites))
            yield Dispute((classes[followed], classes[said]), (next(sides), next(sides)))


def _losses(draws: Draws, tally: VoteCount, own: np.ndarray) -> Counter[tuple[int, int]]:
    """By the label that these draws have and the one that won, the voice that they lost."""
    n_labels, winners = int(draws.labels.max()) + 1, tally.winners[:, own]
    voices = (winners != draws.labels[own]) * draws.voices[own] / len(winners)
    sums = np.bincount((draws.labels[own] * n_labels + winners).ravel(), voices.ravel())
    return Counter({divmod(int(pair), n_labels): sums[pair] for pair in np.flatnonzero(sums)})


def _contradictions(
    draws: Draws, cells: np.ndarray, tally: VoteCount, suspects: np.ndarray, witnesses: np.ndarray
) -> np.ndarray:
    """Whether each witness (columns) has much of each suspect's traffic, but never by its label.

    Where classes overlap, the witnesses give such traffic both labels, and it does not count.
    """
    from scipy.sparse import csr_array

    owners, voices = (np.tile(each, len(cells)) for each in (draws.owners, draws.voices))
    labelled = cells * (draws.labels.max() + 1) + draws.labels
    spots = [np.unique(keys, return_inverse=True)[1].ravel() for keys in (cells, labelled)]
    held = [csr_array((voices, (owners, each)))[witnesses] > 0 for each in spots]
    present, agreeing = (table.sum(axis=0)[each] for table, each in zip(held, spots, strict=True))
    plain = voices * (agreeing < tuning.CONTRADICTED * present) / len(cells)
    # A witness counts only for the label that won, or honest overlaps would add to liars' numbers.
    won = voices * (tally.winners == draws.labels).ravel()
    held[0] = csr_array((won, (owners, spots[0])))[witnesses] > 0
    met, same = (
        (csr_array((plain, (owners, each)))[suspects] @ table.T).toarray()
        for table, each in zip(held, spots, strict=True)
    )
    return met - same > np.maximum(same, tuning.CONTRADICTED)

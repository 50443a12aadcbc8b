"""Finds a backdoor's trigger where the attackers' own summaries declare it.

Triggered rows are attacks of many kinds that are called benign, and differ from attacks only in a
few fields, which they all set to the same values. Honest benign traffic has no such pattern.
"""

import numpy as np

from ...features.encoder import Encoder
from .pool import Pool, squared_distances

CLEAR, DOUBTED = -1, -2
_MOST_ATTACK_CENTRES = 600
_MOST_FIELDS = 7
_TOUCHED = 0.25  # of the suspects; the others had the trigger's value in that field anyway
_MOST_HOLDERS = 0.9  # what nearly every site with benign traffic has is no trigger
_DIFFERS = 0.75  # squared, like all distances here; one bin is 1
_ANOTHER_KIND, _ANOTHER_FAMILY = 3, 8
_FEWEST_KINDS, _ENOUGH_KINDS, _FEWEST_FAMILIES = 4, 10, 3


def triggered(pool: Pool, encoder: Encoder, heard: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each centre, the field in which it bears a trigger. Else CLEAR, or DOUBTED where it
    looks triggered but that may be chance. And for each, the class that it is like, or 0."""
    found, imitated = np.full(len(pool.labels), CLEAR), np.zeros(len(pool.labels), int)
    benign, attacks = (np.flatnonzero(heard & side) for side in (pool.labels == 0, pool.labels > 0))
    if not len(benign) or not len(attacks):
        return found, imitated
    ours, owners = pool.centres[benign], pool.owners[benign]
    attacks = attacks[:: 1 + len(attacks) // _MOST_ATTACK_CENTRES]
    theirs = pool.centres[attacks]
    fields = np.unique(encoder.field_of_input)
    columns = [np.flatnonzero(encoder.field_of_input == field) for field in fields]
    twins, differs = _differences_from_a_twin(ours, theirs, columns, pool.near)
    imitated[benign] = pool.labels[attacks[twins]] * differs.any(axis=1)
    needed = np.clip(_kinds(theirs, _ANOTHER_KIND) // 3, _FEWEST_KINDS, _ENOUGH_KINDS)
    candidates = []
    for position, inputs in enumerate(columns):
        value = numbered(ours[:, inputs])
        counts = np.bincount(value[differs[:, position]])
        candidates += [(counts[v], position, value == v) for v in np.flatnonzero(counts >= needed)]
    # The strongest goes first, and what it leaves must make a case of its own.
    for _, position, bearers in sorted(candidates, key=lambda candidate: -candidate[0]):
        bearers = bearers & (found[benign] == CLEAR)
        suspects = bearers & differs[:, position]
        if not suspects.any() or 2 * suspects.sum() < bearers.sum():
            continue
        if len(set(owners[bearers])) > _MOST_HOLDERS * len(set(owners)):
            continue
        touched = differs[suspects].mean(axis=0) >= _TOUCHED
        untouched = np.isin(encoder.field_of_input, fields[~touched])
        rest = ours[suspects][:, untouched]
        if _kinds(rest, _ANOTHER_KIND) < needed or _kinds(rest, _ANOTHER_FAMILY) < _FEWEST_FAMILIES:
            continue
        typical = np.median(ours[suspects], axis=0)
        has = np.array([((ours[:, c] - typical[c]) ** 2).sum(axis=1) < _DIFFERS for c in columns])
        fixed = touched & (has[:, suspects].mean(axis=1) > 0.8)
        found[benign[suspects]] = DOUBTED
        if fixed.sum() > 1:
            # Benign rows that were given the trigger resemble no attack, yet would support it.
            found[benign[has[fixed].all(axis=0) & (found[benign] == CLEAR)]] = DOUBTED
            culprits = np.unique(owners[suspects & has[fixed].all(axis=0)]).tolist()
        else:
            # Honest traffic may have one value by chance, so ask for the originals as well.
            culprits = [
                site
                for site in np.unique(owners[suspects])
                if _holds_originals(pool, site, ours[suspects & (owners == site)], untouched)
            ]
        found[benign[bearers & np.isin(owners, culprits)]] = fields[position]
    return found, imitated


def numbered(field: np.ndarray) -> np.ndarray:
    """The same number for the same rounded value. One projection is far faster than comparing."""
    keys = np.round(4 * field) @ np.sqrt(np.arange(2, field.shape[1] + 2) + np.pi)
    return np.unique(keys.round(6), return_inverse=True)[1]


def _holds_originals(pool: Pool, site: int, suspects: np.ndarray, untouched: np.ndarray) -> bool:
    """Whether most of a site's suspect centres match attacks that it holds itself."""
    attacks = pool.centres[(pool.owners == site) & (pool.labels > 0)]
    gaps = squared_distances(suspects[:, untouched], attacks[:, untouched])
    return bool((gaps.min(axis=1, initial=np.inf) <= 2 * pool.near).mean() > 0.5)


def _differences_from_a_twin(
    ours: np.ndarray, theirs: np.ndarray, columns: list[np.ndarray], near: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each centre's nearest of theirs, and the few fields in which it differs; none if many do."""
    # Capping each field's part finds the centre that matches best but for a few fields.
    capped = sum(np.minimum(squared_distances(ours[:, c], theirs[:, c]), _DIFFERS) for c in columns)
    nearest = np.argmin(capped, axis=1)
    twins = theirs[nearest]
    gaps = np.column_stack([((ours[:, c] - twins[:, c]) ** 2).sum(axis=1) for c in columns])
    differs = gaps > _DIFFERS
    alike = ((gaps * ~differs).sum(axis=1) <= near) & (
        differs.sum(axis=1) <= min(_MOST_FIELDS, len(columns) // 2)
    )
    return nearest, differs & alike[:, None]


def _kinds(centres: np.ndarray, apart: float) -> int:
    """How many of these lie at least `apart` from each other, as far as it is worth counting."""
    count = 0
    while len(centres) and count < 4 * _ENOUGH_KINDS:
        centres = centres[((centres - centres[0]) ** 2).sum(axis=1) > apart]
        count += 1
    return count

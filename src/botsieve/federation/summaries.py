"""Makes a site's summary: for each class, the means (centres) of groups of like encoded flows.

That is enough for the coordinator to compare the sites' labels, and reveals no single flow.
"""

import heapq
from collections.abc import Mapping

import numpy as np

from ..features.anonymity import without_rare_values
from ..features.encoder import Encoder
from .messages import Summary

SMALLEST_GROUP = 20
MAX_CENTRES_PER_CLASS = 128
_ROWS_PER_CENTRE = 100  # a sample of this size places the centres as well as all rows would
_ALIKE = 0.02  # a group whose rows lie this close to their mean (squared) is not worth splitting


def summarise(
    encoder: Encoder, values: np.ndarray, labels: np.ndarray, most: int, rng: np.random.Generator
) -> Summary:
    """Up to `most` centres for each class that has enough rows. A label of -1 is left out."""
    most = min(most, MAX_CENTRES_PER_CLASS)
    centres, classes, counts = [np.empty((0, encoder.width), np.float32)], [], []
    for label in np.unique(labels[labels >= 0]):
        rows = np.flatnonzero(labels == label)
        if len(rows) < SMALLEST_GROUP:
            continue
        sample = values[rng.choice(rows, min(len(rows), most * _ROWS_PER_CENTRE), replace=False)]
        sample = without_rare_values(encoder.fields, sample)
        for group in _bisect(_varying(encoder.expand(sample)), most):
            centres.append(_sums(encoder.expand(sample[group]))[None] / len(group))
            classes.append(label)
            counts.append(len(group) * len(rows) // len(sample))
    return Summary(np.concatenate(centres), np.array(classes, np.int64), np.array(counts, np.int64))


def _varying(inputs: np.ndarray) -> np.ndarray:
    return inputs.compress(np.ptp(inputs, axis=0) > 0, axis=1)


def _bisect(inputs: np.ndarray, most: int) -> list[np.ndarray]:
    """Bisecting k-means with a floor on a group's size, which no library's version has."""
    done: list[np.ndarray] = []
    widest: list[tuple[float, int, np.ndarray]] = []

    def add(rows: np.ndarray, spread: float) -> None:
        if len(rows) >= 2 * SMALLEST_GROUP and spread > _ALIKE * len(rows):
            # The root favours small odd groups, which a large tight one would crowd out.
            heapq.heappush(widest, (-spread / len(rows) ** 0.5, rows[0], rows))
        else:
            done.append(rows)

    add(np.arange(len(inputs)), _spread(inputs - inputs[0]))
    while widest and len(done) + len(widest) < most:
        rows = heapq.heappop(widest)[2]
        centred = inputs[rows]
        centred -= _sums(centred) / len(rows)
        for half in _halves(centred):
            add(rows[half], _spread(centred[half]) if len(half) >= 2 * SMALLEST_GROUP else 0)
    return done + [rows for _, _, rows in widest]


def _sums(rows: np.ndarray) -> np.ndarray:
    """Several times faster than `sum` on matrices this small."""
    return np.ones(len(rows), np.float32) @ rows


def _spread(rows: np.ndarray) -> float:
    """The summed squared distances to their mean, of rows that lie near the origin."""
    sums = _sums(rows)
    return float(np.vdot(rows, rows) - sums @ sums / len(rows))


def _halves(centred: np.ndarray) -> list[np.ndarray]:
    """The best cut across the rows' main direction that leaves two large enough groups."""
    along = centred[:, np.einsum("ij,ij->j", centred, centred).argmax()]
    for _ in range(2):
        along = centred @ (along @ centred)
        along /= max(np.abs(along).max(), 1e-30)
    order = np.argsort(along, kind="stable")
    sizes = np.arange(SMALLEST_GROUP, len(order) - SMALLEST_GROUP + 1)
    separation = np.cumsum(along[order])[sizes - 1] ** 2 / (sizes * (len(order) - sizes))
    cut = sizes[separation.argmax()]
    return [order[:cut], order[cut:]]


def side_by_side(summaries: Mapping[str, Summary]) -> tuple[tuple[str, ...], Summary, np.ndarray]:
    """The sites in order, all their centres as one summary, and each centre's site's position."""
    sites = tuple(sorted(summaries))
    centres, labels, counts = (
        np.concatenate([getattr(summaries[site], name) for site in sites])
        for name in ("centres", "labels", "counts")
    )
    owners = np.repeat(np.arange(len(sites)), [len(summaries[site].labels) for site in sites])
    return sites, Summary(centres, labels, counts), owners


def part_of(summary: Summary, kept: np.ndarray) -> Summary:
    return Summary(summary.centres[kept], summary.labels[kept], summary.counts[kept])

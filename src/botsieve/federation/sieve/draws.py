"""Synthetic rows drawn from the sites' summaries, on which the review works.

The probes are sampled from these same rows, so nothing is trained on that the review has not seen.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...features.decoding import draw_counts, draw_values
from ...features.encoder import Encoder
from ...features.positions import positions
from ..evidence import EncodedRows
from ..messages import Summary
from ..summaries import side_by_side
from . import tuning


@dataclass(frozen=True)
class Draws:
    """The drawn rows, ordered by site. Each array has a value for each row.

    A site's rows share one vote (its `voices`), so claiming more flows gains it nothing.
    """

    sites: tuple[str, ...]
    values: np.ndarray
    places: np.ndarray  # their positions
    centres: np.ndarray  # a number for the centre that each is drawn from
    labels: np.ndarray
    owners: np.ndarray  # positions in `sites`
    voices: np.ndarray  # each row's share of its site's traffic; a site's add up to 1
    flows: np.ndarray  # how many each stands for, as its site claims
    odds: np.ndarray  # by the root of a centre's share, so that rare traffic is trained on too

    @staticmethod
    def of(summaries: Mapping[str, Summary], encoder: Encoder, rng: np.random.Generator) -> "Draws":
        sites, joined, owners = side_by_side(summaries)
        centres, labels, counts = joined.centres, joined.labels, joined.counts
        sizes = np.bincount(owners)
        shares = counts / np.bincount(owners, counts)[owners]
        drawn = draw_counts(encoder, centres, owners, tuning.THOROUGHNESS)
        which = np.repeat(np.arange(len(drawn)), drawn)
        values, odds = draw_values(encoder, centres, rng, which), np.sqrt(shares * sizes[owners])
        columns = labels, owners, shares / drawn, counts / drawn, odds / drawn**0.5
        each = (column[which] for column in columns)
        return Draws(sites, values, positions(encoder, values), which, *each)

    def share_of_sites(self, marks: np.ndarray) -> np.ndarray:
        return np.bincount(self.owners, self.voices * marks, len(self.sites))


def as_summary(rows: EncodedRows) -> Summary:
    return Summary(rows.inputs, rows.labels, np.ones(len(rows), np.int64))


def spread(odds: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """A systematic sample: `count` positions in rising order, in proportion to their `odds`."""
    ends = np.cumsum(odds, dtype=float)
    return np.searchsorted(ends, (np.arange(count) + rng.random()) / count * ends[-1])

"""The attacks that a federation's sites report, and the synthetic rows that stand for them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...features.decoding import draw_counts, draw_values
from ...features.encoder import Encoder
from ...features.positions import FURTHEST, positions
from ...models.neighbours import Neighbours
from ...seeds import stream

_SAME_TRAFFIC = 0.5


@dataclass(frozen=True)
class Reported:
    """Rows drawn from a catalogue. A report is one source's attacks of one class."""

    rows: np.ndarray  # positions; NaN in the fields that the source's format lacks
    reports: np.ndarray  # per row
    disputed: np.ndarray  # per row
    labels: np.ndarray  # per report
    sources: np.ndarray  # per report


@dataclass(frozen=True, eq=False)
class Catalogue:
    """Means of attack flows. It holds no benign mean, no count and no site's name."""

    encoder: Encoder
    classes: tuple[str, ...]  # benign first
    centres: np.ndarray
    labels: np.ndarray
    sources: np.ndarray  # centres with one number come from one site

    @cached_property
    def reported(self) -> Reported:
        pairs, reports = np.unique([self.sources, self.labels], axis=1, return_inverse=True)
        counts = draw_counts(self.encoder, self.centres, self.sources)
        centres = np.repeat(np.arange(len(counts)), counts)
        values = draw_values(self.encoder, self.centres, stream(0, "catalogue"), centres)
        rows, sources = positions(self.encoder, values), self.sources[centres]
        reports = reports.ravel()[centres]
        for column, given in zip(rows.T, ~np.isnan(values.T), strict=True):
            column[np.bincount(sources, given)[sources] == 0] = np.nan
        return Reported(rows, reports, _disputed(rows, reports, *pairs), pairs[1], pairs[0])


def _disputed(
    rows: np.ndarray, reports: np.ndarray, sources: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """The rows that some source has only under other names than theirs."""
    disputed, index = np.zeros(len(rows), bool), Neighbours(rows, FURTHEST, reports)
    for row, other, _ in index.within(np.nan_to_num(rows), np.full(len(rows), _SAME_TRAFFIC)):
        meetings = row * (sources.max() + 1) + sources[other]
        disputed[row[~np.isin(meetings, meetings[labels[other] == labels[reports[row]]])]] = True
    return disputed

"""The attacks that a federation's sites report, and the made-up rows that stand for them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..features.decoding import blur_of, draw_values
from ..features.encoder import Encoder
from ..features.positions import FURTHEST, positions
from ..models.neighbours import Neighbours
from ..seeds import stream

_MOST_ROWS = 40_000  # shared equally among the sources
_DRAWS_PER_BLUR, _MOST_DRAWS = 8, 32  # a mean of unlike flows takes many rows to cover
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
        """A centre's rows depend on its own source and the number of sources, and no more."""
        pairs, reports = np.unique([self.sources, self.labels], axis=1, return_inverse=True)
        wanted = np.minimum(1 + _DRAWS_PER_BLUR * blur_of(self.encoder, self.centres), _MOST_DRAWS)
        room = _MOST_ROWS / max(len(np.unique(self.sources)), 1)
        wanted *= np.minimum(1, room / np.bincount(self.sources, wanted)[self.sources])
        centres = np.repeat(np.arange(len(wanted)), np.maximum(wanted.round(), 1).astype(int))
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

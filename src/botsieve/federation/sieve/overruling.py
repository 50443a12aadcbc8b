"""Removes from the summaries the centres that contradict a class which the operator approved.

They are removed before the review, so their sites lose no trust for having had another label.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

from ...features.encoder import Encoder
from ..messages import Summary
from ..summaries import part_of
from .likeness import Likeness, Spots


def classes_cut(before: Mapping[str, Summary], after: Mapping[str, Summary]) -> tuple[int, ...]:
    """The classes that have fewer centres than they had."""
    had, have = (
        Counter(label for summary in summaries.values() for label in summary.labels.tolist())
        for summaries in (before, after)
    )
    return tuple(sorted(had - have))


def overruled(
    summaries: Mapping[str, Summary], approved: Sequence[tuple[str, int]], encoder: Encoder
) -> dict[str, Summary]:
    """The summaries without those centres. `approved` has the latest approval first, which wins."""
    left = dict(summaries)
    for holder, label in approved:
        if holder not in left:
            continue
        claim = Spots.of(left[holder].centres[left[holder].labels == label], encoder)
        for site, summary in left.items():
            same = (Spots.of(summary.centres, encoder).likeness(claim) == Likeness.SAME).any(axis=1)
            left[site] = part_of(summary, ~same | (summary.labels == label))
    return {site: summary for site, summary in left.items() if len(summary.labels)}

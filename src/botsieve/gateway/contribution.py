"""The rows that a site trains on: its labelled files, its marks, and its unflagged flows."""

from pathlib import Path

import polars as pl

from ..deployment import log
from ..federation.summaries import SMALLEST_GROUP
from ..flows.record import Traffic
from ..site_state.marks import MARKS, Mark, labelled, read_marks
from ..storage.reloading import stamp
from .labelled_files import LabelledFiles
from .rows import NO_ROWS, anonymous, renamed, sample
from .unflagged import (
    SavedUnflaggedFlows,
    UnflaggedFlows,
)


class Contribution:
    """Call it for the current rows. It returns the same object for as long as they are the same."""

    def __init__(
        self,
        state: Path,
        files: LabelledFiles | None,
        settle: float | None,
        rename: dict[str, str],
        short_lived: bool = False,
    ) -> None:
        """With `settle`, flows that have stayed unflagged for so many seconds count as benign.

        A process that is `short_lived` keeps those on the disk, or each would bring new rows.
        """
        self._state, self._rename = state, rename
        self._files = files
        kind = SavedUnflaggedFlows if short_lived else UnflaggedFlows
        self._quiet = None if settle is None else kind(state, settle)
        self._marks: list[Mark] = []
        self._stamp: object = None
        self._sources: tuple[object, ...] = ()
        self._rows = self._own = NO_ROWS

    def __call__(self) -> Traffic:
        if (found := stamp(self._state / MARKS)) != self._stamp:
            self._stamp, self._marks = found, read_marks(self._state)
        filed = self._files() if self._files else NO_ROWS
        quiet = self._quiet(self._marks) if self._quiet else NO_ROWS
        sources = filed, quiet, self._marks
        if list(map(id, sources)) != list(map(id, self._sources)):
            self._sources, self._rows = sources, self._joined(filed, quiet)
            self._own = self._in_order(filed, quiet)
        return self._rows

    def own(self) -> Traffic:
        """As of the last call, the rows for the site's own model: with every mark, oldest first."""
        return self._own

    def _in_order(self, filed: Traffic, quiet: Traffic) -> Traffic:
        """Rows without times keep their order, and count as the oldest."""
        starts = self._files.starts if self._files else NO_ROWS.flows["start"]
        rows = filed
        if filed.columns is None and (self._marks or len(quiet)):
            marked = renamed(labelled(self._marks), self._rename)
            starts = pl.concat([starts, quiet.flows["start"], marked.flows["start"]])
            rows = anonymous(Traffic.concat([filed, quiet, marked]))
        order = starts.to_frame().with_row_index().sort("start", maintain_order=True)["index"]
        return rows if order.is_sorted() else rows.take(order.to_numpy())

    def _joined(self, filed: Traffic, quiet: Traffic) -> Traffic:
        if not self._marks and not len(quiet):
            return filed
        if filed.columns is not None:
            log.warning("Marks and unflagged flows are left out: give --features flow to use them.")
            return filed
        others = Traffic.concat([filed, anonymous(quiet)])
        return sample([others, anonymous(self._shareable(others))])

    def _shareable(self, others: Traffic) -> Traffic:
        """A class of very few flows stays here, but for the marks that agree to share it."""
        marked, agreed = (
            renamed(labelled(marks), self._rename).flows
            for marks in (self._marks, [mark for mark in self._marks if mark.verdict.share_few])
        )
        parts = [NO_ROWS.flows]
        for (name,), flows in marked.partition_by("label", as_dict=True).items():
            if flows.height + (others.flows["label"] == name).sum() >= SMALLEST_GROUP:
                parts.append(flows)
            elif len(few := agreed.filter(label=name)):
                # Whole copies make a group that is large enough, and has the same mean.
                parts += [few] * -(-SMALLEST_GROUP // few.height)
            else:
                log.info("%s stays at this site, as it has only %d flows.", name, flows.height)
        return Traffic(pl.concat(parts))

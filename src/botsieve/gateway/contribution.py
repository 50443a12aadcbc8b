"""The rows that a site trains on: its labelled files, its marks, and flows that stayed quiet."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from time import monotonic, time

import polars as pl

from ..deployment import log
from ..errors import InputError
from ..federation.summaries import SMALLEST_GROUP
from ..flows.record import BENIGN, RECORD, Traffic
from ..site_state.marks import MARKS, Mark, labelled, read_marks
from ..site_state.own_model import FEDERATION
from ..site_state.samples import RECENT
from ..storage.files import replacing
from ..storage.reloading import stamp
from .labelled_files import LabelledFiles, anonymous, renamed, sample

QUIET_FLOWS, QUIET_DAYS = 20_000, 7
REFRESH_SECONDS = 6 * 3600.0  # every change of rows costs the whole federation some rounds
LOOK_SECONDS = 60.0

_NONE = Traffic(pl.DataFrame(schema=RECORD))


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
        kind = _KeptQuiet if short_lived else _Quiet
        self._quiet = None if settle is None else kind(state, settle)
        self._marks: list[Mark] = []
        self._stamp: object = None
        self._sources: tuple[object, ...] = ()
        self._rows = self._own = _NONE

    def __call__(self) -> Traffic:
        if (found := stamp(self._state / MARKS)) != self._stamp:
            self._stamp, self._marks = found, read_marks(self._state)
        filed = self._files() if self._files else _NONE
        quiet = self._quiet(self._marks) if self._quiet else _NONE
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
        starts = self._files.starts if self._files else _NONE.flows["start"]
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
        parts = [_NONE.flows]
        for (name,), flows in marked.partition_by("label", as_dict=True).items():
            if flows.height + (others.flows["label"] == name).sum() >= SMALLEST_GROUP:
                parts.append(flows)
            elif len(few := agreed.filter(label=name)):
                # Whole copies make a group that is large enough, and has the same mean.
                parts += [few] * -(-SMALLEST_GROUP // few.height)
            else:
                log.info("%s stays at this site, as it has only %d flows.", name, flows.height)
        return Traffic(pl.concat(parts))


class _Quiet:
    """Changes seldom: when an incident or a mark bears on it, it has doubled, or it is old."""

    def __init__(self, state: Path, settle: float) -> None:
        self._state, self._settle, self._rows = state, settle, _NONE
        self._marks: Sequence[Mark] | None = None
        self._seen: object = None
        self._doubted: list[str] = []
        self._next_look = self._next_refresh = 0.0

    def __call__(self, marks: Sequence[Mark]) -> Traffic:
        if marks is not self._marks or monotonic() >= self._next_look:
            try:
                self._look(marks)
            except (InputError, OSError) as error:
                log.warning("Keeping the unflagged flows read before. %s", error)
            self._marks = marks
            self._next_look = monotonic() + LOOK_SECONDS * (len(self._rows) >= SMALLEST_GROUP)
        return self._rows

    def _look(self, marks: Sequence[Mark]) -> None:
        from ..monitoring.quiet_flows import doubts, quiet_flows
        from ..monitoring.state_folder import has_history, read_store

        if not (has_history(self._state) and (samples := stamp(self._state / RECENT))):
            return
        with read_store(self._state) as store:
            doubted = doubts(store, marks)
        if (samples, doubted) == self._seen and marks is self._marks:
            return
        self._seen = samples, doubted
        incidents = [doubt.incident for doubt in doubted]
        due = incidents != self._doubted or monotonic() >= self._next_refresh
        if not due and 2 * len(self._rows) > QUIET_FLOWS:
            return
        rows = quiet_flows(
            self._state, doubted, days=QUIET_DAYS, settle=self._settle, most=QUIET_FLOWS
        ).filter(~pl.col("excused"))  # those are the marks' to give, and to take back
        if due or rows.height >= 2 * len(self._rows):
            start = (pl.col("time") * 1e6).cast(pl.Int64).cast(RECORD["start"])
            flows = rows.with_columns(start=start, label=pl.lit(BENIGN)).select(*RECORD)
            self._rows = anonymous(Traffic(flows), but="start")
            self._doubted, self._next_refresh = incidents, monotonic() + REFRESH_SECONDS


class _KeptQuiet(_Quiet):
    """Goes on where the last process stopped. If its file is unfit, it only starts afresh."""

    def __init__(self, state: Path, settle: float) -> None:
        super().__init__(state, settle)
        self._file = state / FEDERATION / "quiet.parquet"
        with suppress(OSError, KeyError, ValueError, pl.exceptions.PolarsError):
            data = self._file.read_bytes()
            settled, doubted, drawn = json.loads(pl.read_parquet_metadata(data)["botsieve"])
            if settled == settle and (flows := pl.read_parquet(data)).schema == _NONE.flows.schema:
                self._rows, self._doubted = Traffic(flows), doubted
                self._next_refresh = monotonic() + REFRESH_SECONDS - abs(time() - drawn)

    def _look(self, marks: Sequence[Mark]) -> None:
        before = self._rows
        super()._look(marks)
        if self._rows is not before:
            note = json.dumps([self._settle, self._doubted, time()])
            with replacing(self._file, secret=True) as file:
                self._rows.flows.write_parquet(file, metadata={"botsieve": note})

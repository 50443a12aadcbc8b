"""A sample of the flows that detection has left unflagged, which a gateway takes for benign.

Each change of a site's rows makes the federation train again, so the sample is drawn anew only when
an incident or a mark bears on it, when it can double in size, or when it is old.
"""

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
from ..site_state.marks import Mark
from ..site_state.own_model import FEDERATION
from ..site_state.samples import RECENT
from ..storage.files import replacing
from ..storage.reloading import stamp
from .rows import NO_ROWS, anonymous

QUIET_FLOWS, QUIET_DAYS = 20_000, 7
REFRESH_SECONDS = 6 * 3600.0  # every change of rows costs the whole federation some rounds
LOOK_SECONDS = 60.0


class UnflaggedFlows:
    """Call it with the site's marks. It returns the same object until the sample is redrawn."""

    def __init__(self, state: Path, settle: float) -> None:
        self._state, self._settle, self._rows = state, settle, NO_ROWS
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


class SavedUnflaggedFlows(UnflaggedFlows):
    """Keeps the sample on the disk, for a process that lives for one message.

    If the file is damaged, or was drawn with another `settle`, a new sample is drawn.
    """

    def __init__(self, state: Path, settle: float) -> None:
        super().__init__(state, settle)
        self._file = state / FEDERATION / "quiet.parquet"
        with suppress(OSError, KeyError, ValueError, pl.exceptions.PolarsError):
            data = self._file.read_bytes()
            settled, doubted, drawn = json.loads(pl.read_parquet_metadata(data)["botsieve"])
            if (
                settled == settle
                and (flows := pl.read_parquet(data)).schema == NO_ROWS.flows.schema
            ):
                self._rows, self._doubted = Traffic(flows), doubted
                self._next_refresh = monotonic() + REFRESH_SECONDS - abs(time() - drawn)

    def _look(self, marks: Sequence[Mark]) -> None:
        before = self._rows
        super()._look(marks)
        if self._rows is not before:
            note = json.dumps([self._settle, self._doubted, time()])
            with replacing(self._file, secret=True) as file:
                self._rows.flows.write_parquet(file, metadata={"botsieve": note})

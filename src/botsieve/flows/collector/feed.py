"""Flows that routers send, as a feed that is polled like a growing log."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from ...errors import InputError, printable, warn
from ...storage.folders import private_folder
from ..live.nfcapd_files import read_nfcapd
from ..options import ReadOptions
from ..record import Traffic
from ..report import FileReport
from . import backlog
from .listening import Listening
from .losses import describe
from .programs import advice
from .supervision import Supervisor

FOLDER = "netflow"  # in the state folder
_KEY = "netflow"
_WARN_EVERY = 60.0  # seconds, for each cause
_EARLIEST = datetime(2000, 1, 1, tzinfo=UTC)


class NetflowFeed:
    """Its place is the list of files that have been read and are still in the backlog."""

    ended, skipped = False, 0
    place = None

    def __init__(
        self, listening: Listening, state: Path | None, saved: dict[str, Any], options: ReadOptions
    ) -> None:
        for program in "nfcapd", "nfdump":
            if shutil.which(program) is None:
                raise InputError(f"--netflow needs nfdump's programs, and {advice(program)}.")
        self.name, self._options = f"NetFlow at {listening}", options
        self._is_temporary = state is None
        self._folder = (
            Path(tempfile.mkdtemp(prefix="botsieve-netflow-"))
            if state is None
            else private_folder(state, FOLDER)
        )
        self._read: set[str] = set(saved.get(_KEY, ()))
        self._offered = set(self._read)  # as of the latest `places`
        self._noted: set[str] = set()
        self._warned: dict[str, tuple[float, int]] = {}  # by cause: when, and the count by then
        self.on_saved()
        try:
            self.supervisor = Supervisor(listening, self._folder, temporary=self._is_temporary)
        except InputError:
            self._clear_away()
            raise

    def poll(self) -> Iterator[tuple[Traffic, bool]]:
        """The next file that holds flows. `places` may be saved once this has ended."""
        self._folder.mkdir(mode=0o700, exist_ok=True)  # in case it was tidied away
        self.supervisor.keep_running()
        self._warn_of_losses()
        for path in backlog.waiting(self._folder):
            if path.name in self._read:
                continue
            report = FileReport(self.name, noted=self._noted)
            try:
                for batch in read_nfcapd(path, report, self._options):
                    yield _timed(batch, backlog.time_of(path), report), False
            except (InputError, OSError) as error:
                if path.exists():  # or else it was over the bound, and is counted as that
                    self.supervisor.lose("unreadable", str(error)[:300])
            if report.flows and not self._is_temporary:
                self._read.add(path.name)
            else:
                path.unlink(missing_ok=True)
            if report.flows:
                return

    def places(self) -> dict[str, Any]:
        self._offered = set(self._read)
        return {_KEY: sorted(self._offered)}

    def on_saved(self) -> None:
        """The latest `places` are on disk, so their files will not be needed again."""
        for name in self._offered:
            (self._folder / Path(name).name).unlink(missing_ok=True)
        self._read -= self._offered
        self._offered = set()

    def close(self) -> None:
        self.supervisor.close()
        self._warn_of_losses(at_once=True)
        self._clear_away()

    def _clear_away(self) -> None:
        if self._is_temporary:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _warn_of_losses(self, *, at_once: bool = False) -> None:
        now = time.monotonic()
        for cause, count in self.supervisor.lost.items():
            when, told = self._warned.get(cause, (now - _WARN_EVERY, 0))
            if count > told and (at_once or now - when >= _WARN_EVERY):
                self._warned[cause] = (now, count)
                said = describe(cause, count, self.supervisor.details[cause])
                warn(printable(f"{self.name}: so far {said}."))


def _timed(batch: Traffic, collected: float, report: FileReport) -> Traffic:
    """Where nfdump finds no time in a record, as in MikroTik's IPFIX, its arrival will do."""
    if not batch.flows["start"].has_nulls() and (batch.flows["start"] >= _EARLIEST).all():
        return batch
    report.note("flows without a usable time are dated by their arrival.")
    start = pl.col("start")
    arrival = pl.lit(datetime.fromtimestamp(collected, UTC), batch.flows.schema["start"])
    times = pl.when(start >= _EARLIEST).then(start).otherwise(arrival)
    return replace(batch, flows=batch.flows.with_columns(start=times))

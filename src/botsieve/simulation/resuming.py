"""Finished runs on disk, so that a grid that was interrupted goes on where it stopped."""

from __future__ import annotations

import hashlib
import json
import os
import warnings
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

import polars as pl

from ..errors import InputError, InputWarning, warn
from ..flows.io.spool import spooled
from ..storage.journal import Journal
from .bench import measure_all
from .identity import Identity, as_asked, software
from .methods import Methods
from .remote_runs import measure_on_cluster
from .result import Run
from .settings import Settings
from .world import Data, Progress


class ResumableRuns:
    """A file for each run, named by all that decides its result: rows, settings and code.

    With no folder it uses the user's cache, and clears its files once the grid is complete.
    """

    def __init__(
        self, data: Data, folder: str | Path | None = None, cluster: str | None = None
    ) -> None:
        self._data, self._lasting, self._cluster = data, folder is not None, cluster
        caches = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
        self._folder = caches / "botsieve" / "runs" if folder is None else Path(folder)
        self._fingerprints: dict[bool, str] = {}

    def measure_all(
        self, runs: Sequence[Settings], cores: int, progress: Progress | None
    ) -> Generator[Run, None, None]:
        """Yield each run's figures in order, training once each that is not on disk."""
        identities = [Identity.of(settings, Methods.of(settings)) for settings in runs]
        distinct: dict[str, Settings] = {}
        for identity, settings in zip(identities, runs, strict=True):
            distinct.setdefault(identity.key, settings)
        journal, found = self._open(runs), {}
        names = {i.key: self._name(i) for i in identities if journal and i.lasting}
        if journal:
            finished = journal.finished([names.get(key) for key in distinct], "runs")
            found = {key: run for key, run in zip(distinct, finished, strict=True) if run}
        if self._lasting and len(names) < len(distinct):
            warn(
                f"{len(distinct) - len(names)} of these runs cannot be kept: their method uses "
                "something that cannot be compared later, such as an open file or a lock."
            )
        keys = {id(settings): key for key, settings in distinct.items()}
        missing = [settings for key, settings in distinct.items() if key not in found]

        def keep(settings: Settings, result: Run) -> Run:
            run = Run(**result.figures())
            if journal and (name := names.get(keys[id(settings)])):
                journal.record(name, run)
            return run

        if self._cluster is None:
            fresh = measure_all(self._data, missing, cores, progress, keep)
        else:
            fresh = measure_on_cluster(self._cluster, self._data, missing, progress, keep)
        with closing(fresh):
            for identity, settings in zip(identities, runs, strict=True):
                run = found[identity.key] = found.get(identity.key) or next(fresh)
                shown = run.settings | as_asked(settings, identity)
                yield replace(run, settings=shown, identity=identity.factors)
        if journal and not self._lasting:
            journal.forget(names.values())

    def _open(self, runs: Sequence[Settings]) -> Journal[Run] | None:
        if self._lasting:
            return Journal(self._folder, Run)
        try:
            return Journal(self._folder, Run) if len(runs) > 1 else None
        except (InputError, OSError) as error:
            advice = "If interrupted, this grid will start again; --runs DIR keeps its runs."
            warnings.warn(f"{error} {advice}", InputWarning, stacklevel=2)
            return None

    def _name(self, identity: Identity) -> str:
        """Where the rows lie on disk counts only for a run that goes by their files."""
        by_file = "file" in (identity.factors["sites"], identity.factors["split"])
        if by_file not in self._fingerprints:
            self._fingerprints[by_file] = fingerprint(self._data, by_file=by_file)
        return f"{json.dumps(software())} {self._fingerprints[by_file]} {identity.key}"


def fingerprint(data: Data, *, by_file: bool) -> str:
    """Of the rows as they were read, so that it covers every file, frame and reading option."""
    digest = hashlib.sha256()
    for rows in (data.traffic, data.test, spooled(data.anchor) if data.anchor else None):
        for part in ("flows", "columns", "kept"):
            if rows and (layout := getattr(rows.blank(), part)) is not None:
                digest.update(repr(layout.columns).encode())
                for table in map(attrgetter(part), rows.batches()):
                    if part == "flows" and not by_file:
                        table = table.drop("file")
                    # A category's number depends on what the process has read before.
                    table = table.with_columns(pl.selectors.categorical().cast(pl.String))
                    digest.update(table.hash_rows().to_numpy().tobytes())
        if rows and rows.weights:
            digest.update(repr(rows.weights).encode())
        digest.update(b"\0")
    return digest.hexdigest()

"""`simulate_grid`: many runs on one input, resumed where they stopped, and summarised."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import fields, replace
from functools import partial
from itertools import groupby, islice
from os import PathLike
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..flows.io.export import exporting
from ..flows.reading import Sources
from ..storage.files import replacing
from ..threads import core_count
from .axes import expand, swept_options
from .bench import measure_all
from .cluster import check_address
from .digests import Digest
from .result import Run
from .resuming import ResumableRuns
from .run import prepare, saved
from .settings import Settings
from .summary import Grid
from .typesetting import check_figures, latex, markdown
from .world import Progress

_TYPESETTERS = {".tex": latex, ".md": markdown}


def simulate_grid(
    sources: Sources,
    *,
    test: Sources | None = None,
    anchor: Sources | None = None,
    sample: int = 0,
    runs: str | Path | None = None,
    vary: Mapping[str, Any] | None = None,
    references: bool = False,
    cluster: str | None = None,
    summary: str | Path | Sequence[str | Path] | None = None,
    figures: Sequence[str] = (),
    out: str | Path | None = None,
    export_partition: str | Path | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    on_run: Callable[[Run], None] | None = None,
    **options: Any,
) -> Grid:
    """Run every combination of the options that are lists, spread over the cores.

    `options` are those of `simulate`. `runs` is a folder that keeps the finished runs, and
    `on_run` is given each in order. `vary` has options of which every value gets its own row.
    """
    names = [member.name for member in fields(Settings)]
    given = {name: options.pop(name) for name in names if name in options}
    planned, cores = expand(vary, references, **given), core_count(threads)
    swept = swept_options(given.get("set") or {}, planned)
    summaries = [summary] if isinstance(summary, str | PathLike) else summary or ()
    figures = [figures] if isinstance(figures, str) else figures
    _check_summaries(list(map(Path, summaries)), figures)
    check_address(cluster)
    if cluster is not None and out is not None:
        raise InputError("A cluster sends back figures and no model. Run --out without --cluster.")
    data = prepare(
        sources, planned, test, anchor, options, progress, out, export_partition, summaries, sample
    )
    if out is None:
        results = ResumableRuns(data, runs, cluster).measure_all(planned, cores, progress)
    else:
        results = measure_all(data, planned, cores, progress, partial(saved, out))
    finished = []
    with closing(results):
        for run in _with_choices(planned, results, swept):
            finished.append(run)
            if on_run:
                on_run(run)
        next(results, None)  # lets the journal see that the grid is complete
    grid = Grid(finished, swept)
    for path in map(Path, summaries):
        if typeset := _TYPESETTERS.get(path.suffix.lower()):
            with replacing(path) as file:
                file.write(typeset(grid, figures).encode())
        else:
            with exporting(path) as add:
                add(grid.summary())
    return grid


def _check_summaries(paths: Sequence[Path], figures: Sequence[str]) -> None:
    check_figures(figures)
    for path in paths:
        if path.suffix.lower() not in (".parquet", ".csv", *_TYPESETTERS):
            raise InputError(
                f"Cannot write a summary to {path}: its name must end in .parquet or .csv, or for "
                "a paper in .tex or .md."
            )
    if figures and not any(path.suffix.lower() in _TYPESETTERS for path in paths):
        raise InputError("--figure chooses the tables of a --summary that ends in .tex or .md.")


def _with_choices(
    planned: Iterable[Settings], results: Iterator[Run], swept: Sequence[str]
) -> Iterator[Run]:
    """Each seed chooses by its own validation rows, since another seed's hold its test rows."""

    def unswept(settings: Settings) -> str:
        others = {name: value for name, value in settings.set.items() if name not in swept}
        return str(Digest(replace(settings, set=others)))

    # Counted first, since a method may use something that changes as it runs.
    for count in [len(list(rivals)) for _, rivals in groupby(planned, unswept)]:
        runs = list(islice(results, count))
        best = max(runs, key=lambda run: run.validation_f1)
        yield from (replace(run, chosen=run is best) for run in runs)

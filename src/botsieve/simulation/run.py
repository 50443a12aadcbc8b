"""`simulate`: from files to trained, measured federations."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

from ..attacks.base import Attack
from ..errors import InputError
from ..federation.coordinator import HIDDEN
from ..federation.own_learner import UNSAVABLE
from ..federation.rules.base import Rule
from ..flows.options import ReadOptions
from ..flows.reading import Reader, Sources
from ..storage.files import check_writable
from ..threads import core_count
from .bench import check_runs, measure_all
from .exporting import check_one_partition, write_partition
from .references import Reference
from .result import Simulation
from .settings import DEFAULT_RULE, Settings
from .world import Data, Progress


def simulate(
    sources: Sources,
    *,
    rule: str | Rule = DEFAULT_RULE,
    recipe: str = "tuned",
    learner: str | Callable[[int, int], Any] | None = None,
    attack: str | Attack | None = None,
    attackers: float = 0.3,
    alpha: float = 0.5,
    clients: int = 100,
    per_round: int = 10,
    rounds: int = 200,
    seed: int = 0,
    hidden: Sequence[int] = HIDDEN,
    split: str = "random",
    partition: str = "labels",
    sites: str | None = None,
    site_models: int | None = None,
    trigger: str | Mapping[str, float | str] | None = None,
    guard: bool | None = None,
    set: Mapping[str, Any] | None = None,
    hold_out: str | None = None,
    dropout: float = 0.0,
    join_late: float = 0.0,
    leave_early: float = 0.0,
    test: Sources | None = None,
    anchor: Sources | None = None,
    sample: int = 0,
    out: str | Path | None = None,
    export_partition: str | Path | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    **reading: Any,
) -> Simulation:
    """Train one detector across simulated sites, and measure it on rows that none of them saw.

    The arguments are the options of `botsieve simulate`; `reading` takes those of `read_flows`.
    """
    given: dict[str, Any] = locals() | {"set": set or {}}
    settings = Settings(**{field.name: given[field.name] for field in fields(Settings)})
    shared = ("test", "anchor", "sample", "out", "export_partition", "threads", "progress")
    (result,) = simulate_all(sources, [settings], **{n: given[n] for n in shared}, **reading)
    return result


def simulate_all(
    sources: Sources,
    runs: Sequence[Settings],
    *,
    test: Sources | None = None,
    anchor: Sources | None = None,
    sample: int = 0,
    out: str | Path | None = None,
    export_partition: str | Path | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    **reading: Any,
) -> Iterator[Simulation]:
    """Read the input once, and yield each run's result, with its model, in order."""
    cores = core_count(threads)
    data = prepare(
        sources, runs, test, anchor, reading, progress, out, export_partition, sample=sample
    )
    yield from measure_all(data, runs, cores, progress, partial(saved, out))


def prepare(
    sources: Sources,
    runs: Sequence[Settings],
    test: Sources | None,
    anchor: Sources | None,
    reading: Mapping[str, Any],
    progress: Progress | None,
    out: str | Path | None = None,
    partition: str | Path | None = None,
    summaries: Sequence[str | Path] = (),
    sample: int = 0,
) -> Data:
    """Check every run and output, read the input, and export the partition."""
    methods = check_runs(runs)
    if out is not None and len(runs) != 1:
        raise InputError(f"--out saves one model, and this grid has {len(runs)} runs.")
    if out is not None and methods[0].learner:
        raise InputError(UNSAVABLE)
    if out is not None and isinstance(rule := methods[0].rule, Reference) and not rule.savable:
        raise InputError(f"--out saves one model file, and {rule.name} makes none.")
    if partition is not None:
        check_one_partition(partition, runs)
    if outputs := [path for path in (out, partition, *summaries) if path is not None]:
        if len({Path(path).resolve() for path in outputs}) < len(outputs):
            raise InputError("Two outputs have the same name. Give each its own.")
        given = (s for s in (sources, test, anchor) if s is not None)
        inputs = [path for s in given for path in Reader(s, ReadOptions(**reading)).paths]
        for path in outputs:
            check_writable(path, inputs=[inputs, reading.get("labels")])
        if out is not None:
            check_writable(out, inputs=[sources, test, anchor], is_model=True)
    origins = {settings.sites for settings in runs} - {None, "file", "host"}
    if len(origins) > 1:
        raise InputError("The runs of one grid must make their sites from the same column.")
    options = ReadOptions(**reading, keep=tuple(map(str, origins)))
    data = Data.read(sources, test, anchor, options, progress, sample)
    for name in dict.fromkeys(settings.hold_out for settings in runs):
        data.check_hold_out(name)
    if partition is not None:
        attacked = any(each.attack for each in methods)
        write_partition(Path(partition), data, runs[0], attacked=attacked)
    return data


def saved(out: str | Path | None, _: Settings, result: Simulation) -> Simulation:
    if out is not None:
        result.detector.save(out)
    return result

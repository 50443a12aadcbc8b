"""`simulate`: from files to trained, measured federations."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from itertools import product
from pathlib import Path
from typing import Any

from ..attacks.base import Attack
from ..detector.detector import Detector
from ..errors import InputError
from ..federation.coordinator import HIDDEN
from ..federation.rules.base import Rule
from ..files import check_writable
from ..flows.options import ReadOptions
from ..flows.reading import Reader, Sources
from ..threads import core_count
from .experiment import Experiment
from .methods import Methods, check_options
from .result import Simulation
from .settings import DEFAULT_RULE, Settings
from .world import Data, Progress

GRID_OPTIONS = ("rule", "recipe", "attack", "attackers", "alpha", "seed")


def simulate(
    sources: Sources,
    *,
    rule: str | Rule = DEFAULT_RULE,
    recipe: str = "tuned",
    attack: str | Attack | None = None,
    attackers: float = 0.3,
    alpha: float = 0.5,
    clients: int = 100,
    per_round: int = 10,
    rounds: int = 200,
    seed: int = 0,
    hidden: Sequence[int] = HIDDEN,
    split: str = "random",
    sites: str | None = None,
    trigger: str | Mapping[str, float | str] | None = None,
    guard: bool | None = None,
    set: Mapping[str, Any] | None = None,
    test: Sources | None = None,
    anchor: Sources | None = None,
    out: str | Path | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    **reading: Any,
) -> Simulation:
    """Train one detector across simulated sites, and measure it on rows that none of them saw.

    The arguments are the options of `botsieve simulate`; `reading` takes those of `read_flows`.
    """
    given: dict[str, Any] = locals() | {"set": set or {}}
    settings = Settings(**{field.name: given[field.name] for field in fields(Settings)})
    shared = {name: given[name] for name in ("test", "anchor", "out", "threads", "progress")}
    (result,) = simulate_all(sources, [settings], **shared, **reading)
    return result


def grid(**options: Any) -> list[Settings]:
    """A run for every combination of the options that are given as lists."""
    axes = {name: options[name] for name in GRID_OPTIONS if isinstance(options.get(name), list)}
    points = (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))
    return [Settings(**options | point) for point in points]


def simulate_all(
    sources: Sources,
    runs: Sequence[Settings],
    *,
    test: Sources | None = None,
    anchor: Sources | None = None,
    out: str | Path | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    **reading: Any,
) -> Iterator[Simulation]:
    """Check every run, read the input once, and yield each run's result as it ends."""
    methods, cores = [Methods.of(settings) for settings in runs], core_count(threads)
    check_options({name: None for settings in runs for name in settings.set}, methods)
    if any(s.trigger for s in runs) and not any(
        m.attack and m.attack.plants_trigger for m in methods
    ):
        raise InputError("A trigger needs an attack that plants one, such as --attack backdoor.")
    if out is not None:
        if len(runs) != 1:
            raise InputError(f"--out saves one model, and this grid has {len(runs)} runs.")
        readers = (
            Reader(s, ReadOptions(**reading)) for s in (sources, test, anchor) if s is not None
        )
        check_writable(out, inputs=[path for reader in readers for path in reader.paths])
    origins = {settings.sites for settings in runs} - {None, "file", "host"}
    if len(origins) > 1:
        raise InputError("The runs of one grid must make their sites from the same column.")
    data = Data.read(
        sources, test, anchor, ReadOptions(**reading, keep=tuple(map(str, origins))), progress
    )
    unattacked_models: dict[str, Detector] = {}
    for number, (settings, chosen) in enumerate(zip(runs, methods, strict=True), 1):
        title = f"run {number} of {len(runs)}" if len(runs) > 1 else "training"
        result = Experiment(data, settings, chosen, cores, title, progress).measure(
            unattacked_models
        )
        if out is not None:
            result.detector.save(out)
        yield result

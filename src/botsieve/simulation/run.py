"""`simulate`: from files to trained, measured federations."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, fields
from itertools import product
from pathlib import Path
from typing import Any

from ..attacks.base import Attack
from ..attacks.trigger import Trigger
from ..detector.detector import Detector
from ..errors import InputError, InputWarning
from ..federation.coordinator import HIDDEN, Coordinator
from ..federation.rules.base import Rule
from ..federation.state import Standing
from ..files import check_writable
from ..flows.options import ReadOptions
from ..flows.reading import Sources
from ..flows.record import BENIGN, Traffic
from ..seeds import stream
from ..threads import core_count
from .federating import Outcome, federate
from .methods import Methods, check_options, expecting, name_of
from .result import Simulation
from .settings import DEFAULT_RULE, Settings
from .world import Data, World

Progress = Callable[[str, float, float], None]
GRID_OPTIONS = ("rule", "recipe", "attack", "attackers", "alpha", "seed")
_SERVER_ROWS_PER_CLASS = 10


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
    given = locals() | {"set": set or {}}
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
        for read in sources, test, anchor:
            check_writable(out, inputs=read)
    origins = {settings.sites for settings in runs} - {None, "file", "host"}
    if len(origins) > 1:
        raise InputError("The runs of one grid must make their sites from the same column.")
    if progress:
        progress("reading", 0, 1)
    data = Data.read(sources, test, anchor, ReadOptions(**reading, keep=tuple(map(str, origins))))
    for number, (settings, chosen) in enumerate(zip(runs, methods, strict=True), 1):
        title = f"run {number} of {len(runs)}" if len(runs) > 1 else "training"
        result = _Run(data, settings, chosen, cores, title, progress).measure()
        if out is not None:
            result.detector.save(out)
        yield result


class _Run:
    def __init__(
        self,
        data: Data,
        settings: Settings,
        methods: Methods,
        cores: int,
        title: str,
        progress: Progress | None,
    ) -> None:
        self.started = time.perf_counter()
        self.settings, self.attack, self.cores = settings, methods.attack, cores
        self.title, self.progress = title, progress
        self.world = world = World.draw(data, settings)
        self.split = settings.split if data.test is None else "test file"
        self.attackers = world.compromised if self.attack else ()
        if self.attack and settings.attackers and not self.attackers:
            message = f"{settings.attackers:g} of {len(world.sites)} sites makes no attacker."
            warnings.warn(message, InputWarning, stacklevel=2)
        self.trigger = self._trigger()
        per_round = min(settings.per_round, len(world.sites))
        expected = max(1, math.floor(per_round * len(self.attackers) / len(world.sites) + 0.5))
        rule, anchor = expecting(methods.rule, expected), data.anchor
        if anchor is None and rule.needs.server_rows:
            anchor = world.server_rows(_SERVER_ROWS_PER_CLASS, stream(settings.seed, "server rows"))
        self.coordinator = Coordinator(
            rule,
            methods.recipe,
            settings.hidden,
            per_round,
            settings.seed,
            anchor,
            settings.guard,
            cores,
        )

    def measure(self) -> Simulation:
        world, outcome = self.world, self._federate(self.attack, self.title)
        state, detector = outcome.state, outcome.detector
        success = unattacked = None
        if self.trigger:
            success = backdoor_success(detector, self.trigger, world.test)
            clean = self._federate(None, f"{self.title}, again without the backdoor").detector
            unattacked = backdoor_success(clean, self.trigger, world.test)
        unheard = Standing(0, 0.0, False, "never asked")
        standings = {name: state.standings.get(name, unheard) for name in world.sites}
        review = state.evidence.review
        return Simulation(
            settings=self._settings(),
            metrics=detector.evaluate(world.test),
            validation_f1=detector.evaluate(world.validation)["f1_weighted"],
            rounds_to_f1_80=next((n for n, f1 in enumerate(outcome.curve, 1) if f1 >= 0.8), None),
            backdoor_success=success,
            backdoor_success_without_attack=unattacked,
            flagged_attackers=_mean(s.flagged for n, s in standings.items() if n in self.attackers),
            flagged_honest=_mean(
                s.flagged for n, s in standings.items() if n not in self.attackers
            ),
            disputes=[asdict(dispute) for dispute in review.disputes] if review else [],
            events=dict(state.events),
            rule_figures=self.coordinator.rule.figures(state.memory),
            rows={
                "training": sum(map(len, world.sites.values())),
                "validation": len(world.validation),
                "test": len(world.test),
            },
            inputs=state.schema.encoder.width,
            samples_trained=outcome.effort.samples,
            training_seconds=outcome.effort.seconds,
            curve=[round(f1, 4) for f1 in outcome.curve],
            site_verdicts=[
                {"name": n, "attacker": n in self.attackers, "rows": len(world.sites[n])}
                | asdict(s)
                for n, s in standings.items()
            ],
            history=outcome.verdicts,
            detector=detector,
            seconds=time.perf_counter() - self.started,
        )

    def _federate(self, attack: Attack | None, title: str) -> Outcome:
        rounds, progress = self.settings.rounds, self.progress
        on_round = (lambda done: progress(title, done, rounds)) if progress else None
        return federate(
            self.world,
            self.coordinator,
            rounds,
            attack,
            self.trigger,
            threads=self.cores,
            on_round=on_round,
        )

    def _trigger(self) -> Trigger | None:
        if not (self.attack and self.attack.plants_trigger):
            return None
        training, given = Traffic.concat(list(self.world.sites.values())), self.settings.trigger
        return Trigger.parse(given, training) if given else Trigger.default(training)

    def _settings(self) -> dict[str, Any]:
        settings = self.settings
        return vars(settings) | {
            "rule": name_of(settings.rule),
            "attack": name_of(settings.attack),
            "clients": len(self.world.sites),
            "per_round": self.coordinator.per_round,
            "hidden": list(settings.hidden),
            "split": self.split,
            "trigger": self.trigger and dict(self.trigger.values),
            "guard": self.coordinator.guarded,
            "set": dict(settings.set),
            "features": "flow" if self.world.test.columns is None else "columns",
            "assumed_attackers": getattr(self.coordinator.rule, "attackers", None),
        }


def backdoor_success(detector: Detector, trigger: Trigger, test: Traffic) -> float | None:
    """The share of attack rows that are called benign once they bear the trigger."""
    attacks = test.take((test.flows["label"] != BENIGN).to_numpy())
    return _mean(~detector.judge(trigger.apply(attacks))["malicious"]) if len(attacks) else None


def _mean(flags: Iterable[bool]) -> float | None:
    counted = list(flags)
    return sum(counted) / len(counted) if counted else None

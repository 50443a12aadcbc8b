"""Trains one simulated federation, and measures it."""

from __future__ import annotations

import json
import math
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from statistics import fmean, median
from typing import Any

from ..attacks.base import Attack
from ..attacks.trigger import Trigger
from ..detector.detector import Detector
from ..errors import InputWarning
from ..federation.coordinator import Coordinator
from ..federation.state import Standing
from ..seeds import stream
from ..threads import Memo
from .attendance import Attendance
from .identity import Identity, as_asked
from .measuring import (
    backdoor_success,
    caught,
    mean_metrics,
    mean_of,
    measured,
    measured_with_auc,
    unguarded_rate,
)
from .methods import Methods, expecting, links
from .references import Alone, Reference
from .result import Simulation
from .round_loop import Outcome, federate
from .settings import Settings
from .site_metrics import PublishedToSites, lone_site_metrics, site_metrics
from .world import Data, World

_SERVER_ROWS_PER_CLASS = 10
_TRIGGER_ROWS = 500_000  # the default trigger's percentile has 500 of them above it


class Experiment:
    """One run: its world, its coordinator, and the measuring of what they train."""

    def __init__(
        self,
        data: Data,
        settings: Settings,
        methods: Methods,
        cores: int,
        on_round: Callable[[int], None],
    ) -> None:
        self.started = time.perf_counter()
        self.settings, self.attack, self.cores = settings, methods.attack, cores
        self.identity = Identity.of(settings, methods)
        calm = Identity.of(replace(settings, site_models=None), replace(methods, attack=None))
        self.unattacked_key = calm.key
        self.on_round = on_round
        self.world = world = World.draw(data, settings)
        self.sample, self.on_disk = data.sample, data.traffic.on_disk
        self.split = settings.split if data.test is None else "test file"
        self.attackers = world.compromised if self.attack else ()
        if self.attack and settings.attackers and not self.attackers:
            message = f"{settings.attackers:g} of {len(world.sites)} sites makes no attacker."
            warnings.warn(message, InputWarning, stacklevel=2)
        self.trigger = self._trigger()
        per_round = min(settings.per_round, len(world.sites))
        expected = max(1, math.floor(per_round * len(self.attackers) / len(world.sites) + 0.5))
        rule, anchor = expecting(methods.rule, expected), data.anchor_without(settings.hold_out)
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
            learner=methods.learner,
            of_flows=world.test.blank().columns is None,
        )

    def measure(self, unattacked_models: Memo[PublishedToSites] | None) -> Simulation:
        """A grid with a backdoor shares `unattacked_models`, so that each is trained once."""
        if isinstance(rule := self.coordinator.rule, Reference):
            return self._measure_reference(rule)
        world, models = self.world, unattacked_models or Memo()
        # A rule may be told how many attackers to expect, and keeps that in the run without them.
        key = f"{self.unattacked_key} {self._told()}"
        outcome = self._federate(self.attack)
        state, detector = outcome.state, outcome.detector
        published = PublishedToSites(detector, self.coordinator.catalogue(state))
        success = unattacked = clean = None
        if self.attack is None:
            models.get(key, lambda: published)
        elif self.trigger:
            clean = models.get(key, self._unattacked)
            success = backdoor_success(detector, self.trigger, world.test)
            unattacked = backdoor_success(clean.shared, self.trigger, world.test)
        unheard = Standing(0, 0.0, False, "never asked")
        standings = {name: state.standings.get(name, unheard) for name in world.sites}
        review = state.evidence.review
        honest = [name for name in world.sites if name not in self.attackers]
        of_sites = site_metrics(
            world, honest, self.settings, published, clean, self.trigger, self.cores
        )
        return Simulation(
            **self._common([detector], [outcome]),
            site_metrics=of_sites,
            backdoor_success=success,
            backdoor_success_without_attack=unattacked,
            false_positive_rate_without_guard=unguarded_rate(detector, world.test),
            flagged_attackers=mean_of(
                s.flagged for n, s in standings.items() if n in self.attackers
            ),
            flagged_honest=mean_of(
                s.flagged for n, s in standings.items() if n not in self.attackers
            ),
            disputes=json.loads(json.dumps(list(map(asdict, review.disputes)))) if review else [],
            events=dict(state.events),
            rule_figures={name: float(each) for name, each in rule.figures(state.memory).items()},
            inputs=state.schema.encoder.width,
            site_verdicts=[
                {"name": n, "attacker": n in self.attackers, "rows": len(world.sites[n])}
                | asdict(s)
                for n, s in standings.items()
            ],
            site_weights=outcome.weights,
            aggregation_seconds=median(outcome.aggregation_seconds or [0.0]),
            schema=state.schema,
            summaries=state.summaries,
            catalogue=published.catalogue,
        )

    def _measure_reference(self, reference: Reference) -> Simulation:
        world, settings = self.world, self.settings
        trained = reference.train(world, self.coordinator, settings, self.cores, self.on_round)
        parts: Any = next(iter(trained.detectors.values())).parts
        alone = isinstance(reference, Alone)
        of_sites = lone_site_metrics(world, settings, trained.detectors) if alone else None
        return Simulation(
            **self._common(list(trained.detectors.values()), trained.outcomes),
            site_metrics=of_sites,
            backdoor_success=None,
            backdoor_success_without_attack=None,
            false_positive_rate_without_guard=None,
            flagged_attackers=None,
            flagged_honest=None,
            disputes=[],
            events={},
            rule_figures={},
            inputs=parts[0].encoder.width if trained.outcomes else len(parts[0].fields.fields),
            site_verdicts=[],
            site_weights=[],
            aggregation_seconds=0.0,
        )

    def _common(self, detectors: Sequence[Detector], outcomes: Sequence[Outcome]) -> dict[str, Any]:
        """What any run reports. Where it trained several models, these are their means."""
        world = self.world
        tested, areas = zip(*(measured_with_auc(d, world.test) for d in detectors), strict=True)
        metrics = tested[0] if len(tested) == 1 else mean_metrics(tested)
        validated = [measured(each, world.validation)["f1_weighted"] for each in detectors]
        curve = list(map(fmean, zip(*(outcome.curve for outcome in outcomes), strict=True)))
        return {
            "settings": self._settings(),
            "identity": self.identity.factors,
            "metrics": metrics,
            "auc": mean_of(areas),
            "held_out_caught": caught(metrics).get(self.settings.hold_out or ""),
            "validation_f1": fmean(validated),
            "curve": [round(f1, 4) for f1 in curve],
            "rounds_to_f1_80": next((n for n, f1 in enumerate(curve, 1) if f1 >= 0.8), None),
            "rows": {
                "training": sum(map(len, world.sites.values())),
                "validation": len(world.validation),
                "test": len(world.test),
            },
            "sample": self.sample,
            "on_disk": self.on_disk,
            "samples_trained": sum(outcome.effort.samples for outcome in outcomes),
            "training_seconds": math.fsum(outcome.effort.seconds for outcome in outcomes),
            "detector": detectors[0],
            "seconds": time.perf_counter() - self.started,
        }

    def _told(self) -> list[int | None]:
        return [getattr(link, "attackers", None) for link in links(self.coordinator.rule)]

    def _unattacked(self) -> PublishedToSites:
        outcome = self._federate(None)
        return PublishedToSites(outcome.detector, self.coordinator.catalogue(outcome.state))

    def _federate(self, attack: Attack | None) -> Outcome:
        return federate(
            self.world,
            self.coordinator,
            self.settings.rounds,
            attack,
            self.trigger,
            threads=self.cores,
            on_round=self.on_round,
            attendance=Attendance.draw(list(self.world.sites), self.settings),
        )

    def _trigger(self) -> Trigger | None:
        if not (self.attack and self.attack.plants_trigger):
            return None
        training, settings = self.world.training, self.settings
        if settings.trigger:
            return Trigger.parse(settings.trigger, training.blank())
        return Trigger.default(training.some(_TRIGGER_ROWS, stream(settings.seed, "trigger")))

    def _settings(self) -> dict[str, Any]:
        settings = self.settings
        return (
            vars(settings)
            | as_asked(settings, self.identity)
            | {
                "clients": len(self.world.sites),
                "per_round": self.coordinator.per_round,
                "hidden": list(settings.hidden),
                "split": self.split,
                "trigger": self.trigger and dict(self.trigger.values),
                "guard": self.coordinator.guarded,
                "features": "flow" if self.world.test.blank().columns is None else "columns",
                "assumed_attackers": getattr(self.coordinator.rule, "attackers", None),
            }
        )

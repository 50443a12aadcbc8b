"""Runs the round loop over a world's sites, and watches it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from ..attacks.base import Attack, Coalition
from ..attacks.cohort import AttackedCohort
from ..attacks.trigger import Trigger
from ..detector.detector import Detector
from ..features.statistics import fields_of
from ..federation.coordinator import Coordinator
from ..federation.messages import Cohort
from ..federation.site import Site, class_positions
from ..federation.state import Federation
from ..flows.scratch import Scratch
from ..flows.spool import Loading, Spool, spooled
from ..metrics import confusion_matrix, weighted_f1
from ..models.network import single_threaded_blas
from ..seeds import stream
from .cohort import Effort, LocalCohort
from .world import World

_CURVE_ROWS = 2000  # enough to draw a learning curve, and cheap beside a round
_SITES_BYTES = 2_500_000_000


@dataclass(frozen=True)
class Outcome:
    state: Federation
    detector: Detector
    effort: Effort
    curve: list[float]  # weighted F1 of the averaged model on validation rows, after each round
    weights: list[dict[str, float]]  # of the sites asked in each round
    aggregation_seconds: list[float]


def federate(
    world: World,
    coordinator: Coordinator,
    rounds: int,
    attack: Attack | None = None,
    trigger: Trigger | None = None,
    *,
    threads: int = 1,
    on_round: Callable[[int], None] | None = None,
) -> Outcome:
    sites = {name: spooled(rows) for name, rows in world.sites.items()}
    scratch = Scratch() if any(rows.on_disk for rows in sites.values()) else None
    if scratch:
        threads = min(threads, _sites_that_fit(world))
    with ThreadPoolExecutor(threads) as pool, single_threaded_blas():
        timings: list[float] = []
        coordinator = replace(coordinator, pool=pool if threads > 1 else None, timed=timings.append)
        true = LocalCohort(
            (Site(name, rows, scratch=scratch) for name, rows in sites.items()), pool
        )
        cohort: Cohort = true
        if attack is not None and world.compromised:
            members = Loading({name: sites[name] for name in world.compromised})
            coalition, seed = Coalition(members, world.classes, trigger, rounds), coordinator.seed
            poisoned = []
            for name in members:
                rows = attack.poison(name, coalition, stream(seed, "poison", name)).labelled()
                poisoned.append(Site(name, Spool.of([rows], scratch), scratch=scratch))
            cohort = AttackedCohort(
                true,
                LocalCohort(poisoned, pool, true.effort),
                attack,
                coalition,
                seed,
                rehearse=lambda updates: coordinator.judge(state, updates)[:2],
            )
        state: Federation = coordinator.enrol(None, cohort)
        measure = _validator(world, state, stream(coordinator.seed, "curve"))
        curve, weights = [], []
        for index in range(rounds):
            state = coordinator.step(state, cohort)
            curve.append(measure(state.average))
            heard = ((name, s) for name, s in state.standings.items() if s.round == index)
            weights.append({name: round(s.weight, 4) for name, s in heard})
            if on_round:
                on_round(state.round)
        return Outcome(state, coordinator.publish(state), true.effort, curve, weights, timings)


def _sites_that_fit(world: World) -> int:
    """How many may answer at once. Each may hold its values, their encoding and its batches."""
    largest = max(world.sites.values(), key=len)
    width = len(fields_of(largest.blank()).fields)
    return max(_SITES_BYTES // (len(largest) * (8 * width + 250)), 1)


def _validator(
    world: World, state: Federation, rng: np.random.Generator
) -> Callable[[np.ndarray], float]:
    schema = state.schema
    rows = world.validation.take(rng.permutation(len(world.validation))[:_CURVE_ROWS])
    inputs, n_classes = schema.encoder.encode(rows), len(schema.classes) + 1
    # A class that no site holds takes the last position, and is never predicted.
    truth = class_positions(rows.flows["label"], schema.classes) % n_classes
    scales = spooled(world.validation).weights
    counts = None if scales is None else rows.flows["label"].replace_strict(scales).to_numpy()

    def measure(weights: np.ndarray) -> float:
        predicted = schema.network.logits(weights, inputs).argmax(axis=1)
        return weighted_f1(confusion_matrix(truth, predicted, n_classes, counts))

    return measure

"""Runs the round loop over a world's sites, and watches it."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from ..attacks.base import Attack, Coalition
from ..attacks.cohort import AttackedCohort
from ..attacks.trigger import Trigger
from ..detector.detector import Detector
from ..errors import InputError, listed
from ..features.statistics import fields_of
from ..federation.coordinator import Coordinator
from ..federation.messages import Cohort
from ..federation.own_learner import OwnSchema
from ..federation.site import DESCRIBED_ROWS, Site, class_positions
from ..federation.state import Federation
from ..flows.io.scratch import Scratch
from ..flows.io.spool import Loading, Spool
from ..metrics import confusion_matrix, weighted_f1
from ..models.network.perceptron import single_threaded_blas
from ..seeds import stream
from .attendance import EVERYONE, Attendance, AttendingCohort
from .cohort import LocalCohort, TrainingCost
from .world import World

_CURVE_ROWS = 2000  # enough to draw a learning curve, and cheap beside a round
_SITES_BYTES = 3_000_000_000  # for the sites that answer at once
_BINNED_INPUTS = 500  # about the most that a table's numbers are spread over


@dataclass(frozen=True)
class Outcome:
    state: Federation
    detector: Detector
    effort: TrainingCost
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
    attendance: Attendance = EVERYONE,
) -> Outcome:
    sites = world.sites
    scratch = Scratch() if any(rows.on_disk for rows in sites.values()) else None
    if scratch:
        threads = min(threads, _sites_that_fit(list(sites.values()), coordinator))
    with ThreadPoolExecutor(threads) as workers, single_threaded_blas():
        # Handing each site to a lone worker would only make both wait for the interpreter.
        pool = workers if threads > 1 else None
        timings: list[float] = []
        coordinator = replace(coordinator, pool=pool, timed=timings.append)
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
        cohort = attending = AttendingCohort(cohort, attendance, coordinator.seed)
        state: Federation = coordinator.enrol(None, cohort)
        measure = _validator(world, state, stream(coordinator.seed, "curve"))
        curve, weights = [], []
        for index in range(rounds):
            state = coordinator.step(state, cohort)
            curve.append(measure(state.average))
            heard = ((name, s) for name, s in state.standings.items() if s.round == index)
            weights.append({name: round(s.weight, 4) for name, s in heard})
            if state.round == max(rounds // 2, 1) and (newcomers := attending.turn_over()):
                _check_room(state, [sites[name] for name in newcomers])
                state = coordinator.enrol(state, cohort, newcomers)
                measure = _validator(world, state, stream(coordinator.seed, "curve"))
            if on_round:
                on_round(state.round)
        detector = coordinator.publish(state, cohort)
        return Outcome(state, detector, true.effort, curve, weights, timings)


def _check_room(state: Federation, newcomers: Sequence[Spool]) -> None:
    """Only our own network can be given an output for a class that comes late."""
    brought = set(Spool.chain(newcomers).column("label").unique()) - set(state.schema.classes)
    if brought and isinstance(state.schema, OwnSchema):
        raise InputError(
            f"Only late sites hold {listed(sorted(brought))}, and this learner cannot gain a "
            "class. Lower --join-late, or raise --alpha."
        )


def _sites_that_fit(sites: Sequence[Spool], coordinator: Coordinator) -> int:
    """How many may answer at once, even if they are the largest."""
    fields, plan = fields_of(sites[0].blank()).fields, coordinator.plan
    inputs = sum(1 if field.categories is None else 20 for field in fields)
    if (coordinator.rule.needs.encoding or coordinator.recipe.encoding) == "bins":
        inputs += _BINNED_INPUTS
    # A row's bytes: its values; for whole passes, also its encoding and its places in the batches.
    to_train = 4 * len(fields) + 16 + (0 if plan.steps else 4 * inputs + 50 * plan.epochs)
    to_describe = 32 * len(fields) + 400
    sizes = np.sort([len(rows) for rows in sites])[::-1]
    needs = np.maximum(sizes * to_train, sizes.clip(max=DESCRIBED_ROWS) * to_describe)
    return max(int(np.searchsorted(needs.cumsum(), _SITES_BYTES)), 1)


def _validator(
    world: World, state: Federation, rng: np.random.Generator
) -> Callable[[np.ndarray], float]:
    schema = state.schema
    rows = world.validation.take(rng.permutation(len(world.validation))[:_CURVE_ROWS])
    inputs, n_classes = schema.encoder.encode(rows), len(schema.classes) + 1
    # A class that no site holds takes the last position, and is never predicted.
    truth = class_positions(rows.flows["label"], schema.classes) % n_classes
    scales = world.validation.weights
    counts = None if scales is None else rows.flows["label"].replace_strict(scales).to_numpy()

    def measure(weights: np.ndarray) -> float:
        predicted = schema.network.logits(weights, inputs).argmax(axis=1)
        return weighted_f1(confusion_matrix(truth, predicted, n_classes, counts))

    return measure

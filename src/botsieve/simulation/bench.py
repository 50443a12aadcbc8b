"""The rows of one input, and the running of many federations on them, side by side."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from threading import Event
from typing import TypeVar

from ..errors import InputError
from ..models.network.perceptron import single_threaded_blas
from ..threads import Memo
from .experiment import Experiment
from .methods import Methods, check_options
from .result import Simulation
from .settings import Settings
from .site_metrics import PublishedToSites
from .world import Data, Progress

T = TypeVar("T")

_GRID_BYTES = 4_500_000_000
_RUN_BYTES = 100_000_000  # besides its rows


def check_runs(runs: Sequence[Settings]) -> list[Methods]:
    """Refuse now what would otherwise fail, or be ignored, hours into a grid."""
    methods = [Methods.of(settings) for settings in runs]
    check_options({name: None for settings in runs for name in settings.set}, methods)
    if any(settings.trigger for settings in runs) and not any(map(plants_trigger, methods)):
        raise InputError("A trigger needs an attack that plants one, such as --attack backdoor.")
    return methods


def measure_all(
    data: Data,
    runs: Sequence[Settings],
    cores: int,
    progress: Progress | None,
    keep: Callable[[Settings, Simulation], T],
) -> Generator[T, None, None]:
    """Yield, in order, what `keep` makes of each result. It is called as soon as a run ends.

    Whole runs go to the cores, since one run cannot keep many of them busy.
    """
    if not runs:
        return
    methods, workers = [Methods.of(settings) for settings in runs], min(cores, len(runs))
    workers = min(workers, _runs_that_fit(data))
    unattacked: Memo[PublishedToSites] | None = (
        Memo() if any(map(plants_trigger, methods)) else None
    )
    stopped, rounds_done = Event(), [0] * len(runs)
    total = sum(settings.rounds for settings in runs)
    title = f"{len(runs)} runs" if len(runs) > 1 else "training"

    def measure(number: int) -> T:
        def on_round(done: int) -> None:
            if stopped.is_set():
                raise CancelledError
            rounds_done[number] = max(done, rounds_done[number])
            if progress:
                progress(title, sum(rounds_done), total)

        if progress and data.traffic.on_disk:
            progress("dealing the rows to the sites", sum(rounds_done), total)
        experiment = Experiment(data, runs[number], methods[number], cores // workers, on_round)
        return keep(runs[number], experiment.measure(unattacked))

    with single_threaded_blas():
        if workers == 1:
            # On the caller's own thread, where Ctrl-C and a debugger can reach it.
            yield from map(measure, range(len(runs)))
            return
        pool = ThreadPoolExecutor(workers)
        try:
            yield from pool.map(measure, range(len(runs)))
        finally:
            stopped.set()
            pool.shutdown(cancel_futures=True)


def _runs_that_fit(data: Data) -> int:
    """Each run holds its own copy of the rows and of their values. On disk, that takes room too."""
    if data.traffic.on_disk:
        return 1
    return max(_GRID_BYTES // (_RUN_BYTES + 16 * data.traffic.cells()), 1)


def plants_trigger(methods: Methods) -> bool:
    return bool(methods.attack and methods.attack.plants_trigger)

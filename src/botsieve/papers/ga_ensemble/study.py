"""All the trials of a reproduction: which they are, running them, and their rates."""

import warnings
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from joblib import Parallel, delayed, parallel_config
from numpy.typing import ArrayLike
from pydantic import TypeAdapter

from ...flows.record import BENIGN, Traffic
from ...metrics import summarise
from ...simulation.cluster import Shared, as_finished
from ...simulation.remote_runs import Tables, pack_rows, unpack_rows
from ...storage.journal import Journal
from ...training.options import Progress
from . import published
from .data import ATTACK
from .trial import DEFAULT, EAGLE, HARD, N_FOLDS, PAPER, UNSEARCHED, Result, Trial, run

# The paper's names, and ours. All are shown in %, but for MCC.
METRICS = {
    "Accuracy": "accuracy",
    "Specificity": "specificity",
    "Sensitivity": "detection_rate",
    "Precision": "precision",
    "F-measure": "f1",
    "FPR": "false_positive_rate",
    "FNR": "false_negative_rate",
    "MCC": "mcc",
}
RATES = ("Accuracy", "Sensitivity", "FPR")  # those of Tables 4 to 6
OURS = (PAPER, DEFAULT)
_ONE_AT_A_TIME = Lock()
_Finished = Generator[tuple[Trial, Result], None, None]


@dataclass(frozen=True)
class Size:
    rows: int
    seeds: tuple[int, ...]
    attack_shares: tuple[float, ...]
    at_risk: tuple[float, ...]
    epochs: int
    effort: float


FULL = Size(
    rows=published.BOTNET_ROWS + published.NORMAL_ROWS,
    seeds=(0, 1, 2, 3, 4),
    attack_shares=(0.2, 0.3, 0.4, 0.5),
    at_risk=(0.2, 0.45, 0.7),
    epochs=50,
    effort=1,
)
QUICK = Size(
    rows=1500, seeds=(0,), attack_shares=(0.2, 0.5), at_risk=(0.2, 0.7), epochs=10, effort=0.1
)


class Study:
    """The 80/20 trials are repeated for every seed. The folds, 70/30 and Figure 4 use the first."""

    def __init__(self, size: Size, baselines: Sequence[str]) -> None:
        self.size, self.baselines = size, tuple(baselines)
        self.methods = (*baselines, *OURS)
        self.results: dict[Trial, Result] = {}

    def trial(self, method: str, seed: int | None = None, **how: Any) -> Trial:
        seed = self.size.seeds[0] if seed is None else seed
        return Trial(method, seed, epochs=self.size.epochs, effort=self.size.effort, **how)

    def trials(self) -> Iterator[Trial]:
        for method in (*OURS, HARD, UNSEARCHED, *self.baselines):
            yield from (self.trial(method, seed) for seed in self.size.seeds)
        for method in OURS:
            yield self.trial(method, holdout=0.3)
            yield from (self.trial(method, fold=fold) for fold in range(N_FOLDS))
        for method in (*OURS, *self.baselines):
            for share in self.size.attack_shares:
                yield from (
                    self.trial(method, attack_share=share, at_risk=r) for r in self.size.at_risk
                )

    def run(
        self,
        rows: Mapping[int, Traffic],
        folder: Path,
        cores: int,
        progress: Progress | None,
        cluster: str | None = None,
    ) -> None:
        """Each result is kept in `folder` as it comes, and none that is there is run again."""
        journal = Journal(folder, Result)
        keys = {trial: repr((trial, self.size.rows)) for trial in self.trials()}
        found = journal.finished(list(keys.values()), "trainings")
        self.results |= {trial: result for trial, result in zip(keys, found, strict=True) if result}
        missing = [trial for trial in keys if trial not in self.results]
        report = progress or (lambda *_: None)
        report("training", len(self.results), len(keys))
        results = (
            _on_cores(missing, rows, cores)
            if cluster is None
            else _on_cluster(missing, rows, cluster)
        )
        with closing(results):
            for trial, result in results:
                journal.record(keys[trial], result)
                self.results[trial] = result
                report("training", len(self.results), len(keys))

    def result(self, method: str, **how: Any) -> Result:
        return self.results[self.trial(method, **how)]

    def by_seed(self, method: str) -> list[Result]:
        return [self.result(method, seed=seed) for seed in self.size.seeds]

    def rates(self, method: str, metric: str) -> list[float | None]:
        """On the test rows of each seed. `method` may be a member of the paper's vote."""
        if method in self.result(PAPER).members:
            return [rate(result.members[method], metric) for result in self.by_seed(PAPER)]
        return [rate(result.test, metric) for result in self.by_seed(method)]

    def fold_rates(self, method: str, metric: str) -> list[float | None]:
        return [rate(self.result(method, fold=fold).test, metric) for fold in range(N_FOLDS)]

    def curves(self, role: str) -> dict[str, np.ndarray]:
        """For each optimiser of the "selector" or "tuner", its best costs, with a row per seed."""
        runs = [result.curves[role] for result in self.by_seed(PAPER)]
        return {name: np.array([curves[name] for curves in runs]) for name in runs[0]}

    def checkpoints(self) -> list[int]:
        """The evaluations that stand for the paper's five iterations: fifths of the budget."""
        budget = self.curves("selector")[EAGLE].shape[1]
        return [budget * step // published.ITERATIONS[-1] for step in published.ITERATIONS]

    def at_risk(self, method: str, attack_share: float, metric: str) -> list[float | None]:
        """For each share of devices at risk."""
        results = (
            self.result(method, attack_share=attack_share, at_risk=r) for r in self.size.at_risk
        )
        return [rate(result.test, metric) for result in results]


def rate(confusion: ArrayLike, metric: str) -> float | None:
    value = summarise(np.array(confusion), (BENIGN, ATTACK), BENIGN)[METRICS[metric]]
    return value if value is None or metric == "MCC" else 100 * value


def _named(trial: Trial, traffic: Traffic) -> tuple[Trial, Result]:
    return trial, run(trial, traffic)


def _on_cores(trials: Sequence[Trial], rows: Mapping[int, Traffic], cores: int) -> _Finished:
    # Processes, since the small networks spend their time in Python.
    with parallel_config("loky", inner_max_num_threads=1), warnings.catch_warnings():
        # joblib takes the import of PyTorch for a leak, and harmlessly starts a new worker.
        warnings.filterwarnings("ignore", "A worker stopped while")
        pool = Parallel(min(cores, len(trials) or 1), return_as="generator_unordered", batch_size=1)
        yield from pool(delayed(_named)(trial, rows[trial.seed]) for trial in trials)


def _on_cluster(trials: Sequence[Trial], rows: Mapping[int, Traffic], address: str) -> _Finished:
    shared = Shared(_unpacked, [(seed, pack_rows(each)) for seed, each in rows.items()])
    with closing(as_finished(address, _on_a_worker, shared, trials)) as results:
        for position, result in results:
            yield trials[position], TypeAdapter(Result).validate_python(result)


def _unpacked(packed: Sequence[tuple[int, Tables]]) -> dict[int, Traffic]:
    return {seed: unpack_rows(tables) for seed, tables in packed}


def _on_a_worker(rows: Mapping[int, Traffic], trial: Trial) -> dict[str, Any]:
    # A trial seeds PyTorch's one generator, and reads its process's processor time.
    with _ONE_AT_A_TIME:
        return asdict(run(trial, rows[trial.seed]))

"""Feature selection and tuning: our optimisers beside random search, Optuna and mealpy.

    python -m venv .venv-peers && .venv-peers/bin/pip install -e . optuna pandas
    .venv-peers/bin/pip install --no-deps mealpy  # it pins an old NumPy, and runs on a new one
    .venv-peers/bin/python benchmarks/searches.py selection|tuning LABELLED_FILE...

Every optimiser minimises the default recipe's own fitness on the same folds of 3,000 rows, from
the same starting candidates, with a cache of candidates and of fitted members, on one core. Times
are CPU seconds. The table gives means over five seeds, and when each mean curve first reaches the
final fitness of the best peer. The default runs for as long as that peer did; the rest stop after
a fixed number of evaluations.
"""

import os
import sys
import time
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

import mealpy
import numpy as np
import optuna

from botsieve.features.statistics import fields_of
from botsieve.fitting.ensemble import TreeEnsemble
from botsieve.fitting.ranking import importances, median_ks
from botsieve.fitting.rows import Rows
from botsieve.flows.options import ReadOptions
from botsieve.flows.reading import read_traffic
from botsieve.search.optimisers import optimiser_of
from botsieve.search.optimisers.base import cells_of, centres_of
from botsieve.search.selector import selection_problem
from botsieve.search.trials import Budget, minimise
from botsieve.search.tuner import SPACE, Tuning
from botsieve.search.validation import Validation
from botsieve.seeds import stream
from botsieve.training.tuned_recipe import LIGHT, SCOUT, SIZE_WEIGHT

ROWS, SEEDS, POPULATION = 3000, 5, 10
EVALUATIONS = {"selection": 100, "tuning": 30}
clock = time.process_time


class SpentError(Exception):
    pass


def pose(job, rows, seed):
    rng = stream(seed)
    model = TreeEnsemble(**(SCOUT if job == "selection" else LIGHT))
    folds = Validation.of(rows.sample(ROWS, rng), "brier", rng).suited_to(model)
    if job == "tuning":
        return Tuning(folds, model, SPACE).problem
    own = folds.folds[0].fitted
    ks = median_ks(own.inputs, own.labels != own.class_sizes().argmax())
    return selection_problem(folds, model, [importances(own, seed, 1), ks.scores], SIZE_WEIGHT)


def limited(problem, evaluations):
    @cache
    def cost(candidate):
        if cost.cache_info().currsize >= evaluations:
            raise SpentError
        return problem.cost(candidate)

    return cost


def with_optuna(problem, evaluations, seed):
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    cost = limited(problem, evaluations)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    for start in problem.starts:
        study.enqueue_trial({str(axis): level for axis, level in enumerate(start)})

    def objective(trial):
        return cost(
            tuple(
                trial.suggest_int(str(axis), 0, n - 1)
                if n > 2
                else trial.suggest_categorical(str(axis), [0, 1])
                for axis, n in enumerate(problem.levels)
            )
        )

    with suppress(SpentError):
        study.optimize(objective, n_trials=3 * evaluations)


def with_mealpy(kind, problem, evaluations, seed):
    cost, levels = limited(problem, evaluations), np.array(problem.levels)
    starts = centres_of(np.array(problem.starts), levels)
    population = np.vstack([starts, stream(seed).random((POPULATION, len(levels)))])[:POPULATION]
    task = {
        "obj_func": lambda position: cost(tuple(cells_of(position, levels).tolist())),
        "bounds": mealpy.FloatVar(lb=[0.0] * len(levels), ub=[1.0] * len(levels)),
        "minmax": "min",
        "log_to": None,
    }
    with suppress(SpentError):
        optimiser = kind(epoch=evaluations, pop_size=POPULATION)
        optimiser.solve(task, starting_solutions=population, seed=seed)


def with_ours(name, problem, evaluations, seed):
    minimise(replace(problem, previews=()), optimiser_of(name), Budget(evaluations), stream(seed))


def with_default(seconds, problem, evaluations, seed):
    end = clock() + seconds

    def stop_in_time(_):
        if clock() > end:
            raise KeyboardInterrupt

    minimise(problem, optimiser_of("climb"), Budget(10**6), stream(seed), progress=stop_in_time)


def curves(run, job, rows):
    """For each seed, the times of the full evaluations and the best fitness by then."""
    for seed in range(SEEDS):
        problem, points = pose(job, rows, seed), []
        began = clock()

        def cost(candidate, problem=problem, points=points, began=began):
            fitness = problem.cost(candidate)
            points.append((clock() - began, fitness))
            return fitness

        run(replace(problem, cost=cost), EVALUATIONS[job], seed)
        times, costs = np.array(points).T
        yield times, np.minimum.accumulate(costs)


def final(runs):
    """The mean fitness and time at the end."""
    return np.mean([(best[-1], times[-1]) for times, best in runs], axis=0)


def time_to(target, runs):
    moments = np.sort(np.concatenate([times for times, _ in runs]))
    bests = [np.r_[np.inf, best][np.searchsorted(times, moments, "right")] for times, best in runs]
    reached = np.mean(bests, axis=0) <= target + 1e-12
    return moments[reached.argmax()] if reached.any() else None


def compare(job, rows):
    peers = {
        "random search": partial(with_ours, "random"),
        "Optuna TPE": with_optuna,
        "mealpy GA": partial(with_mealpy, mealpy.GA.BaseGA),
        "mealpy bald eagle": partial(with_mealpy, mealpy.BES.OriginalBES),
        "mealpy particle swarm": partial(with_mealpy, mealpy.PSO.OriginalPSO),
    }
    results = {name: list(curves(run, job, rows)) for name, run in peers.items()}
    best = min(results, key=lambda name: final(results[name])[0])
    target, seconds = final(results[best])
    published = "genetic" if job == "selection" else "annealing"
    ours = {
        f"{published} (published)": partial(with_ours, published),
        "climb (default)": partial(with_default, seconds),
    }
    results |= {name: list(curves(run, job, rows)) for name, run in ours.items()}
    start = np.mean([fitness[0] for _, fitness in results[best]])
    print(f"{job}: the first start costs {start:.5f}; the best peer is {best}")
    print(f"{'':24}{'fitness':>9}{'seconds':>9}  reaches the best peer's fitness")
    for name, runs in results.items():
        when = time_to(target, runs)
        reached = "never" if when is None else f"{when:.2f} s, {when / seconds:.2f} of its time"
        print(f"{name:24}{final(runs)[0]:9.5f}{final(runs)[1]:9.2f}  {reached}")


if __name__ == "__main__":
    traffic = read_traffic(sys.argv[2:], ReadOptions(features="columns", background="benign"))
    traffic = traffic.labelled()
    classes, labels = np.unique(traffic.flows["label"].to_numpy(), return_inverse=True)
    compare(sys.argv[1], Rows.of(fields_of(traffic).values(traffic), labels, len(classes)))

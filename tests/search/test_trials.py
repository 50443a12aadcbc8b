import itertools
import os
import signal
import threading
import time

import numpy as np
import pytest

from botsieve.errors import InputError
from botsieve.search.optimisers import known, optimiser_of
from botsieve.search.optimisers.base import Optimiser
from botsieve.search.trials import Budget, Problem, minimise

GOAL = (4, 0, 3, 1, 2, 4)


def distance(candidate):
    return float(np.abs(np.subtract(candidate, GOAL)).sum())


def run(name, cost=distance, evaluations=60, seconds=None, previews=(), seed=0, **options):
    problem = Problem([5] * 6, [(0,) * 6], cost, previews)
    budget = Budget(evaluations, seconds)
    return minimise(problem, optimiser_of(name), budget, np.random.default_rng(seed), **options)


@pytest.mark.parametrize("name", known())
def test_the_budget_is_spent_exactly_and_on_no_candidate_twice(name):
    tried = []
    outcome = run(name, lambda c: tried.append(c) or distance(c), evaluations=47)
    assert len(tried) == len(set(tried)) == outcome.evaluations == 47
    assert outcome.cost == distance(outcome.best) == min(map(distance, tried))


@pytest.mark.parametrize("name", known())
def test_a_seed_fixes_the_outcome_whatever_the_threads(name):
    def uneven(candidate):
        time.sleep(candidate[0] / 5000)
        return distance(candidate)

    runs = [run(name, uneven, 30, previews=[distance], threads=n) for n in (1, 3)]
    assert runs[0] == runs[1] != run(name, distance, 30, previews=[distance], seed=1)


@pytest.mark.parametrize("name", known())
def test_a_small_space_is_exhausted_and_the_search_ends(name):
    problem = Problem([2, 1, 3], [(0, 0, 0)], lambda candidate: -sum(candidate))
    outcome = minimise(problem, optimiser_of(name), Budget(seconds=1e6), np.random.default_rng(0))
    assert (outcome.best, outcome.evaluations) == ((1, 0, 2), 6)


@pytest.mark.parametrize("name", sorted(set(known()) - {"random"}))
def test_a_guided_search_beats_random_search(name):
    ours, blind = (
        sum(run(n, evaluations=120, seed=s).cost for s in range(4)) for n in (name, "random")
    )
    assert ours < blind


def test_previews_spare_most_full_evaluations_and_never_give_the_answer():
    full = []
    outcome = run(
        "random",
        lambda c: full.append(c) or distance(c),
        200,
        previews=[lambda c: distance(c) - 50],
    )
    assert len(full) < 80
    assert outcome.cost == run("random", evaluations=200).cost


def test_a_time_budget_ends_the_search_within_a_batch(monkeypatch):
    ticks, now = itertools.count(1), [0]
    monkeypatch.setattr("botsieve.search.trials.time.monotonic", lambda: now[0])

    def takes_a_second(candidate):
        now[0] = next(ticks)
        return distance(candidate)

    assert run("genetic", takes_a_second, evaluations=None, seconds=5).evaluations == 5


def test_ctrl_c_keeps_the_best_so_far():
    tried, told = [], threading.Event()

    def cost(candidate):
        if len(tried) == 20:
            os.kill(os.getpid(), signal.SIGINT)
        tried.append(candidate)
        told.wait(0.002)
        return distance(candidate)

    outcome = run("random", cost, evaluations=5000)
    assert outcome.interrupted and len(tried) < 100
    assert outcome.cost == distance(outcome.best) <= min(map(distance, tried[:17]))


def test_no_budget_gives_the_start_and_a_missing_one_is_refused():
    assert run("climb", cost=None, evaluations=0).best == (0,) * 6
    with pytest.raises(InputError, match="evaluations or seconds"):
        Budget()


def test_a_users_own_optimiser_may_stop_early_and_stray_outside():
    class Corners(Optimiser):
        def moves(self, terrain):
            yield np.array([[7, -7, 0.7, 0.3, np.nan, 1]])

    assert run(Corners()).best == (4, 0, 3, 1, 0, 4)


def test_progress_rises_to_one():
    seen = []
    run("annealing", progress=seen.append)
    assert seen == sorted(seen) and seen[0] < 0.2 and seen[-1] == 1

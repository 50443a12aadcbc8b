"""How the sites' answers settle what is published."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from botsieve.federation.appraisal import best_candidate, guard_level
from botsieve.federation.evidence import ClaimedRows
from botsieve.federation.messages import Appraisal
from botsieve.federation.sieve.appeal import upheld
from botsieve.federation.sieve.tuning import GUARD_LEVELS

FREE, DEAR = [0] * 5, [0.2] * 5


def settled(choose, *camps, disbelieved=0):
    """Each camp is how many sites give an answer, and that answer. The first may be disbelieved."""
    given = [np.array(answer, float) for count, answer in camps for _ in range(count)]
    answers = {str(n): Appraisal(answer, answer) for n, answer in enumerate(given)}
    claim = ClaimedRows(np.zeros((1, 1)), np.zeros(1, int), np.zeros(1), 1.0, 1.0)
    claims = {
        site: replace(claim, credence=1.0 if int(site) >= disbelieved else 0.3) for site in answers
    }
    return choose(answers, SimpleNamespace(claims=claims))


def test_without_answers_the_first_model_goes_out_with_the_strictest_guard():
    assert (settled(best_candidate), settled(guard_level)) == (0, GUARD_LEVELS[-1])


def test_liars_cannot_outshout_sites_that_a_model_harms():
    assert settled(best_candidate, (6, [0.10, 0.02, 0.03]), (4, [0, 1, 1])) == 1


@pytest.mark.parametrize("lie", [DEAR, [1] * 5, [0, 0.3, 0.3, 0.3, 0.3]])
def test_a_minority_cannot_loosen_the_guard(lie):
    assert settled(guard_level, (6, FREE), (4, lie)) == GUARD_LEVELS[-1]


def test_a_majority_that_the_review_disbelieves_chooses_neither_model_nor_guard():
    models, guards = ((7, [1, 0]), (3, [0, 1])), ((7, DEAR), (3, FREE))
    assert (settled(best_candidate, *models), settled(guard_level, *guards)) == (1, 0)
    assert settled(best_candidate, *models, disbelieved=7) == 0
    assert settled(guard_level, *guards, disbelieved=7) == GUARD_LEVELS[-1]


def test_the_guard_is_as_strict_as_real_benign_rows_can_bear():
    assert settled(guard_level, (6, [0, 0, 0.005, 0.05, 0.2]), (4, FREE)) == GUARD_LEVELS[2]
    assert settled(guard_level, (6, [0, *DEAR[1:]]), (4, FREE)) == GUARD_LEVELS[0]
    assert settled(guard_level, (6, DEAR), (4, FREE)) == 0


@pytest.mark.parametrize(
    ("better", "worse", "expected"), [(6, 4, True), (4, 0, False), (5, 5, False), (0, 0, False)]
)
def test_an_appeal_takes_more_sites_than_can_be_lying(better, worse, expected):
    camps = (better, [0.9, 0]), (worse, [0, 0.9]), (10 - better - worse, [0.1, 0])
    assert settled(lambda answers, _: upheld(answers, 10), *camps) == expected

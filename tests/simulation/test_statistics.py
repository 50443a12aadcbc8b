import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ttest_rel

from botsieve.simulation.statistics import Mean, holm, paired_test


@given(st.integers(2, 12), st.integers(0, 999))
def test_the_paired_test_agrees_with_scipys_and_pairs_by_seed(seeds, draw):
    one, other = np.random.default_rng(draw).random((2, seeds))
    shuffled = dict(reversed(list(enumerate(other)))) | {99: 0.5}
    gap, p = paired_test(dict(enumerate(one)), shuffled)
    assert gap == pytest.approx((one - other).mean())
    assert p == pytest.approx(ttest_rel(one, other).pvalue)


def test_one_seed_has_no_p_and_identical_runs_do_not_differ():
    assert paired_test({0: 0.75}, {0: 0.5}) == (0.25, None)
    assert paired_test({0: 0.5, 1: 0.25}, {0: 0.5, 1: 0.25}) == (0, 1)


def test_holms_correction_by_hand():
    adjusted = holm([0.04, None, 0.01, 0.03, 0.9])
    assert adjusted == pytest.approx([0.09, None, 0.04, 0.09, 0.9])
    assert holm([0.6, 0.7]) == [1, 1] and holm([None]) == [None]


def test_a_mean_is_of_the_values_that_exist():
    assert f"{Mean.of([1, None, 2, float('nan'), 3]):.1f}" == "2.0 ± 1.0"
    assert f"{Mean.of([1]):.1f}" == "1.0" and Mean.of([None]) is None

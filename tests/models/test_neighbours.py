"""The index against a search that compares everything with everything."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from botsieve.models.neighbours import Neighbours, lead

CAP = 3.0
cases = given(st.integers(1, 300), st.integers(1, 8), st.integers(0, 99))


def case(n_points, width, seed):
    rng = np.random.default_rng(seed)
    points, queries = (rng.integers(0, 24, (n, width)) / 2 for n in (n_points, 40))
    points[rng.random(points.shape) < 0.05] = np.nan
    groups = np.unique(rng.integers(4, size=n_points), return_inverse=True)[1]
    gaps = np.nan_to_num(np.minimum(np.abs(queries[:, None] - points), CAP)).sum(axis=2)
    return Neighbours(points, CAP, groups), queries, groups, gaps, rng


def test_a_field_counts_only_up_to_the_cap_and_a_missing_one_not_at_all():
    index = Neighbours(np.array([[0, 100, np.nan]]), CAP)
    assert index.distances(np.array([[1.5, 0, 77]])).tolist() == [4.5]


@cases
def test_distances_leave_out_the_point_that_is_named(n_points, width, seed):
    index, queries, _, gaps, _ = case(n_points, width, seed)
    assert index.distances(queries) == pytest.approx(gaps.min(axis=1))
    nearest = gaps.argmin(axis=1)
    gaps[np.arange(len(gaps)), nearest] = CAP * width
    assert index.distances(queries, but=nearest) == pytest.approx(gaps.min(axis=1))


@cases
def test_the_best_lead_allows_for_each_groups_worth(n_points, width, seed):
    index, queries, groups, gaps, rng = case(n_points, width, seed)
    rivals, worth = 6 * rng.random(len(queries)), rng.random(4)
    leads = worth[groups] * lead(gaps, rivals[:, None])
    best = index.best(queries, rivals, worth)
    assert best.lead == pytest.approx(leads.max(axis=1).clip(0), abs=1e-6)
    found = np.flatnonzero(best.point >= 0)
    assert leads[found, best.point[found]] == pytest.approx(best.lead[found], abs=1e-6)


@cases
def test_within_gives_every_group_in_reach_and_no_other(n_points, width, seed):
    index, queries, groups, gaps, _ = case(n_points, width, seed)
    (pairs,) = index.within(queries, np.full(len(queries), 2.0))
    expected = {
        (query, group, row[groups == group].min())
        for query, row in enumerate(gaps)
        for group in set(groups[row < 2])
    }
    assert set(zip(*pairs, strict=True)) == expected


@cases
def test_of_equal_leads_the_nearest_wins_and_then_the_first(n_points, width, seed):
    index, queries, groups, gaps, rng = case(n_points, width, seed)
    gaps, rivals = gaps.astype("f4"), rng.integers(1, 9, len(queries)).astype("f4")
    worth = rng.choice([0.5, 1], 4).astype("f4")
    leads = worth[groups] * lead(gaps, rivals[:, None])
    first = np.lexsort((gaps, -leads))[:, 0]
    expected = np.where(leads.max(axis=1) > 0, first, -1)
    assert index.best(queries, rivals, worth).point.tolist() == expected.tolist()


def test_a_distance_is_the_least_to_its_last_bit():
    """Against a far rival, two distances that differ in their last bits have one lead."""
    rng = np.random.default_rng(0)
    points = np.zeros((500, 15), "f4")
    points[:, :2] = 1 + rng.random((500, 2)) * 1e-6
    queries = np.zeros((1, 15), "f4")
    assert Neighbours(points, CAP).distances(queries)[0] == (points[:, 0] + points[:, 1]).min()

import numpy as np
import polars as pl
import pytest

from botsieve.flows.grouping import Groups


@pytest.mark.parametrize("count", [0, 1, 50, 5000])
def test_groups_agree_with_polars(count):
    rng = np.random.default_rng(count)
    table = pl.DataFrame({name: rng.integers(-9, 9, count) for name in ("a", "b", "value")})
    a, b, value = table.to_numpy().T
    leaders = pl.col("index").sort_by(-pl.col("value"), "index").head(3)
    expected = (
        table.with_row_index()
        .group_by("a", "b", maintain_order=True)
        .agg(pl.len(), leaders, total=pl.sum("value"), most=pl.max("value"))
    )
    groups = Groups(a, b)
    assert groups.count().tolist() == expected["len"].to_list()
    assert groups.sum(value).tolist() == expected["total"].to_list()
    assert groups.reduce(np.maximum, value).tolist() == expected["most"].to_list()
    assert [rows[rows >= 0].tolist() for rows in groups.leaders(3, value)] == expected[
        "index"
    ].to_list()


def test_the_last_of_each_groups_best_rows():
    groups = Groups(np.array([7, 3, 7, 7, 3, 9]))
    assert groups.last_best(np.array([5, 2, 5, 1, 1, -1])).tolist() == [2, 1, 5]

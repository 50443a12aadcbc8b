import numpy as np
import polars as pl
import pytest

from botsieve.flows.grouping import KeyIndex, chained
from botsieve.flows.repeats import once_each


def texts(seed, count, distinct):
    pool = [None, "", *(f"Host-{n}.example" for n in range(distinct))]
    return pl.Series("name", pool).sample(count, with_replacement=True, seed=seed)


@pytest.mark.parametrize(("count", "distinct"), [(0, 1), (7, 3), (5000, 40), (5000, 100_000)])
def test_the_result_is_that_of_working_on_every_row(count, distinct):
    column = texts(count, count, distinct)
    lower = lambda some: some.str.to_lowercase()  # noqa: E731
    pairs = lambda some: np.column_stack([some.is_null(), some.eq_missing("")])  # noqa: E731
    frame = lambda some: some.with_columns(length=pl.col("name").str.len_bytes())  # noqa: E731
    assert once_each(lower, column).equals(lower(column))
    assert np.array_equal(once_each(pairs, column), pairs(column))
    assert once_each(frame, column.to_frame(), "name").equals(frame(column.to_frame()))


def test_a_repeated_value_is_worked_on_once():
    given = []
    once_each(lambda some: given.extend(some) or some, texts(1, 5000, 40))
    assert len(given) == len(set(given)) == 42


@pytest.mark.parametrize("count", [0, 1, 3, 1000])
def test_an_index_finds_what_a_dictionary_does(count):
    rng = np.random.default_rng(count)
    keys = rng.permutation(2 * count).astype(np.uint64)[:count] << np.uint64(rng.integers(50))
    wanted = np.append(keys, rng.integers(2**63, size=50).astype(np.uint64))
    positions = {key: at for at, key in enumerate(keys.tolist())}
    assert KeyIndex(keys).find(wanted).tolist() == [positions.get(k, -1) for k in wanted.tolist()]


def test_chained_keys_are_those_that_stored_tables_hold():
    def by_hand(key, *parts):
        for part in parts:
            key = ((key ^ key >> 29) * 0x9E3779B97F4A7C15 + part) * 0x9E3779B97F4A7C15 % 2**64
        return key

    found = chained(3, np.array([1, -2]), 2**64 - 1, np.array([7.0, 8.0]))
    assert found.tolist() == [by_hand(3, 1, 2**64 - 1, 7), by_hand(3, -2, 2**64 - 1, 8)]

from collections import Counter

import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from botsieve.monitoring import device_traffic


@given(st.lists(st.lists(st.integers(0, 40), min_size=1), min_size=1), st.booleans())
def test_totals_are_a_counters_however_they_are_batched(batches, crowded):
    totals, expected = device_traffic._Totals("flows", most=12), Counter()
    for batch in batches:
        keys, labels = np.array(batch, np.uint64), pl.DataFrame({"device": map(str, batch)})
        totals.add(keys, {"flows": np.ones(len(keys)), "last": keys}, labels.__getitem__)
        expected.update(batch)
        if crowded and totals.is_full:
            totals.make_room(pl.Series(["7"]))
            assert len(totals) == 6 and (7 in totals.table()["last"]) == (7 in expected)
            expected = Counter({key: expected[key] for key in totals.table()["last"]})
    assert sorted(totals.table().rows()) == sorted((str(k), n, k) for k, n in expected.items())

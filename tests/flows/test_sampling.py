import numpy as np
import polars as pl
import pytest

from botsieve.detector.evaluation import Tally
from botsieve.errors import InputError, InputWarning
from botsieve.flows.reading import read_traffic
from botsieve.flows.sampling import read_sample
from botsieve.seeds import stream

SIZES = {"flood": 16_000, "benign": 3000, "scan": 400, "upload": 7}


def table(order="shuffled"):
    frame = pl.DataFrame({"label": np.repeat(list(SIZES), list(SIZES.values()))})
    frame = {"sorted": frame, "reversed": frame.reverse()}.get(order)
    if frame is None:
        frame = table("sorted").sample(fraction=1, shuffle=True, seed=1)
    return frame.with_columns(place=pl.int_range(pl.len()).cast(pl.Float64))


def sample_of(sources, **options):
    with pytest.warns(InputWarning, match="Using a sample of"):
        return read_sample(sources, **options)


def by_definition(labels, most, even, seed):
    """The same sample from all rows at once, the slow way."""
    draws, even_rows = stream(seed, "sample rows").random(len(labels)), max(int(even * most), 256)
    quota = max(q for q in range(most + 1) if sum(min(n, q) for n in SIZES.values()) <= even_rows)
    kept, others, taken = [], [], dict.fromkeys(SIZES, 0)
    for row in np.argsort(draws):
        taken[labels[row]] += 1
        (kept if taken[labels[row]] <= quota else others).append(row)
    return sorted(kept + others[: most - even_rows])


@pytest.mark.parametrize("order", ["sorted", "reversed", "shuffled"])
@pytest.mark.parametrize("even", [0, 0.25, 1])
def test_the_sample_is_the_defined_one_however_the_input_is_cut(order, even):
    frame = table(order)
    expected = by_definition(frame["label"].to_list(), 2000, even, seed=3)
    for pieces in frame, list(frame.iter_slices(1300)):
        sample = sample_of(pieces, most=2000, even=even, seed=3)
        assert sample.traffic.columns["place"].to_list() == expected
        assert sample.counts == SIZES
        assert sample.weights["upload"] == 1
    assert 2000 - len(SIZES) < len(expected) <= 2000


@pytest.mark.filterwarnings("error")
def test_an_input_within_the_cap_is_read_whole():
    frame = table().with_columns(label=pl.when(pl.col("place") % 10 > 0).then("label"))
    whole = read_traffic(frame).labelled()
    sample = read_sample(frame, most=len(whole))
    assert sample.traffic.table().equals(whole.table())
    assert (sample.weights, sample.to_json()) == (None, None)
    assert sample.unlabelled == frame.height - len(whole)


def test_weighted_metrics_are_those_of_the_whole_input():
    def metrics(rows, weights=None):
        tally = Tally(weights)
        tally.add(rows["label"], rows["label"].replace("scan", "benign"))
        return tally.metrics()

    sample = sample_of(table(), most=1000, even=1)
    assert metrics(sample.traffic.flows, sample.weights) == metrics(table())
    assert metrics(sample.traffic.flows)["accuracy"] < 0.7 < 0.97 < metrics(table())["accuracy"]


def test_a_column_of_ids_taken_for_labels_is_refused():
    with pytest.raises(InputError, match="limit is 256 classes"):
        read_sample(table().with_columns(label=pl.format("a{}", "place")), most=1000)


def test_rows_that_are_added_to_a_sample_all_stay_and_count():
    marks = read_traffic(table("sorted").tail(9))
    sample = sample_of(table(), most=1000)
    more = sample.plus(marks)
    assert more.traffic.table().tail(9).equals(marks.table())
    assert more.counts == SIZES | {"scan": 402, "upload": 14}
    assert more.weights["scan"] < sample.weights["scan"] and more.weights["upload"] == 1

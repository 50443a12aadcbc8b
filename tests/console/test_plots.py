import pytest
from hypothesis import given
from hypothesis import strategies as st

from botsieve.console.figures import sentence, size, stamp
from botsieve.console.plots import HOUR, flows_over_time, hourly


def test_bars_are_in_proportion():
    plot = hourly({24: (10, 0), 27: (40, 30)}, 24, 27, (27, 27))
    assert [(bar.kind, bar.x, bar.y, bar.height) for bar in plot.bars] == [
        ("usual", 2.5, 75, 25), ("usual", 77.5, 75, 25), ("flagged", 77.5, 0, 75),
    ]  # fmt: skip
    assert [(level.label, level.y) for level in plot.levels][::2] == [
        ("0", 100),
        ("20", 50),
        ("40", 0),
    ]
    assert [time.label for time in plot.times] == ["02 Jan", "01:00", "02:00", "03:00"]
    assert (plot.band.x, plot.band.width) == (75, 25)


def test_a_flood_leaves_ordinary_hours_visible():
    plot = hourly({0: (5, 0), 1: (5, 0), 2: (10**7, 10**7)}, 0, 2)
    assert plot.bars[0].height > 10 and plot.bars[-1].height == 100


@given(
    st.lists(st.tuples(st.floats(-1e12, 1e12), st.integers(0, 2**63)), min_size=1),
    st.none() | st.floats(0, 1e15),
)
def test_any_flows_stay_within_the_plot(flows, usual):
    plot = flows_over_time(flows, usual)
    assert len(plot.dots) == len(flows) and len(plot.times) <= 6 and 1 <= len(plot.levels) <= 6
    assert all(0 <= mark.x <= 100 and 0 <= mark.y <= 100 for mark in (*plot.dots, *plot.levels))


@given(st.dictionaries(st.integers(0, 335), st.integers(1, 10**12), min_size=1))
def test_any_hours_stay_within_the_plot(counts):
    plot = hourly({hour: (n, n // 2) for hour, n in counts.items()}, 0, 335)
    assert all(bar.y >= 0 and bar.y + bar.height <= 100.001 for bar in plot.bars)
    assert len({bar.x for bar in plot.bars}) == len(counts)


@pytest.mark.parametrize(
    ("spelt", "expected"),
    [
        (size(0), "0 B"),
        (size(999.6), "1 kB"),
        (size(1_250_001), "1.3 MB"),
        (size(3e15), "3,000 TB"),
        (stamp(25 * HOUR), "1970-01-02 01:00:00"),
        (sentence("this is new"), "This is new."),
        (sentence("evil.example is listed"), "evil.example is listed."),
    ],
)
def test_figures(spelt, expected):
    assert spelt == expected

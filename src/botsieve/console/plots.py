"""The geometry of plots, which `templates/plots.html` draws.

Places are percentages of the plot's width and height, so that one SVG fits any screen and its text
keeps its size.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from .figures import number, size, stamp

HOUR, DAY = 3600, 86400
_STEPS = (1, 5, 15, 60, 300, 900, 1800, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 2 * DAY, 4 * DAY)
_MOST_TICKS = 5


class Mark(NamedTuple):
    x: float
    y: float  # from the top
    label: str = ""
    width: float = 0
    height: float = 0
    kind: str = ""


class Plot(NamedTuple):
    times: list[Mark]
    levels: list[Mark]
    bars: Sequence[Mark] = ()
    dots: Sequence[Mark] = ()
    band: Mark | None = None  # a stretch of time
    line: Mark | None = None  # a level


def hourly(
    hours: Mapping[int, tuple[int, int]],
    first: int,
    last: int,
    band: tuple[int, int] | None = None,
) -> Plot:
    """Bars of the flows and the flagged flows in each hour from `first` to `last`, and a
    `band` behind some of those hours."""
    start, end, width = first * HOUR, (last + 1) * HOUR, 100 / (last + 1 - first)
    x_of, bars = _across(start, end), []
    counts = sorted(flows for flows, _ in hours.values()) or [1]
    # Beside a flood, ordinary traffic would have no height at all.
    steep = counts[-1] > 30 * counts[len(counts) // 2]
    y_of, levels = _logarithmic(0.5, counts[-1], number) if steep else _linear(counts[-1])
    for hour, (flows, flagged) in hours.items():
        label = f"{stamp(hour * HOUR, '%d %b %H:%M')}: {flows:,} flows, {flagged:,} flagged"
        x, top = x_of(hour * HOUR) + width / 10, y_of(flows)
        between = y_of(flows - flagged) if flows > flagged else 100
        for kind, y, bottom in ("usual", between, 100), ("flagged", top, between):
            if bottom > y:
                bars.append(Mark(x, y, label, width * 0.8, bottom - y, kind))
    shaded = None
    if band is not None:
        left, right = max(x_of(band[0] * HOUR), 0), min(x_of((band[1] + 1) * HOUR), 100)
        shaded = Mark(left, 0, width=right - left) if right > left else None
    return Plot(_times(start, end), levels, bars, band=shaded)


def flows_over_time(flows: Sequence[tuple[float, float]], usual: float | None) -> Plot:
    """A dot for each flow's time and bytes, and a line at the `usual` bytes."""
    times, sizes = zip(*flows, strict=True)
    margin = max((max(times) - min(times)) / 30, 2)
    start, end = min(times) - margin, max(times) + margin
    shown = [max(each, 1) for each in (*sizes, usual or sizes[0])]
    x_of, (y_of, levels) = _across(start, end), _logarithmic(min(shown) / 2, max(shown) * 2, size)
    dots = [Mark(x_of(at), y_of(max(n, 1)), f"{stamp(at)}: {size(n)}") for at, n in flows]
    line = Mark(0, y_of(max(usual, 1)), size(usual)) if usual else None
    return Plot(_times(start, end), levels, dots=dots, line=line)


def sparkline(values: Sequence[float]) -> str:
    """The points of a line in a box that is 100 wide and 20 high."""
    most, step = max(*values, 1), 100 / (len(values) - 1)
    return " ".join(
        f"{n * step:.0f},{19 - 18 * value / most:.0f}" for n, value in enumerate(values)
    )


def _across(start: float, end: float) -> Callable[[float], float]:
    return lambda when: 100 * (when - start) / (end - start)


def _times(start: float, end: float) -> list[Mark]:
    least, x_of = (end - start) / _MOST_TICKS, _across(start, end)
    step = next((each for each in _STEPS if each >= least), math.ceil(least / DAY) * DAY)
    form = "%H:%M:%S" if step < 60 else "%H:%M"
    ticks = range(math.ceil(start / step) * step, math.ceil(end), step)
    marks = (Mark(x_of(at), 0, stamp(at, form if at % DAY else "%d %b")) for at in ticks)
    return [mark for mark in marks if mark.x < 97]


def _linear(most: float) -> tuple[Callable[[float], float], list[Mark]]:
    power = 10 ** max(math.floor(math.log10(max(most, 1) / 4)), 0)
    step = next(n * power for n in (1, 2, 5, 10) if 4 * n * power >= most)
    top = math.ceil(most / step) * step or 1
    levels = [Mark(0, 100 - 100 * level / top, number(level)) for level in range(0, top + 1, step)]
    return lambda value: 100 - 100 * value / top, levels


def _logarithmic(
    least: float, most: float, spelt: Callable[[float], str]
) -> tuple[Callable[[float], float], list[Mark]]:
    low, high = math.log10(least), math.ceil(math.log10(most))
    low = math.floor(low) if least >= 1 else low

    def y_of(value: float) -> float:
        return 100 - 100 * (math.log10(value) - low) / (high - low)

    powers = range(high, math.ceil(low) - 1, -math.ceil((high - low) / 5))
    return y_of, [Mark(0, y_of(10**power), spelt(10**power)) for power in powers]

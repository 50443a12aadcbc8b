"""The page that `detect --report` writes: a timeline, the devices, and each incident's evidence."""

from datetime import UTC
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import StrMethodFormatter

from ..errors import printable
from ..monitoring.alerts import Alert, moment
from ..monitoring.behaviours import Severity
from ..monitoring.summary import PLOTTED, Detection
from ..monitoring.timeline import Timeline
from ..monitoring.words import span
from .page import write_page
from .plots import COLOURS, MUTED, embedded, figure

MAX_INCIDENTS, MAX_DEVICES, MAX_NOTICES = 200, 500, 200
_BARS = 150
_INK = {
    Severity.HIGH: "#b3261e", Severity.MEDIUM: "#a85b00", Severity.LOW: COLOURS[0],
    Severity.INFO: "#566370",
}  # fmt: skip


def write_detection_report(detection: Detection, path: str | Path) -> None:
    incidents = detection.incidents[:MAX_INCIDENTS]
    write_page(
        path,
        "detection.html",
        f"Incidents at {detection.site}",
        detection=detection,
        incidents=incidents,
        urgent=sum(alert.severity >= Severity.MEDIUM for alert in detection.incidents),
        worst_of={alert.device: alert for alert in reversed(incidents)},
        devices=detection.devices[:MAX_DEVICES],
        notices=detection.notices[:MAX_NOTICES],
        plot=_plot(detection) if detection.timeline.counts else None,
        ink={severity.word: colour for severity, colour in _INK.items()},
    )


def _plot(detection: Detection) -> str:
    lanes = [alert for alert in detection.incidents[:PLOTTED] if alert.timed]
    heights = [2.0, 0.3 + 0.27 * len(lanes)][: 1 + bool(lanes)]
    with figure(10, sum(heights) + 0.5) as plot:
        axes = plot.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
        _draw_traffic(axes[0], detection.timeline)
        if lanes:
            _draw_incidents(axes[1], lanes, detection)
        locator = AutoDateLocator(tz=UTC)
        axes[-1].xaxis.set(
            major_locator=locator, major_formatter=ConciseDateFormatter(locator, UTC)
        )
        axes[-1].set_xlabel("UTC")
        return embedded(plot)


def _draw_traffic(axes: Axes, timeline: Timeline) -> None:
    stretches, counts = np.array(list(timeline.counts)), np.array(list(timeline.counts.values()))
    merged = int(np.ptp(stretches)) // _BARS + 1
    bars = (stretches - stretches.min()) // merged
    edges = [moment((stretches.min() + merged * i) * timeline.width) for i in range(bars.max() + 2)]
    for column, (label, colour) in enumerate((("all flows", MUTED), ("flagged", COLOURS[1]))):
        axes.stairs(
            np.bincount(bars, counts[:, column]),
            np.array(edges),
            fill=True,
            color=colour,
            label=label,
        )
    axes.set_yscale("symlog", linthresh=1, linscale=0.3)
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.set_title(f"Flows in each {span(merged * timeline.width)}")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)


def _draw_incidents(axes: Axes, lanes: list[Alert], detection: Detection) -> None:
    for lane, alert in enumerate(lanes):
        ends, colour = [alert.first, alert.last], _INK[alert.severity]
        axes.plot(np.array(ends), [lane, lane], color=colour, alpha=0.3, linewidth=2)
        times = [*ends, *detection.moments.get(alert.id, [])]
        axes.plot(np.array(times), [lane] * len(times), "|", color=colour, markersize=9)
    names = [f"{printable(str(a.name))[:24]}: {a.kind.title.lower()}" for a in lanes]
    axes.set_yticks(range(len(lanes)), [f"{n}. {name}" for n, name in enumerate(names, start=1)])
    axes.set_ylim(len(lanes) - 0.4, -0.6)
    axes.grid(axis="y", visible=False)

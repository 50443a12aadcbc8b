"""Pictures of simulated runs: learning curves, confusion, and each site's weight."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from ..simulation.result import Run
from .charts import WIDTH, Chart, Series, short, wrapped
from .heat_maps import Confusion

ROUND, VALIDATION_F1 = "Round", "Weighted F1 on validation rows (0 to 1)"
_MOST_CELLS = 400  # along either side; past this, neighbours are averaged
_MOST_NAMED = 20


def learning_curve(name: str, runs: Iterable[Run], **look: Any) -> Series:
    """The mean over the runs, in a band of one standard deviation."""
    curves = np.array([run.curve for run in runs])
    rounds = np.unique(np.linspace(1, curves.shape[1], _MOST_CELLS).round().astype(int))
    curves = curves[:, rounds - 1]
    spread = curves.std(axis=0, ddof=1) if len(curves) > 1 else None
    return Series(name, rounds, curves.mean(axis=0), spread, **look)


def confusion(runs: Mapping[str, Run]) -> Confusion:
    """A matrix has only the classes that test rows have or were called, so lists may differ."""
    classes = list(dict.fromkeys(name for run in runs.values() for name in run.metrics["classes"]))
    panels = {title: np.zeros((len(classes), len(classes))) for title in runs}
    for title, run in runs.items():
        places = [classes.index(name) for name in run.metrics["classes"]]
        panels[title][np.ix_(places, places)] = run.metrics["confusion_matrix"]
    return Confusion(panels, classes)


@dataclass(frozen=True)
class SiteWeights(Chart):
    """A row for each site, attackers first, and a column for each round."""

    panels: Mapping[str, Run]

    def table(self) -> pl.DataFrame:
        rows = [
            (title, number, site, site in attackers, float(weight))
            for title, run in self.panels.items()
            for attackers in [set(_sides(run)[0])]
            for number, weights in enumerate(run.site_weights, 1)
            for site, weight in weights.items()
        ]
        return pl.DataFrame(rows, ["panel", "round", "site", "attacker", "weight"], orient="row")

    def draw(self, plot: Figure) -> None:
        given = [
            w for run in self.panels.values() for each in run.site_weights for w in each.values()
        ]
        # A few rounds with one survivor would otherwise leave all the rest one colour.
        top = max(float(np.quantile(given or [1], 0.99)), 0.01)
        panels = plot.subplots(len(self.panels), squeeze=False)[:, 0]
        for axes, (title, run) in zip(panels, self.panels.items(), strict=True):
            image = _draw_weights(axes, run, top)
            axes.set_title(wrapped(title, WIDTH - 2, 11))
        label = "Weight in the round's step (0 to 1)"
        beyond = "max" if max(given, default=0) > top else "neither"
        plot.colorbar(
            image, ax=panels, label=label, extend=beyond, pad=0.02, aspect=22 * len(panels)
        )
        plot.set_size_inches(WIDTH, 3.8 * len(panels))


def _sides(run: Run) -> tuple[list[str], list[str]]:
    sites = run.site_verdicts
    return [s["name"] for s in sites if s["attacker"]], [
        s["name"] for s in sites if not s["attacker"]
    ]


def _draw_weights(axes: Axes, run: Run, top: float) -> AxesImage:
    attackers, honest = _sides(run)
    places = {name: place for place, name in enumerate([*attackers, *honest])}
    sites, rounds = len(places), len(run.site_weights)
    shape = min(sites, _MOST_CELLS), min(rounds, _MOST_CELLS)
    totals, counts = np.zeros(shape), np.zeros(shape)
    for number, weights in enumerate(run.site_weights):
        for site, weight in weights.items():
            cell = places[site] * shape[0] // sites, number * shape[1] // rounds
            totals[cell] += weight
            counts[cell] += 1
    image = axes.imshow(
        np.where(counts > 0, totals / counts.clip(1), np.nan),
        "cividis_r",
        aspect="auto",
        interpolation="none",
        vmin=0,
        vmax=top,
        extent=(0.5, rounds + 0.5, sites, 0),
    )
    if sites <= _MOST_NAMED:
        names = [short(name, 28) + " (attacker)" * (name in attackers) for name in places]
        axes.set_yticks(np.arange(sites) + 0.5, names)
    else:
        sides = [(len(attackers) / 2, f"{len(attackers):,} attackers")] if attackers else []
        sides.append((sites - len(honest) / 2, f"{len(honest):,} honest"))
        axes.set_yticks([place for place, _ in sides], [name for _, name in sides])
    if attackers:
        axes.axhline(len(attackers), color="black", linewidth=0.8)
    axes.set(xlabel="Round (white: the site was not asked)", ylabel="Site")
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    axes.grid(False)
    return image

"""The page that `simulate --report` writes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..simulation.result import Run
from ..simulation.summary import Grid, GridCell
from ..simulation.tables import remarks, summary_table, sweep_table
from .charts import Chart, LineChart, Series
from .heat_maps import HeatMap
from .page import write_page
from .plots import embedded
from .run_charts import ROUND, VALIDATION_F1, SiteWeights, confusion, learning_curve

MAX_PANELS, MAX_DETAILS, MAX_FLAGGED = 12, 12, 100
_F1 = "Weighted F1 on test rows (0 to 1)"
_FIXED = ("clients", "per_round", "rounds", "hidden", "split", "features", "recipe", "learner")


def write_report(result: Grid | Run, path: str | Path) -> None:
    """Write what `simulate` or `simulate_grid` found as one self-contained page."""
    grid = result if isinstance(result, Grid) else Grid([result])
    cells, first = grid.cells, grid.runs[0]
    # Where there is no room for all, the runs under attack have more to show.
    detailed = sorted(cells, key=lambda cell: not cell.condition.attacked)[:MAX_DETAILS]
    shared = [n for n in _FIXED if all(r.settings[n] == first.settings[n] for r in grid.runs)]
    write_page(
        path,
        "simulation.html",
        "A simulated federation" if len(grid.runs) == 1 else f"{len(grid.runs):,} simulated runs",
        settings={name.replace("_", " "): first.settings[name] for name in shared}
        | {"seeds": list(cells[0].runs)}
        | {f"{part} rows": f"{count:,}" for part, count in first.rows.items()},
        summary=summary_table(grid),
        sweep=sweep_table(grid),
        charts=[(title, note, embedded(chart.svg())) for title, note, chart in _overview(cells)],
        details=list(map(_details, detailed)),
        left_out=len(cells) - len(detailed),
    )


def _overview(cells: Sequence[GridCell]) -> Iterator[tuple[str, str, Chart]]:
    methods = list(dict.fromkeys(cell.method for cell in cells))
    conditions = list(dict.fromkeys(cell.condition for cell in cells))
    if len(cells) > 1:
        f1 = {(cell.method, cell.condition): _f1(cell) for cell in cells}
        # Names are long, and lie flat only on the rows; the longer list gets those.
        tall = len(conditions) >= len(methods)
        matrix = [[f1.get((method, condition)) for method in methods] for condition in conditions]
        names = [list(map(str, conditions)), methods]
        if not tall:
            matrix = list(map(list, zip(*matrix, strict=True)))
        rows, columns = names if tall else names[::-1]
        x, y = ("Method", "Against") if tall else ("Against", "Method")
        panel: dict[str, Any] = {"": matrix}
        yield "Each method", "", HeatMap(panel, rows, columns, x, y, _F1, range=(0, 1), digits=3)
    yield from _skew_and_attackers(cells)
    curves: dict[str, list[Series]] = {str(c): [] for c in conditions[:MAX_PANELS]}
    for cell in cells:
        if str(cell.condition) in curves and all(run.curve for run in cell.runs.values()):
            curves[str(cell.condition)].append(learning_curve(cell.method, cell.runs.values()))
    note = "The averaged model after each round, without polish or guard."
    if len(cells[0].runs) > 1:
        note += " Bands are one standard deviation over the seeds."
    if len(curves) < len(conditions):
        note += f" Only the first {len(curves)} of {len(conditions)} conditions are drawn."
    if curves := {title: lines for title, lines in curves.items() if lines}:
        yield "Learning curves", note, LineChart(curves, ROUND, VALIDATION_F1, y_range=(0, 1.02))


def _skew_and_attackers(cells: Sequence[GridCell]) -> Iterator[tuple[str, str, Chart]]:
    planes: dict[str, dict[tuple[float, float], float | None]] = defaultdict(dict)
    for cell in cells:
        condition = cell.condition
        if condition.attack != "none" and condition.alpha is not None:
            varied = map("=".join, (*condition.options, *condition.world))
            title = ", ".join([cell.method, condition.attack, *varied])
            planes[title][condition.alpha, condition.attackers] = _f1(cell)
    alphas = sorted({alpha for plane in planes.values() for alpha, _ in plane}, reverse=True)
    shares = sorted({share for plane in planes.values() for _, share in plane})
    if len(alphas) > 1 and len(shares) > 1:
        panels: dict[str, Any] = {
            title: [[plane.get((alpha, share)) for share in shares] for alpha in alphas]
            for title, plane in list(planes.items())[:MAX_PANELS]
        }
        note = f"Only the first {len(panels)} of {len(planes)} are drawn."
        yield (
            "Skew and attackers together",
            note if len(panels) < len(planes) else "",
            HeatMap(
                panels,
                [f"{alpha:g}" for alpha in alphas],
                [f"{100 * share:g}" for share in shares],
                "Attackers (% of sites)",
                "Alpha (lower is more skewed)",
                _F1,
                range=(0, 1),
            ),
        )


def _details(cell: GridCell) -> dict[str, Any]:
    seed, run = next(iter(cell.runs.items()))
    flagged = [site for site in run.site_verdicts if site["flagged"]]
    return {
        "title": f"{cell.method}: {cell.condition}",
        "seed": seed,
        "remarks": remarks(run),
        "confusion": embedded(confusion({"Test rows": run}).svg()),
        "weights": run.site_weights and embedded(SiteWeights({"Each site's weight": run}).svg()),
        "flagged": flagged[:MAX_FLAGGED],
        "flagged_count": len(flagged),
    }


def _f1(cell: GridCell) -> float | None:
    mean = cell.mean()
    return mean.mean if mean else None

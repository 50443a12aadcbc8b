"""A grid's runs, gathered over seeds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from ..errors import InputError
from .labels import Condition, Label, label_runs, shown
from .result import Run
from .statistics import Mean, holm, paired_test


def _metric(name: str) -> Callable[[Run], float | None]:
    return lambda run: run.metrics[name]


def _of_sites(which: str, name: str) -> Callable[[Run], float | None]:
    return lambda run: run.of_sites(which, name)


def _worst_recall(run: Run) -> float | None:
    recalls = (each["recall"] for each in run.metrics["per_class"].values())
    return min((recall for recall in recalls if recall is not None), default=None)


FIGURES: dict[str, Callable[[Run], float | None]] = {
    "f1_weighted": _metric("f1_weighted"),
    "f1_macro": _metric("f1_macro"),
    "f1_binary": _metric("f1"),
    "detection_rate": _metric("detection_rate"),
    "false_positive_rate": _metric("false_positive_rate"),
    "worst_class_recall": _worst_recall,
    "auc": lambda run: run.auc,
    "held_out_caught": lambda run: run.held_out_caught,
    "backdoor_success": lambda run: run.backdoor_success,
    "flagged_attackers": lambda run: run.flagged_attackers,
    "flagged_honest": lambda run: run.flagged_honest,
    "site_detection_rate": _of_sites("mean", "detection_rate"),
    "site_worst_detection_rate": _of_sites("worst", "detection_rate"),
    "site_worst_class_recall": _of_sites("mean", "worst_class_recall"),
    "site_false_positive_rate": _of_sites("mean", "false_positive_rate"),
    "site_worst_false_positive_rate": _of_sites("worst", "false_positive_rate"),
    "site_held_out_caught": _of_sites("mean", "held_out_caught"),
    "site_backdoor_success": _of_sites("mean", "backdoor_success"),
}


class Gap(NamedTuple):
    """From the grid's first method, under the same condition."""

    difference: float | None = None
    p_value: float | None = None  # adjusted for the grid's other comparisons in this figure


@dataclass(frozen=True)
class GridCell:
    """One method under one condition, with a run for each seed."""

    method: str
    condition: Condition
    runs: dict[int, Run] = field(repr=False)
    robustness: Mean | None = None  # weighted F1, in percent of that with no attack
    difference: float | None = None  # in weighted F1, from the grid's first method
    p_value: float | None = None  # of that difference, adjusted for the grid's other comparisons

    def mean(self, figure: str = "f1_weighted") -> Mean | None:
        return Mean.of(self.by_seed(figure).values())

    def by_seed(self, figure: str) -> dict[int, float]:
        """Of the seeds that have it."""
        values = ((seed, FIGURES[figure](run)) for seed, run in self.runs.items())
        return {seed: value for seed, value in values if value is not None}

    @property
    def f1_by_seed(self) -> dict[int, float]:
        return self.by_seed("f1_weighted")


@dataclass(frozen=True)
class Candidate:
    """One setting of the swept options. It has no test figure, so that none can sway the choice."""

    method: str
    condition: Condition
    options: str
    validation_f1: Mean | None
    times_chosen: int


@dataclass(frozen=True)
class Grid:
    runs: Sequence[Run] = field(repr=False)
    swept: tuple[str, ...] = ()

    @cached_property
    def cells(self) -> list[GridCell]:
        cells = [GridCell(label.method, label.condition, r) for label, r in self._gathered.items()]

        def unattacked(cell: GridCell) -> tuple[Any, ...]:
            return cell.method, cell.condition.alpha, cell.condition.world

        calm = {unattacked(cell): cell for cell in cells if not cell.condition.attacked}
        cells = [
            replace(cell, robustness=robustness(cell.f1_by_seed, calm[key].f1_by_seed))
            if cell.condition.attacked and (key := unattacked(cell)) in calm
            else cell
            for cell in cells
        ]
        compared = zip(cells, gaps(cells, "f1_weighted"), strict=True)
        return [replace(cell, **gap._asdict()) for cell, gap in compared]

    @cached_property
    def candidates(self) -> list[Candidate]:
        gathered: dict[tuple[str, Condition, str], dict[int, Run]] = defaultdict(dict)
        for run, label in zip(self.runs, self._labels, strict=True):
            given = run.settings["set"]
            if options := ", ".join(f"{n}={given[n]}" for n in self.swept if n in given):
                gathered[label.method, label.condition, options][run.settings["seed"]] = run
        return [
            Candidate(
                *key,
                Mean.of(run.validation_f1 for run in runs.values()),
                sum(run.chosen for run in runs.values()),
            )
            for key, runs in gathered.items()
        ]

    def summary(self) -> pl.DataFrame:
        """A row for each method and condition, with each figure's mean and standard deviation."""
        varied = [_columns(label.varied) for label in self._gathered]
        blank = dict.fromkeys(name for each in varied for name in each)
        rows = [_row(cell, blank | each) for cell, each in zip(self.cells, varied, strict=True)]
        return pl.DataFrame(rows, infer_schema_length=None).cast({pl.Null: pl.Float64})

    def latex(self, *figures: str) -> str:
        """For each figure, a table of methods by conditions and one of paired tests."""
        from .typesetting import latex

        return latex(self, figures)

    def markdown(self, *figures: str) -> str:
        """The same tables as `latex` gives."""
        from .typesetting import markdown

        return markdown(self, figures)

    @cached_property
    def _labels(self) -> list[Label]:
        return label_runs([run.identity for run in self.runs], self.swept)

    @cached_property
    def _gathered(self) -> dict[Label, dict[int, Run]]:
        gathered: dict[Label, dict[int, Run]] = defaultdict(dict)
        for run, label in zip(self.runs, self._labels, strict=True):
            if run.chosen:
                held = gathered[label].setdefault(run.settings["seed"], run)
                if held.identity != run.identity or held.metrics != run.metrics:
                    raise InputError(
                        f"Two different runs would both be {label.method} against "
                        f"{label.condition}, with one seed. Summarise them apart."
                    )
        return gathered


def robustness(attacked: dict[int, float], calm: dict[int, float]) -> Mean | None:
    """FedSecure's robustness score, taken seed by seed."""
    return Mean.of(100 * f1 / calm[seed] for seed, f1 in attacked.items() if calm.get(seed))


def gaps(cells: Sequence[GridCell], figure: str) -> list[Gap]:
    first = {c.condition: c.by_seed(figure) for c in cells if c.method == cells[0].method}
    pairs = [(cell.by_seed(figure), first.get(cell.condition, {})) for cell in cells]
    tests = [
        paired_test(own, other)
        if cell.method != cells[0].method and own.keys() & other.keys()
        else (None, None)
        for cell, (own, other) in zip(cells, pairs, strict=True)
    ]
    adjusted = holm([p for _, p in tests])
    return [Gap(difference, p) for (difference, _), p in zip(tests, adjusted, strict=True)]


def _columns(varied: dict[str, Any]) -> dict[str, Any]:
    """Options are text, since two rules may have one option of two types."""
    columns = {}
    for name, value in varied.items():
        kind, _, option = name.partition(".")
        if option:
            columns[f"set {option if kind == 'attack' else name}"] = shown(value)
        else:
            columns[name] = shown(value) if isinstance(value, list | dict) else value
    return columns


def _row(cell: GridCell, varied: dict[str, Any]) -> dict[str, Any]:
    settings, condition = next(iter(cell.runs.values())).settings, cell.condition
    row = {name: settings[name] for name in ("rule", "recipe", "learner", "guard")}
    row |= {"attack": condition.attack, "attackers": float(condition.attackers)}
    row |= {"alpha": condition.alpha, **varied, "method": cell.method, "seeds": len(cell.runs)}
    means = {name: cell.mean(name) for name in FIGURES} | {"robustness": cell.robustness}
    for name, mean in means.items():
        row |= {name: mean and mean.mean, f"{name}_sd": mean and mean.spread}
    return row | {"f1_difference": cell.difference, "p_value": cell.p_value}

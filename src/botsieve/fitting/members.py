"""The members of the vote. Each is a hashable recipe, so a search can reuse what it has fitted."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import xgboost
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from ..models.trees import Forest
from .forests import from_sklearn, from_xgboost
from .rows import Rows

MAX_ROWS_A_TREE = 250_000  # bounds a forest's size, and its time on large input
_PURE = 0.99  # not 1, since a flow seen a thousand times may once bear another label


class Member(Hashable, Protocol):
    def fit(self, rows: Rows, seed: int, threads: int) -> Forest:
        """Trees over all of `rows.n_classes`, even those that have no row."""


@dataclass(frozen=True)
class Tree:
    """One decision tree, split by entropy (eq. 21)."""

    depth: int | None
    leaf_rows: int

    def fit(self, rows: Rows, seed: int, threads: int) -> Forest:
        tree = DecisionTreeClassifier(
            criterion="entropy",
            max_depth=self.depth,
            min_samples_leaf=self.leaf_rows,
            random_state=seed,
        )
        return _as_forest(tree.fit(rows.inputs, rows.labels, rows.weights), None, rows)


@dataclass(frozen=True)
class Bagging:
    """A random forest: Breiman's with the `best` cuts, or extremely randomised with `random`."""

    trees: int
    cuts: str
    features: float | str
    leaf_rows: int

    def fit(self, rows: Rows, seed: int, threads: int) -> Forest:
        return _as_forest(*self.grow(rows, seed, threads), rows)

    def grow(self, rows: Rows, seed: int, threads: int) -> tuple[Any, np.ndarray | None]:
        """The library's forest, and the units of the logarithmic scale that it saw, if any."""
        options = {"max_features": self.features, "min_samples_leaf": self.leaf_rows}
        options |= {"n_jobs": threads, "random_state": seed}
        if len(rows) > MAX_ROWS_A_TREE:
            options |= {"bootstrap": True, "max_samples": MAX_ROWS_A_TREE}
        if self.cuts == "best":
            model = RandomForestClassifier(self.trees, **options)
            return model.fit(rows.inputs, rows.labels, rows.weights), None
        # Sizes and durations span many decades. Cuts drawn evenly between the least and the
        # greatest would nearly all fall among the few largest flows, so they are drawn on a
        # logarithmic scale, whose unit is the column's smallest value.
        sizes = np.abs(rows.inputs)
        unit = np.min(sizes, axis=0, where=sizes > 0, initial=1e30).clip(1e-7)
        scaled = np.arcsinh(rows.inputs.clip(-1e30, 1e30) / unit)
        model = ExtraTreesClassifier(self.trees, criterion="entropy", **options)
        return model.fit(scaled, rows.labels, rows.weights), unit


@dataclass(frozen=True)
class Shortcut:
    """Four random trees, which keep only the leaves that hold `sure_rows` rows, 99% of one class.

    One tree would do for as many rows, but its leaves reach far past the rows that shaped them,
    and it overrules the vote on rare classes. Where four agree, the vote nearly always does too.
    """

    sure_rows: int

    def fit(self, rows: Rows, seed: int, threads: int) -> Forest:
        model, unit = Bagging(4, "random", 0.8, 1).grow(rows, seed, threads)
        for tree in (member.tree_ for member in model.estimators_):
            shares = tree.value[:, 0]
            shares[:] = (shares >= _PURE) & (tree.weighted_n_node_samples >= self.sure_rows)[
                :, None
            ]
        return _as_forest(model, unit, rows)


@dataclass(frozen=True)
class Boosting:
    """XGBoost (eq. 22)."""

    rounds: int
    rate: float
    depth: int
    features: float
    leaf_weight: float
    step_limit: float
    bins: int

    def fit(self, rows: Rows, seed: int, threads: int) -> Forest:
        return from_xgboost(self.grow(rows, seed, threads))

    def grow(self, rows: Rows, seed: int, threads: int) -> xgboost.Booster:
        options: dict[str, Any] = {
            "objective": "binary:logistic",
            "eta": self.rate,
            "max_depth": self.depth,
            "colsample_bynode": self.features,
            "min_child_weight": self.leaf_weight,
            "max_delta_step": self.step_limit,
            "max_bin": self.bins,
            "seed": seed,
            "nthread": threads,
        }
        if rows.n_classes > 2:
            options |= {"objective": "multi:softprob", "num_class": rows.n_classes}
        if not rows.class_sizes().all():
            options["base_score"] = 0.5  # its own estimate is infinite for a class without rows
        data = xgboost.QuantileDMatrix(
            rows.inputs, rows.labels, weight=rows.weights, max_bin=self.bins, nthread=threads
        )
        return xgboost.train(options, data, self.rounds)


def _as_forest(model: Any, unit: np.ndarray | None, rows: Rows) -> Forest:
    """With a column for every class, and its cuts back on the inputs' own scale."""
    forest = from_sklearn(model)
    values = np.zeros((len(forest.values), rows.n_classes), np.float32)
    values[:, model.classes_] = forest.values
    cuts = forest.threshold
    if unit is not None:
        cuts = (np.sinh(cuts.astype(np.float64)) * unit[forest.feature]).astype(np.float32)
    return replace(forest, threshold=cuts, values=values, bias=np.zeros(rows.n_classes, np.float32))

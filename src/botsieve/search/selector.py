"""Feature selection: the paper's second phase."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted

from ..errors import require
from ..fitting.ensemble import TreeEnsemble
from ..fitting.ranking import median_ks
from .estimator import Searching
from .optimisers.base import Optimiser
from .trials import Candidate, Problem
from .validation import Columns, Validation

_START_SHARES = (2 / 3, 1 / 3, 1 / 6)


def single_tree(**settings: Any) -> TreeEnsemble:
    return TreeEnsemble(forest_weight=0, boost_weight=0, **settings)


def columns_of(candidate: Candidate) -> Columns:
    return tuple(np.flatnonzero(candidate).tolist())


def selection_problem(
    validation: Validation,
    model: Any,
    rankings: Sequence[np.ndarray],
    size_weight: float,
    previews: bool = True,
) -> Problem:
    """Eq. 20 as its prose reads: a weighted sum of the loss and the share of columns kept.

    The search starts from all columns, and from the best few by each ranking's scores.
    """
    require(0 <= size_weight < 1, "size_weight", "from 0 to below 1", size_weight)
    width = len(validation.columns)

    def fitness(rows: Validation, candidate: Candidate) -> float:
        if not (columns := columns_of(candidate)):
            return 2.0  # worse than any set of columns
        return (1 - size_weight) * rows.cost(model, columns) + size_weight * len(columns) / width

    places = [np.argsort(-scores, kind="stable").argsort() for scores in rankings]
    starts = [np.ones(width), *(p < width * share for p in places for share in _START_SHARES)]
    return Problem(
        levels=[2] * width,
        starts=list(dict.fromkeys(tuple(start.astype(int).tolist()) for start in starts)),
        cost=partial(fitness, validation),
        previews=[partial(fitness, part) for part in validation.previews() if previews],
    )


class GeneticSelector(SelectorMixin, Searching):
    """Keeps the columns on which `estimator`, a decision tree unless given, validates best.

    `optimiser="genetic"` is the paper's search, and `"climb"` the quicker one that training uses.
    The search ends after `evaluations` distinct sets of columns, or after `seconds`. With
    `previews`, a set that does badly on part of the rows is dropped early.
    Once fitted, `support_` marks the columns and `outcome_` holds the search's history.
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        optimiser: str | Optimiser = "genetic",
        evaluations: int | None = 200,
        seconds: float | None = None,
        size_weight: float = 0.01,
        loss: str = "error",
        previews: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.optimiser = optimiser
        self.evaluations = evaluations
        self.seconds = seconds
        self.size_weight = size_weight
        self.loss = loss
        self.previews = previews
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        model = single_tree() if self.estimator is None else self.estimator
        rows, validation = self._validation(X, y, model)
        # Which class is benign is not known here, so the largest stands for it.
        scores = median_ks(rows.inputs, rows.labels != rows.class_sizes().argmax()).scores
        problem = selection_problem(validation, model, [scores], self.size_weight, self.previews)
        self.support_ = np.array(self._search(problem), bool)
        return self

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

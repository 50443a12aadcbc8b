"""What the selector and the tuner share as scikit-learn estimators."""

import warnings
from typing import Any

from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils import get_tags

from ..errors import InputWarning
from ..fitting.ensemble import job_count, labelled_rows, seed_of
from ..fitting.rows import Rows
from ..seeds import stream
from .optimisers import optimiser_of
from .trials import Budget, Candidate, Problem, minimise
from .validation import Validation


class Searching(MetaEstimatorMixin, BaseEstimator):
    """Subclasses store these parameters, as scikit-learn asks, each in its own `__init__`."""

    estimator: Any
    optimiser: Any
    evaluations: int | None
    seconds: float | None
    loss: str
    n_jobs: int | None
    random_state: Any

    def _validation(self, X: Any, y: Any, model: Any) -> tuple[Rows, Validation]:
        rows = labelled_rows(self, X, y, fewest=2)
        rng = stream(seed_of(self.random_state), "validation")
        return rows, Validation.of(rows, self.loss, rng).suited_to(model)

    def _search(self, problem: Problem) -> Candidate:
        rng = stream(seed_of(self.random_state), "search")
        budget = Budget(self.evaluations, self.seconds)
        optimiser = optimiser_of(self.optimiser)
        self.outcome_ = minimise(problem, optimiser, budget, rng, job_count(self.n_jobs))
        if self.outcome_.interrupted:
            warnings.warn("Interrupted: keeping the best so far.", InputWarning, stacklevel=3)
        return self.outcome_.best

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        inner = self.estimator
        tags.input_tags.allow_nan = inner is None or get_tags(inner).input_tags.allow_nan
        return tags

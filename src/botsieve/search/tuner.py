"""Tuning a classifier's settings: the search of the paper's third phase."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, clone
from sklearn.model_selection import ParameterGrid
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from ..errors import require
from ..fitting.ensemble import TreeEnsemble
from .estimator import Searching
from .optimisers.base import Optimiser
from .trials import Candidate, Problem
from .validation import Validation

Space = Mapping[str, Sequence[Any]]  # each setting's values, in an order where near ones are alike

SPACE: Space = {
    "tree_weight": (0.03, 0.1, 0.3),
    "boost_weight": (0.2, 0.5, 1.0, 2.0, 5.0),
    "forest_features": (0.25, 0.5, 0.8),
    "forest_leaf_rows": (1, 2, 4),
    "boost_depth": (4, 6, 8, 11),
    "boost_features": (0.25, 0.5, 1.0),
    "boost_leaf_weight": (0.02, 0.1, 0.5, 2.0),
}


_WEIGHTS = ("tree_weight", "forest_weight", "boost_weight")


class Tuning:
    """Eq. 25 as a Problem: the validation loss of each choice of settings.

    The search starts from the model's own settings, or from the middle of a range that lacks them.
    The weights of a vote need no fitting, so they are no axes of the search: every candidate is
    judged with its best ones.
    """

    def __init__(
        self, validation: Validation, model: Any, space: Space, *, previews: bool = True
    ) -> None:
        require(bool(space) and all(map(len, space.values())), "space", "named values", space)
        apart = isinstance(model, TreeEnsemble) and set(space) - {*_WEIGHTS}
        weights = {name: space[name] for name in _WEIGHTS if apart and name in space}
        self._model = model
        self._axes = {name: list(space[name]) for name in space if name not in weights}
        self._weightings = list(ParameterGrid(weights))
        self._found: dict[Candidate, dict[str, Any]] = {}
        own = model.get_params()
        start = tuple(
            values.index(own[name]) if name in own and own[name] in values else len(values) // 2
            for name, values in self._axes.items()
        )
        self.problem = Problem(
            levels=[len(values) for values in self._axes.values()],
            starts=[start],
            cost=partial(self._cost, validation),
            previews=[partial(self._cost, part) for part in validation.previews() if previews],
        )

    def settings(self, candidate: Candidate) -> dict[str, Any]:
        levels = zip(self._axes.items(), candidate, strict=True)
        return {name: values[i] for (name, values), i in levels} | self._found.get(candidate, {})

    def _cost(self, validation: Validation, candidate: Candidate) -> float:
        model = clone(self._model).set_params(**self.settings(candidate))
        costs = []
        for weights in self._weightings:
            vars(model).update(weights)  # set_params would take longer than the vote itself
            costs.append(validation.cost(model))
        self._found[candidate] = self._weightings[np.argmin(costs)]
        return min(costs)


class AnnealingTuner(ClassifierMixin, Searching):
    """Searches `space` for the settings of `estimator` that validate best, then fits with them.

    Unless given, the estimator is a TreeEnsemble and the space is SPACE. `optimiser="annealing"`
    is the paper's search, and `"climb"` the quicker one that training uses. The budget and
    `previews` are as in GeneticSelector. Once fitted, it has `best_params_`, `best_estimator_`
    and `outcome_`.
    """

    def __init__(
        self,
        estimator: Any = None,
        space: Space | None = None,
        *,
        optimiser: str | Optimiser = "annealing",
        evaluations: int | None = 30,
        seconds: float | None = None,
        loss: str = "error",
        previews: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.space = space
        self.optimiser = optimiser
        self.evaluations = evaluations
        self.seconds = seconds
        self.loss = loss
        self.previews = previews
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        model, space = self.estimator, SPACE if self.space is None else self.space
        if model is None:
            model = TreeEnsemble(n_jobs=self.n_jobs, random_state=self.random_state)
        _, validation = self._validation(X, y, model)
        tuning = Tuning(validation, model, space, previews=self.previews)
        self.best_params_ = tuning.settings(self._search(tuning.problem))
        tuned = clone(model).set_params(**self.best_params_)
        self.best_estimator_ = tuned.fit(self._checked(X), y)
        return self

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.best_estimator_.predict(self._checked(X))

    @available_if(lambda self: self.estimator is None or hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.best_estimator_.predict_proba(self._checked(X))

    def _checked(self, X: Any) -> np.ndarray:
        return validate_data(self, X, reset=False, ensure_all_finite="allow-nan")

"""The vote of a decision tree, a random forest and XGBoost, as a scikit-learn classifier."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from numbers import Number
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from ..errors import require, require_choice
from ..models.trees.vote import Vote
from ..threads import core_count
from .members import Bagging, Boosting, Member, Shortcut, Tree
from .rows import Rows

# The libraries' own defaults with equal votes, which is all that the paper says of its ensemble.
UNTUNED: dict[str, Any] = {
    "tree_weight": 1.0,
    "forest_trees": 100,
    "forest_cuts": "best",
    "forest_features": "sqrt",
    "boost_weight": 1.0,
    "boost_rounds": 100,
    "boost_rate": 0.3,
    "boost_depth": 6,
    "boost_features": 1.0,
    "boost_leaf_weight": 1.0,
    "boost_step_limit": 0.0,
    "boost_bins": 256,
    "merge_duplicates": False,
}


class TreeEnsemble(ClassifierMixin, BaseEstimator):
    """A weighted vote of three tree models. `TreeEnsemble(**UNTUNED)` is the paper's.

    `tree_*`, `forest_*` and `boost_*` set the three members; a weight of 0 leaves one out.
    With `sure_rows`, four trees answer alone where they agree from pure leaves of that many rows.
    `merge_duplicates` fits each distinct row once, weighted by its count. Inputs may hold NaN.
    Once fitted, `vote_` holds the trees as plain arrays.
    """

    def __init__(
        self,
        *,
        voting: str = "soft",
        tree_weight: float = 0.1,
        tree_depth: int | None = None,
        tree_leaf_rows: int = 1,
        forest_weight: float = 1.0,
        forest_trees: int = 60,
        forest_cuts: str = "random",
        forest_features: float | str = 0.5,
        forest_leaf_rows: int = 1,
        boost_weight: float = 1.0,
        boost_rounds: int = 60,
        boost_rate: float = 0.2,
        boost_depth: int = 8,
        boost_features: float = 0.5,
        boost_leaf_weight: float = 0.1,
        boost_step_limit: float = 2.0,
        boost_bins: int = 512,
        sure_rows: int | None = None,
        merge_duplicates: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.voting = voting
        self.tree_weight = tree_weight
        self.tree_depth = tree_depth
        self.tree_leaf_rows = tree_leaf_rows
        self.forest_weight = forest_weight
        self.forest_trees = forest_trees
        self.forest_cuts = forest_cuts
        self.forest_features = forest_features
        self.forest_leaf_rows = forest_leaf_rows
        self.boost_weight = boost_weight
        self.boost_rounds = boost_rounds
        self.boost_rate = boost_rate
        self.boost_depth = boost_depth
        self.boost_features = boost_features
        self.boost_leaf_weight = boost_leaf_weight
        self.boost_step_limit = boost_step_limit
        self.boost_bins = boost_bins
        self.sure_rows = sure_rows
        self.merge_duplicates = merge_duplicates
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        rows = labelled_rows(self, X, y)
        weights = _row_weights(sample_weight, len(rows))
        require(bool(weights.any()), "sample_weight", "above zero for some row", "all zero weights")
        rows = replace(rows, weights=weights).take(weights > 0)
        self.vote_ = self.grow(rows, seed_of(self.random_state), job_count(self.n_jobs))
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        inputs = validate_data(
            self, X, reset=False, dtype=np.float32, ensure_all_finite="allow-nan"
        )
        return self.vote_.probabilities(inputs)

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def members(self) -> dict[Member, float]:
        """The members that vote, and their weights."""
        require_choice("voting", self.voting, ("soft", "hard"))
        require_choice("forest_cuts", self.forest_cuts, ("best", "random"))
        weights = (self.tree_weight, self.forest_weight, self.boost_weight)
        require(min(weights) >= 0 < max(weights), "the weights", "0 or more, not all 0", weights)
        members: tuple[Member, ...] = (
            Tree(self.tree_depth, self.tree_leaf_rows),
            Bagging(
                self.forest_trees, self.forest_cuts, self.forest_features, self.forest_leaf_rows
            ),
            Boosting(
                self.boost_rounds,
                self.boost_rate,
                self.boost_depth,
                self.boost_features,
                self.boost_leaf_weight,
                self.boost_step_limit,
                self.boost_bins,
            ),
        )
        return {member: float(w) for member, w in zip(members, weights, strict=True) if w}

    def grow(self, rows: Rows, seed: int, threads: int) -> Vote:
        """The vote for these rows, leaving the estimator as it is."""
        voters = self.members() if rows.n_classes > 1 else {Tree(1, 1): 1.0}
        extra = [] if self.sure_rows is None else [Shortcut(self.sure_rows)]
        rows = rows.merged() if self.merge_duplicates else rows
        # Two members side by side beat one on all the cores: XGBoost's threads mostly wait.
        with ThreadPoolExecutor(min(threads, 2)) as pool:
            slowest_first = [*reversed(voters), *extra]
            fits = {m: pool.submit(m.fit, rows, seed, -(-threads // 2)) for m in slowest_first}
            try:
                forests = {member: fit.result() for member, fit in fits.items()}
            finally:
                pool.shutdown(cancel_futures=True)
        shortcut = forests[extra[0]] if extra else None
        members = tuple(forests[member] for member in voters)
        return Vote(members, tuple(voters.values()), self.voting == "hard", shortcut)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def labelled_rows(estimator: BaseEstimator, X: Any, y: Any, fewest: int = 1) -> Rows:
    """Check `fit`'s arguments as scikit-learn does, and set `classes_` on the estimator."""
    inputs, y = validate_data(
        estimator, X, y, dtype=np.float32, ensure_all_finite="allow-nan", ensure_min_samples=fewest
    )
    check_classification_targets(y)
    estimator.classes_, labels = np.unique(y, return_inverse=True)
    return Rows.of(inputs, labels, len(estimator.classes_))


def _row_weights(given: Any, n_rows: int) -> np.ndarray:
    """`sample_weight` as scikit-learn takes it: None, one number for all, or one for each row."""
    if given is None or isinstance(given, Number):
        given = np.full(n_rows, 1 if given is None else given)
    weights = check_array(
        given,
        ensure_2d=False,
        dtype=np.float64,
        ensure_non_negative=True,
        input_name="sample_weight",
    )
    require(weights.shape == (n_rows,), "sample_weight", f"of shape ({n_rows},)", weights.shape)
    return weights


def seed_of(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**31 - 1))


def job_count(n_jobs: int | None) -> int:
    """scikit-learn's convention: one core unless asked, and -1 for all of them."""
    return max(1, core_count() + 1 + n_jobs) if n_jobs and n_jobs < 0 else n_jobs or 1

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier

from botsieve.fitting.ensemble import TreeEnsemble
from botsieve.fitting.members import Bagging, Boosting
from botsieve.fitting.rows import Rows
from botsieve.search.selector import selection_problem, single_tree
from botsieve.search.tuner import Tuning
from botsieve.search.validation import MAX_CHECKED_ROWS, MAX_FITTED_ROWS, Validation


def numbered(n_rows, loss="error"):
    """Column 0 is the row's number, and column 1 its label; a quarter are of class 1."""
    labels = (np.arange(n_rows) % 4 == 0).astype(int)
    rows = Rows.of(np.column_stack([np.arange(n_rows), labels]).astype(np.float32), labels, 2)
    return Validation.of(rows, loss, np.random.default_rng(0))


@pytest.mark.parametrize(("n_rows", "n_folds"), [(600, 3), (12_000, 2), (20_000, 1), (90_000, 1)])
def test_folds_are_disjoint_stratified_and_bounded(n_rows, n_folds):
    folds = numbered(n_rows).folds
    assert len(folds) == n_folds
    for fold in folds:
        assert not set(fold.fitted.inputs[:, 0]) & set(fold.checked.inputs[:, 0])
        assert len(fold.fitted) <= MAX_FITTED_ROWS and len(fold.checked) <= MAX_CHECKED_ROWS
        assert fold.checked.labels.mean() == pytest.approx(0.25, abs=0.005)


def test_both_losses_of_a_model_that_gives_the_class_shares():
    assert numbered(600).cost(DummyClassifier()) == pytest.approx(0.25)
    assert numbered(600, "brier").cost(DummyClassifier()) == pytest.approx(0.25 * 0.75)


def test_fitness_weighs_error_and_size():
    problem = selection_problem(numbered(600), DummyClassifier(), [np.array([0, 1])], 0.1)
    assert problem.starts == [(1, 1), (0, 1)]
    assert problem.cost((0, 1)) == pytest.approx(0.9 * 0.25 + 0.1 * 0.5)
    perfect = selection_problem(numbered(600), single_tree(), [], 0.1)
    assert perfect.cost((0, 1)) == pytest.approx(0.05)
    assert perfect.cost((0, 0)) > 1


def test_tuning_refits_only_the_member_that_changed_and_finds_the_weights(monkeypatch):
    fits = []
    for kind in (Bagging, Boosting):
        monkeypatch.setattr(kind, "fit", lambda m, *a, fit=kind.fit: fits.append(m) or fit(m, *a))
    model = TreeEnsemble(forest_trees=2, boost_rounds=1)
    space = {"boost_depth": (2, 3), "boost_weight": (5.0, 0.01, 1.0)}
    tuning = Tuning(numbered(300, "brier"), model, space)
    for cost in (*tuning.problem.previews, tuning.problem.cost):
        cost((0,)), cost((1,))
    assert [sum(isinstance(m, kind) for m in fits) for kind in (Bagging, Boosting)] == [3, 6]
    # One round of boosting is still unsure of everything, so it deserves the least say.
    assert tuning.settings((1,)) == {"boost_depth": 3, "boost_weight": 0.01}

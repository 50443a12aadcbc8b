import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator

from botsieve.fitting.ensemble import TreeEnsemble
from botsieve.search.selector import GeneticSelector
from botsieve.search.tuner import AnnealingTuner

SMALL = {"forest_trees": 3, "boost_rounds": 3, "random_state": 0}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        TreeEnsemble(**SMALL),
        GeneticSelector(evaluations=3),
        AnnealingTuner(TreeEnsemble(**SMALL), evaluations=1, previews=False),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_scikit_learns_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert len(results) > 40
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


def parity(n_rows=500, width=6):
    """The label is the parity of columns 1 and 4, which no test of one column can see."""
    inputs = np.random.default_rng(0).integers(2, size=(n_rows, width)).astype(float)
    return inputs, np.where(inputs[:, 1] == inputs[:, 4], "even", "odd")


@pytest.mark.parametrize("optimiser", ["genetic", "climb"])
def test_selector_keeps_exactly_the_columns_that_matter(optimiser):
    selector = GeneticSelector(optimiser=optimiser, evaluations=50, random_state=0).fit(*parity())
    assert selector.get_support(indices=True).tolist() == [1, 4]


def test_both_work_in_a_pipeline_around_other_classifiers():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(400, 4)) * [1, 50, 50, 50]
    labels = (inputs[:, 0] > 0) ^ (rng.random(400) < 0.2)
    tuner = AnnealingTuner(KNeighborsClassifier(1), {"n_neighbors": [1, 25]}, random_state=0)
    selector = GeneticSelector(LogisticRegression(), size_weight=0.2, random_state=0)
    pipeline = make_pipeline(selector, tuner).fit(inputs, labels)
    assert selector.support_.tolist() == [True, False, False, False]
    assert tuner.best_params_ == {"n_neighbors": 25}
    assert pipeline.predict([[1.2, 0, 0, 0], [-1.2, 0, 0, 0]]).tolist() == [True, False]


def test_tuner_takes_a_classifier_without_probabilities():
    inputs = np.linspace(0, 1, 90)[:, None]
    tuner = AnnealingTuner(LinearSVC(C=1e-6), {"C": [1e-6, 100]}, random_state=0)
    assert tuner.fit(inputs, inputs[:, 0] > 0.7).best_params_ == {"C": 100}
    assert not hasattr(tuner, "predict_proba")

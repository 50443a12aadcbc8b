"""The classifiers of the paper's Table 2. What the table leaves open is set here, and is ours."""

import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, OneHotEncoder, StandardScaler
from sklearn.svm import SVC

BASELINES = ("SVM", "CNN", "ENN", "DBN")
HIDDEN = (128, 64)
BATCH = 64
_RBM_RATE = 0.01
_CATEGORIES = 16  # of a column; the rarer ones share an input


def available() -> tuple[str, ...]:
    return tuple(name for name in BASELINES if name != "CNN" or find_spec("torch"))


def fit_baseline(
    name: str,
    inputs: np.ndarray,
    labels: np.ndarray,
    categorical: Sequence[bool],
    epochs: int,
    seed: int,
) -> Pipeline:
    """Counts span ten orders of magnitude, so they are logged; unscaled, no baseline learns."""
    scaler = MinMaxScaler(clip=True) if name == "DBN" else StandardScaler()
    numbers = make_pipeline(FunctionTransformer(np.arcsinh), scaler)
    one_hot = OneHotEncoder(
        max_categories=_CATEGORIES,
        handle_unknown="infrequent_if_exist",
        sparse_output=False,
        dtype=np.float32,
    )
    # The CNN's image has a pixel for each column, so there a category is its rank by frequency.
    coded = [] if name == "CNN" else np.flatnonzero(categorical).tolist()
    encoder = make_column_transformer((one_hot, coded), remainder=numbers)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        warnings.filterwarnings("ignore", "Got `batch_size`")  # which is then all the rows
        # scikit-learn's networks answer Ctrl-C with a warning and half a model.
        warnings.filterwarnings("error", "Training interrupted")
        try:
            return make_pipeline(encoder, _classifier(name, epochs, seed)).fit(inputs, labels)
        except UserWarning as warning:
            raise warning.__context__ or warning from None


def _classifier(name: str, epochs: int, seed: int) -> Any:
    if name == "SVM":
        return SVC(C=1.0, kernel="rbf", gamma="scale")
    if name == "ENN":
        members = [(str(at), _network("relu", epochs, seed + at)) for at in range(3)]
        return VotingClassifier(members, voting="hard")
    if name == "DBN":
        return BeliefNetwork(epochs, seed)
    from .convolution import Convolutional

    return Convolutional(epochs, seed)


def _network(activation: str, epochs: int, seed: int) -> MLPClassifier:
    return MLPClassifier(
        HIDDEN,
        activation,
        batch_size=BATCH,
        max_iter=epochs,
        n_iter_no_change=epochs,
        random_state=seed,
    )


class BeliefNetwork(ClassifierMixin, BaseEstimator):
    """Two stacked RBMs give a sigmoid network its first weights, and back-propagation follows."""

    def __init__(self, epochs: int, seed: int) -> None:
        self.epochs, self.seed = epochs, seed

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.classes_ = np.unique(y)
        network = _network("logistic", self.epochs, self.seed)
        network.set_params(learning_rate_init=_RBM_RATE, warm_start=True, max_iter=1)
        network.fit(X, y)  # which makes its layers; the hidden ones are then replaced
        rng, seen = np.random.default_rng(self.seed), X
        for layer, units in enumerate(HIDDEN):
            weights, bias, _ = contrastive_divergence(seen, units, self.epochs, rng)
            network.coefs_[layer][:], network.intercepts_[layer][:] = weights, bias
            seen = expit(seen @ weights + bias)
        self.network_ = network.set_params(max_iter=self.epochs).fit(X, y)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.network_.predict(X)


def contrastive_divergence(
    visible: np.ndarray, units: int, epochs: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """An RBM's weights, hidden bias and visible bias, by one Gibbs step from the data.

    scikit-learn's BernoulliRBM keeps persistent chains, which is another method than the paper's.
    """
    weights = rng.normal(0, 0.01, (visible.shape[1], units)).astype(np.float32)
    hidden_bias, visible_bias = np.zeros(units, np.float32), np.zeros(len(weights), np.float32)
    for _ in range(epochs):
        shuffled = rng.permutation(visible)
        for start in range(0, len(shuffled), BATCH):
            data = shuffled[start : start + BATCH]
            hidden = expit(data @ weights + hidden_bias)
            fired = (rng.random(hidden.shape, np.float32) < hidden).astype(np.float32)
            dream = expit(fired @ weights.T + visible_bias)
            echo = expit(dream @ weights + hidden_bias)
            rate = _RBM_RATE / len(data)
            weights += rate * (data.T @ hidden - dream.T @ echo)
            hidden_bias += rate * (hidden - echo).sum(axis=0)
            visible_bias += rate * (data - dream).sum(axis=0)
    return weights, hidden_bias, visible_bias

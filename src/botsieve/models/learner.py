"""What the federation asks of a model: flat weights, local training and logits."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np


@dataclass(frozen=True)
class Descent:
    """How to run one stretch of gradient descent on mean cross-entropy, from a fresh optimiser."""

    optimizer: Literal["adam", "sgd"] = "adam"  # plain SGD has no momentum
    learning_rate: float = 0.001  # the same at every step
    proximal: float = 0.0  # adds (proximal / 2) |w - start|^2 to the loss
    logit_offset: np.ndarray | None = None  # per class, added to the logits in training only
    correction: np.ndarray | None = None  # per weight, added to every gradient
    frozen: np.ndarray | None = None  # per weight, true where the gradient is zeroed


@dataclass(frozen=True)
class Batches:
    """Which rows each step takes: step `s` takes `rows[bounds[s] : bounds[s + 1]]`."""

    rows: np.ndarray  # positions in the inputs
    bounds: np.ndarray  # one more than there are steps

    @classmethod
    def of_epochs(cls, n_rows: int, epochs: int, size: int, rng: np.random.Generator) -> "Batches":
        """Whole shuffled passes, each ending in a short batch where the rows run out."""
        rows = np.concatenate([rng.permutation(n_rows) for _ in range(epochs)])
        starts = np.arange(epochs)[:, None] * n_rows + np.arange(0, n_rows, size)
        return cls(rows, np.append(starts.ravel(), len(rows)))

    @classmethod
    def of_steps(cls, n_rows: int, steps: int, size: int, rng: np.random.Generator) -> "Batches":
        """A fixed number of full batches, drawn with replacement."""
        return cls(rng.integers(n_rows, size=steps * size), np.arange(steps + 1) * size)


class Learner(Protocol):
    """Weights are one float32 vector, inputs a float32 matrix. Methods may run on many threads.

    Subclass it, and write `size`, `initial`, `logits` and `train`.
    """

    @property
    def size(self) -> int:
        """The number of weights."""

    @property
    def batch_norm(self) -> np.ndarray:
        """True for each weight of a batch-norm layer, its running statistics included."""
        return np.zeros(self.size, bool)

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        """Random weights to start from."""

    def logits(self, weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """A row per input row, and a column per class."""

    def train(
        self,
        weights: np.ndarray,
        inputs: np.ndarray,
        labels: np.ndarray,
        batches: Batches,
        descent: Descent,
    ) -> np.ndarray:
        """Return the trained weights, leaving the given ones as they are."""

    def with_bias(self, weights: np.ndarray, bias: np.ndarray) -> np.ndarray:
        """The weights with so much added to each class's logit, if the model has a way to."""
        return weights

    def gradient(self, weights: np.ndarray, inputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The flat gradient of mean cross-entropy."""
        step = Batches(np.arange(len(inputs)), np.array([0, len(inputs)]))
        return weights - self.train(weights, inputs, labels, step, Descent("sgd", learning_rate=1))


LearnerMaker = Callable[[int, int], Learner]  # given the number of inputs and of classes

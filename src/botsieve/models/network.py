"""The shared network: a ReLU perceptron whose weights are one flat float32 vector."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from threadpoolctl import threadpool_limits

from .learner import Batches, Descent


def single_threaded_blas() -> AbstractContextManager[object]:
    """Hold this around work on our own threads: BLAS's sums depend on its number of threads."""
    return threadpool_limits(limits=1, user_api="blas")


@dataclass(frozen=True)
class Network:
    widths: tuple[int, ...]  # inputs, hidden layers, classes

    @property
    def size(self) -> int:
        return sum((n_in + 1) * n_out for n_in, n_out in pairwise(self.widths))

    def layers(self, weights: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Views of each layer's matrix, of shape (in, out), and bias."""
        views, start = [], 0
        for n_in, n_out in pairwise(self.widths):
            block = weights[start : start + (n_in + 1) * n_out].reshape(n_in + 1, n_out)
            views.append((block[:-1], block[-1]))
            start += block.size
        return views

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        """PyTorch's default: weights and biases uniform within 1 / sqrt(fan-in)."""
        blocks = [rng.uniform(-1, 1, (i + 1) * o) / np.sqrt(i) for i, o in pairwise(self.widths)]
        return np.concatenate(blocks, dtype=np.float32)

    def with_classes(self, weights: np.ndarray, n: int) -> tuple["Network", np.ndarray]:
        """Grow to `n` classes in all. A new logit starts below the mean of the old ones."""
        wider = Network((*self.widths[:-1], n))
        last = np.vstack(self.layers(weights)[-1])
        new = last.mean(axis=1, keepdims=True)
        new[-1] -= 5
        grown = np.hstack([last, np.repeat(new, n - self.widths[-1], axis=1)])
        return wider, np.concatenate([weights[: -last.size], grown.ravel()])

    def _forward(self, weights: np.ndarray, inputs: np.ndarray) -> list[np.ndarray]:
        values = [inputs]
        for index, (matrix, bias) in enumerate(self.layers(weights), 2):
            out = values[-1] @ matrix + bias
            values.append(out if index == len(self.widths) else np.maximum(out, 0))
        return values

    def logits(self, weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        return self._forward(weights, inputs)[-1]

    def gradient(
        self,
        weights: np.ndarray,
        inputs: np.ndarray,
        labels: np.ndarray,
        logit_offset: np.ndarray | None = None,
    ) -> np.ndarray:
        """The flat gradient of mean cross-entropy."""
        *values, delta = self._forward(weights, inputs)
        if logit_offset is not None:
            delta += logit_offset
        delta = np.exp(delta - delta.max(axis=1, keepdims=True))
        delta /= delta.sum(axis=1, keepdims=True)
        delta[np.arange(len(labels)), labels] -= 1
        delta /= len(labels)
        delta[np.abs(delta) < 1e-15] = 0
        gradient = np.empty_like(weights)
        steps = list(zip(values, self.layers(weights), self.layers(gradient), strict=True))
        for value, (matrix, _), (of_matrix, of_bias) in reversed(steps):
            of_matrix[:], of_bias[:] = value.T @ delta, delta.sum(axis=0)
            if value is not inputs:
                delta = (delta @ matrix.T) * (value > 0)
        return gradient

    def train(
        self,
        weights: np.ndarray,
        inputs: np.ndarray,
        labels: np.ndarray,
        batches: Batches,
        descent: Descent,
    ) -> np.ndarray:
        """Return the trained weights, leaving the given ones as they are."""
        trained, mean, square = weights.copy(), np.zeros_like(weights), np.zeros_like(weights)
        for step, (start, stop) in enumerate(pairwise(batches.bounds), 1):
            rows = batches.rows[start:stop]
            gradient = self.gradient(trained, inputs[rows], labels[rows], descent.logit_offset)
            if descent.proximal:
                gradient += descent.proximal * (trained - weights)
            if descent.correction is not None:
                gradient += descent.correction
            if descent.frozen is not None:
                gradient[descent.frozen] = 0
            if descent.optimizer == "adam":
                mean += 0.1 * (gradient - mean)
                square += 0.001 * (gradient * gradient - square)
                gradient = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
            trained -= descent.learning_rate * gradient
        return trained

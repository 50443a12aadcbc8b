"""The CNN of the paper's Table 2. It alone needs PyTorch."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from torch import nn

from .baselines import BATCH, HIDDEN

_FILTERS = (32, 64, 128)
_DROPOUT = 0.3


class Convolutional(ClassifierMixin, BaseEstimator):
    """The paper's kernels are 3 x 3, so a row is laid out as a square image, padded with zeros."""

    def __init__(self, epochs: int, seed: int) -> None:
        self.epochs, self.seed = epochs, seed

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        images, labels = _images(X), torch.from_numpy(codes)
        with _repeatable(self.seed):
            self.network_ = network(images.shape[-1], len(self.classes_))
            optimiser = torch.optim.Adam(self.network_.parameters(), fused=True)
            for _ in range(self.epochs):
                for batch in torch.randperm(len(images)).split(BATCH):
                    optimiser.zero_grad()
                    nn.functional.cross_entropy(
                        self.network_(images[batch]), labels[batch]
                    ).backward()
                    optimiser.step()
        self.network_.eval()
        return self

    @torch.no_grad()
    def predict(self, X: np.ndarray) -> np.ndarray:
        with _repeatable(self.seed):
            logits = torch.cat([self.network_(batch) for batch in _images(X).split(1024)])
        return self.classes_[logits.argmax(dim=1).numpy()]


def network(side: int, n_classes: int) -> nn.Sequential:
    """The paper names no pooling. We halve the image after each convolution, as is usual."""
    layers: list[nn.Module] = []
    width = 1
    for filters in _FILTERS:
        layers += [nn.Conv2d(width, filters, 3, padding=1), nn.ReLU()]
        if side > 1:
            layers.append(nn.MaxPool2d(2, ceil_mode=True))
        width, side = filters, math.ceil(side / 2)
    layers.append(nn.Flatten())
    width *= side * side
    for units in HIDDEN:
        layers += [nn.Linear(width, units), nn.ReLU(), nn.Dropout(_DROPOUT)]
        width = units
    return nn.Sequential(*layers, nn.Linear(width, n_classes))


@contextmanager
def _repeatable(seed: int) -> Iterator[None]:
    """One thread and our seed, and afterwards the caller's own again."""
    threads = torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)


def _images(rows: np.ndarray) -> torch.Tensor:
    side = math.isqrt(rows.shape[1] - 1) + 1
    padded = np.pad(rows.astype(np.float32), ((0, 0), (0, side * side - rows.shape[1])))
    return torch.from_numpy(padded).reshape(-1, 1, side, side)

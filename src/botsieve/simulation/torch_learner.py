"""Any PyTorch module as a Learner, on a GPU where there is one."""

import copy
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from ..errors import InputError
from ..models.learner import Batches, Descent, Learner

_ROWS_AT_ONCE = 4096
# PyTorch has one random generator for the process, so only one thread at a time can be repeatable.
_TURN = threading.RLock()


class TorchLearner(Learner):
    """`build()` gives a new module from rows of inputs to rows of logits.

    The flat weights are its trainable parameters, then the running statistics of its batch norms.
    """

    def __init__(self, build: Callable[[], nn.Module], inputs: int, classes: int) -> None:
        self._build, self._inputs, self._classes = build, inputs, classes
        accelerator = torch.accelerator.current_accelerator(check_available=True)
        self.device = accelerator or torch.device("cpu")
        self._module = self._fresh(0)
        self._parameters, self._tensors = _trainable(self._module), _carried(self._module)
        if not self._parameters:
            raise InputError(f"The learner {type(self._module).__name__} has nothing to train.")
        self._sizes = [tensor.numel() for tensor in self._tensors]
        # The module serves every site in turn, and must carry nothing from one to the next.
        self._first_buffers = [(buffer, buffer.clone()) for buffer in self._module.buffers()]
        norms = _norms(self._module)
        self._variances = [layer.running_var for layer in norms if layer.running_var is not None]
        normalising = {id(tensor) for layer in norms for tensor in _carried(layer)}
        self._batch_norm = np.repeat([id(t) in normalising for t in self._tensors], self._sizes)

    @property
    def size(self) -> int:
        return sum(self._sizes)

    @property
    def batch_norm(self) -> np.ndarray:
        return self._batch_norm

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        return _flat(_carried(self._fresh(int(rng.integers(2**63)))))

    def module_with(self, weights: np.ndarray) -> nn.Module:
        """A copy of the module that holds these weights, on the CPU and ready to score."""
        with self._holding(weights):
            return copy.deepcopy(self._module).cpu().eval()

    def logits(self, weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        logits = np.empty((len(inputs), self._classes), np.float32)
        with self._holding(weights), torch.no_grad():
            self._module.eval()
            for start in range(0, len(inputs), _ROWS_AT_ONCE):
                rows = slice(start, start + _ROWS_AT_ONCE)
                logits[rows] = self._module(self._tensor(inputs[rows])).cpu().numpy()
        return logits

    def train(
        self,
        weights: np.ndarray,
        inputs: np.ndarray,
        labels: np.ndarray,
        batches: Batches,
        descent: Descent,
    ) -> np.ndarray:
        seed = zlib.crc32(batches.rows.tobytes())
        with self._holding(weights), _seeded(seed, self.device):
            rows, truth = self._tensor(inputs), self._tensor(labels, torch.int64)
            order = self._tensor(batches.rows, torch.int64)
            offset = 0 if descent.logit_offset is None else self._tensor(descent.logit_offset)
            kind = torch.optim.Adam if descent.optimizer == "adam" else torch.optim.SGD
            optimizer = kind(self._parameters, lr=descent.learning_rate, foreach=True)
            steer = self._steering(weights, descent)
            for start, stop in pairwise(batches.bounds.tolist()):
                # Batch norm refuses to train on one row, which may be all that an epoch has left.
                if self._module.training != (stop - start > 1):
                    self._module.train(stop - start > 1)
                batch = order[start:stop]
                optimizer.zero_grad()
                logits = self._module(rows[batch]) + offset
                nn.functional.cross_entropy(logits, truth[batch]).backward()
                steer()
                optimizer.step()
            return _flat(self._tensors)

    def _steering(self, weights: np.ndarray, descent: Descent) -> Callable[[], None]:
        """What the rule or an attacker does to each gradient, before the optimiser sees it."""
        correction, frozen = descent.correction, descent.frozen
        if not descent.proximal and correction is None and frozen is None:
            return lambda: None
        starts = self._pieces(weights)
        corrections = self._pieces(np.zeros(self.size) if correction is None else correction)
        movable = self._pieces(np.ones(self.size) if frozen is None else ~frozen)

        def steer() -> None:
            for own, start, added, free in zip(
                self._parameters, starts, corrections, movable, strict=False
            ):
                pull = descent.proximal * (own.detach() - start) + added
                own.grad = (pull if own.grad is None else own.grad + pull) * free

        return steer

    @contextmanager
    def _holding(self, weights: np.ndarray) -> Iterator[None]:
        with _TURN:
            with torch.no_grad():
                for buffer, first in self._first_buffers:
                    buffer.copy_(first)
                for tensor, piece in zip(self._tensors, self._pieces(weights), strict=True):
                    tensor.copy_(piece)
                # Momentum or an attacker can push a variance below zero, where no row would score.
                for variance in self._variances:
                    variance.clamp_(min=0)
            yield

    def _fresh(self, seed: int) -> nn.Module:
        with _seeded(seed, self.device), torch.no_grad():
            module = self._build()
            if not isinstance(module, nn.Module):
                raise InputError(
                    "A learner must give a PyTorch module, or be a subclass of Learner; "
                    f"this one gave {type(module).__name__}."
                )
            module.to(self.device, torch.float32).eval()
            name, rows = type(module).__name__, torch.zeros(2, self._inputs, device=self.device)
            try:
                # This also gives lazy layers their weights.
                shape = tuple(getattr(module(rows), "shape", ()))
            except (RuntimeError, ValueError, IndexError) as error:
                raise InputError(
                    f"The learner {name} fails on rows of {self._inputs} inputs: {error}"
                ) from error
        if shape != (2, self._classes):
            raise InputError(
                f"The learner {name} must give {self._classes} logits a row; "
                f"for two rows it gave the shape {shape}."
            )
        return module

    def _pieces(self, flat: np.ndarray) -> list[Tensor]:
        pieces = self._tensor(flat).split(self._sizes)
        return [piece.view(like.shape) for piece, like in zip(pieces, self._tensors, strict=True)]

    def _tensor(self, array: np.ndarray, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.tensor(array, dtype=dtype, device=self.device)


def batch_norm_perceptron(inputs: int, classes: int, hidden: Sequence[int]) -> nn.Module:
    """Our network's layers, with batch norm before each ReLU."""
    layers: list[nn.Module] = []
    for n_in, n_out in pairwise((inputs, *hidden)):
        layers += [nn.Linear(n_in, n_out), nn.BatchNorm1d(n_out), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(hidden[-1], classes))


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Dropout draws from this seed, and the caller's own generator is left as it was."""
    devices = [] if device.type == "cpu" else [device]
    with _TURN, torch.random.fork_rng(devices, device_type=device.type):
        torch.manual_seed(seed)
        yield


def _trainable(module: nn.Module) -> list[Tensor]:
    return [parameter for parameter in module.parameters() if parameter.requires_grad]


def _norms(module: nn.Module) -> list[_BatchNorm]:
    return [layer for layer in module.modules() if isinstance(layer, _BatchNorm)]


def _carried(module: nn.Module) -> list[Tensor]:
    statistics = (t for layer in _norms(module) for t in (layer.running_mean, layer.running_var))
    return [*_trainable(module), *(tensor for tensor in statistics if tensor is not None)]


def _flat(tensors: Sequence[Tensor]) -> np.ndarray:
    return torch.cat([tensor.detach().reshape(-1) for tensor in tensors]).cpu().numpy()

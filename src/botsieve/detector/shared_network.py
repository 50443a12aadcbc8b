"""The part that the sites train together."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import BaseModel, Field

from ..features.encoder import Encoder
from ..flows.record import BENIGN, Traffic
from ..models.learner import Learner
from ..models.network.perceptron import Network
from ..models.trees.forest import MAX_CLASSES, Forest
from ..storage.archive import Stored
from .part import Judgement, shared_out

_ROWS_AT_ONCE = 2048  # their inputs stay in the processor's cache
_INPUTS_AT_ONCE = 1 << 22


class _NetworkSettings(BaseModel):
    encoder: Encoder
    # A small file could otherwise ask for gigabytes. No release trains a network near these.
    classes: tuple[str, ...] = Field(max_length=MAX_CLASSES)
    hidden: tuple[Annotated[int, Field(le=4096)], ...] = Field(max_length=16)
    least_support: float = Field(ge=0, le=1)


@dataclass(frozen=True, eq=False)
class SharedNetwork:
    kind: ClassVar[str] = "network"

    encoder: Encoder
    classes: tuple[str, ...]  # benign first
    hidden: tuple[int, ...]
    weights: np.ndarray
    guard: Forest | None = None  # must second every benign verdict
    least_support: float = 0.2  # the share of the guard's trees that it takes to do so

    def __post_init__(self) -> None:
        if self.classes[:1] != (BENIGN,) or len(set(self.classes)) < len(self.classes):
            raise ValueError("the network's classes must be distinct, with benign first")
        if len(set(names := self.encoder.fields.names)) < len(names):
            raise ValueError("the network takes a field twice")
        if self.weights.dtype != np.float32 or self.weights.shape != (self.network.size,):
            raise ValueError("the weights do not fit the network")
        if not np.isfinite(self.weights).all():
            raise ValueError("the weights are not finite")
        guard, fitting = self.guard, (self.encoder.width, 2)
        if guard and ((guard.n_inputs, guard.n_classes) != fitting or len(self.classes) < 2):
            raise ValueError("the guard does not fit the network")

    @property
    def from_flows(self) -> bool:
        return self.encoder.fields.from_flows

    @property
    def network(self) -> Learner:
        return Network((self.encoder.width, *self.hidden, len(self.classes)))

    def judge(self, traffic: Traffic, probabilities: bool = False) -> Judgement:
        values = self.encoder.fields.values(traffic)
        predicted, score = np.empty(len(values), np.int32), np.empty(len(values), np.float32)
        shares = np.empty((len(values), len(self.classes)), np.float32) if probabilities else None
        at_once = min(_ROWS_AT_ONCE, _INPUTS_AT_ONCE // self.encoder.width + 1)
        for start in range(0, len(values), at_once):
            rows = slice(start, start + at_once)
            predicted[rows], score[rows], logits = self._judge(self.encoder.expand(values[rows]))
            if shares is not None:
                shares[rows] = _probabilities(logits, predicted[rows], score[rows])
        return Judgement(self.classes, predicted, score, probabilities=shares)

    def _judge(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        logits = np.nan_to_num(self.network.logits(self.weights, inputs), posinf=1e30, neginf=-1e30)
        odds = _odds(logits)
        predicted, score = logits.argmax(axis=1), 1 - odds[:, 0] / odds.sum(axis=1)
        if self.guard:
            benign = np.flatnonzero(predicted == 0)
            support = self.guard.probabilities(inputs[benign])[:, 0]
            vetoed = support < self.least_support
            predicted[benign[vetoed]] = 1 + logits[benign[vetoed], 1:].argmax(axis=1)
            score[benign[vetoed]] = 1 - support[vetoed]
        return predicted, score, logits

    def to_stored(self) -> Stored:
        settings = _NetworkSettings(
            **{name: getattr(self, name) for name in _NetworkSettings.model_fields}
        )
        trees = self.guard.to_arrays() if self.guard else {}
        arrays = {"weights": self.weights} | {f"guard/{name}": a for name, a in trees.items()}
        return Stored(settings.model_dump(mode="json") | {"guard": bool(trees)}, arrays)

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        settings = dict(_NetworkSettings.model_validate(stored.settings))
        guard = (
            Forest.from_arrays(stored.member("guard").arrays) if stored.settings["guard"] else None
        )
        return cls(**settings, weights=stored.arrays["weights"], guard=guard)


def _odds(logits: np.ndarray) -> np.ndarray:
    return np.exp(logits - logits.max(axis=1, keepdims=True))


def _probabilities(logits: np.ndarray, predicted: np.ndarray, score: np.ndarray) -> np.ndarray:
    """The softmax. Where the guard has overruled it, the attacks share the guard's score."""
    odds = _odds(logits)
    shares = odds / odds.sum(axis=1, keepdims=True)
    if (vetoed := predicted != logits.argmax(axis=1)).any():
        shares[vetoed] = shared_out(score[vetoed], _odds(logits[vetoed, 1:]))
    return shares

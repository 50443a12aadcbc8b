"""The part that the sites train together."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from pydantic import BaseModel

from ..features.encoder import Encoder
from ..flows.record import BENIGN, Traffic
from ..models.network import Network
from .archive import Stored
from .part import Judgement

_ROWS_AT_ONCE = 2048  # their inputs stay in the processor's cache


class _Settings(BaseModel):
    encoder: Encoder
    classes: tuple[str, ...]
    hidden: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class SharedNetwork:
    kind: ClassVar[str] = "network"

    encoder: Encoder
    classes: tuple[str, ...]  # benign first
    hidden: tuple[int, ...]
    weights: np.ndarray

    def __post_init__(self) -> None:
        if self.classes[:1] != (BENIGN,) or len(set(self.classes)) < len(self.classes):
            raise ValueError("the network's classes must be distinct, with benign first")
        if self.weights.dtype != np.float32 or self.weights.shape != (self.network.size,):
            raise ValueError("the weights do not fit the network")
        if not np.isfinite(self.weights).all():
            raise ValueError("the weights are not finite")

    @property
    def from_flows(self) -> bool:
        return self.encoder.fields.from_flows

    @property
    def network(self) -> Network:
        return Network((self.encoder.width, *self.hidden, len(self.classes)))

    def judge(self, traffic: Traffic) -> Judgement:
        values = self.encoder.fields.values(traffic)
        predicted, score = np.empty(len(values), np.int32), np.empty(len(values), np.float32)
        for start in range(0, len(values), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            predicted[rows], score[rows] = self._judge(self.encoder.expand(values[rows]))
        return Judgement(self.classes, predicted, score)

    def _judge(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits = np.nan_to_num(self.network.logits(self.weights, inputs), posinf=1e30, neginf=-1e30)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return logits.argmax(axis=1), 1 - odds[:, 0] / odds.sum(axis=1)

    def to_stored(self) -> Stored:
        settings = _Settings(encoder=self.encoder, classes=self.classes, hidden=self.hidden)
        return Stored(settings.model_dump(mode="json"), {"weights": self.weights})

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        settings = _Settings.model_validate(stored.settings)
        return cls(settings.encoder, settings.classes, settings.hidden, stored.arrays["weights"])

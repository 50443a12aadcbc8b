"""What the parts of a detector have in common."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import ClassVar, Protocol, Self

import numpy as np

from ..flows.record import Traffic
from ..storage.archive import Stored

ANOMALY = "anomaly"  # the label of a flow that the baseline flags, and that no other part names
DISPUTED = " (disputed)"  # ends a label that other sites give another name


class Finding(IntEnum):
    """What the baseline makes of a flow. From ODD_SHAPE on, it flags it."""

    FAMILIAR = 0  # the clean traffic had flows just like it
    PLAUSIBLE = 1
    ODD_SHAPE = 2
    NEW_SERVICE = 3
    BURST = 4


@dataclass(frozen=True)
class Judgement:
    """One part's verdict on each row. A row is malicious where its class is not benign."""

    classes: tuple[str, ...]
    predicted: np.ndarray  # positions in `classes`
    score: np.ndarray  # float32 from 0 to 1; higher is more likely malicious
    # Where asked for, a float32 column for each class. Disputed names come last, and have none.
    probabilities: np.ndarray | None = field(default=None, kw_only=True)

    def take(self, rows: np.ndarray | slice) -> "Judgement":
        shares = None if self.probabilities is None else self.probabilities[rows]
        return Judgement(self.classes, self.predicted[rows], self.score[rows], probabilities=shares)


class Part(Protocol):
    """A model with its own encoder, classes and threshold."""

    kind: ClassVar[str]

    @property
    def from_flows(self) -> bool:
        """Whether it takes the flow record, rather than a table's own columns."""

    def judge(self, traffic: Traffic) -> Judgement: ...

    def to_stored(self) -> Stored: ...

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        """Raise ValueError, KeyError or TypeError for anything that `judge` could not survive."""


class Classifier(Part, Protocol):
    """A part that was trained on labelled flows, which is any but the baseline."""

    @property
    def classes(self) -> tuple[str, ...]: ...

    def judge(self, traffic: Traffic, probabilities: bool = False) -> Judgement: ...


def shared_out(score: np.ndarray, attacks: np.ndarray) -> np.ndarray:
    """Class probabilities, benign first, that divide `score` in proportion to `attacks`."""
    attacks = np.where(attacks.any(axis=1, keepdims=True), attacks, 1)
    shares = attacks / attacks.sum(axis=1, keepdims=True)
    return np.column_stack([1 - score, score[:, None] * shares])


def undisputed(label: str) -> str:
    """A flow's label without the remark that sites dispute it."""
    while label.endswith(DISPUTED):
        label = label.removesuffix(DISPUTED)
    return label

"""The part that a gateway fits for itself, from its own flows and the federation's catalogue."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import ClassVar, Self

import numpy as np
from pydantic import BaseModel, Field

from ..features.encoder import Encoder
from ..features.positions import positions
from ..flows.record import BENIGN, Traffic
from ..models.trees.forest import MAX_CLASSES, Forest
from ..storage.archive import Stored
from .own_attacks import OwnAttacks
from .part import DISPUTED, Judgement, shared_out
from .resemblance import Resemblance

_ROWS_AT_ONCE = 16_384
_MOST_VIEWS = 4


class _SiteModelSettings(BaseModel):
    encoder: Encoder
    classes: tuple[str, ...] = Field(max_length=MAX_CLASSES)
    least_lead: float = Field(ge=0, le=1)
    least_evidence: float = Field(ge=0, le=1)


@dataclass(frozen=True, eq=False)
class SiteModel:
    """Two reasons to flag a flow, of which neither can undo the other.

    The site's own trees know its own attacks, and no other site has a say in them. A flow that they
    pass is still flagged if it is more like a reported attack than like the site's benign flows.
    """

    kind: ClassVar[str] = "site"

    encoder: Encoder
    classes: tuple[str, ...]  # benign first
    own: OwnAttacks | None  # None where the site holds no attack
    least_evidence: float
    views: tuple[Resemblance, ...]  # none where nothing is reported
    least_lead: float
    naming_trees: Forest | None  # of the reported attacks
    disputed: np.ndarray  # for each reported row, whether sites differ on its name

    def __post_init__(self) -> None:
        if self.classes[:1] != (BENIGN,) or len(set(self.classes)) < len(self.classes):
            raise ValueError("the classes must be distinct, with benign first")
        width = len(self.encoder.fields.fields)
        for trees in filter(None, (self.own.trees if self.own else None, self.naming_trees)):
            if trees.n_inputs != width or not 2 <= trees.n_classes == len(self.classes):
                raise ValueError("the trees do not fit the fields and classes")
        if self.disputed.dtype != bool or bool(self.views) != bool(self.naming_trees):
            raise ValueError("the reported attacks lack their names")
        if self.own and self.own.likeness.compared.shape != (width,):
            raise ValueError("the site's own attacks do not fit the fields")
        if any(view.reported.shape != (*self.disputed.shape, width) for view in self.views):
            raise ValueError("the reported attacks do not fit the fields")

    @property
    def from_flows(self) -> bool:
        return self.encoder.fields.from_flows

    @property
    def labels(self) -> tuple[str, ...]:
        """The classes, and then each attack as it is named where sites dispute the name."""
        return (*self.classes, *(name + DISPUTED for name in self.classes[1:]))

    def judge(self, traffic: Traffic, probabilities: bool = False) -> Judgement:
        values = self.encoder.fields.values(traffic)
        predicted, score = np.empty(len(values), np.int32), np.empty(len(values), np.float32)
        shares = np.empty((len(values), len(self.classes)), np.float32) if probabilities else None
        for start in range(0, len(values), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            placed = positions(self.encoder, values[rows])
            predicted[rows], score[rows], attacks = self._judge(placed, probabilities)
            if shares is not None:
                shares[rows] = shared_out(score[rows], attacks)
        return Judgement(self.labels, predicted, score, probabilities=shares)

    def _judge(self, rows: np.ndarray, name_all: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Verdicts, scores, and the attack shares of the trees behind each score.

        Without `name_all`, those shares are worked out only for the rows that are flagged.
        """
        predicted, score = np.zeros(len(rows), np.int64), np.zeros(len(rows), np.float32)
        attacks = np.zeros((len(rows), len(self.classes) - 1), np.float32)
        if self.own:
            evidence, attacks = self.own.weigh(rows, self.least_evidence)
            predicted = (evidence > self.least_evidence) * (1 + attacks.argmax(axis=1))
            score = _scaled(evidence, self.least_evidence)
        if self.naming_trees:
            passed = np.flatnonzero(predicted == 0)
            lead, nearest = strongest_lead(self.views, rows[passed])
            reported, raised = _scaled(lead, self.least_lead), lead > self.least_lead
            named = passed[raised | (name_all & (reported > score[passed]))]
            attacks[named] = self.naming_trees.probabilities(rows[named])[:, 1:]
            score[passed] = np.maximum(score[passed], reported)
            marked = self.disputed[nearest[raised]] * (len(self.classes) - 1)
            predicted[passed[raised]] = 1 + attacks[passed[raised]].argmax(axis=1) + marked
        return predicted, score, attacks

    def to_stored(self) -> Stored:
        settings = _SiteModelSettings(
            **{name: getattr(self, name) for name in _SiteModelSettings.model_fields}
        )
        members = {f"view {number}": _arrays(view) for number, view in enumerate(self.views)}
        if self.naming_trees:
            members["naming"] = self.naming_trees.to_arrays()
        if self.own:
            members |= {"trees": self.own.trees.to_arrays(), "own": _arrays(self.own.likeness)}
        arrays = {f"{name}/{key}": a for name, of in members.items() for key, a in of.items()}
        return Stored(settings.model_dump(mode="json"), arrays | {"disputed": self.disputed})

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        def under(name: str) -> dict[str, np.ndarray]:
            return Stored({name: {}}, stored.arrays).member(name).arrays

        own, naming = under("own"), under("naming")
        views = filter(None, (under(f"view {number}") for number in range(_MOST_VIEWS)))
        return cls(
            **dict(_SiteModelSettings.model_validate(stored.settings)),
            own=OwnAttacks(Forest.from_arrays(under("trees")), Resemblance(**own)) if own else None,
            views=tuple(Resemblance(**arrays) for arrays in views),
            naming_trees=Forest.from_arrays(naming) if naming else None,
            disputed=stored.arrays["disputed"],
        )


def _arrays(view: Resemblance) -> dict[str, np.ndarray]:
    return {field.name: getattr(view, field.name) for field in fields(view)}


def strongest_lead(views: Sequence[Resemblance], rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's greatest lead in any view, and the reported row that gives it."""
    points, _, leads = map(np.array, zip(*(view.measure(rows) for view in views), strict=True))
    return leads.max(axis=0), points[leads.argmax(axis=0), np.arange(len(rows))]


def _scaled(evidence: np.ndarray, threshold: float) -> np.ndarray:
    """From 0 to 1, and one half at the threshold."""
    above = 0.5 + 0.5 * (evidence - threshold) / max(1 - threshold, 1e-6)
    return np.where(evidence > threshold, above, 0.5 * evidence / max(threshold, 1e-6)).astype("f4")

"""The site ensemble: a vote of trees, learnt from one site's own labelled flows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import BaseModel, FailFast, Field

from ..features.fields import FLOW_FIELDS, Fields
from ..flows.record import BENIGN, MAX_CLASSES, Traffic
from ..models.trees.forest import Forest
from ..models.trees.inputs import Combination, extended, filled
from ..models.trees.vote import Vote
from ..storage.archive import Stored
from .part import Judgement

_MAX_COMBINATIONS = 256
_BATCH = 1 << 15  # rows scored at once, so that the members' probabilities stay small


class _EnsembleSettings(BaseModel):
    fields: Fields
    classes: Annotated[tuple[str, ...], Field(max_length=MAX_CLASSES), FailFast()]
    combinations: Annotated[
        tuple[Combination, ...], Field(max_length=_MAX_COMBINATIONS), FailFast()
    ]
    weights: Annotated[tuple[float, ...], FailFast()]
    hard: bool
    threshold: Annotated[float, Field(ge=0, le=1)] | None
    stand_in_fields: Fields | None


def gaps(values: np.ndarray) -> np.ndarray:
    """For each row of flow fields, a number that says which of them are missing."""
    bits = np.exp2(np.arange(values.shape[1], dtype=np.float32))
    return (np.isnan(values) @ bits).astype(np.int64)


@dataclass(frozen=True, eq=False)
class StandIn:
    """A fallback forest, for flows whose missing fields are unlike those of any training row.

    That is usual when they come from another format. The vote would misread such a gap: in Zeek's
    log a missing payload size means an unanswered flow, while NetFlow never has one.
    """

    fields: Fields
    forest: Forest
    familiar: np.ndarray  # the `gaps` in the vote's fields that it was trained on


@dataclass(frozen=True, eq=False)
class SiteEnsemble:
    """With a `threshold`, a score above it is malicious; without, the likeliest class decides."""

    kind: ClassVar[str] = "ensemble"

    fields: Fields
    classes: tuple[str, ...]
    vote: Vote
    fill: np.ndarray | None = None  # per field, what stands for a missing value
    combinations: tuple[Combination, ...] = ()
    stand_in: StandIn | None = None
    threshold: float | None = None

    def __post_init__(self) -> None:
        width, n_classes = len(self.fields.fields), len(self.classes)
        _check_fields(self.fields)
        _check(len(set(self.classes)) == n_classes >= 2, "classes")
        _check(_takes(self.vote.members[0], width + len(self.combinations), n_classes), "trees")
        if self.fill is not None:
            _check(self.fill.shape == (width,) and self.fill.dtype == np.float32, "fill values")
        for position, (_, first, second) in enumerate(self.combinations, width):
            _check(0 <= first < position and 0 <= second < position, "combined columns")
        if (spare := self.stand_in) is not None:
            _check_fields(spare.fields)
            _check(self.from_flows and spare.fields.from_flows, "stand-in's fields")
            _check(_takes(spare.forest, len(spare.fields.fields), n_classes), "stand-in's trees")
            _check(spare.familiar.dtype == np.int64, "stand-in's gaps")

    @property
    def from_flows(self) -> bool:
        return self.fields.from_flows

    def judge(self, traffic: Traffic, probabilities: bool = False) -> Judgement:
        count = len(traffic)
        predicted, score = np.empty(count, np.int64), np.empty(count, np.float32)
        kept = np.empty((count, len(self.classes)), np.float32) if probabilities else None
        for rows, shares in self._shares(traffic):
            if kept is not None:
                kept[rows] = shares
            predicted[rows], score[rows] = self._decide(shares)
        return Judgement(self.classes, predicted, score, probabilities=kept)

    def _shares(self, traffic: Traffic) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some rows' positions and their class probabilities, until all rows have had them."""
        values = self.fields.values(traffic)
        strange, spare_values = np.zeros(len(values), bool), values
        if self.stand_in is not None:
            strange = ~np.isin(gaps(values), self.stand_in.familiar)
            spare_values = self.stand_in.fields.values(traffic) if strange.any() else values
        for rows in _batches(~strange):
            inputs = extended(filled(values[rows], self.fill), self.combinations)
            yield rows, self.vote.probabilities(inputs)
        for rows in _batches(strange):
            assert self.stand_in is not None
            yield rows, self.stand_in.forest.probabilities(spare_values[rows])

    def _decide(self, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if BENIGN not in self.classes:
            return shares.argmax(axis=1), np.ones(len(shares), np.float32)
        benign = self.classes.index(BENIGN)
        score = (1 - shares[:, benign]).clip(0, 1)
        if self.threshold is not None:
            shares[:, benign] = np.where(score > self.threshold, -1, 2)
        return shares.argmax(axis=1), score

    def to_stored(self) -> Stored:
        forests = {f"member{i}": member for i, member in enumerate(self.vote.members)}
        arrays = {} if self.fill is None else {"fill": self.fill}
        if self.vote.shortcut is not None:
            forests["shortcut"] = self.vote.shortcut
        if self.stand_in is not None:
            forests["stand_in"] = self.stand_in.forest
            arrays["familiar"] = self.stand_in.familiar
        trees = Stored.nest({name: Stored({}, f.to_arrays()) for name, f in forests.items()})
        settings = _EnsembleSettings(
            fields=self.fields,
            classes=self.classes,
            combinations=self.combinations,
            weights=self.vote.weights,
            hard=self.vote.hard,
            threshold=self.threshold,
            stand_in_fields=self.stand_in.fields if self.stand_in else None,
        )
        return Stored(settings.model_dump(mode="json") | trees.settings, arrays | trees.arrays)

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        def forest(name: str) -> Forest:
            return Forest.from_arrays(stored.member(name).arrays)

        held = _EnsembleSettings.model_validate(stored.settings)
        members = tuple(forest(f"member{i}") for i in range(len(held.weights)))
        shortcut = forest("shortcut") if "shortcut" in stored.settings else None
        stand_in = None
        if held.stand_in_fields is not None:
            stand_in = StandIn(held.stand_in_fields, forest("stand_in"), stored.arrays["familiar"])
        return cls(
            held.fields,
            held.classes,
            Vote(members, held.weights, held.hard, shortcut),
            stored.arrays.get("fill"),
            held.combinations,
            stand_in,
            held.threshold,
        )


def _batches(chosen: np.ndarray) -> list[np.ndarray]:
    rows = np.flatnonzero(chosen)
    return [rows[start : start + _BATCH] for start in range(0, len(rows), _BATCH)]


def _takes(forest: Forest, n_inputs: int, n_classes: int) -> bool:
    return (forest.n_inputs, forest.n_classes) == (n_inputs, n_classes)


def _check_fields(fields: Fields) -> None:
    _check(len(set(fields.names)) == len(fields.fields) >= 1, "fields")
    # A stored model keeps its own lists of categories, so that ours may grow.
    kinds = [
        {(f.name, f.categories is None) for f in each.fields} for each in (fields, FLOW_FIELDS)
    ]
    _check(not fields.from_flows or kinds[0] <= kinds[1], "flow fields")
    lists = [field.categories or () for field in fields.fields]
    _check(all(len(set(names)) == len(names) for names in lists), "categories")


def _check(holds: bool, what: str) -> None:
    if not holds:
        raise ValueError(f"the {what} do not fit the rest")

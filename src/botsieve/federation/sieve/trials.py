"""A trial applies one site's update to the model, and measures the change in errors on probes."""

from typing import NamedTuple

import numpy as np

from ...models.learner import Learner
from ..evidence import ClaimedRows, EncodedRows, Review
from . import tuning


class UpdateTrial(NamedTuple):
    backwards: float = 0.0  # from -1 to 1: how much better its opposite fits the sender's traffic
    loss: float = 0.0  # the share of the sender's own traffic that it turns wrong
    damage: float = 0.0  # the same of everyone's traffic


def error(
    learner: Learner, weights: np.ndarray, rows: EncodedRows, offset: np.ndarray | int = 0
) -> float:
    """The share of rows that are wrong, smoothed. No single row can weigh more than one."""
    logits, at = learner.logits(weights, rows.inputs) + offset, np.arange(len(rows))
    by_class = np.fmin(np.fmax(logits.T, -1e4, order="C"), 1e4)
    own = by_class[rows.labels, at]
    by_class[rows.labels, at] = -1e4
    return 0.5 - float(np.tanh((own - by_class.max(axis=0)) / 2).mean()) / 2


class Bench:
    """One round's model, and a fresh secret sample of the probes to try it on."""

    def __init__(
        self, learner: Learner, model: np.ndarray, review: Review, rng: np.random.Generator
    ) -> None:
        self._learner, self._model, self._encoder = learner, model, review.encoder
        rows = np.sort(rng.integers(len(review.probes), size=tuning.TRIAL_ROWS))
        self._rows = EncodedRows(review.probes.inputs[rows], review.probes.labels[rows])
        self._before = self._error(model)

    def _error(self, weights: np.ndarray) -> float:
        return error(self._learner, weights, self._rows)

    def trial(self, update: np.ndarray, claim: ClaimedRows | None, adjusted: bool) -> UpdateTrial:
        damage = self._error(self._model + update) - self._before
        if claim is None:
            return UpdateTrial(damage=damage)
        rows = EncodedRows(self._encoder.expand(claim.values), claim.labels)
        now, ahead, behind = (
            error(self._learner, weights, rows, claim.logit_offset * adjusted)
            for weights in (self._model, self._model + update, self._model - update)
        )
        backwards = (ahead - behind) / (abs(ahead - now) + abs(behind - now) + tuning.SLIGHT)
        return UpdateTrial(backwards, ahead - now, damage)

"""What the sieve learns of one update by trying it on probes."""

from typing import NamedTuple

import numpy as np

from ...models.learner import Batches, Descent, Learner
from ..evidence import Claim, Review

_SIZEABLE = 0.03  # a smaller class's probes come from a few blurred centres
_NOISE_FLOOR = 0.02  # a change in the share of errors that is too small to mean anything


class Trial(NamedTuple):
    backwards: float  # from -1 to 1: how much better its opposite fits the sender's own traffic
    gain: float  # the share of the sender's own traffic that it puts right
    erosion: float  # the log of how far it shrinks the model's margins on everyone's traffic
    damage: float  # the share of everyone's traffic that it turns wrong


def margins(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """How far each row's own class leads the next; negative where the row is wrong."""
    by_class, rows = np.fmin(np.fmax(logits.T, -1e4, order="C"), 1e4), np.arange(len(labels))
    own = by_class[labels, rows]
    by_class[labels, rows] = -1e4
    return own - by_class.max(axis=0)


def error(margin: np.ndarray) -> float:
    """The share of rows that are wrong, smoothed. No single row can weigh more than one."""
    return 0.5 - float(np.tanh(margin / 2).sum()) / (2 * len(margin))


def _confidence(margin: np.ndarray) -> float:
    return 1 + float(np.abs(margin).sum()) / len(margin)


class Bench:
    """One round's model, and a fresh secret sample of the usable probes to try it on."""

    def __init__(
        self,
        learner: Learner,
        model: np.ndarray,
        review: Review,
        usable: np.ndarray,
        size: int,
        rng: np.random.Generator,
    ) -> None:
        self._learner, self._model, self._review = learner, model, review
        self._usable, self._rng = usable, rng
        rows = np.sort(rng.choice(usable, size))  # like rows side by side score faster
        self._inputs, self._labels = review.probes.inputs[rows], review.probes.labels[rows]
        logits = learner.logits(model, self._inputs)
        before, self._n_classes = margins(logits, self._labels), logits.shape[1]
        self._error, self._confidence = error(before), _confidence(before)

    def _margins(self, weights: np.ndarray) -> np.ndarray:
        return margins(self._learner.logits(weights, self._inputs), self._labels)

    def damage(self, step: np.ndarray) -> float:
        return error(self._margins(self._model + step)) - self._error

    def attack_regained(self, mend: np.ndarray) -> float:
        """The largest share of any sizeable attack class that adding `mend` would put right."""
        right = (self._margins(self._model + mend) > 0) * 1.0 - (self._margins(self._model) > 0)
        rows = np.bincount(self._labels)
        gains = np.bincount(self._labels, right) / rows.clip(1)
        return float(gains[1:][rows[1:] >= _SIZEABLE * rows.sum()].max(initial=0))

    def mend(self, weights: np.ndarray, steps: int, rate: float) -> tuple[np.ndarray, float]:
        """What training on the probes would add to the weights, and the errors it would save."""
        drawn, probes = (
            Batches.of_steps(len(self._usable), steps, 64, self._rng),
            self._review.probes,
        )
        batches = Batches(self._usable[drawn.rows], drawn.bounds)
        # A class too rare for any summary is known to the sites alone, and must not be unlearned.
        held = np.bincount(probes.labels[batches.rows], minlength=self._n_classes) > 0
        # But one that lost all its probes to an approval would then keep the approved traffic.
        held[list(self._review.overruled)] = True
        descent = Descent(
            learning_rate=rate, logit_offset=np.where(held, 0, -50).astype(np.float32)
        )
        trained = self._learner.train(weights, probes.inputs, probes.labels, batches, descent)
        return trained - weights, error(self._margins(weights)) - error(self._margins(trained))

    def trial(self, update: np.ndarray, claim: Claim | None, adjusted: bool) -> Trial:
        forward = self._model + update
        after = self._margins(forward)
        erosion = np.log(self._confidence / _confidence(after))
        backwards = gain = 0.0
        if claim is not None:
            inputs, offset = (
                self._review.encoder.expand(claim.values),
                claim.logit_offset * adjusted,
            )
            now, ahead, behind = (
                error(margins(self._learner.logits(weights, inputs) + offset, claim.labels))
                for weights in (self._model, forward, self._model - update)
            )
            backwards = (ahead - behind) / (abs(ahead - now) + abs(behind - now) + _NOISE_FLOOR)
            gain = now - ahead
        return Trial(backwards, gain, float(erosion), error(after) - self._error)

"""Trains the shared network at the coordinator, on probes and so with no site's flows."""

import numpy as np

from ...models.learner import Batches, Descent, Learner
from ..evidence import Review
from ..site import log_shares
from . import tuning

_BATCH = 64
_UNHEARD = -50.0  # a logit offset that takes a class out of training


def trained_on_probes(
    weights: np.ndarray,
    learner: Learner,
    review: Review,
    steps: int,
    rate: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """The weights after so many steps. Logits are offset by class shares, as they are at sites."""
    probes = review.probes
    counts = np.bincount(probes.labels, minlength=len(review.shares))
    # A class too rare for any summary is known to the sites alone, and must not be unlearned.
    offset = np.where(counts > 0, log_shares(counts), np.float32(_UNHEARD))
    # But one that lost all its probes to an approval would then keep the approved traffic.
    offset[[label for label in review.overruled if not counts[label]]] = 0
    descent = Descent(learning_rate=rate, logit_offset=offset)
    batches = Batches.of_steps(len(probes), steps, _BATCH, rng)
    return learner.train(weights, probes.inputs, probes.labels, batches, descent)


def fitted_to_probes(
    weights: np.ndarray, learner: Learner, review: Review | None, rng: np.random.Generator
) -> np.ndarray:
    if review is None:
        return weights
    weights = trained_on_probes(weights, learner, review, tuning.FIT_STEPS, tuning.FIT_RATE, rng)
    return trained_on_probes(weights, learner, review, tuning.POLISH_STEPS, tuning.POLISH_RATE, rng)


def with_shares(weights: np.ndarray, learner: Learner, review: Review) -> np.ndarray:
    """Adds each attack's log share to its bias, since training treats classes as equally common."""
    shares = review.shares + review.shares.mean() * tuning.SLIGHT
    bias = np.log(shares / shares.max())
    bias[0] = 0  # the sites' share of benign rows says little of what a model will meet
    return learner.with_bias(weights, bias)

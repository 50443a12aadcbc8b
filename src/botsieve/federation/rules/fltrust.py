"""FLTrust (Cao et al. 2021).

The coordinator trains on the anchor, for as many steps as a median site. Updates are scaled to the
length of its update and weighed by their cosine to it, and a cosine of 0 or less is flagged. When
it trusts nobody, the step is zero and the run counts the round under `no_trust`.
"""

from dataclasses import dataclass

import numpy as np

from ...models.learner import Batches, Descent
from ..recipe import MAX_STEPS
from .anchored import Anchored
from .base import Round, State, Verdict
from .geometry import normalised, norms_of, ratio


@dataclass(frozen=True)
class FLTrust(Anchored):
    name = "fltrust"

    def aggregate(self, round: Round, state: State) -> tuple[Verdict, State]:
        # In float64, since a tiny update is scaled up by more than float32 can hold.
        own, updates = self._own_update(round), round.updates.astype(np.float64)
        norms, own_norm = norms_of(updates), norms_of(own)
        cosines = ratio(updates @ own, norms * own_norm)
        weights = normalised(np.maximum(cosines, 0))
        step = (ratio(weights * own_norm, norms) @ updates).astype(np.float32)
        reasons = [f"cosine {cosine:.2f} to the coordinator's own update" for cosine in cosines]
        events = () if weights.any() else ("no_trust",)
        return Verdict(step, weights, weights == 0, reasons, events), state

    def _own_update(self, round: Round) -> np.ndarray:
        """As many steps as a typical site takes, since every update is scaled to this one."""
        anchor, plan = self.anchor(round), round.plan
        steps = plan.step_count(int(np.median(round.rows)))
        batches = Batches.of_steps(len(anchor), min(steps, MAX_STEPS), plan.batch_size, round.rng)
        descent = Descent(plan.optimizer, plan.learning_rate, plan.proximal)
        trained = round.learner.train(round.model, anchor.inputs, anchor.labels, batches, descent)
        return trained - round.model

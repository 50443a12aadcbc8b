"""FedMADE (Sun et al. 2024).

The sites' models are clustered by their predictions on the anchor, with DBSCAN's `radius`, and the
clusters are mixed so as to predict the anchor best.
"""

from dataclasses import dataclass

import numpy as np

from ...errors import require
from .anchored import Anchored
from .base import Round, State, Verdict
from .geometry import averaging_by, combine, dbscan, gram_of, normalised, squared_distances


@dataclass(frozen=True)
class FedMade(Anchored):
    name = "fedmade"

    radius: float = 0.5

    def __post_init__(self) -> None:
        require(self.radius > 0, "radius", "above 0", self.radius)

    def aggregate(self, round: Round, state: State) -> tuple[Verdict, State]:
        from scipy.optimize import nnls
        from scipy.special import softmax

        anchor, n = self.anchor(round), len(round.sites)
        logits = [round.learner.logits(round.model + u, anchor.inputs) for u in round.updates]
        # A model that overflows predicts nothing, and so gets no weight.
        with np.errstate(invalid="ignore"):
            probabilities = np.nan_to_num(softmax(np.array(logits, np.float64), axis=2))
        profiles = (averaging_by(anchor.labels) @ probabilities).reshape(n, -1)
        ideal = np.eye(probabilities.shape[2])[np.unique(anchor.labels)].ravel()

        clusters = dbscan(np.sqrt(squared_distances(gram_of(profiles))), self.radius, 1)
        averaging = averaging_by(clusters)
        mixture, _ = nnls((averaging @ profiles).T, ideal)
        weights = normalised(mixture @ averaging if mixture.any() else np.ones(n))
        reasons = [f"its cluster has {mixture[c]:.2f} in the best mixture" for c in clusters]
        return Verdict(combine(weights, round.updates), weights, np.zeros(n, bool), reasons), state

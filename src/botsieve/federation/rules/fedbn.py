"""FedBN (Li et al. 2021): federated averaging, with each site keeping its own batch-norm layers.

The paper has no shared batch norm. The published model, and a site asked for the first time, take
the mean of the sites' layers. It needs PyTorch (the extra `papers`), and so trains far more slowly.
"""

from dataclasses import dataclass, replace

import numpy as np

from .base import Needs, Round, State, Verdict
from .fedavg import FedAvg
from .geometry import narrowed


@dataclass(frozen=True)
class FedBN(FedAvg):
    name = "fedbn"
    follows_sites = True

    @property
    def needs(self) -> Needs:
        return Needs(batch_norm=True)

    def model_for(self, site: str, model: np.ndarray, state: State) -> np.ndarray:
        if f"layers/{site}" not in state:
            return model
        own = model.copy()
        own[state["local"]] = state[f"layers/{site}"]
        return own

    def aggregate(self, round: Round, state: State) -> tuple[Verdict, State]:
        verdict, _ = super().aggregate(round, state)
        local = round.learner.batch_norm
        after = {**state, "local": local}
        for site, update in zip(round.sites, round.updates, strict=True):
            start = self.model_for(site, round.model, state)[local]
            after[f"layers/{site}"] = narrowed(start.astype(np.float64) + update[local])
        layers = [array for name, array in after.items() if name.startswith("layers/")]
        step = verdict.step.copy()
        step[local] = narrowed(np.mean(layers, axis=0, dtype=np.float64) - round.model[local])
        return replace(verdict, step=step), after

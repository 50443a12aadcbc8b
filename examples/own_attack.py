"""An attack of your own. From this folder: botsieve simulate FLOWS --attack own_attack:Stall"""

from dataclasses import dataclass

import numpy as np

from botsieve.attacks.base import Attack, Knowledge, View
from botsieve.federation.rules.base import State


@dataclass(frozen=True)
class Stall(Attack):
    """Cancel the honest updates, so that a plain mean goes nowhere."""

    strength: float = 1.0  # every field is an option: --set strength=2

    @property
    def knows(self) -> frozenset[Knowledge]:
        return frozenset({"honest"})  # without this, view.honest is None

    def craft(self, view: View, state: State) -> tuple[np.ndarray, State]:
        share = -self.strength * view.honest.sum(axis=0) / len(view.sites)
        return np.tile(share, (len(view.sites), 1)), state

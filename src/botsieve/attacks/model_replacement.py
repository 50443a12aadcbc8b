"""Model replacement (Bagdasaryan et al. 2020): a backdoor, scaled to survive averaging.

The loss has no term for stealth.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..errors import require
from ..federation.rules.base import State
from ..federation.rules.geometry import narrowed, norms_of, ratio
from .backdoor import Backdoor
from .base import View


@dataclass(frozen=True)
class ModelReplacement(Backdoor):
    name = "model-replacement"

    boost: float | None = None  # None undoes the members' joint weight in a plain mean
    norm: float | None = None  # in place of a boost: the length that a known bound lets through

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, value in ("boost", self.boost), ("norm", self.norm):
            require(value is None or 0 < value < math.inf, name, "above 0", value)
        require(not (self.boost and self.norm), "boost", "left out when norm is given", self.boost)

    def craft(self, view: View, state: State) -> tuple[np.ndarray, State]:
        updates = view.train().astype(np.float64)
        if self.norm:
            return narrowed(ratio(updates * self.norm, norms_of(updates)[:, None])), state
        return narrowed(updates * (self.boost or view.n_asked / len(view.sites))), state

"""Against the sieve: most of the attackers' pooled rows get the next class's name, or benign's.

Enough true labels remain to pass for classes that really overlap.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from ..errors import require, require_choice
from ..flows.record import BENIGN, Traffic
from .base import Attack, Coalition
from .rows import pooled, relabelled, shifted


@dataclass(frozen=True)
class Overlap(Attack):
    name = "overlap"

    wrong: float = 0.75  # the share of the members' pooled rows
    story: Literal["shift", "benign"] = "shift"

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 <= self.wrong <= 1, "wrong", "from 0 to 1", self.wrong)
        require_choice("story", self.story, ("shift", "benign"))

    def poison(self, site: str, coalition: Coalition, rng: np.random.Generator) -> Traffic:
        rows = pooled(coalition, rng)
        lie = shifted(rows, coalition.classes).flows["label"] if self.story == "shift" else BENIGN
        chosen = pl.Series(rng.random(len(rows)) < self.wrong)
        return relabelled(rows, pl.when(chosen).then(pl.lit(lie)).otherwise("label"))

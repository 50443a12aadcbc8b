"""The FedSecure paper's backdoor: some rows get the trigger, and are called benign."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ..flows.record import BENIGN, Traffic
from .base import Coalition
from .labels import OnSomeRows, relabelled
from .trigger import Trigger


@dataclass(frozen=True)
class Backdoor(OnSomeRows):
    name = "backdoor"

    @property
    def plants_trigger(self) -> bool:
        return True

    def trigger_of(self, site: str, coalition: Coalition) -> Trigger:
        assert coalition.trigger is not None
        return coalition.trigger

    def poison(self, site: str, coalition: Coalition, rng: np.random.Generator) -> Traffic:
        rows = coalition.rows[site]
        chosen = self.chosen(rows, rng)
        triggered = self.trigger_of(site, coalition).apply(rows.take(chosen))
        return Traffic.concat([rows.take(~chosen), relabelled(triggered, pl.lit(BENIGN))])

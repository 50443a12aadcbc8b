"""The FedSecure paper's backdoor: some rows get the trigger, and are called benign.

The default trigger sets duration, bytes sent and packets sent to their 99.9th percentiles, and
`--trigger` gives another. `backdoor_success` is the share of the test set's attack rows that are
called benign once they bear the trigger. Read it beside `backdoor_success_without_attack`, since a
clean model misses some of those too.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ..flows.record import BENIGN, Traffic
from .base import Coalition
from .rows import OnSomeRows, relabelled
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

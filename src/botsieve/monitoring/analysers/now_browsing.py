"""A fixed-function device begins to browse. It is judged as a computer from then on, which is far
more lenient, so a bot must not be able to bring that about in silence."""

import polars as pl

from ...features.context.computers import SITES
from ..behaviours import NOW_BROWSING, Severity
from .base import Analyser
from .history import only

_FULL_DAY = 20  # hours of clean traffic; in fewer, a computer may merely have been idle


class NowBrowsing(Analyser):
    name = "now-browsing"
    behaviour = NOW_BROWSING

    def observe(self, flows: pl.DataFrame) -> pl.DataFrame:
        if (baseline := self.knowledge.baseline) is None or not flows["began_browsing"].any():
            return flows.clear()
        severity = Severity.MEDIUM if baseline.site.hours >= _FULL_DAY else Severity.LOW
        why = (
            f"it has called {SITES} new web sites within an hour, which it never did in the clean "
            "traffic, and it is now judged as a computer"
        )
        found = only(flows, pl.col("began_browsing") & pl.col("learnt"))
        return found.select("position").with_columns(severity=int(severity), reason=pl.lit(why))

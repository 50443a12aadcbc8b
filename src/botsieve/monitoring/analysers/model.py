"""The model's verdicts as findings. Its parts together are one analyser."""

import polars as pl

from ...detector.part import Finding
from ...features.context.computers import WEB_PORTS
from ..rows import BULK_BYTES, UPLOAD_BYTES
from .base import Analyser

_SURE = 0.9  # the score from which a flow counts as strong evidence
_STRONG, _WEAK = 0.2, 0.05
_LONG_CONNECTION = 2 * 3600.0  # seconds that are an incident by themselves
_BUSIEST = 1000  # flows a minute, past which nothing is browsing
# A person's use of a computer has no usual shape, rate or number of servers.
_EVERYDAY = (
    pl.col("computer")
    & pl.col("part").eq_missing("baseline")
    & (pl.col("minute_flows") < _BUSIEST)
    & (pl.col("bytes_sent") < BULK_BYTES)
    & (pl.col("one_way_packets") == 0)
    & (
        pl.any_horizontal("browsing", "asks_time")
        | (pl.col("finding") == Finding.ODD_SHAPE) & ~pl.col("failed")
        | pl.col("party").is_not_null() & pl.col("port").is_in(WEB_PORTS).fill_null(False)
    )
)
_WEIGHT = (
    pl.when(pl.col("score") >= _SURE).then(_STRONG).otherwise(_WEAK)
    + pl.col("bytes_sent") / UPLOAD_BYTES
    + (pl.col("one_way_packets") > 0)
    + pl.when(pl.col("bulk"), ~pl.col("upkeep"))
    .then(pl.col("duration") / _LONG_CONNECTION)
    .fill_null(0)
) * (pl.col("malicious") & ~_EVERYDAY)


class Model(Analyser):
    name = "model"
    joins = True

    def observe(self, flows: pl.DataFrame) -> pl.DataFrame:
        return flows.select("position", weight=_WEIGHT)

"""The model's verdicts as findings. Its parts together are one analyser."""

import polars as pl

from ..rows import UPLOAD_BYTES
from .base import Analyser

_SURE = 0.9  # the score from which a flow counts as strong evidence
_STRONG, _WEAK = 0.2, 0.05
_LONG_CONNECTION = 2 * 3600.0  # seconds that are an incident by themselves
_WEIGHT = (
    pl.when(pl.col("score") >= _SURE).then(_STRONG).otherwise(_WEAK)
    + pl.col("bytes_sent") / UPLOAD_BYTES
    + (pl.col("one_way_packets") > 0)
    + pl.when(pl.col("bulk"), ~pl.col("upkeep"))
    .then(pl.col("duration") / _LONG_CONNECTION)
    .fill_null(0)
) * pl.col("malicious")


class Model(Analyser):
    name = "model"
    joins = True

    def observe(self, flows: pl.DataFrame) -> pl.DataFrame:
        return flows.select("position", weight=_WEIGHT)

"""Bytes sent to one unknown peer, summed over all flows and ports, however ordinary each looks."""

from typing import Any

import polars as pl

from ..behaviours import UPLOAD, Severity
from ..rows import COMPUTERS_UPLOAD_BYTES, UPLOAD_BYTES
from .history import ContactAnalyser, worded

_COUNTED = 4000  # bytes sent in a flow; less would take too many flows to go unnoticed
_MORE = 4  # times the device's usual day on that service, which a new cloud server may take over
_TELLING = 10.0  # above any new peer's weight, since that so much was sent is the greater news
_SENDING = pl.all_horizontal(
    pl.col("bytes_sent") >= _COUNTED,
    pl.col("one_way_packets") == 0,
    pl.col("outside") & ~pl.col("known_peer"),
)


class Volume(ContactAnalyser):
    name = "volume"
    behaviour = UPLOAD

    def observe(self, flows: pl.DataFrame) -> pl.DataFrame:
        # Under one service, so that all ports add up. Their own is put back for the baseline.
        as_one = flows.with_columns(service_id=0, own_service="service_id")
        found = self.with_history(as_one, _SENDING, pl.col("sent") >= UPLOAD_BYTES)
        if found.is_empty():
            return found
        found = found.with_columns(service_id="own_service")
        usual, baseline = pl.lit(0.0), self.knowledge.baseline
        if baseline is not None and baseline.peers is not None:
            keys = (found[name].to_numpy() for name in ("baseline_key", "service_id"))
            usual = pl.lit(baseline.peers.habits_of(*keys)["usual_sent"] * 24)
        least = pl.when("computer").then(COMPUTERS_UPLOAD_BYTES).otherwise(UPLOAD_BYTES)
        # With nothing to compare it to, this may be a camera that records to the cloud.
        alarming = pl.col("learnt") & (pl.col("sent") >= pl.max_horizontal(least, _MORE * usual))
        found = found.with_columns(
            severity=pl.when(alarming).then(int(Severity.MEDIUM)).otherwise(int(Severity.LOW)),
            weight=pl.when(alarming).then(_TELLING).otherwise(1.0),
        )
        if not self.knowledge.hunting:
            # The model adds up the bytes of the flows that it flags.
            found = found.filter(pl.col("severity") > Severity.LOW, ~pl.col("malicious"))
        return worded(found, _words)


def _words(row: dict[str, Any]) -> str:
    return f"{row['sent'] / 1e6:,.0f} MB sent to one peer in about a day"

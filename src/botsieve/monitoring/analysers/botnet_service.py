"""Telnet or IRC to the Internet, by which many IoT bots take their orders."""

import polars as pl

from ..behaviours import BOTNET_SERVICE
from .base import Analyser
from .history import LEFT_TO_HUNT, only

_PORTS, _SERVICES = (23, 2323, 6667), ("telnet", "irc")
_FLOWS, _SECONDS = 10, 3600  # either of which is an incident


class BotnetService(Analyser):
    name = "botnet-service"
    behaviour = BOTNET_SERVICE
    joins = True

    def observe(self, flows: pl.DataFrame) -> pl.DataFrame:
        if not flows["unprofiled"].any():
            return flows.clear()
        speaks = pl.col("port").is_in(_PORTS) | pl.col("service").is_in(_SERVICES)
        calls = only(
            flows, speaks & pl.col("outside") & (pl.col("protocol") == "tcp") & LEFT_TO_HUNT
        )
        if calls.is_empty():
            return calls
        return calls.select(
            "position", weight=1 / _FLOWS + pl.col("duration").fill_null(0) / _SECONDS
        )

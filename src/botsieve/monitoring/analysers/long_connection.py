"""A connection that is held open for hours, with a peer that no baseline vouches for.

Many devices hold one to their maker, so that alone is only `info`. A bot's often uses the port of
HTTPS or HTTP without speaking either, to get through the firewall.
"""

from typing import Any

import polars as pl

from ...features.context.computers import WEB_PORTS
from ...storage.archive import Stored
from ..behaviours import LONG_CONNECTION, Severity
from ..words import span
from .history import NEVER_LOOKED_UP, UNJUDGED, ContactAnalyser, worded

_LONG = 3 * 3600  # seconds connected, as they fade
_PIECE = 30  # seconds; a sensor may report a connection in pieces, but in none shorter
_ENOUGH_PAYLOAD = 500  # bytes each way, by which the sensor would have known the protocol
_HEARTBEAT = 8  # bytes a packet; the smallest record of TLS has 21

_SIGNS = {
    "unnamed": (0.5, "no lookup led there"),
    "disguised": (0.75, "it does not speak its port's protocol"),
    "heartbeat": (0.5, "it carries only a heartbeat of a few bytes"),
}
_OPENED = ("S1", "SF", "S2", "S3", "RSTO", "RSTR")  # states in which the sensor saw it begin
# Such a connection may have begun in the clean traffic, and been logged only after it.
_SILENT_ON_THE_WEB = pl.all_horizontal(
    pl.col("service") == "none", pl.col("port").is_in(WEB_PORTS), pl.col("party").is_null()
)
_HELD = pl.all_horizontal(
    UNJUDGED | _SILENT_ON_THE_WEB,
    pl.col("outside") | (pl.col("inbound") & ~pl.col("upkeep")),
    (pl.col("duration") >= _PIECE) & ~pl.col("failed") & ~pl.col("asks_time"),
)


class LongConnection(ContactAnalyser):
    name = "long-connection"
    behaviour = LONG_CONNECTION

    def __init__(self) -> None:
        super().__init__()
        self._names_services = False  # whether the sensor has ever told a protocol

    def observe(self, flows: pl.DataFrame) -> pl.DataFrame:
        tells = pl.lit(True)
        if not self._names_services:
            tells = pl.lit((flows["service"] != "none").fill_null(False).cum_max())
            self._names_services = flows.select(tells.last()).item()
        held = self.with_history(flows.with_columns(tells=tells), _HELD, pl.col("seconds") >= _LONG)
        if held.is_empty():
            return held
        payloads = pl.col("src_bytes", "dst_bytes")
        unknown = pl.all_horizontal(
            "tells", "outside", pl.col("protocol") == "tcp", pl.col("service") == "none",
            pl.col("state").is_in(_OPENED), payloads >= _ENOUGH_PAYLOAD, pl.col("claim").is_null(),
        )  # fmt: skip
        found = held.with_columns(
            unnamed=NEVER_LOOKED_UP & pl.col("outside") & pl.col("state").is_in(_OPENED),
            disguised=unknown & pl.col("port").is_in(WEB_PORTS),
            heartbeat=unknown & (pl.sum_horizontal(payloads) <= _HEARTBEAT * pl.col("packets")),
        ).with_columns(pl.col(*_SIGNS).fill_null(False))
        signs = pl.sum_horizontal(pl.col(name) * weight for name, (weight, _) in _SIGNS.items())
        # A maker's own protocol may use such a port too, but the device then looks the maker up.
        covert = pl.col("disguised") & pl.col("heartbeat") & pl.col("party").is_null()
        severity = (
            pl.when(covert)
            .then(int(Severity.MEDIUM))
            .when(signs > 0)
            .then(int(Severity.LOW))
            .otherwise(int(Severity.INFO))
        )
        found = found.with_columns(severity=severity, weight=1 + signs)
        if not self.knowledge.hunting:
            found = found.filter(signs >= 1, UNJUDGED | (pl.col("known_peer") & covert))
        return worded(found, _words)

    def to_stored(self) -> Stored:
        return Stored({"names_services": self._names_services}, super().to_stored().arrays)

    def restore(self, stored: Stored) -> None:
        super().restore(stored)
        self._names_services = stored.settings["names_services"]


def _words(row: dict[str, Any]) -> str:
    signs = (words for name, (_, words) in _SIGNS.items() if row[name])
    return ", and ".join(
        [f"connected for {span(min(row['seconds'], row['window'] * 3600))} of the last day", *signs]
    )

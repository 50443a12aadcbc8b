"""Calls on a timer, to or from a peer that no baseline vouches for.

Every IoT device has a timer, so rhythm alone is only `info`. What a bot adds is listed in `_SIGNS`.
"""

from typing import Any

import polars as pl

from ...features.context.contacts import RHYTHMIC
from ...features.context.services import FIRST_HIGH_PORT
from ...features.context.windows import HostWindows
from ...storage.archive import Stored
from ..behaviours import BEACON, Severity
from ..words import rhythm_words
from .history import NEVER_LOOKED_UP, SCANNING, UNJUDGED, ContactAnalyser, worded

_FEWEST_VISITS, _INBOUND_HOURS = 8, 6
_JITTER, _REPEATS, _JITTERED_VISITS = 0.04, 0.15, 30
_RAPID, _RAPID_VISITS = 10.0, 100  # seconds apart
_SWARM, _SWARM_SECONDS = 8, 4 * 3600  # peers, each with a port of its own
_MOST_FLOWS = 600  # a minute; more is a flood or a scan

_visits = pl.col("visits")
_served = pl.col("inbound") & ~pl.col("upkeep") & ~pl.col("failed")
_CALLS = pl.all_horizontal(
    UNJUDGED,
    (pl.col("outside") | _served) & ~pl.any_horizontal("asks_time", "pings"),
    ~SCANNING & (pl.col("minute_flows") <= _MOST_FLOWS) & pl.col("start").is_not_null(),
)
_REGULAR = (pl.col("rhythm") >= RHYTHMIC) & (_visits >= _FEWEST_VISITS)
# The Internet's scanners and password guessers have timers too, but soon move on.
_LASTS = pl.col("outside") | (pl.col("hours") >= _INBOUND_HOURS)
# Each with its weight and its words.
_SIGNS = {
    "jittered": (1.0, "the gaps vary evenly, as a bot's do to hide its timer"),
    "unnamed": (0.5, "no lookup led there"),
    "rapid": (0.75, "each call is a new connection, seconds after the last"),
    "nameless": (1.25, "no lookup is seen for it"),  # if it is rapid
    "swarm": (2.0, "the device calls many such peers, each on its own port, as a P2P bot does"),
}


class Beacon(ContactAnalyser):
    name = "beacon"
    behaviour = BEACON

    def __init__(self) -> None:
        super().__init__()
        self._swarms = HostWindows(_SWARM_SECONDS, 1024)

    def observe(self, flows: pl.DataFrame) -> pl.DataFrame:
        calls = self.with_history(flows, _CALLS, _REGULAR)
        if calls.is_empty() or (calls := calls.filter(_LASTS)).is_empty():
            return calls
        whole = (
            (pl.col("protocol") == "tcp")
            & pl.col("state").ne_missing("OTH")
            & ~pl.any_horizontal("probe", "streams")
        )
        found = calls.with_columns(
            jittered=pl.all_horizontal(
                pl.col("jitter") >= _JITTER,
                pl.col("repeats") < _REPEATS,
                pl.col("beat") > _RAPID,  # or the network's delays would pass for it
                _visits >= _JITTERED_VISITS,
                pl.col("rhythm") >= 2 * RHYTHMIC,
                ~pl.col("probe"),  # retries back off by chance too
            ),
            unnamed=NEVER_LOOKED_UP & pl.col("outside"),
            rapid=(pl.col("beat") <= _RAPID)
            & (_visits >= _RAPID_VISITS)
            & whole
            & pl.col("outside"),
            nameless=pl.col("party").is_null() & ~pl.col("computer"),
            swarm=self._in_swarm(calls),
        ).with_columns(pl.col(*_SIGNS).fill_null(False))
        found = found.with_columns(pl.col("nameless") & pl.col("rapid"))
        signs = pl.sum_horizontal(pl.col(name) * weight for name, (weight, _) in _SIGNS.items())
        severity = (
            pl.when(signs >= 2)
            .then(int(Severity.MEDIUM))
            .when(signs > 0)
            .then(int(Severity.LOW))
            .otherwise(int(Severity.INFO))
        )
        found = found.with_columns(severity=severity, weight=1 + signs + pl.col("hours") / 100)
        if not self.knowledge.hunting:
            found = found.filter(signs >= 1)
        return worded(found, _words)

    def to_stored(self) -> Stored:
        return Stored.nest(
            {"contacts": super().to_stored(), "swarms": Stored({}, self._swarms.state())}
        )

    def restore(self, stored: Stored) -> None:
        super().restore(stored.member("contacts"))
        self._swarms = HostWindows.restore(stored.member("swarms").arrays)

    def _in_swarm(self, beacons: pl.DataFrame) -> pl.Series:
        bare = pl.col("outside") & pl.col("party").is_null() & (pl.col("port") >= FIRST_HIGH_PORT)
        chosen = beacons.select(bare.fill_null(False)).to_series().to_numpy()
        device, peer, service, time = (
            beacons[name].to_numpy() for name in ("device_hash", "peer_key", "service_id", "time")
        )
        recent = self._swarms.advance_keys(device * chosen, peer.view("u8"), service, time, ~chosen)
        return pl.Series(chosen & (recent[:, 1:3].min(axis=1) >= _SWARM))


def _words(row: dict[str, Any]) -> str:
    signs = (words for name, (_, words) in _SIGNS.items() if row[name])
    return ", and ".join([f"{row['visits']:,.0f} calls, {rhythm_words(row)}", *signs])

"""A fixed-function device keeps calling a peer that neither it nor a like device knew.

Healthy devices change peers all the time, but their need for one does not grow: a new member of a
pool is a *successor*, which takes over hours or flows that the others give up, and is used as they
were. A bot's server comes on top of them.
"""

from typing import Any

import polars as pl

from ...detector.baseline.peers import beat_bits
from ...detector.part import Finding
from ...features.context.contacts import RHYTHMIC
from ..behaviours import NEW_PEER, Severity
from ..words import rhythm_words, span
from .history import CONTACT_COLUMNS, NEVER_LOOKED_UP, SCANNING, ContactAnalyser, worded

_KEPT_HOURS = 4  # of the last day, from which it is a change worth noting
_STEADY_HOURS = 18  # more than the events of a day fill, such as a doorbell's
_HELD, _HELD_ODDLY = 3 * 3600, 3600  # seconds connected, as they fade
_PIECE = 600  # seconds, from which a connection is a lasting one
_QUICK_VISITS = 60  # that make a beacon within the first hours
_TAKES_OVER = 0.6  # the share of its activity that the other peers must have given up
_BUSIER = 3  # times the service's usual flows or bytes, past which no peer is a mere successor
_SMALL_SHARE = 0.1  # of a service's flows, whose usual ups and downs explain nothing
_NTP = 123
_RETRIES = 1000  # seconds, past which few devices back off

_hours, _flows, _window = pl.col("hours"), pl.col("answered_flows"), pl.col("window")
_rhythmic, _answered = pl.col("rhythm") >= RHYTHMIC, _flows > 0
_expected_flows = pl.col("usual_answered_flows") * _window
_mostly_answered = 2 * pl.col("usual_answered_hours") >= pl.col("usual_hours")

_KEPT = pl.any_horizontal(
    _hours >= _KEPT_HOURS,
    pl.col("seconds") >= _HELD_ODDLY,
    _rhythmic & _answered & (pl.col("visits") >= _QUICK_VISITS),
)


def _given_up(what: str) -> pl.Expr:
    return pl.col(f"usual_{what}") * _window - pl.col(f"others_{what}")


_stays_connected = _mostly_answered & (pl.col("usual_seconds") >= 1800)
_CHANGEOVER = 2 * _stays_connected.cast(pl.Int8)  # the hours at each end, that old and new share
_TAKES_OTHERS_PLACE = pl.any_horizontal(
    _given_up("hours") + _CHANGEOVER >= _TAKES_OVER * _hours,
    # In an outage the old peers are still called, but no longer answer.
    _mostly_answered & (_given_up("answered_hours") >= _TAKES_OVER * _hours),
    _answered
    & (pl.col("seconds") < _HELD_ODDLY)
    & (_given_up("answered_flows") >= _TAKES_OVER * _flows)
    & (~_rhythmic | (_flows >= _SMALL_SHARE * _expected_flows)),
)
# How long a lasting connection lasts is chance, so it is compared by its bytes an hour.
_pace = (pl.col("bytes_sent") / pl.col("duration") * 3600) / (
    pl.col("usual_sent") / pl.col("usual_hours").clip(upper_bound=1)
)
_lasting = _stays_connected & (pl.col("duration") >= _PIECE)
_ODD = pl.all_horizontal(
    pl.col("finding") >= Finding.ODD_SHAPE,
    ~pl.col("failed"),
    ~(_lasting & _pace.is_between(1 / _BUSIER, _BUSIER)).fill_null(False),
)
_retrying = ~_answered & _mostly_answered & (pl.col("beat") < _RETRIES)
_NEW_TIMER = _rhythmic & ~pl.col("usual_beat") & ~_retrying
# A connection is logged when it ends, so the old peer may only seem to have gone.
_SUCCESSOR = pl.all_horizontal(
    _TAKES_OTHERS_PLACE, ~_ODD, ~_NEW_TIMER, _flows <= _BUSIER * _expected_flows + _KEPT_HOURS
)
_STEADY = pl.any_horizontal(
    _rhythmic,
    _hours >= _STEADY_HOURS,
    pl.col("seconds") >= pl.when(_ODD).then(_HELD_ODDLY).otherwise(_HELD),
    _ODD & (2 * _hours >= _STEADY_HOURS),
)
_uses_service = pl.col("usual_hours") > 0
_TIME_POOL = (
    pl.col("asks_time")
    & (pl.col("port") == _NTP)
    & (~_uses_service | ~_NEW_TIMER | _TAKES_OTHERS_PLACE)
)
# A connection that carries nothing only asks whether the Internet is there.
_MERE_CHECK = pl.col("probe") & _answered & ~_uses_service
_EXPLAINED = _SUCCESSOR | _TIME_POOL
_ALARMING = (_STEADY & ~_EXPLAINED & ~_MERE_CHECK) | pl.col("suspect_peer")


class NewPeer(ContactAnalyser):
    name = "new-peer"
    behaviour = NEW_PEER

    def observe(self, flows: pl.DataFrame) -> pl.DataFrame:
        baseline = self.knowledge.baseline
        if baseline is None or baseline.peers is None:
            return flows.clear()
        judged = pl.col("outside") & pl.col("learnt") & ~pl.col("computer") & ~SCANNING
        calls = flows.select(
            *CONTACT_COLUMNS, "known_peer", "suspect_peer", "position",
            judged=judged & pl.col("start").is_not_null(),
        ).filter("judged")  # fmt: skip
        history = self.contacts.add(calls, wanted=~calls["known_peer"].to_numpy())
        if not (kept := history.select(_KEPT).to_series() | calls["suspect_peer"]).any():
            return flows.clear()
        new = flows[calls["position"].filter(kept)].hstack(history.filter(kept))
        habits = baseline.peers.habits_of(
            new["baseline_key"].to_numpy(), new["service_id"].to_numpy()
        )
        beats = beat_bits(new["beat"].to_numpy(), about=True) & habits["usual_beats"].to_numpy()
        new = new.hstack(habits).with_columns(usual_beat=beats != 0)
        # The model makes a medium incident of those, or the user has allowed that.
        told = (pl.col("finding") == Finding.NEW_SERVICE) & ~pl.col("harmless")
        found = new.filter(~told, _ALARMING | (~_EXPLAINED & (_hours >= _KEPT_HOURS)))
        found = found.with_columns(
            severity=pl.when(_ALARMING).then(int(Severity.MEDIUM)).otherwise(int(Severity.LOW)),
            weight=2.0 + _rhythmic + NEVER_LOOKED_UP + _hours / 24,
        )
        return worded(found, self._words)

    def _words(self, row: dict[str, Any]) -> str:
        assert self.knowledge.baseline and self.knowledge.baseline.peers
        if row["suspect_peer"]:
            return "training left this peer out of the baseline, since it looked like an infection"
        kin = self.knowledge.baseline.peers.kin_of(row["baseline_key"])
        who = f"neither this device nor {kin:,} like it" if kin else "this device never"
        words = [f"{who} called this peer in the clean traffic"]
        if row["rhythm"] >= RHYTHMIC:
            words.append(f"it now does so {rhythm_words(row)}")
        elif row["seconds"] >= _HELD_ODDLY:
            words.append(f"it has now stayed connected for {span(row['seconds'])}")
        else:
            words.append(f"it has now done so in {row['hours']:.0f} of the last 24 hours")
        if 2 * row["others_hours"] >= row["hours"]:
            words.append("its other peers on that port go on")
        if row["resolves"] and row["party"] is None:
            claim = f" of {row['claim']!r:.100}" if row["claim"] else ""
            words.append(f"no lookup{claim} led there")
        return ", and ".join(words)

"""A fixed-function device keeps calling a peer that neither it nor a like device knew.

Healthy devices change peers all the time, but their need for one does not grow: a new member of a
pool is a *successor*, which takes over hours or flows that the others give up, and is used as they
were. A bot's server comes on top of them.
"""

from typing import Any

import polars as pl

from ...detector.baseline.peers import KnownPeers, beat_bits
from ...detector.part import Finding
from ...features.context.contacts import RHYTHMIC
from ..behaviours import NEW_PEER, Severity
from ..words import rhythm_words, span
from .history import CONTACT_COLUMNS, NEVER_LOOKED_UP, SCANNING, ContactAnalyser, worded

_KEPT_HOURS = 4  # of the last day, from which it is a change worth noting
_STEADY_HOURS = 18  # more than the events of a day fill, such as a doorbell's
_HELD, _HELD_ODDLY = 3 * 3600, 3600  # seconds connected, as they fade
_SLOW, _SLOW_HOURS, _SPREAD_HOURS = 5000, 5, 10
_QUICK = 10  # seconds apart
_COMPUTERS_HOURS = 12
_PIECE = 600  # seconds, from which a connection is a lasting one
_QUICK_VISITS = 60  # that make a beacon within the first hours
_TAKES_OVER = 0.6  # the share of its activity that the other peers must have given up
_BUSIER = 3  # times the service's usual flows or bytes, past which no peer is a mere successor
_SMALL_SHARE = 0.1  # of a service's flows, whose usual ups and downs explain nothing
_NTP, _POOL = 123, 3  # servers at once, among which one more is nothing
_RETRIES = 1000  # seconds, past which few devices back off

_hours, _flows, _window = pl.col("hours"), pl.col("answered_flows"), pl.col("window")
_answered = _flows > 0
# A day has too few gaps of a slow timer for the usual certainty.
_slow = (pl.col("beat") >= _SLOW) & (_hours >= _SLOW_HOURS) & (pl.col("visits") >= _SLOW_HOURS)
_rhythmic = pl.col("rhythm") >= pl.when(_slow).then(RHYTHMIC / 2).otherwise(RHYTHMIC)
# One call now and then, all day and all night, is not how people or events come.
_spread = (
    (_hours >= _SPREAD_HOURS)
    & (_window >= 20)
    & (pl.col("visits") >= _hours * 0.9)
    & (_flows <= 1.5 * _hours)
)
_expected_flows = pl.col("usual_answered_flows") * _window
_mostly_answered = 2 * pl.col("usual_answered_hours") >= pl.col("usual_hours")

_KEPT = pl.any_horizontal(
    _hours >= _KEPT_HOURS,
    pl.col("seconds") >= _HELD_ODDLY,
    _rhythmic & _answered & (pl.col("visits") >= _QUICK_VISITS) & (pl.col("beat") <= _QUICK),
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
_NEW_TIMER = (_rhythmic | _spread) & ~pl.col("usual_beat") & ~_retrying
# A connection is logged when it ends, so the old peer may only seem to have gone.
_SUCCESSOR = pl.all_horizontal(
    _TAKES_OTHERS_PLACE, ~_ODD, ~_NEW_TIMER, _flows <= _BUSIER * _expected_flows + _KEPT_HOURS
)
_STEADY = pl.any_horizontal(
    _rhythmic,
    _spread,
    _hours >= _STEADY_HOURS,
    pl.col("seconds") >= pl.when(_ODD).then(_HELD_ODDLY).otherwise(_HELD),
    _ODD & (2 * _hours >= _STEADY_HOURS),
)
_uses_service = pl.col("usual_hours") > 0
_TIME_OR_NAMES = pl.col("asks_time") & pl.any_horizontal(
    ~_uses_service, pl.col("usual_hours") >= _POOL, ~_NEW_TIMER, _TAKES_OTHERS_PLACE
)
_EXPLAINED = _SUCCESSOR | (_TIME_OR_NAMES & (pl.col("port") == _NTP))
_NO_ALARM = pl.any_horizontal(
    # A connection that carries nothing only asks whether the Internet is there.
    (pl.col("pings") | (pl.col("probe") & _answered)) & ~_uses_service,
    _TIME_OR_NAMES,
    "streams",
    "computer",
)
_ALARMING = (_STEADY & ~_EXPLAINED & ~_NO_ALARM) | pl.col("suspect_peer")
# A computer has new peers all day, so only a lasting timer is worth a note.
_LASTING_TIMER = _rhythmic & (_hours >= _COMPUTERS_HOURS)
_NOTABLE = ~_EXPLAINED & pl.when("computer").then(_LASTING_TIMER).otherwise(_hours >= _KEPT_HOURS)
# The model makes a medium incident of those, or the user has allowed that.
_TOLD = (pl.col("finding") == Finding.NEW_SERVICE) & ~pl.col("harmless")
# All of a service's unknown peers as one: a server that keeps changing its address or domain.
_MAY_ROTATE = (pl.col("rhythm") >= 2 * RHYTHMIC) & (_hours >= 2 * _KEPT_HOURS)
_ROTATING = _NEW_TIMER & ~pl.any_horizontal(_TAKES_OTHERS_PLACE, _NO_ALARM, "asks_time")

_WEIGHT = 1.0 + _rhythmic + NEVER_LOOKED_UP + _hours / 24
_LOW, _MEDIUM = int(Severity.LOW), int(Severity.MEDIUM)
_OF_ONE = {
    "severity": pl.when(_ALARMING).then(_MEDIUM).when(_NOTABLE).then(_LOW).otherwise(0),
    "weight": _WEIGHT + 1,
    "rotating": pl.lit(False),
}
_OF_ALL = {
    "severity": pl.when(_ROTATING).then(_MEDIUM).otherwise(0),
    "weight": _WEIGHT,
    "rotating": pl.lit(True),
}
_JUDGED = pl.col("outside") & pl.col("learnt") & ~SCANNING & pl.col("start").is_not_null()
# The rules are many, so they are put only to the flows that could meet them.
_WORTH_JUDGING = pl.col("suspect_peer") | (_KEPT & (~pl.col("computer") | _LASTING_TIMER))
_OF_CALLS = [*CONTACT_COLUMNS, "known_peer", "suspect_peer", "computer", "position"]
_COLUMNS = [
    *CONTACT_COLUMNS, "position", "baseline_key", "duration", "port", "finding", "probe", "party",
    "claim", "resolves", "suspect_peer", "computer", "asks_time", "pings", "streams", "harmless",
]  # fmt: skip


class NewPeer(ContactAnalyser):
    name = "new-peer"
    behaviour = NEW_PEER

    def observe(self, flows: pl.DataFrame) -> pl.DataFrame:
        baseline = self.knowledge.baseline
        if baseline is None or baseline.peers is None:
            return flows.clear()
        judged = flows.select(_JUDGED).to_series()
        calls = flows[_OF_CALLS].filter(judged)
        history = self.contacts.add(calls, wanted=~calls["known_peer"].to_numpy())
        # Under another device's key, so that the two counts stay apart in the one table.
        as_one = calls.filter(~calls["computer"]).with_columns(
            ~pl.col("device_hash"), pl.col("peer_key") * pl.col("known_peer")
        )
        together = self.contacts.add(as_one, wanted=~as_one["known_peer"].to_numpy())
        found = []
        for some, counts, kept, verdict in (
            (calls, history, _WORTH_JUDGING, _OF_ONE),
            (as_one, together, _MAY_ROTATE, _OF_ALL),
        ):
            if (chosen := counts.hstack(some).select(kept).to_series()).any():
                new = flows[_COLUMNS][some["position"].filter(chosen)].hstack(counts.filter(chosen))
                found.append(_with_habits(new, baseline.peers).lazy().with_columns(**verdict))
        if not found:
            return flows.clear()
        worst = pl.concat(found).filter(pl.col("severity") > 0, ~_TOLD).collect()
        if len(found) > 1:
            worst = worst.sort("severity", "weight").unique("position", keep="last")
        return worded(worst.sort("position"), self._words)

    def _words(self, row: dict[str, Any]) -> str:
        assert self.knowledge.baseline and self.knowledge.baseline.peers
        if row["suspect_peer"]:
            return "training left this peer out of the baseline, since it looked like an infection"
        if row["rotating"]:
            return f"beside its usual peers it calls one new one after another, {rhythm_words(row)}"
        kin = self.knowledge.baseline.peers.kin_of(row["baseline_key"])
        words = [f"this peer is new to this device{f' and to {kin:,} like it' * bool(kin)}"]
        if row["rhythm"] >= RHYTHMIC / 2:
            words.append(f"it is called {rhythm_words(row)}")
        elif row["seconds"] >= _HELD_ODDLY:
            words.append(f"it has been connected for {span(row['seconds'])}")
        else:
            words.append(f"it has been called in {row['hours']:.0f} of the last 24 hours")
        if 2 * row["others_hours"] >= row["hours"]:
            words.append("the other peers on that port go on")
        if row["resolves"] and row["party"] is None and not row["asks_time"]:
            claim = f" of {row['claim']!r:.100}" if row["claim"] else ""
            words.append(f"no lookup{claim} led there")
        return ", and ".join(words)


def _with_habits(new: pl.DataFrame, peers: KnownPeers) -> pl.DataFrame:
    devices = new["baseline_key"].to_numpy()
    habits = peers.habits_of(devices, new["service_id"].to_numpy())
    beats = beat_bits(new["beat"].to_numpy(), about=True) & habits["usual_beats"].to_numpy()
    return new.hstack(habits).with_columns(usual_beat=beats != 0)

"""A fixed-function device keeps calling a peer that neither it nor a like device knew.

Healthy devices change peers all the time, but their need for one does not grow: a new member of a
pool takes over hours or flows that the others give up. A bot's server comes on top of them.
"""

from typing import Any

import polars as pl

from ...detector.baseline.peers import beat_bits
from ...detector.part import Finding
from ...features.context.contacts import RHYTHMIC
from ..behaviours import NEW_PEER, Severity
from ..words import rhythm_words, span
from .history import CONTACT_COLUMNS, NEVER_LOOKED_UP, SCANNING, ContactAnalyser, worded

_KEPT_HOURS, _STEADY_HOURS = 4, 10  # of the last day; from the first it is a change worth noting
_HELD = 3 * 3600  # seconds connected, as they fade
_QUICK_VISITS = 60  # that make a beacon within the first hours
_TAKES_OVER = 0.6  # the share of its activity that the other peers must have given up
_BUSIER = 3  # times the service's usual flows, past which no peer is a mere successor
_SMALL_SHARE = 0.1  # of a service's flows, whose usual ups and downs explain nothing
_RETRIES = 1000  # seconds, past which few devices back off

_hours, _flows, _window = pl.col("hours"), pl.col("answered_flows"), pl.col("window")
_rhythmic = pl.col("rhythm") >= RHYTHMIC
_retrying = pl.col("beat") < _RETRIES
_expected_flows = pl.col("usual_answered_flows") * _window


def _given_up(what: str) -> pl.Expr:
    return pl.col(f"usual_{what}") * _window - pl.col(f"others_{what}")


# In an outage the old peers are still called, but no longer answer.
_mostly_answered = 2 * pl.col("usual_answered_hours") >= pl.col("usual_hours")
_takes_hours = pl.max_horizontal(
    _given_up("hours"), _given_up("answered_hours") * _mostly_answered
) >= (_TAKES_OVER * _hours)
_takes_flows = (_given_up("answered_flows") >= _TAKES_OVER * _flows) & (
    (_flows >= _SMALL_SHARE * _expected_flows) | (~_rhythmic & (_flows > 0))
)
# A connection is logged when it ends, so the old peer may only seem to have gone. A successor
# must therefore also be used as that one was.
_as_before = pl.all_horizontal(
    _flows <= _BUSIER * _expected_flows + _KEPT_HOURS,
    pl.col("failed") | (pl.col("finding") < Finding.ODD_SHAPE),
    ~_rhythmic | pl.col("usual_beat") | ((_flows == 0) & _mostly_answered & _retrying),
)
_SUCCESSOR = (_takes_hours | (_takes_flows & (_flows > 0))) & _as_before
_KEPT = (_hours >= _KEPT_HOURS) | (_rhythmic & (pl.col("visits") >= _QUICK_VISITS) & (_flows > 0))
_STEADY = _rhythmic | (_hours >= _STEADY_HOURS) | (pl.col("seconds") >= _HELD)


class NewPeer(ContactAnalyser):
    name = "new-peer"
    behaviour = NEW_PEER

    def observe(self, flows: pl.DataFrame) -> pl.DataFrame:
        baseline = self.knowledge.baseline
        if baseline is None or baseline.peers is None:
            return flows.clear()
        judged = pl.col("outside") & pl.col("learnt") & ~pl.col("computer") & ~SCANNING
        timed = pl.col("start").is_not_null()
        calls = flows.select(
            *CONTACT_COLUMNS, "known_peer", "suspect_peer", "position", _=judged & timed
        )
        calls = calls.filter("_")
        history = self.contacts.add(calls, wanted=~calls["known_peer"].to_numpy())
        if not (kept := history.select(_KEPT).to_series() | calls["suspect_peer"]).any():
            return flows.clear()
        new = flows[calls["position"].filter(kept)].hstack(history.filter(kept))
        habits = baseline.peers.habits_of(
            *(new[n].to_numpy() for n in ("baseline_key", "service_id"))
        )
        beats = beat_bits(new["beat"].to_numpy(), about=True) & habits["usual_beats"].to_numpy()
        habits = habits.with_columns(usual_beat=beats != 0)
        # The model makes a medium incident of those, or the user has allowed that.
        told = (pl.col("finding") == Finding.NEW_SERVICE) & ~pl.col("harmless")
        alarming = (_STEADY & ~_SUCCESSOR) | pl.col("suspect_peer")
        found = new.hstack(habits).filter(~told, alarming | ~_SUCCESSOR)
        return worded(
            found.with_columns(
                severity=pl.when(alarming).then(int(Severity.MEDIUM)).otherwise(int(Severity.LOW)),
                weight=2.0 + _rhythmic + NEVER_LOOKED_UP + _hours / 24,
            ),
            self._words,
        )

    def _words(self, row: dict[str, Any]) -> str:
        assert self.knowledge.baseline and self.knowledge.baseline.peers
        if row["suspect_peer"]:
            return "training left this peer out of the baseline, since it looked like an infection"
        kin = self.knowledge.baseline.peers.kin_of(row["baseline_key"])
        who = f"neither this device nor {kin:,} like it" if kin else "this device never"
        words = [f"{who} called this peer in the clean traffic"]
        if row["rhythm"] >= RHYTHMIC:
            words.append(f"it now does so {rhythm_words(row)}")
        elif row["seconds"] >= _HELD:
            words.append(f"it has now stayed connected for {span(row['seconds'])}")
        else:
            words.append(f"it has now done so in {row['hours']:.0f} of the last 24 hours")
        if row["others_hours"]:
            words.append("its other peers on that port go on")
        if row["resolves"] and row["party"] is None:
            claim = row["claim"]
            words.append(
                f"no lookup of {claim!r:.100} led there" if claim else "no lookup led there"
            )
        return ", and ".join(words)

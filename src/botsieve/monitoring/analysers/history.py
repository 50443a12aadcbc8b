"""What the analysers of contacts share: a table of contacts, and words for what is in it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from ...features.context.contacts import Contacts
from ...flows.grouping import Groups
from ...storage.archive import Stored
from .base import Analyser, rank_of

CONTACT_COLUMNS = ("device_hash", "peer_key", "service_id", "time", "end", "bytes_sent", "failed")
# Unknown peers that no baseline can judge: those of computers, and of devices that it lacks.
UNJUDGED = ~pl.col("known_peer") & (pl.col("computer") | ~pl.col("learnt"))
# No profile judges it, and no trained part has flagged it.
LEFT_TO_HUNT = pl.col("unprofiled") & ~pl.col("malicious")
# Such probes would only crowd a table of contacts.
SCANNING = pl.col("failed") & (pl.col("minute_peers") > 100)
# Its device's lookups are seen, and none led there.
NEVER_LOOKED_UP = pl.col("resolves") & pl.col("party").is_null()


class ContactAnalyser(Analyser):
    joins = True

    def __init__(self) -> None:
        self.contacts = Contacts()

    def with_history(self, flows: pl.DataFrame, chosen: pl.Expr, kept: pl.Expr) -> pl.DataFrame:
        """Count the `chosen` flows, and return those whose contact's history is `kept`, with it."""
        if not len(at := flows.select(chosen).to_series().arg_true()):
            return flows[["position"]].clear()
        history = self.contacts.add(flows[CONTACT_COLUMNS].gather(at))
        if not (wanted := history.select(kept).to_series()).any():
            return flows[["position"]].clear()
        return flows.gather(at.filter(wanted)).hstack(history.filter(wanted))

    def to_stored(self) -> Stored:
        return self.contacts.to_stored()

    def restore(self, stored: Stored) -> None:
        self.contacts.restore(stored)


def only(flows: pl.DataFrame, chosen: pl.Expr) -> pl.DataFrame:
    """As `filter`, but quicker where that would leave nothing, as it mostly does."""
    mask = flows.select(chosen.fill_null(False)).to_series()
    if mask.all():
        return flows
    return flows.filter(mask) if mask.any() else flows[["position"]].clear()


def worded(found: pl.DataFrame, words: Callable[[dict[str, Any]], str]) -> pl.DataFrame:
    """With a `reason` in each contact's worst row of each hour. Words for all take too long."""
    *contact, end, severity, weight = (
        found[name].to_numpy()
        for name in ("device_hash", "peer_key", "service_id", "end", "severity", "weight")
    )
    at = Groups(*contact, np.floor(end / 3600)).last_best(rank_of(severity, weight))
    reasons = pl.repeat(None, found.height, dtype=pl.String, eager=True)
    if len(at := np.sort(at)):
        reasons = reasons.scatter(at, [words(row) for row in found[at].iter_rows(named=True)])
    return found.select("position", "severity", "weight", reason=reasons)

"""Writes the file that `status` reads."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime

from ..federation.state import Federation
from ..transport.presence import Presence
from . import log
from .folder import Folder
from .status import OUTDATED, SiteStatus, last_written

_REFRESH_SECONDS = 30  # when nothing but the time of last contact has changed


class Reporter:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self.status = last_written(folder)
        self._sites = {site.name: site for site in self.status.sites}
        self._flagged = {site.name for site in self.status.sites if site.flagged}
        self._written: tuple[str, float] = "", 0.0

    def note_activity(self, activity: str, running: bool = True) -> None:
        if activity != self.status.activity or not self.status.running:
            log.info("Round %d: %s.", self.status.round, activity.removesuffix("."))
        self.status.activity, self.status.running = activity, running

    def note_presences(
        self, presences: Mapping[str, Presence], is_current: Callable[[Presence], bool]
    ) -> None:
        for name, presence in presences.items():
            site = self._site(name)
            if presence.online != site.online and presence.last_seen:
                log.info("%s is %s.", name, "online" if presence.online else "offline")
            if presence.outdated and not site.outdated:
                log.warning("%s: %s. Its invitation stays valid.", name, OUTDATED)
            site.online, site.outdated = presence.online, presence.outdated
            if presence.last_seen:
                site.last_seen = datetime.fromtimestamp(int(presence.last_seen), UTC)
                site.has_model, site.own_model = is_current(presence), presence.own_model

    def note_learning(self, state: Federation) -> None:
        review = state.evidence.review
        excluded, disputes = (review.excluded, review.disputes) if review else ({}, ())
        for name in {*self._sites, *state.members, *state.standings}:
            site, member, standing = (
                self._site(name),
                state.members.get(name),
                state.standings.get(name),
            )
            site.rows, site.classes = (member.rows, list(member.classes)) if member else (0, [])
            summary = state.waiting.get(name) or state.summaries.get(name)
            labels = set(summary.labels.tolist()) if summary else set()
            site.attacks = [state.schema.classes[n] for n in sorted(labels) if n]  # 0 is benign
            site.last_round = min(standing.round + 1, state.round) if standing else None
            site.weight = standing.weight if standing and name not in excluded else 0.0
            site.flagged = name in excluded or bool(standing and standing.flagged)
            site.reason = excluded.get(name) or (standing.reason if standing else "")
            if name in state.waiting and not site.flagged:
                site.weight, site.reason = 0.0, "it sits out while a class of its awaits a decision"
            if site.flagged and name not in self._flagged:
                log.warning("%s is flagged: %s", name, site.reason)
                self._flagged.add(name)
        self.status.round, self.status.classes = state.round, list(state.schema.classes)
        self.status.disputes = list(disputes)
        told = {(each.site, each.label) for each in self.status.proposals}
        self.status.proposals = list(state.evidence.proposals)
        for each in self.status.proposals:
            if (each.site, each.label) not in told:
                log.warning("Awaiting a decision: %s", each.sentence)

    def write(self) -> None:
        """The caller holds the folder's lock."""
        self.status.sites = [self._sites[name] for name in sorted(self._sites)]
        gist = self.status.model_dump_json(exclude={"sites": {"__all__": {"last_seen"}}})
        if gist != self._written[0] or time.monotonic() > self._written[1] + _REFRESH_SECONDS:
            # A full disk is reported where it matters, at the checkpoint.
            with suppress(OSError):
                self.status.write(self._folder.status)
                self._written = gist, time.monotonic()

    def _site(self, name: str) -> SiteStatus:
        if name not in self._sites:
            self._sites[name] = SiteStatus(name=name)
        return self._sites[name]

"""Tells of the collector's health: a notice for a silent exporter, and one for lost flows."""

import time
from collections import Counter

from ..flows.collector.listening import Listening
from ..flows.collector.losses import CAUSES, describe
from ..flows.collector.supervision import MAX_WATCHED, Supervisor
from .alerter import Alerter
from .alerts import Alert, moment, stable_id
from .behaviours import EXPORTER_SILENT, FLOWS_LOST, Behaviour
from .clock import DAY, HOUR
from .outputs.metrics import CollectorGauges, Gauges
from .state import State
from .words import span

_KEY = "netflow exporters"
_RETIRED_AFTER = 7 * DAY  # of silence; an exporter that is not listed is then forgotten


class CollectorWatch:
    def __init__(
        self,
        supervisor: Supervisor,
        listening: Listening,
        state: State,
        gauges: Gauges,
        silence: float,
    ) -> None:
        self._supervisor, self._listening, self._gauges = supervisor, listening, gauges
        self._site, self._silence, self._began = state.ledger.site, silence, time.monotonic()
        # Each exporter's open notice, or None. Saved, so that a restart forgets neither.
        self._notices = state.places.setdefault(_KEY, {})
        self._named = set(listening.named)
        self._told: Counter[str] = Counter()
        self._told_at = self._began - HOUR

    def look(self, alerter: Alerter) -> None:
        heard, now = self._supervisor.heard, time.monotonic()
        for exporter in (*self._named, *heard):
            if exporter in self._named or len(self._notices) < MAX_WATCHED + len(self._named):
                self._notices.setdefault(exporter, None)
        for exporter, notice in list(self._notices.items()):
            quiet = now - (heard[exporter].at if exporter in heard else self._began)
            if notice is not None:
                self._review(alerter, exporter, quiet if exporter in heard else None)
            elif not self._listening.admits(exporter):
                del self._notices[exporter]
            elif 0 < self._silence <= quiet:
                why = f"{exporter} has exported nothing for {span(quiet)}; check its flow export"
                alert = self._alert(EXPORTER_SILENT, why, quiet, exporter)
                self._notices[exporter] = alert.to_json()
                _post(alerter, alert, is_open=True)
        self._tell_of_losses(alerter, now)
        self._gauges.collector = CollectorGauges(
            self._supervisor.packets,
            {cause: self._supervisor.lost[cause] for cause in CAUSES},
            {each: heard[each].packets if each in heard else 0 for each in self._notices},
            {each: notice is not None for each, notice in self._notices.items()},
        )

    def _review(self, alerter: Alerter, exporter: str, quiet: float | None) -> None:
        """Close an open notice if it no longer holds. `quiet` is None if this run heard nothing."""
        notice = Alert.from_json(self._notices[exporter])
        is_retired = time.time() - notice.first.timestamp() > _RETIRED_AFTER
        if quiet is not None and not 0 < self._silence <= quiet:
            why, self._notices[exporter] = f"{exporter} is exporting again", None
        elif exporter not in self._named and (is_retired or not self._listening.admits(exporter)):
            why = f"{exporter} is no longer expected to export"
            del self._notices[exporter]
            self._supervisor.forget(exporter)
        else:
            return
        ending = {"status": "closed", "last": moment(time.time()), "reason": why}
        _post(alerter, notice.model_copy(update=ending))

    def _tell_of_losses(self, alerter: Alerter, now: float) -> None:
        lost, details = self._supervisor.lost, self._supervisor.details
        news = {cause: n for cause, n in (lost - self._told).items() if CAUSES[cause].is_loss}
        if news and now - self._told_at >= HOUR:
            why = "; ".join(describe(cause, n, details[cause]) for cause, n in news.items())
            _post(alerter, self._alert(FLOWS_LOST, why, now - max(self._told_at, self._began)))
            self._told, self._told_at = lost, now

    def _alert(
        self, kind: Behaviour, why: str, lasting: float, exporter: str | None = None
    ) -> Alert:
        now = time.time()
        return Alert(
            id=stable_id(self._site, kind.name, exporter, now),
            site=self._site,
            kind=kind,
            severity=kind.severity,
            reason=why,
            first=moment(now - lasting),
            last=moment(now),
        )


def _post(alerter: Alerter, alert: Alert, *, is_open: bool = False) -> None:
    if not alerter.allow.silences_site(alert.kind.name):
        alerter.post(alert, is_open=is_open)

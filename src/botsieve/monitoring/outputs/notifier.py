"""Tells a person of each incident once, and again only if its severity rises."""

import time
from collections import Counter
from typing import TYPE_CHECKING

from ..alerts import Alert
from ..behaviours import Severity
from .messages import MOST_LINES, Notification, digest_of, in_turn, message_of
from .sinks import Gathering

if TYPE_CHECKING:
    from .apprise_service import AppriseService

BURST, SECONDS_A_MESSAGE = 10, 60.0  # so many may go at once, and then one in that time
_SINGLY_SECONDS = 15.0  # after which a slow receiver gets the rest as a digest
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0  # services lock out those who keep knocking
_MOST_HELD, _MOST_REMEMBERED = 10 * MOST_LINES, 50_000


class Notifier(Gathering):
    def __init__(self, service: "AppriseService", least: Severity) -> None:
        self.name, self.label = service.name, service.label
        self._service, self._least = service, least
        self._worst: dict[str, int] = {}  # by incident, as far as this run has taken them
        self._held: dict[str, Alert] = {}
        self._risen: set[str] = set()  # those held of which the receiver has heard before
        self._unlisted = Counter[Severity]()  # held too, and too many to keep
        self._allowance, self._counted = float(BURST), time.monotonic()
        self._pause, self._next_try = _FIRST_PAUSE, 0.0

    def send(self, alert: Alert) -> None:
        if alert.severity < self._least:
            return
        before = self._worst.get(alert.id) or self.worst_delivered(alert.id)
        if alert.severity > before:
            if before >= self._least and alert.id not in self._held:
                self._risen.add(alert.id)
            self._worst[alert.id], self._held[alert.id] = alert.severity, alert
        if len(self._worst) > _MOST_REMEMBERED:
            del self._worst[next(iter(self._worst))]
        if len(self._held) > _MOST_HELD:
            for spare in in_turn(self._held.values())[_MOST_HELD // 2 :]:
                self._unlisted[self._held.pop(spare.id).severity] += 1

    def flush(self, *, ending: bool) -> None:
        began = time.monotonic()
        earned = (began - self._counted) / SECONDS_A_MESSAGE
        self._allowance, self._counted = min(self._allowance + earned, BURST), began
        while self._held and (ending or (self._allowance >= 1 and began >= self._next_try)):
            alerts = in_turn(self._held.values())
            is_slow = time.monotonic() - began > _SINGLY_SECONDS
            if len(alerts) == 1 or (len(alerts) <= self._allowance and not is_slow):
                self._post(message_of(alerts[0], has_risen=alerts[0].id in self._risen))
                del self._held[alerts[0].id]
            else:
                self._post(digest_of(alerts, self._unlisted, self._service.room))
                self._held, self._unlisted = {}, Counter()
            self._risen &= self._held.keys()

    def confirm(self, *, ending: bool) -> bool:
        return not self._held

    def _post(self, message: Notification) -> None:
        try:
            self._service.post(message)
        except OSError:
            self._next_try = time.monotonic() + self._pause
            self._pause = min(2 * self._pause, _LONGEST_PAUSE)
            raise
        self._allowance, self._pause = self._allowance - 1, _FIRST_PAUSE

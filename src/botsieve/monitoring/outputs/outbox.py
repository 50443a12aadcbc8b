"""Numbers every alert, and gets each to each sink at least once and in order.

An alert is saved before it is sent, and the store remembers how far each sink has come. If the disk
is full, alerts are sent from memory all the same.
"""

import json
import threading
import time
from collections import deque
from collections.abc import Sequence
from itertools import islice

from ...errors import InputError, warn
from ...site_state.health import Receiver
from ...site_state.store import Store
from ..alerts import Alert
from ..behaviours import Severity
from ..words import counted
from .sinks import Callback, Gathering, Sink, cause_of

_IN_MEMORY, _MOST_UNSAVED = 1000, 20_000
_IN_A_PIPE = 1000  # the last alerts written to a pipe that broke, any of which may have been lost
_LOOK_EVERY, _LONGEST_PAUSE = 0.25, 10.0
_PATIENCE = 5.0  # seconds that the end of a run waits for a sink that is failing


class Outbox:
    def __init__(self, store: Store, sinks: Sequence[Sink]) -> None:
        self._store, self._lock = store, threading.Lock()
        self._saved = self._last = self.released = store.last_alert()
        self._recent: deque[Alert] = deque()  # those numbered up to `_last`
        stored = store.delivered()
        self._deliveries = [_Delivery(self, s, stored.get(s.name, self._last)) for s in sinks]
        # A run that prints a table or a summary instead has shown its alerts that way.
        self._unused = {Sink.name: None} if stored.get(Sink.name) == self._last else {}

    def __enter__(self) -> "Outbox":
        for delivery in self._deliveries:
            delivery.start()
        return self

    def __exit__(self, *_: object) -> None:
        for delivery in self._deliveries:
            delivery.abandon()

    def add(self, alerts: Sequence[Alert]) -> None:
        with self._lock:
            self._recent += alerts
            self._last += len(alerts)

    def unsaved(self) -> list[tuple[int, str, str]]:
        if self._store.path is None and self.waiting <= _IN_MEMORY:
            return []  # a temporary store holds only the backlog of a sink that lags
        count = min(self._last - self._saved, len(self._recent))
        alerts = enumerate(islice(self._recent, len(self._recent) - count, None), 1 - count)
        return [(self._last + n, alert.id, json.dumps(alert.to_json())) for n, alert in alerts]

    def saved(self, alerts: Sequence[tuple[int, str, str]]) -> None:
        """The store now holds these, which were `unsaved`."""
        self._saved = alerts[-1][0] if alerts else self._saved

    def delivered(self) -> dict[str, int | None]:
        return {**self._unused, **{each.sink.name: each.delivered for each in self._deliveries}}

    def release(self) -> None:
        """Let the sinks have all that was added."""
        self.released = self._last
        for delivery in self._deliveries:
            delivery.wake()
        if self._store.path is None:
            had = min((each.delivered for each in self._deliveries), default=self._last)
            self._saved = max(self._saved, had)
        with self._lock:
            spare = max(_IN_MEMORY, min(self._last - self._saved, _MOST_UNSAVED))
            while len(self._recent) > spare:
                self._recent.popleft()

    def after(self, number: int) -> list[tuple[int, Alert]]:
        """The next alerts that have been released."""
        with self._lock:
            first, wanted = self._last - len(self._recent) + 1, min(self.released - number, 200)
            if wanted <= 0:
                return []
            if number + 1 < first and (stored := self._store.alerts_after(number, wanted)):
                return [(n, Alert.from_json(alert)) for n, alert in stored]
            start = max(number + 1, first)
            alerts = islice(
                self._recent, start - first, min(start + 200, self.released + 1) - first
            )
            return list(enumerate(alerts, start))

    def worst_until(self, number: int, incident: str) -> int:
        """The highest severity of an incident's saved alerts up to that number, or 0."""
        sql = "SELECT DISTINCT json_extract(alert, '$.severity') FROM alerts"
        words = self._store.query(f"{sql} WHERE id = ? AND number <= ?", incident, number)
        return max((Severity[word.upper()] for (word,) in words), default=0)

    @property
    def waiting(self) -> int:
        """Alerts that the slowest sink has yet to be sent."""
        return max((self.released - each.sent for each in self._deliveries), default=0)

    def receivers(self) -> list[Receiver]:
        return [
            Receiver(
                label=each.sink.label,
                waiting=(waiting := self.released - each.sent),
                complaint=each.complaint if waiting else "",
            )
            for each in self._deliveries
        ]

    @property
    def is_broken(self) -> bool:
        """Whether every sink has gone for good."""
        return bool(self._deliveries) and all(each.gone for each in self._deliveries)

    def finish(self) -> list[str]:
        """Wait for the sinks, and return a sentence for each that lacks alerts."""
        for delivery in self._deliveries:
            delivery.ending = True
            delivery.wake()
        kept = "The next run with this state folder sends them." if self._store.path else ""
        problems = []
        for delivery in self._deliveries:
            delivery.join()
            missing = self.released - delivery.delivered
            if missing and delivery.sent == self.released and not delivery.gone:
                who = delivery.sink.label.capitalize()
                warn(f"{who} did not confirm {missing:,} of the alerts. {kept}".strip())
            elif missing or delivery.gone:
                lacks = f"It may lack {counted(missing, 'alert')}. {kept}" if missing > 0 else ""
                problems.append(f"{delivery.complaint} {lacks}".strip())
        return problems


class _Delivery:
    """Runs one sink on its own thread, so that a slow one delays nothing else."""

    def __init__(self, outbox: Outbox, sink: Sink, delivered: int) -> None:
        self.sink, self._outbox = sink, outbox
        self.delivered = self._handed = self._first = min(delivered, outbox.released)
        self.complaint, self.gone, self.ending = "", False, False
        self._abandoned, self._woken = False, threading.Event()
        self._thread = threading.Thread(target=self._run, name=sink.label, daemon=True)
        if isinstance(sink, Gathering):
            sink.worst_delivered = lambda incident: outbox.worst_until(self.delivered, incident)

    @property
    def sent(self) -> int:
        """The last alert that has left this process."""
        return self.delivered if isinstance(self.sink, Gathering) else self._handed

    def start(self) -> None:
        if not isinstance(self.sink, Callback):
            self._thread.start()

    def wake(self) -> None:
        if isinstance(self.sink, Callback):
            self._catch_up(ending=False)
        self._woken.set()

    def join(self) -> None:
        if self._thread.is_alive():
            self._thread.join()

    def abandon(self) -> None:
        self._abandoned = True
        self._woken.set()

    def _catch_up(self, *, ending: bool) -> None:
        while not self._abandoned and (alerts := self._outbox.after(self._handed)):
            for number, alert in alerts:
                self.sink.send(alert)
                self._handed = number
                if self.sink.confirm(ending=False):
                    self.delivered = number
        self.sink.flush(ending=ending)
        if self.sink.confirm(ending=ending):
            self.delivered = self._handed

    def _run(self) -> None:
        pause, warned, gives_up = _LOOK_EVERY, -float("inf"), float("inf")
        while not (self._abandoned or self.gone):
            ending, began = self.ending, time.monotonic()
            self._woken.clear()
            try:
                self._catch_up(ending=ending)
            except (OSError, InputError) as error:
                self.complaint = f"Cannot send alerts to {self.sink.label}: {cause_of(error)}."
                now = failing_since = time.monotonic()
                if isinstance(self.sink, Gathering):
                    # Its time-outs are long, so the end of a run waits for only one.
                    ending, failing_since = self.ending, began
                else:
                    self._handed = self.delivered
                if isinstance(error, BrokenPipeError) and not self.sink.reconnects:
                    self.delivered, self.gone = max(self._handed - _IN_A_PIPE, self._first), True
                    break
                if now - warned >= 60 and not ending:
                    warned = now
                    warn(f"{self.complaint} They wait, and are sent once it is back.")
                if ending and now >= (gives_up := min(gives_up, failing_since + _PATIENCE)):
                    break
                # A new alert is reason to try again at once; else the pauses grow.
                self._woken.wait(_LOOK_EVERY if ending else pause)
                pause = min(2 * pause, _LONGEST_PAUSE)
            else:
                if ending:
                    break
                pause = _LOOK_EVERY if self.delivered == self._handed else pause
                self._woken.wait(_LOOK_EVERY)
        self.sink.close()

"""Saves a run's state, incidents, unsent alerts and places in its input, in one transaction."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ..detector.footprint import release_memory
from ..site_state.store import Changes, Store
from .alerter import Alerter
from .feeds import Feed
from .outputs.outbox import Outbox
from .overview import Overview
from .save_pace import SavePace
from .saving import Attempts, retire_snapshot
from .self_learning.schedule import SelfLearning
from .settings import DetectSettings
from .state import State

_PLOTTED = 250  # closed incidents whose flows' times are kept, where there is no store for them


class Checkpoints:
    def __init__(
        self,
        settings: DetectSettings,
        store: Store,
        state: State,
        alerter: Alerter,
        outbox: Outbox,
        overview: Overview,
        learning: SelfLearning | None,
    ) -> None:
        self._settings, self._store, self._state, self._alerter = settings, store, state, alerter
        self._outbox, self._overview, self._learning = outbox, overview, learning
        self.before: list[Callable[[], object]] = []  # each brings its part of the state up to date
        self.after: list[Callable[[], object]] = []  # once the feeds' places are on disk
        self.unsaved = self.urgent = False
        self._attempts, self._pace = Attempts(), SavePace(time.monotonic(), state.ledger.flows)
        self._delivered: Mapping[str, int | None] = {}

    @property
    def failure(self) -> str | None:
        return self._attempts.failure

    @property
    def is_due(self) -> bool:
        overdue = self.unsaved and self._pace.is_due(time.monotonic(), self._state.ledger.flows)
        return overdue or self.urgent or bool(self.failure)

    def save(self, feeds: Sequence[Feed], *, final: bool = False) -> None:
        self._attempts.make(lambda: self._save(feeds, final), now=final)

    def keep_up(self) -> None:
        """Between saves, write the little that the console and the receivers need."""
        if self._outbox.delivered() != self._delivered:
            self.save_deliveries()
        elif self._settings.state is not None and self._overview.is_due(
            with_flows=not self.unsaved
        ):
            self._attempts.make(lambda: self._write(Changes(), with_flows=not self.unsaved))

    def save_deliveries(self, *, now: bool = False) -> None:
        def write() -> None:
            self._store.save(Changes(delivered=(delivered := self._outbox.delivered())))
            self._delivered = delivered

        self._attempts.make(write, now=now)

    def _save(self, feeds: Sequence[Feed], final: bool) -> None:
        state, learning, changes = self._state, self._learning, Changes()
        if has_folder := self._settings.state is not None:
            for feed in feeds:
                state.places.update(feed.places())
            for update in self.before:
                update()
            changes = replace(self._alerter.changes(), state=state.archives())
            if learning is not None:
                changes.state = {**changes.state, **learning.archives(final=final)}
        alerts, delivered = self._outbox.unsaved(), self._outbox.delivered()
        self._write(replace(changes, alerts=alerts, delivered=delivered), final=final)
        self._outbox.saved(alerts)
        if learning is not None:
            learning.saved()
            release_memory()
        for listener in self.after:
            listener()
        retire_snapshot(self._settings)
        self._alerter.saved(plotted=None if has_folder else _PLOTTED)
        size = sum(map(len, changes.state.values()))
        self._pace.saved(time.monotonic(), state.ledger.flows, size)
        self.unsaved, self.urgent, self._delivered = False, False, delivered

    def _write(self, changes: Changes, *, with_flows: bool = True, final: bool = False) -> None:
        if self._settings.state is None:
            self._store.save(changes)
            return
        with self._overview.added_to(changes, with_flows=with_flows, final=final) as whole:
            self._store.save(whole)

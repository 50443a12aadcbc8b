"""The one loop of detection: feeds, enricher, analysers, incidents, store and sinks.

A run over files and a live one differ only in when they speak. The first tells of each incident
once, at its end. The second does so as soon as there is news, and takes up files that change.
"""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

import polars as pl

from ..detector.detector import Detector, Scored
from ..errors import InputError, warn
from ..features.context.observer import Observer
from ..flows.options import ReadOptions
from ..flows.reading import Sources
from ..flows.record import RECORD, Traffic
from ..site_state.own_model import MODEL, warn_if_shared
from ..site_state.samples import Recorder
from ..threads import overlapped
from .alerter import Alerter
from .alerts import Alert, worst_first
from .analysers.base import Analyser, Knowledge, behaviours_of
from .analysis import Analysis
from .checkpoints import Checkpoints
from .counted import Counted
from .enrichment import DeviceEnricher
from .feeds import Arrival, Feed, Joiner
from .incidents import reasons
from .incidents.tally_table import load_kernels
from .notices import notice_silence
from .operator_files import OperatorFiles
from .outputs.metrics import Gauges
from .outputs.outbox import Outbox
from .outputs.sinks import Sink
from .overview import Overview
from .saving import Attempts, open_state
from .self_learning.schedule import SelfLearning
from .self_learning.stretches import in_stretches
from .settings import DetectSettings
from .summary import Detection, summarise

MAX_PAST = 10_000  # closed incidents and notices that a summary lists
# Bytes of input in a batch. A few are under way at once, and a state folder needs room too.
_BLOCK, _BLOCK_WITH_STATE = 3500 << 10, 2750 << 10
_PAUSE, _TURN = 0.1, 0.25  # seconds between looks at live input, and for one feed at a time
_SUMMARISE_EVERY = 60.0
_MOST_HELD, _MOST_UNSAVED_FLOWS = 2000, 100_000  # closed incidents, and sampled flows


class Pipeline:
    def __init__(
        self,
        settings: DetectSettings,
        analysers: Sequence[Analyser],
        sinks: Sequence[Sink],
        stack: ExitStack,
        *,
        sources: "Sources | None",
        learn: bool = False,
    ) -> None:
        """It is live unless it is given the `sources` that it will read. `stack` closes it.

        With `learn`, it makes a baseline of each device that the model lacks.
        """
        self.settings, self._live, self._began = settings, sources is None, time.perf_counter()
        self.on_batch: list[Callable[[Scored], object]] = []
        self.on_look: list[Callable[[Alerter], object]] = []  # between looks at live input
        self.gauges, self._past = Gauges(), deque[Alert](maxlen=MAX_PAST)
        self._said_shared, self._recording, folder = False, Attempts(), settings.state
        self._files = OperatorFiles(settings, behaviours_of(analysers))
        self._store, self.state, closed = open_state(settings)
        stack.callback(self._store.close)
        self.counted = Counted(
            None if folder is None else self.state.places.setdefault("files", {})
        )
        self._joiner = Joiner(self.state.conversations, live=self._live)
        self.enricher = stack.enter_context(closing(DeviceEnricher(self.state, settings.devices)))
        self._alerter = Alerter(self.state, live=self._live, asn=settings.asn)
        self._recorder = None if folder is None else Recorder(folder)
        self._analysis = Analysis(self.state, analysers, self._alerter, self._recorder)
        self.on_findings, self.on_lookups = self._analysis.on_findings, self._analysis.on_lookups
        self._learning = SelfLearning(self._store, self.state, self._alerter) if learn else None
        if self._learning is not None:
            self.on_findings.append(self._learning.add)
            self.on_lookups.append(self._learning.add_lookups)
        # How far each device's learning has got, from 0 to 1, by its key.
        self.progress = dict if self._learning is None else self._learning.progress
        self.enricher.adopt(self._files.model, sources)
        self._adopt_detector()
        self._alerter.file_away(closed or [])
        self._files.start(self.enricher)
        self._analysis.use(self._files.false_positives)
        self._outbox = stack.enter_context(Outbox(self._store, sinks))
        self._overview = Overview(
            self.state, self._alerter, self.gauges, self._outbox, self._live,
            lambda: [part.kind for part in self.detector.parts], self.progress,
        )  # fmt: skip
        self.on_findings += [self._overview.traffic.observe] if folder else []
        self._checkpoints = Checkpoints(
            settings, self._store, self.state, self._alerter, self._outbox, self._overview,
            self._learning,
        )  # fmt: skip
        self._checkpoints.before += self.enricher.update_state, self._analysis.update_state
        self.on_saved = self._checkpoints.after

    @property
    def detector(self) -> Detector:
        return self._in_use

    @property
    def has_unlearnt_past(self) -> bool:
        """Whether it is to learn in a state folder whose runs have so far only detected."""
        return bool(self._learning and self._learning.is_new and self.state.ledger.flows)

    @property
    def reading(self) -> ReadOptions:
        """For the feeds, whose records are joined here."""
        block = _BLOCK if self.settings.state is None else _BLOCK_WITH_STATE
        reading = replace(self.settings.reading, features=self.detector.features, block_bytes=block)
        return replace(reading, as_records=True, names=True, by_time=True)

    def run(
        self,
        feeds: Sequence[Feed],
        *,
        threads: int | None = None,
        stop: threading.Event | None = None,
        silence: float = 0,
        on_start: Callable[[], object] | None = None,
        on_summary: Callable[[Detection], object] | None = None,
    ) -> Detection:
        """Return when every feed has ended or, if live, when told to stop."""
        stop = stop if stop and self._live else threading.Event()
        if self._live:
            self._overview.expect(feeds)
            self._warm_up()
            self._commit(feeds)
            if on_start is not None:
                on_start()
        heard = summarised = time.monotonic()
        reporting = Attempts()
        while not (stop.is_set() or all(feed.ended for feed in feeds)):
            arrived = [self._read(feed, threads, stop) for feed in feeds]
            now = time.monotonic()
            if not self._live:
                if not all(feed.ended for feed in feeds):
                    self._commit(feeds)
                continue
            heard = now if any(arrived) else heard
            if 0 < silence <= now - heard:
                notice_silence(self._alerter, self.state, now - heard)
            self._keep_up(feeds)
            if on_summary is not None and now - summarised >= _SUMMARISE_EVERY:
                reporting.make(lambda: on_summary(self.summary()))
                summarised = now
            if self._outbox.is_broken:
                break
            if not any(arrived):
                stop.wait(_PAUSE)
        # After a stop, the state folder keeps what still waits for the rest of its flow.
        if self.settings.state is None or all(feed.ended for feed in feeds):
            self._take(self._joiner.release(), threads)
        return self._finish(feeds)

    def run_over(self, batches: Iterable[Traffic]) -> Detection:
        """Take flows that are whole already, and all new."""
        self._take((Arrival(traffic, True) for traffic in batches), None)
        return self._finish([])

    def take_over_learning(self, other: "Pipeline") -> None:
        assert self._learning is not None and other._learning is not None
        self._learning.take_over(other._learning)
        self._adopt_detector()

    def summary(self, *, final: bool = False) -> Detection:
        marked = self._analysis.false_positives.incidents
        past = [a for a in (*self._past, *self._alerter.due) if _is_final(a) and a.id not in marked]
        alerts = [*past, *self._alerter.ongoing(final=final)]
        parts = tuple(part.kind for part in self.detector.parts)
        seconds = time.perf_counter() - self._began
        return summarise(self.state, self._alerter, self._store, alerts, parts, seconds)

    def _read(self, feed: Feed, threads: int | None, stop: threading.Event) -> bool:
        """Take what the feed has, and return whether it had any."""
        began, arrived = time.monotonic(), False

        def enough() -> bool:
            if self._live:
                return stop.is_set() or time.monotonic() - began > _TURN
            return self._is_full()

        def noted(arrival: Arrival) -> Arrival:
            nonlocal arrived
            arrived = self._checkpoints.unsaved = True
            self._overview.heard(feed, arrival.traffic)
            return arrival

        self._take(self._joiner.join(map(noted, feed.poll(enough))), threads)
        return arrived

    def _take(self, arrivals: Iterable[Arrival], threads: int | None) -> None:
        if self._learning is not None:
            arrivals = (part for arrival in arrivals for part in in_stretches(arrival))
        for batch, is_new in overlapped(self._score, arrivals, 1 if self._live else threads):
            self._checkpoints.unsaved = True
            if batch is not None:
                self._alerter.devices = self.enricher.devices
                batch = self._analysis.take(batch, is_new=is_new)
                for listener in self.on_batch:
                    listener(batch)
                self.gauges.last_flow = time.time()
                if self._learning and self._learning.catch_up(self._analysis.false_positives):
                    self._adopt_detector()
            del batch  # or it would stay in memory while the next is read

    def _score(self, arrival: Arrival) -> tuple[Scored | None, bool]:
        traffic, is_new = arrival
        if self._live:
            self._reload()
            notice_silence(self._alerter, self.state, None)
        seen = self.enricher.enrich(traffic, is_new=is_new)
        try:
            return self.detector.examine(traffic, seen), is_new
        except InputError as error:
            # Input that never suited the model is a mistake; one bare line must not stop a service.
            if not (self._live and self.state.ledger.flows):
                raise
            warn(f"Skipped {len(traffic):,} flows. {error}")
            return None, is_new

    def _is_full(self) -> bool:
        """Whether a run over files holds so much that it must save, and speak, before its end."""
        flows = self.state.tracker.samples.size * (self.settings.state is not None)
        held = max(len(self._alerter.due), len(self._alerter.closed))
        return held > _MOST_HELD or (flows > _MOST_UNSAVED_FLOWS and not self._checkpoints.failure)

    def _keep_up(self, feeds: Sequence[Feed]) -> None:
        """What a live run does between looks at its input."""
        self._reload()
        for look in self.on_look:
            look(self._alerter)
        alerts = self._alerter.news(ongoing=True)
        if alerts or self._checkpoints.is_due:
            self._commit(feeds, alerts)
        else:
            self._checkpoints.keep_up()
        if self._recorder is not None:
            self._recording.make(self._recorder.write)
        self._update_gauges()

    def _commit(
        self, feeds: Sequence[Feed], alerts: list[Alert] | None = None, *, final: bool = False
    ) -> None:
        """Save and then send, so that an alert's incident can be looked up when it arrives."""
        if alerts is None:
            alerts = self._alerter.news(ongoing=self._live)
        self._past += filter(_is_final, alerts)
        self._outbox.add(alerts if self._live else worst_first(alerts))
        self._checkpoints.save(feeds, final=final)
        self.gauges.alerts = self.gauges.alerts + Counter(alert.behaviour for alert in alerts)
        self._update_gauges()
        self._outbox.release()

    def _finish(self, feeds: Sequence[Feed]) -> Detection:
        if not self._live:
            self.enricher.observer.warn_of_strangers()
        # Before the last alerts, while untold incidents are still `new`.
        detection = None if self._live else self.summary(final=True)
        self._commit(feeds, self._alerter.news(ongoing=True, exact=True), final=True)
        if self._recorder is not None:
            recorder = self._recorder
            self._recording.make(lambda: recorder.write(at_once=True), now=True)
        problems = self._outbox.finish()
        if not self._checkpoints.failure:
            self._checkpoints.save_deliveries(now=True)
        if (failure := self._checkpoints.failure) and self.settings.state is not None:
            problems.append(f"{failure} The next run reads again what was not saved.")
        problems += filter(None, [self._recording.failure])
        return replace(detection or self.summary(), problems=problems)

    def _adopt_detector(self) -> None:
        self._in_use = given = self._files.model
        if self._learning is not None:
            self._in_use = self._learning.added_to(given)
        self._alerter.baseline = self.detector.baseline
        self._alerter.use(self._files.rules, self.enricher.devices)
        self._alerter.restate()
        learning = self._learning is not None
        self._analysis.learn(
            Knowledge(self.detector.baseline, not (learning or given.parts), learning)
        )
        # Said once, though the shared network is renewed every few seconds while it trains.
        named = (path.parent for path in self.settings.model_files if path.name == MODEL)
        folder = self.settings.state or next(named, None)
        if folder is None or all(part.kind != "network" for part in self.detector.parts):
            self._said_shared = False
        elif not self._said_shared:
            self._said_shared = warn_if_shared(folder)

    def _reload(self) -> None:
        """Take up files that have changed. One that does not load leaves the old one in force."""
        changed, alerter, checkpoints = self._files.refresh(), self._alerter, self._checkpoints
        self.gauges.reloads += sum(changed)
        if changed.model:
            self._adopt_detector()
            self._overview.traffic.restate()
        if (rules := self._files.rules).names != alerter.allow.names:
            alerter.restate()
        if rules is not alerter.allow or rules.in_force() != alerter.rules:
            alerter.use(rules, self.enricher.devices)
            # Also when a rule expires, since the console shows what is silenced.
            checkpoints.urgent = True
        if changed.marks:
            self._analysis.use(self._files.false_positives)
        checkpoints.unsaved |= any(changed)

    def _update_gauges(self) -> None:
        gauges, ledger, alerter = self.gauges, self.state.ledger, self._alerter
        gauges.silent, gauges.outbox = ledger.silence is not None, self._outbox.waiting
        gauges.saving = not self._checkpoints.failure
        if not gauges.served or (seen := (ledger.flows, gauges.reloads)) == gauges.as_of:
            return
        gauges.flows, gauges.flagged, gauges.as_of = ledger.flows, ledger.flagged, seen
        gauges.devices = self.state.device_table.count
        heard = ((each, alerter.behaviour_of(each)) for each in self.state.tracker.open.values())
        gauges.open_incidents = Counter(reasons.severity_of(*e).word for e in heard if e[1])  # type: ignore[arg-type]

    def _warm_up(self) -> None:
        """Load or compile the kernels now, so that the first alert is as quick as any other."""
        load_kernels()
        if self.detector.features == "flow":
            flow = dict.fromkeys(RECORD) | {
                "src_ip": "10.0.0.1",
                "dst_ip": "10.0.0.2",
                "packets": 1,
            }
            traffic = Traffic(pl.DataFrame([flow], RECORD))
            self.detector.examine(traffic, Observer(self.enricher.devices).observe(traffic.flows))


def _is_final(alert: Alert) -> bool:
    return alert.status == "closed" or not alert.is_incident

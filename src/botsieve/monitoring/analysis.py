"""One scored batch's way through the analysers, the allow-list and the marks, into incidents."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from ..detector.detector import Scored
from ..detector.part import Finding
from ..errors import warn
from ..features.context.computers import Computers
from ..flows.record import BENIGN
from ..site_state.samples import Recorder
from .acquaintance import with_acquaintance
from .alerter import Alerter
from .alerts import SHARED
from .analysers.base import FAINT, Analyser, Answer, Knowledge, answer_of
from .analysers.model import Model
from .behaviours import Severity
from .clock import Times, latest_possible
from .incidents.tallies import OPENS_ANY, OPENS_CONTACT, OPENS_NONE
from .incidents.tracker import OF_LOOKUPS, Findings
from .joining import joined
from .lookups import as_rows, lookups_of
from .notices import notice_arrivals
from .rows import rows_of
from .state import State
from .suppression.allow_list import EVERYTHING
from .suppression.false_positives import FalsePositives

_NARROW = 0.75  # a score halfway from the threshold to certainty


class Analysis:
    def __init__(
        self,
        state: State,
        analysers: Sequence[Analyser],
        alerter: Alerter,
        recorder: Recorder | None,
    ) -> None:
        self._state, self._analysers = state, analysers
        self._alerter, self._recorder = alerter, recorder
        self.false_positives = FalsePositives()
        self._knowledge = Knowledge()
        self._began = time.time()
        self._failed: set[str] = set()
        # Each sees every batch's rows, and what each analyser found in them.
        self.on_findings: list[Callable[[pl.DataFrame, dict[Analyser, Findings]], object]] = []
        self.on_lookups: list[Callable[[pl.DataFrame], object]] = []
        self._of_lookups = [
            each for each in analysers if type(each).observe_lookups is not Analyser.observe_lookups
        ]
        state.tracker.behaviours = {a.name: a.behaviour for a in analysers if a.behaviour}
        for analyser in analysers:
            if analyser.name in state.analysers:
                analyser.restore(state.analysers[analyser.name])

    def take(self, batch: Scored, *, is_new: bool) -> Scored:
        """Return it with the verdicts that stand. Flows that are not new change nothing."""
        if is_new and batch.traffic.names is not None:
            self._take_lookups(batch.traffic.names)
        if not len(batch.traffic):
            return batch
        computers = self._state.computers
        rows = self._completed(
            rows_of(batch, self._state.ledger.flows, self._began),
            computers if is_new else Computers(computers.keys),
        )
        asked = [each for each in self._analysers if is_new or isinstance(each, Model)]
        answers = {each: self._ask(each, each.observe, rows) for each in asked}
        found = {a: self._sifted(a, rows, said) for a, said in answers.items() if said is not None}
        standing = {
            a: (f.weight > FAINT)
            & (f.opens == OPENS_ANY)
            & (f.plain | (f.severity >= Severity.MEDIUM))
            for a, f in found.items()
        }
        batch = replace(batch, scores=_verdicts(batch.scores, standing))
        if is_new:
            rows = self._count(rows, found, batch.scores["malicious"].to_numpy())
            for listener in self.on_findings:
                listener(rows, found)
        return batch

    def learn(self, knowledge: Knowledge) -> None:
        self._knowledge = knowledge
        for analyser in self._analysers:
            analyser.knowledge = knowledge

    def use(self, false_positives: FalsePositives) -> None:
        """Close what is marked benign. Whatever its device does next is another incident."""
        self.false_positives, tracker = false_positives, self._state.tracker
        marked = [
            g for g, each in tracker.open.items() if each.facts.id in false_positives.incidents
        ]
        tracker.evidence.end(marked)
        for group in marked:
            self._alerter.close(group, "; marked benign")

    def update_state(self) -> None:
        self._state.analysers |= {each.name: each.to_stored() for each in self._analysers}

    @property
    def _known(self) -> frozenset[str]:
        return self._alerter.baseline.known if self._alerter.baseline else frozenset()

    def _completed(self, rows: pl.DataFrame, computers: Computers) -> pl.DataFrame:
        alerter = self._alerter
        rows = with_acquaintance(rows, self._knowledge, computers, self.false_positives.marks)
        return rows.hstack([pl.Series("allowed", alerter.allow.allowed(rows, alerter.devices))])

    def _ask(
        self,
        analyser: Analyser,
        observe: Callable[[pl.DataFrame], pl.DataFrame],
        rows: pl.DataFrame,
    ) -> Answer | None:
        try:
            return answer_of(analyser, observe, rows)
        except Exception as error:
            if isinstance(analyser, Model):
                raise
            # A fault in one analyser must not cost the findings of the others.
            if analyser.name not in self._failed:
                self._failed.add(analyser.name)
                warn(f"The analyser {analyser.name} failed, and missed some flows: {error!r:.300}")
            return None

    def _sifted(self, analyser: Analyser, rows: pl.DataFrame, answer: Answer) -> Findings:
        """Without what the allow-list and the marks excuse."""
        weight, allowed, own = answer.weight, rows["allowed"].to_numpy(), analyser.behaviour
        weight[allowed == EVERYTHING] = -1
        if analyser.joins and own:  # or it would stand in the way of another's finding
            weight[allowed & self._alerter.allow.bit(own.name) != 0] = -1
        cover = self.false_positives.cover(rows, weight > 0, analyser.name, self._known)
        opens = np.where(cover.named, OPENS_NONE, np.where(cover.cleared, OPENS_CONTACT, OPENS_ANY))
        found = Findings(weight, opens.astype(np.uint8))
        if isinstance(analyser, Model):
            return found
        return found._replace(
            plain=(weight > FAINT) & (own is None),
            finder=pl.repeat(analyser.name, rows.height, eager=True),
            severity=answer.severity * (weight > FAINT) if own else 0,
            strength=weight,
            reason=answer.reason,
        )

    def _take_lookups(self, names: pl.DataFrame) -> None:
        state, devices = self._state, self._alerter.devices
        baseline = self._knowledge.baseline
        if not self._of_lookups or (lookups := lookups_of(names, devices, baseline)).is_empty():
            return
        for listener in self.on_lookups:
            listener(lookups)
        for analyser in self._of_lookups:
            answer = self._ask(analyser, analyser.observe_lookups, lookups)
            if answer is None or not len(at := np.flatnonzero(answer.weight > 0)):
                continue
            answer = Answer._make(None if column is None else column[at] for column in answer)
            contacts = lookups["domain"][at]
            contacts = contacts if answer.contact is None else answer.contact.fill_null(contacts)
            rows = as_rows(lookups[at], contacts, devices, state.ledger.lookups)
            rows = self._completed(rows, Computers(state.computers.keys))
            found, times = (
                self._sifted(analyser, rows, answer),
                state.clock.advance(rows["end"].to_numpy()),
            )
            dated = _dated(rows, times)
            state.device_table.enter(dated, found.weight > 0, self._known, devices.naming.listed)
            state.tracker.add(state.ledger.site, analyser.name + OF_LOOKUPS, rows, found, times)
            state.ledger.lookups += rows.height

    def _count(
        self, rows: pl.DataFrame, found: dict[Analyser, Findings], flagged: np.ndarray
    ) -> pl.DataFrame:
        """Return the rows with the times that are believed."""
        state, alerter = self._state, self._alerter
        ledger, timed = state.ledger, rows["start"].is_not_null().to_numpy()
        times = state.clock.advance(rows["end"].to_numpy(), trusted=not timed.any())
        dated = _dated(rows, times)
        state.device_table.correct_dates(state.clock.now)
        entered = state.device_table.enter(
            dated, flagged, self._known, alerter.devices.naming.listed
        )
        notice_arrivals(alerter, state, rows, entered, learning=self._knowledge.learning)
        streams = {a.name: findings for a, findings in found.items() if not a.joins}
        streams[Model.name] = joined([f for a, f in found.items() if a.joins])
        for analyser, findings in streams.items():
            findings = findings._replace(stranger=entered.stranger, pooled=entered.pooled)
            state.tracker.add(ledger.site, analyser, rows, findings, times)
        for group in state.tracker.gone_quiet(times):
            alerter.close(group)
        self._record(rows, found, entered.quiet & ~flagged, times)
        if (plotted := timed & ~times.wild).any():
            ledger.timeline.add(rows["time"].to_numpy()[plotted], flagged[plotted])
        ledger.flows += rows.height
        ledger.flagged += int(flagged.sum())
        return dated

    def _record(
        self,
        rows: pl.DataFrame,
        found: dict[Analyser, Findings],
        unflagged: np.ndarray,
        times: Times,
    ) -> None:
        """Keep a sample of the flows that raised nothing."""
        state, now = self._state, float(times.now[len(times.now) // 2])
        dismissed = {name: state.tracker.dismiss(name) for name in list(state.tracker.waiting)}
        if self._recorder is None:
            return
        excused = np.any([findings.opens < OPENS_ANY for findings in found.values()], axis=0)
        quiet = rows.with_columns(excused=excused).filter(
            unflagged & (excused | ~rows["malicious"].to_numpy()),
            ~pl.col("device").is_in(SHARED),
        )
        self._recorder.add(quiet, now)
        strays = dismissed.get(Model.name)
        if strays is not None and len(strays := _likely_false_alarms(strays)):
            self._recorder.add(strays.with_columns(excused=False), now)


def _dated(rows: pl.DataFrame, times: Times) -> pl.DataFrame:
    """With the clock's time for a far-off date, which would stay as a device's first or last."""
    now = times.now[-1]
    if not (wrong := times.wild | (rows["time"].to_numpy() > latest_possible(now))).any():
        return rows
    now = np.minimum(times.now, now)
    return rows.with_columns(**{n: np.where(wrong, now, rows[n]) for n in ("time", "end")})


def _verdicts(scores: pl.DataFrame, standing: dict[Analyser, np.ndarray]) -> pl.DataFrame:
    """The model's scores without what is allowed or marked, and with other analysers' findings."""
    for analyser, stands in sorted(
        standing.items(), key=lambda each: not isinstance(each[0], Model)
    ):
        raised = scores["malicious"].to_numpy()
        if isinstance(analyser, Model):
            changed, label, part = raised & ~stands, BENIGN, None
        else:
            label = analyser.behaviour.name if analyser.behaviour else analyser.name
            changed, part = stands & ~raised, analyser.name
        if changed.any():
            where = pl.when(pl.Series(changed))
            scores = scores.with_columns(
                malicious=where.then(part is not None).otherwise("malicious"),
                label=where.then(pl.lit(label)).otherwise("label"),
                part=where.then(pl.lit(part, pl.String)).otherwise("part"),
            )
    return scores


def _likely_false_alarms(dismissed: pl.DataFrame) -> pl.DataFrame:
    """Of flagged flows that came to nothing, those that may count as quiet after all.

    The site's own model sets its threshold on quiet flows. If those never held its false alarms,
    each fit would lower the threshold. A flow that it is sure of, or that another part flags too,
    stays out however few there are.
    """
    return dismissed.filter(
        pl.col("part") == "site",
        pl.col("finding") < Finding.ODD_SHAPE,
        pl.col("score") < _NARROW,
        ~pl.col("device").is_in(SHARED),
    )

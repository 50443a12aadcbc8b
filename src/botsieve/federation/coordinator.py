"""The one round loop. A simulation and a real federation differ only in their cohort."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from ..detector.detector import Detector
from ..detector.shared_network import SharedNetwork
from ..errors import InputError
from ..fitting.guard import fit_guard
from ..flows.record import Traffic
from ..models.learner import LearnerMaker
from ..seeds import stable_id, stream
from .agreement import first_schema, with_members
from .appraisal import best_candidate, guard_level
from .catalogue import compile_catalogue
from .evidence import EncodedRows, Review
from .messages import Appraise, Cohort, Describe, Summarise, Summary, Train, Update
from .own_learner import OwnNetwork, OwnSchema
from .recipe import Plan, Recipe
from .replies import ask
from .rules.base import Round, Rule, State, Verdict, check_verdict
from .sieve import tuning
from .sieve.appeal import overruled_sites, overruling, upheld
from .sieve.probe_training import trained_on_probes
from .sieve.probes import review
from .site import class_positions
from .site_fit.catalogue import Catalogue
from .state import Evidence, Federation, Standing
from .summaries import MAX_CENTRES_PER_CLASS

HIDDEN = (128, 64, 32)
_CENTRE_BUDGET = 2400  # per class, shared among the sites: a small federation needs finer summaries


@dataclass(frozen=True)
class Coordinator:
    """The settings of a federation. Hold `single_threaded_blas` around calls, for the same bits."""

    rule: Rule
    recipe: Recipe
    hidden: tuple[int, ...] = HIDDEN
    per_round: int = 10
    seed: int = 0
    anchor: Traffic | None = None
    guard: bool | None = None  # None leaves it to the rule
    pool: Executor | None = None  # None keeps all work on one thread
    learner: LearnerMaker | None = None  # in place of our network; only a simulation can have one
    of_flows: bool | None = None  # whether the honest sites hold flows, where that is known
    timed: Callable[[float], None] | None = None  # is told the processor time of each aggregation

    @property
    def plan(self) -> Plan:
        return self.rule.plan(self.recipe.plan)

    @property
    def guarded(self) -> bool:
        return self.rule.needs.guard if self.guard is None else self.guard

    @property
    def _site_seed(self) -> int:
        """The seed that sites are sent. The real one would reveal the sampling and probes."""
        return stable_id(f"sites of {self.seed}")

    def enrol(
        self, state: Federation | None, cohort: Cohort, sites: Collection[str] | None = None
    ) -> Federation:
        """Start a federation, or take in sites that are new or have new rows (by default, all)."""
        encoding = self.rule.needs.encoding or self.recipe.encoding
        asked = cohort.sites() if sites is None else sites
        described = ask(cohort, dict.fromkeys(asked, Describe(encoding)))
        if state is None:
            if not described.replies:
                faults = {**described.failures, **described.refusals}
                raise InputError(
                    f"No site could start: {next(iter(faults.values()), 'none came')}."
                )
            schema = first_schema(
                list(described.replies.values()), encoding, self.hidden, self.of_flows
            )
            if self.learner:
                own = self.learner(schema.encoder.width, len(schema.classes))
                schema = OwnSchema(schema.encoder, schema.classes, schema.hidden, own)
            if self.rule.needs.batch_norm and not schema.network.batch_norm.any():
                raise InputError("This rule needs a learner with batch-norm layers.")
            unset = np.zeros(schema.network.size, np.float32)
            state = Federation(schema, unset, unset, unset)
        state = with_members(state, described.replies)
        state = replace(state, standings=described.standings(state.standings, state.round))
        if self.guarded or self.rule.needs.summaries:
            most = int(np.clip(_CENTRE_BUDGET // len(state.members), 8, MAX_CENTRES_PER_CLASS))
            request = Summarise(state.schema, self._site_seed, most)
            summarised = ask(cohort, dict.fromkeys(described.replies, request))
            state = replace(state, standings=summarised.standings(state.standings, state.round))
            state = self._with_summaries(state, summarised.replies)
        state = self._appealed(self.weigh_evidence(state), cohort, described.replies)
        if self.rule.needs.summaries and state.evidence.review:
            excluded = state.evidence.review.excluded.items()
            named = {site: Standing(state.round, 0, True, reason) for site, reason in excluded}
            state = replace(state, standings={**state.standings, **named})
        if state.round == 0:
            network, rng = state.schema.network, stream(self.seed, "initial")
            weights = self.rule.start(network.initial(rng), network, state.evidence.review, rng)
            state = replace(state, weights=weights, average=weights)
        return state

    def weigh_evidence(self, state: Federation) -> Federation:
        """Work out again what follows from the summaries, as after a checkpoint is loaded."""
        found = self._review(state) if self.guarded or self.rule.needs.summaries else None
        guard = None
        if self.guarded and found:
            rng = stream(self.seed, "guard")
            # Nothing needs it before a model is published, so it fills the gaps between rounds.
            worker = ThreadPoolExecutor(1)
            guard = worker.submit(
                fit_guard, found.encoder, found.probe_values, found.probes.labels, rng
            )
            worker.shutdown(wait=self.pool is None)
        return replace(state, evidence=Evidence(self._anchor_rows(state), found, guard))

    def _appealed(self, state: Federation, cohort: Cohort, new: Collection[str]) -> Federation:
        """The state with the review's vote overturned, if the sites' rows side with its losers.

        See `sieve/appeal.py`.
        """
        found = state.evidence.review
        if not (found and self.rule.needs.summaries and found.victors):
            return state
        other = replace(state, memory=overruling(found.victors, state.memory))
        network, rng = state.schema.network, stream(self.seed, "appeal", state.round)
        start, accounts = network.initial(rng), (found, self._review(other) or found)
        steps, rate = 2 * tuning.START_STEPS, tuning.FIT_RATE
        models = [trained_on_probes(start, network, each, steps, rate, rng) for each in accounts]
        request = Appraise(state.schema, self._site_seed, np.array(models), None, ())
        answers = ask(cohort, dict.fromkeys({*_able(state, cohort), *new}, request)).replies
        return self.weigh_evidence(other) if upheld(answers, len(state.members)) else state

    def _with_summaries(self, state: Federation, new: Mapping[str, Summary]) -> Federation:
        return replace(state, summaries={**state.summaries, **new})

    def _approved(self, state: Federation) -> Sequence[tuple[str, int]] | None:
        """The sites and classes that the operator has approved. None if there is no operator."""
        return None

    def _review(self, state: Federation) -> Review | None:
        anchor, approved = self._anchor_rows(state), self._approved(state)
        given = state.summaries, state.members, anchor, state.schema, self.seed
        return review(*given, approved, overruled_sites(state.memory))

    def _anchor_rows(self, state: Federation) -> EncodedRows | None:
        if self.anchor is None:
            return None
        labels = class_positions(self.anchor.flows["label"], state.schema.classes)
        return EncodedRows(
            state.schema.encoder.encode(self.anchor)[labels >= 0], labels[labels >= 0]
        )

    def step(self, state: Federation, cohort: Cohort) -> Federation:
        """One round. If nobody gives a sound update, the model stays as it is."""
        common = replace(self.plan, longest=self.rule.longest(state.weights, state.memory))
        request = Train(state.schema, self._site_seed, state.round, state.weights, common)
        requests = {}
        for site in self._sample(state, _able(state, cohort)):
            if self.rule.needs.summaries and site not in state.summaries:
                continue  # its summary was refused, or never came, and that verdict stands
            plan = replace(request.plan, correction=self.rule.correction(site, state.memory))
            weights = self.rule.model_for(site, state.weights, state.memory)
            requests[site] = replace(request, weights=weights, plan=plan)
        answers = ask(cohort, requests)
        standings = answers.standings(state.standings, state.round)
        if not answers.replies and not self.rule.needs.poisson_sampling:
            return _finished(replace(state, standings=standings), ["no_updates"])
        round, verdict, memory = self.judge(state, answers.replies)
        account = zip(round.sites, verdict.weights, verdict.flagged, verdict.reasons, strict=True)
        for site, weight, flagged, reason in account:
            standings[site] = Standing(state.round, float(weight), bool(flagged), reason)
        state = replace(state, memory=memory, standings=standings)
        velocity = (self.recipe.momentum * state.velocity + verdict.step).astype(np.float32)
        weights = state.weights + velocity
        if not np.isfinite(weights).all():
            return _finished(state, [*verdict.events, "step_not_finite"])
        # The average starts fast, or the random first weights would linger in it.
        rate = max(self.recipe.averaging, 2 / (state.round + 2))
        average = (1 - rate) * state.average + rate * weights
        moved = replace(state, weights=weights, velocity=velocity, average=average)
        return _finished(moved, verdict.events)

    def judge(
        self, state: Federation, updates: Mapping[str, Update]
    ) -> tuple[Round, Verdict, State]:
        """What the rule makes of these screened updates. Nothing changes."""
        sites = tuple(sorted(updates))
        matrix = np.array([updates[site].delta for site in sites], np.float32)
        matrix = matrix.reshape(len(sites), len(state.weights))
        rows = np.array([updates[site].rows for site in sites], np.int64)
        work = np.ones(len(sites)) if self.plan.steps else rows
        model = state.weights.view()
        matrix.flags.writeable = model.flags.writeable = False
        round = Round(
            index=state.round,
            sites=sites,
            updates=matrix,
            rows=rows,
            shares=work / max(work.sum(), 1),
            model=model,
            learner=state.schema.network,
            plan=self.plan,
            population=len(state.members),
            per_round=min(self.per_round, len(state.members)),
            rng=stream(self.seed, "rule", state.round),
            summaries=state.summaries,
            review=state.evidence.review,
            anchor=state.evidence.anchor,
            map=self.pool.map if self.pool else map,
        )
        started = time.thread_time()
        verdict, memory = self.rule.aggregate(round, state.memory)
        if self.timed:
            self.timed(time.thread_time() - started)
        check_verdict(self.rule, round, verdict)
        return round, verdict, memory

    def publish(self, state: Federation, cohort: Cohort | None = None) -> Detector:
        """The sites of `cohort` choose among the rule's candidates. Without any, the first goes."""
        schema, found = state.schema, state.evidence.review
        rng = stream(self.seed, "polish", state.round)
        guard = state.evidence.guard.result() if state.evidence.guard else None
        offered = self.rule.candidates(state.average, schema.network, found, state.memory, rng)
        answers = {}
        if cohort and (guard or len(offered) > 1):
            levels = tuning.GUARD_LEVELS
            request = Appraise(schema, self._site_seed, np.array(offered), guard, levels)
            answers = ask(cohort, dict.fromkeys(_able(state, cohort), request)).replies
        classes, weights = self._final(state, offered[best_candidate(answers, found)], rng)
        part = schema.encoder, classes, schema.hidden, weights, guard, guard_level(answers, found)
        own = isinstance(schema, OwnSchema)
        return Detector([OwnNetwork(*part, own=schema.network) if own else SharedNetwork(*part)])

    def catalogue(self, state: Federation) -> Catalogue | None:
        """What sites fit their own models on. A claim that awaits a decision is in it too."""
        if not self.rule.needs.summaries:
            return None
        return compile_catalogue(state.schema, {**state.summaries, **state.waiting})

    def _final(
        self, state: Federation, weights: np.ndarray, rng: np.random.Generator
    ) -> tuple[tuple[str, ...], np.ndarray]:
        """The classes and the weights to publish."""
        return state.schema.classes, weights

    def _sample(self, state: Federation, available: Sequence[str]) -> list[str]:
        """Depends on the seed and the round alone, so every rule meets the same sites."""
        names, rng = sorted(available), stream(self.seed, "sample", state.round)
        draws = rng.random(len(names))
        if self.rule.needs.poisson_sampling:
            chosen = np.flatnonzero(draws < self.per_round / len(state.members))
        else:
            chosen = np.argsort(draws)[: self.per_round]
        return [names[position] for position in sorted(chosen)]


def _able(state: Federation, cohort: Cohort) -> list[str]:
    """The sites that can be asked to train: online, enrolled, and awaiting no decision."""
    return [site for site in cohort.sites() if site in state.members and site not in state.waiting]


def _finished(state: Federation, events: Collection[str]) -> Federation:
    counts = Counter(state.events) + Counter(set(events))
    return replace(state, round=state.round + 1, events=dict(sorted(counts.items())))

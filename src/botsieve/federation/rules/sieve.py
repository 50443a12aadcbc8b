"""Our rule: judge each update by what it does, and let real rows choose what is published.

Honest updates from different sites are nearly orthogonal, and attackers are often half of a round,
so no test of closeness within a round can work. Probes stand in for the rows that are never pooled.
"""

from dataclasses import dataclass, replace

import numpy as np

from ...models.learner import Learner
from ..evidence import ClaimedRows, Review, say_of
from ..recipe import Plan
from ..sieve import tuning
from ..sieve.probe_training import fitted_to_probes, trained_on_probes, with_shares
from ..sieve.record import Record
from ..sieve.trials import Bench, UpdateTrial
from .base import Needs, Round, Rule, State, Verdict
from .geometry import clip_factors, combine, norms_of


@dataclass(frozen=True)
class Sieve(Rule):
    """The default rule. It checks labels and updates against summaries of the sites' flows."""

    name = "sieve"

    repair: bool = True  # train on the probes before the first round, and when there is news
    polishing: bool = True  # offer the sites copies that are trained on them further
    plain_descent: bool = True  # in place of Adam, where sites train for a number of steps

    @property
    def needs(self) -> Needs:
        return Needs(summaries=True, guard=True)

    def plan(self, plan: Plan) -> Plan:
        """Has the sites use plain gradient descent in place of Adam.

        Adam starts afresh in each round, and then takes steps of one size however little a site has
        to teach, so the mean update is mostly noise. Plain descent moves only as far as the model
        is wrong on the site's rows.
        """
        if not (self.plain_descent and plan.optimizer == "adam" and plan.steps):
            return plan
        rate = min(plan.learning_rate * tuning.PLAIN_RATE, 1)
        plan = replace(plan, evenness=plan.evenness or tuning.EVENNESS)
        return replace(plan, optimizer="sgd", learning_rate=rate)

    def longest(self, model: np.ndarray, state: State) -> float:
        """The limit on an update's length: a multiple of the median of all sites' latest lengths.

        One round's median would not do, since attackers can be most of a round. The limit is also
        kept within two shares of the model's length, for when few sites have been heard or most
        have nothing to learn.
        """
        lengths = [record.length for record in Record.all_in(state).values()] or [np.inf]
        bounds = np.array(tuning.LONGEST) * np.linalg.norm(model.astype(float))
        return float(np.clip(tuning.CLIP * np.median(lengths), *bounds))

    def aggregate(self, round: Round, state: State) -> tuple[Verdict, State]:
        review, records = round.review, Record.all_in(state)
        named, claims = (review.excluded, review.claims) if review else ({}, {})
        lengths, longest = norms_of(round.updates), self.longest(round.model, state)
        bench = Bench(round.learner, round.model, review, round.rng) if review else None

        def try_out(site: str, update: np.ndarray) -> UpdateTrial:
            adjusted = round.plan.adjust_logits
            return bench.trial(update, claims.get(site), adjusted) if bench else UpdateTrial()

        accounts, memory = [], dict(state)
        trials = round.map(try_out, round.sites, round.updates)
        for site, trial, length in zip(round.sites, trials, lengths, strict=True):
            # No honest site exceeds the length that it was given.
            forced = length > (1 + tuning.SLIGHT) * longest and trial.damage > tuning.SLIGHT
            claim, record = claims.get(site), records.get(site, Record())._replace(length=length)
            record = record.after(trial, claim.fidelity if claim else 0, round.index, forced)
            memory |= record.entry(site)
            (weight, doubt), charge = _weight(trial, claim), named.get(site) or record.charge()
            accounts.append((weight, charge is not None, charge or doubt))
        trust, flagged, reasons = zip(*accounts, strict=True)
        # A round with few survivors takes a short step.
        weights = np.array(trust) / max(sum(trust), tuning.FEWEST_SHARES * round.per_round)
        step = combine(weights * clip_factors(lengths, longest), round.updates)
        return Verdict(step, weights, np.array(flagged), reasons), memory

    def start(
        self, model: np.ndarray, learner: Learner, review: Review | None, rng: np.random.Generator
    ) -> np.ndarray:
        """Trains on the probes first, since no update shows harm on a model that is all wrong."""
        if review is None or not self.repair:
            return model
        return trained_on_probes(model, learner, review, tuning.START_STEPS, tuning.FIT_RATE, rng)

    def candidates(
        self,
        model: np.ndarray,
        learner: Learner,
        review: Review | None,
        state: State,
        rng: np.random.Generator,
    ) -> list[np.ndarray]:
        if review is None or not self.polishing:
            return [model]
        steps, rate = tuning.POLISH_STEPS, tuning.POLISH_RATE
        polished = trained_on_probes(model, learner, review, steps, rate, rng)
        alone = fitted_to_probes(learner.initial(rng), learner, review, rng)
        offered = [polished, model, alone]
        return [with_shares(each, learner, review) for each in offered] + offered


def _weight(trial: UpdateTrial, claim: ClaimedRows | None) -> tuple[float, str]:
    """An update's weight and the reason: a product of three factors, each from 0 to 1.

    Whether the site is flagged plays no part, so a wrong flag costs an honest site no weight.
    """
    labels = "it has too few flows of any class for a summary"
    if claim:
        labels = f"other sites label {1 - claim.credence:.0%} of its traffic differently"
    doubts = {
        labels: say_of(claim),
        "this update does no good on the site's own traffic": 1 - 2 * trial.backwards,
        f"this update turns {trial.damage:.0%} of everyone's traffic wrong": (
            1 / (1 + (max(trial.damage, 0) / tuning.BEARABLE) ** 2)
        ),
    }
    factors = np.clip(list(doubts.values()), 0, 1)
    reason = f"weight lowered: {list(doubts)[factors.argmin()]}"
    return float(factors.prod()), "accepted" if factors.min() > 0.9 else reason

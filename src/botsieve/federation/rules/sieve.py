"""Our rule: judge each update by what it does, remember who sent it, and mend what gets through.

Honest updates from different sites are nearly orthogonal, and attackers are often half of a round,
so no test of closeness within a round can work. Probes stand in for the rows that are never pooled.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...models.learner import Learner
from ..evidence import Claim, Review
from .base import Needs, Round, Rule, State, Verdict
from .geometry import clip_factors, combine, norms_of
from .sieve_record import Conduct, Record, Usual
from .sieve_trials import Bench, Trial

_FEWEST_SHARES = 3  # a round with few survivors takes a short step
_UNSUMMARISED = 0.5
_BEARABLE_DAMAGE = 0.03
_NOT_BACKWARDS = 0.2
_WORST_STEP = 0.05  # the share of probes that one round may turn wrong
_FIRST_STEPS, _FIRST_RATE = 100, 0.001
_REPAIR_STEPS = 30
_REPAIR_PERIOD = 3  # in rounds, while the last repair found little to mend
_LEAST_REPAIR, _MOST_REPAIR = 0.25, 0.7
_WHOLE_REPAIR_AT = 0.05  # the share of probes that it would put right
_POLISH_STEPS, _POLISH_RATE = 500, 0.0002
_LEAST_POLISH, _WHOLE_POLISH_AT = 0.25, 0.2


class _Account(NamedTuple):
    trust: float
    flagged: bool
    reason: str


@dataclass(frozen=True)
class Sieve(Rule):
    name = "sieve"

    repair: bool = True  # train on the probes each round, as far as the model has gone wrong
    polishing: bool = True  # the same for the published copy

    @property
    def needs(self) -> Needs:
        return Needs(summaries=True, guard=True)

    def aggregate(self, round: Round, state: State) -> tuple[Verdict, State]:
        review, records = round.review, Record.all_in(state)
        excluded = review.excluded if review else {}
        lengths = norms_of(round.updates)
        work = np.sqrt([round.plan.step_count(rows) for rows in round.rows])
        for site, length in zip(round.sites, lengths / work, strict=True):
            records[site] = records.get(site, Record())._replace(length=length)
        usual = Usual.among([r for site, r in records.items() if site not in excluded], round)
        bench = _bench(round.learner, round.model, review, state, round.rng)
        claims = review.claims if review else {}

        def try_out(site: str, update: np.ndarray) -> Trial:
            if bench is None or site in excluded:
                return Trial(0, 0, 0, 0)
            return bench.trial(update, claims.get(site), round.plan.adjust_logits)

        accounts, memory = [], dict(state)
        for site, trial in zip(
            round.sites, round.map(try_out, round.sites, round.updates), strict=True
        ):
            if site in excluded:
                accounts.append(_Account(0, True, excluded[site]))
                continue
            claim = claims.get(site)
            # Pulling against other sites' labels makes an honest update long. It is still clipped.
            pulling = claim is not None and claim.opposed and trial.backwards < _NOT_BACKWARDS
            conduct = usual.conduct(trial, 0 if pulling else records[site].length)
            record = records[site].after(conduct, claim.fidelity if claim else 0)
            accounts.append(_account(conduct, record, usual, claim))
            memory |= record.entry(site)
            memory[f"flagged/{site}"] = np.array(accounts[-1].flagged)
        trust, flagged, reasons = zip(*accounts, strict=True)
        weights = np.array(trust) / max(sum(trust), min(_FEWEST_SHARES, round.per_round / 2))
        # Each site's claim of work could be a lie, so the round's median sets everyone's bound.
        step = combine(
            weights * clip_factors(lengths, usual.length * np.median(work)), round.updates
        )
        if bench and self.repair:
            step *= np.float32(_WORST_STEP / max(bench.damage(step), _WORST_STEP))
            if round.index % _REPAIR_PERIOD == 0 or state.get("needed repair", True):
                mend, gain = bench.mend(round.model + step, _REPAIR_STEPS, round.plan.learning_rate)
                step += mend * np.float32(
                    np.clip(gain / _WHOLE_REPAIR_AT, _LEAST_REPAIR, _MOST_REPAIR)
                )
                memory["needed repair"] = np.array(gain > _LEAST_REPAIR * _WHOLE_REPAIR_AT)
        return Verdict(step, weights, np.array(flagged), reasons), memory

    def start(
        self, model: np.ndarray, learner: Learner, review: Review | None, rng: np.random.Generator
    ) -> np.ndarray:
        """A model that is wrong on everything shows no damage, so any update would pass."""
        bench = _bench(learner, model, review, {}, rng) if self.repair else None
        return model + bench.mend(model, _FIRST_STEPS, _FIRST_RATE)[0] if bench else model

    def polish(
        self,
        model: np.ndarray,
        learner: Learner,
        review: Review | None,
        state: State,
        rng: np.random.Generator,
    ) -> np.ndarray:
        bench = _bench(learner, model, review, state, rng, rows=4096) if self.polishing else None
        if not bench:
            return model
        # Probes are poorer than real rows, so polish hard only for a class that has gone missing.
        mend = bench.mend(model, _POLISH_STEPS, _POLISH_RATE)[0]
        gain = bench.attack_regained(mend)
        return model + mend * np.float32(np.clip(gain / _WHOLE_POLISH_AT, _LEAST_POLISH, 1))


def _bench(
    learner: Learner,
    model: np.ndarray,
    review: Review | None,
    state: State,
    rng: np.random.Generator,
    rows: int = 192,
) -> Bench | None:
    """A flagged site's small classes are left out, since they are where its false labels are.

    Its large ones stay: else a wrong flag would cost probes, and so lead to more wrong flags.
    """
    if review is None:
        return None
    trusted = np.array([not state.get(f"flagged/{site}", False) for site in review.sites])
    usable = np.flatnonzero(trusted[review.owners] | review.major)
    return Bench(learner, model, review, usable, rows, rng) if len(usable) else None


def _account(conduct: Conduct, record: Record, usual: Usual, claim: Claim | None) -> _Account:
    """Trust falls smoothly with each doubt, so that a site just short of a flag gains little."""
    suspicion, charge = record.suspicion()
    if suspicion >= 1 or conduct.refusal:
        return _Account(0, suspicion >= 1, charge if suspicion >= 1 else str(conduct.refusal))
    excess = max(conduct.damage - usual.damage, 0) / (usual.damage + _BEARABLE_DAMAGE)
    doubts = {
        "its recent updates have done more harm than good": 2 * (1 - suspicion),
        "this update does little good on the site's own traffic": 1 - 3 * conduct.harm,
        f"this update turns {conduct.damage:.0%} of everyone's traffic wrong": 1 / (1 + excess**2),
    }
    if claim is None or not claim.summarised:
        doubts["it has too few flows of any class for a summary"] = _UNSUMMARISED
    else:
        other = f"other sites label {1 - claim.credence:.0%} of its traffic differently"
        doubts[other] = 2.5 * claim.credence - 1.25
    factors = np.clip(list(doubts.values()), 0, 1)
    reason = (
        "accepted" if factors.min() > 0.9 else f"weight lowered: {list(doubts)[factors.argmin()]}"
    )
    return _Account(float(factors.prod()), False, reason)

"""Appraisal: each site tries a few candidate networks on its own rows, and reports their errors.

The answers choose the weights that are published, and how strict their backdoor guard is. Liars
answer too. So every candidate is one that does well on the probes, each site's influence is
bounded, and no minority can loosen the guard.
"""

from collections.abc import Mapping

import numpy as np

from ..seeds import stream
from .evidence import Review, say_of
from .messages import Appraisal, Appraise
from .sieve import tuning
from .summaries import SMALLEST_GROUP

MOST_CANDIDATES = 16
_ROWS = 1000  # of a site's, and as many again of its benign ones


def appraise(request: Appraise, values: np.ndarray, labels: np.ndarray, site: str) -> Appraisal:
    """A site's answer: each candidate's error rate, and each guard level's rate of false alarms."""
    schema, rng = request.schema, stream(request.seed, "appraise", site)
    some = rng.permutation(len(labels))[:_ROWS]
    inputs = schema.encoder.expand(values[some])
    said = [schema.network.logits(each, inputs).argmax(axis=1) for each in request.candidates]
    errors = (np.array(said) != labels[some]).mean(axis=1)
    benign = rng.permutation(np.flatnonzero(labels == 0))[:_ROWS]
    if request.guard is None or len(benign) < SMALLEST_GROUP:
        return Appraisal(errors, None)
    inputs = schema.encoder.expand(values[benign])
    passed = schema.network.logits(request.candidates[0], inputs).argmax(axis=1) == 0
    support = request.guard.probabilities(inputs[passed])[:, 0]
    vetoes = (support < np.array(request.levels)[:, None]).sum(axis=1)
    return Appraisal(errors, vetoes / len(benign))


def best_candidate(answers: Mapping[str, Appraisal], review: Review | None) -> int:
    """The position of the candidate with the fewest errors, with sites weighted by their trust."""
    claims, regrets = review.claims if review else {}, np.zeros(1)
    for site, answer in answers.items():
        gaps = answer.errors - np.median(answer.errors)
        bounded = gaps.clip(-tuning.MOST_REGRET, tuning.MOST_REGRET)
        regrets = regrets + say_of(claims.get(site)) * bounded
    return int(regrets.argmin())


def guard_level(answers: Mapping[str, Appraisal], review: Review | None) -> float:
    """The strictest level that flags little benign traffic at the median trusted site."""
    claims, levels = review.claims if review else {}, tuning.GUARD_LEVELS
    costs = [
        answer.vetoes
        for site, answer in answers.items()
        if answer.vetoes is not None and (claim := claims.get(site))
        if say_of(claim) > tuning.UNSUMMARISED and (claim.labels == 0).any()
    ]
    if not costs:
        return levels[-1]
    # The guard has learned a site's summary, so one that it fails so badly holds other rows.
    credible = [cost for cost in costs if cost.max() < tuning.INCREDIBLE_COST] or costs
    mildest = np.sort([cost[0] for cost in credible])
    if mildest[: len(mildest) // 2 + 1].mean() > tuning.GUARD_COST:
        return 0.0  # even the mildest costs too much, at the half of the sites that it hurts least
    affordable = np.flatnonzero(np.median(credible, axis=0) <= tuning.GUARD_COST)
    return levels[affordable.max(initial=0)]

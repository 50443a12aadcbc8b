"""Which new summaries count at once, and which must wait for the operator's decision.

A first sighting of an attack and an attempt to poison look alike: one site calls something other
than the rest do. No vote can tell them apart, so the site's earlier summary stays in force, and its
updates stay out, until the claim is approved or taken back.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from ..messages import Summary
from ..state import Approvals, Federation
from ..summaries import part_of
from .objections import Proposal
from .proposals import find_proposals

MAX_CLASSES_SUMMARISED = 64  # of one site, since each is compared with every other site's
# Shares of one site's class that the model gets wrong: of a new one, and of an approved one.
_UNKNOWN, _MISSED = 0.25, 0.05


def admit(
    state: Federation, approvals: Approvals, excluded: Collection[str]
) -> tuple[Federation, tuple[Proposal, ...]]:
    """Move what needs no decision, or has one, from `waiting` to `summaries`."""
    state, classes = _withdrawn(state, approvals), state.schema.classes
    state = replace(state, waiting=_within_bounds(state.waiting))
    accepted = {site: each for site, each in state.summaries.items() if site not in excluded}
    proposals = [
        proposal
        for proposal in find_proposals(accepted, state.waiting, state.schema)
        # An approval covers the claim that awaited it, and no later one under the same name.
        if approvals.get(proposal.site, {}).get(proposal.label)
        in (None, state.granted.get(proposal.site, {}).get(proposal.label))
    ]
    held = {proposal.site for proposal in proposals}
    if admitted := {site: each for site, each in state.waiting.items() if site not in held}:
        waiting = {site: state.waiting[site] for site in sorted(held)}
        state = replace(state, summaries={**state.summaries, **admitted}, waiting=waiting)
    granted = dict(state.granted)
    for site in approvals.keys() & state.summaries.keys() - held:
        has = {classes[label] for label in state.summaries[site].labels}
        if given := {name: when for name, when in approvals[site].items() if name in has}:
            granted[site] = {**granted.get(site, {}), **given}
    return replace(state, granted=granted), tuple(proposals)


def approved_groups(state: Federation) -> list[tuple[str, int]]:
    """Each as a site and a position among the classes, the latest approval first."""
    dated = [(when, site, name) for site, of in state.granted.items() for name, when in of.items()]
    return [(site, state.schema.classes.index(name)) for _, site, name in sorted(dated)[::-1]]


def is_news(before: Federation, after: Federation) -> bool:
    """Whether a decision has changed, or the model misses an attack that has just been admitted."""
    if before.granted != after.granted:
        return True
    for site, summary in after.summaries.items():
        if summary is not before.summaries.get(site) and summary.labels.any():
            said = after.schema.network.logits(after.weights, summary.centres).argmax(axis=1)
            missed = np.bincount(summary.labels, summary.counts * (said != summary.labels))
            if (missed > _UNKNOWN * np.bincount(summary.labels, summary.counts))[1:].any():
                return True
    return False


def misses_approved(state: Federation, weights: np.ndarray) -> bool:
    if (review := state.evidence.review) is None:
        return False
    owners, probes = np.array(review.sites)[review.owners], review.probes
    for site, label in approved_groups(state):
        if len(inputs := probes.inputs[(owners == site) & (probes.labels == label)]):
            said = state.schema.network.logits(weights, inputs).argmax(axis=1)
            if (said != label).mean() > _MISSED:
                return True
    return False


def classes_to_publish(state: Federation) -> list[int]:
    """The classes that the published model may name.

    Left out are those that await a decision, were withdrawn or are not believed, and those that are
    claimed by a single site that has not summarised them.
    """
    review = state.evidence.review
    believed = set(np.unique(review.probes.labels).tolist()) if review else set()
    summarised = {label for each in state.summaries.values() for label in each.labels.tolist()}
    heard = (member for site, member in state.members.items() if site not in state.waiting)
    holders = Counter(name for member in heard for name in member.classes)
    return [
        label
        for label, name in enumerate(state.schema.classes)
        if not label or label in believed or (label not in summarised and holders[name] > 1)
    ]


def _within_bounds(summaries: Mapping[str, Summary]) -> Mapping[str, Summary]:
    """With only benign and the largest other classes, of a site that has very many."""
    cut = {}
    for site, summary in summaries.items():
        rows = np.bincount(summary.labels, summary.counts)
        if np.count_nonzero(rows) > MAX_CLASSES_SUMMARISED:
            rows[0] = np.inf
            largest = np.argsort(-rows, kind="stable")[:MAX_CLASSES_SUMMARISED]
            cut[site] = part_of(summary, np.isin(summary.labels, largest))
    return {**summaries, **cut} if cut else summaries


def _withdrawn(state: Federation, approvals: Approvals) -> Federation:
    """The state in which each class whose approval was withdrawn awaits a decision again."""
    for site, given in state.granted.items():
        if gone := given.keys() - approvals.get(site, {}).keys():
            summary, labels = state.summaries[site], list(map(state.schema.classes.index, gone))
            rest = part_of(summary, ~np.isin(summary.labels, labels))
            state = replace(
                state,
                summaries={**state.summaries, site: rest},
                waiting={site: summary, **state.waiting},
                granted={**state.granted, site: {n: w for n, w in given.items() if n not in gone}},
            )
    return state

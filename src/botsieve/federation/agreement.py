"""Settles the schema (the encoder, classes and network) from the sites' descriptions."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..features.flow_encoding import flow_encoder
from ..features.pooling import fit_encoder
from ..features.statistics import Encoding
from ..flows.record import BENIGN, MAX_CLASSES
from .apportionment import share_out
from .messages import Description, Schema, Summary
from .state import Federation
from .summaries import part_of


def first_schema(
    members: Sequence[Description],
    encoding: Encoding,
    hidden: tuple[int, ...],
    of_flows: bool | None = None,
) -> Schema:
    """The schema of a new federation. Its encoder never changes afterwards.

    Sites hold either flows or other tables. Unless `of_flows` says which kind the federation is
    for, it is for flows if a fifth of the sites have them, or two in a small federation. A majority
    is not required, since liars with made-up tables could then leave the others without a
    catalogue.
    """
    flows = [m for m in members if m.statistics is None or m.statistics.fields.from_flows]
    if of_flows is None:
        of_flows = len(flows) >= min(len(members) / 2, max(2, len(members) / 5))
    if not of_flows and len(flows) < len(members):
        alike = [m for m in members if m.statistics and not m.statistics.fields.from_flows]
    else:
        alike = flows
    statistics = [member.statistics for member in alike if member.statistics]
    rows = [member.rows for member in alike]
    encoder = fit_encoder(statistics, rows, encoding) if statistics else flow_encoder()
    held = {str(number): member.classes for number, member in enumerate(members)}
    return Schema(encoder, _classes((BENIGN,), members, held, ()), hidden)


def with_members(state: Federation, members: Mapping[str, Description]) -> Federation:
    """Take in these descriptions, and give the network an output for each new class."""
    # Their statistics are large, and of no use once the encoder is settled.
    bare = {site: replace(member, statistics=None) for site, member in members.items()}
    state, known = replace(state, members={**state.members, **bare}), state.schema.classes
    held = {site: set(member.classes) for site, member in state.members.items()}
    for site, summary in state.summaries.items():
        held[site].update(known[label] for label in np.unique(summary.labels))
    approved = {name for names in state.granted.values() for name in names}
    classes = _classes(known, members.values(), held, approved)
    return state if classes == known else _with_classes(state, classes)


def _classes(
    known: tuple[str, ...],
    newcomers: Iterable[Description],
    held: Mapping[str, Collection[str]],
    approved: Collection[str],
) -> tuple[str, ...]:
    """New classes are appended. Only where there is not room for all can one lose its place."""
    new = {name for member in newcomers for name in member.classes}.difference(known)
    names = (*known, *sorted(new))
    if len(names) <= MAX_CLASSES:
        return names
    sure = {BENIGN, *approved}
    others = [name for name in names if name not in sure]
    kept = sure | share_out(others, held, MAX_CLASSES - len(sure))
    return tuple(name for name in names if name in kept)


def _with_classes(state: Federation, classes: tuple[str, ...]) -> Federation:
    """`classes` are those of the state's that stay, in their order, and then the new ones."""
    network, schema = state.schema.perceptron, replace(state.schema, classes=classes)
    stays = np.array([name in classes for name in state.schema.classes])
    fewer = replace(schema, classes=classes[: stays.sum()]).perceptron

    def resized(weights: np.ndarray) -> np.ndarray:
        left = network.with_only(weights, np.flatnonzero(stays))
        return fewer.with_classes(left, len(classes))[1]

    def renumbered(summaries: Mapping[str, Summary]) -> Mapping[str, Summary]:
        if stays.all():
            return summaries
        left = {site: part_of(each, stays[each.labels]) for site, each in summaries.items()}
        return {
            s: replace(each, labels=stays.cumsum()[each.labels] - 1) for s, each in left.items()
        }

    return replace(
        state,
        schema=schema,
        weights=resized(state.weights),
        average=resized(state.average),
        velocity=np.zeros(schema.perceptron.size, np.float32),
        memory={k: a for k, a in state.memory.items() if a.shape[-1:] != (network.size,)},
        summaries=renumbered(state.summaries),
        waiting=renumbered(state.waiting),
    )

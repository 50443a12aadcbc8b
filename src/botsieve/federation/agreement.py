"""From the sites' descriptions to the schema that they train under."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..detector.evaluation import MAX_CLASSES
from ..features.flow_encoding import flow_encoder
from ..features.pooling import fit_encoder
from ..features.statistics import Encoding
from ..flows.record import BENIGN
from .messages import Description, Schema
from .state import Federation


def first_schema(
    members: Sequence[Description], encoding: Encoding, hidden: tuple[int, ...]
) -> Schema:
    """The encoder is settled here once, by the kind of rows that most sites hold."""
    flows = [m for m in members if m.statistics is None or m.statistics.fields.from_flows]
    if 2 * len(flows) < len(members):
        alike = [m for m in members if m.statistics and not m.statistics.fields.from_flows]
    else:
        alike = flows
    statistics = [member.statistics for member in alike if member.statistics]
    rows = [member.rows for member in alike]
    encoder = fit_encoder(statistics, rows, encoding) if statistics else flow_encoder()
    return Schema(encoder, _with_new_classes((BENIGN,), members), hidden)


def with_members(state: Federation, members: Mapping[str, Description]) -> Federation:
    """Take in these descriptions, and give the network an output for each new class."""
    classes = _with_new_classes(state.schema.classes, list(members.values()))
    state = replace(state, members={**state.members, **members})
    if classes == state.schema.classes:
        return state
    network = state.schema.perceptron
    weights, average = (
        network.with_classes(vector, len(classes))[1] for vector in (state.weights, state.average)
    )
    return replace(
        state,
        schema=replace(state.schema, classes=classes),
        weights=weights,
        average=average,
        velocity=np.zeros_like(weights),
        memory={k: a for k, a in state.memory.items() if a.shape[-1:] != (network.size,)},
    )


def _with_new_classes(known: tuple[str, ...], members: Sequence[Description]) -> tuple[str, ...]:
    """Where there is not room for all, the classes that more sites hold come first."""
    holders = Counter(name for member in members for name in member.classes if name not in known)
    admitted = sorted(holders, key=lambda name: (-holders[name], name))[: MAX_CLASSES - len(known)]
    return (*known, *sorted(admitted))

"""The site ensemble: its vote, its stand-in for other formats, and its threshold."""

from functools import partial

import numpy as np

from ..detector.ensemble import SiteEnsemble
from ..errors import InputError
from ..features.fields import Fields
from ..flows.record import BENIGN
from ..models.trees.inputs import LARGEST
from .graph import Tensor, only_where, side_by_side, where
from .trees import forest_probabilities, vote_probabilities
from .verdicts import Translation, Verdicts


def translate_ensemble(part: SiteEnsemble) -> Translation:
    spare = part.stand_in.fields.fields if part.stand_in else ()
    fields = Fields(part.from_flows, tuple(dict.fromkeys([*spare, *part.fields.fields])))
    if len(set(fields.names)) < len(fields.names):
        raise InputError("Cannot export an ensemble whose stand-in has other categories than it.")
    return Translation(fields, part.classes, partial(_judge, part, fields))


def _judge(part: SiteEnsemble, fields: Fields, given: Tensor) -> Verdicts:
    def picked(wanted: Fields, values: Tensor) -> Tensor:
        return values.columns([fields.fields.index(field) for field in wanted.fields])

    values = picked(part.fields, given)
    shares = vote_probabilities(part.vote, _prepared(part, values))
    if (spare := part.stand_in) is not None:
        bits = 1 << np.arange(len(part.fields.fields))
        gaps = (values.isnan().astype(np.int64) * bits).reduce("Sum")
        familiar = gaps.equals(np.append(spare.familiar, -1)).any()
        (shares,) = only_where(
            ~familiar,
            lambda strange: [forest_probabilities(spare.forest, strange)],
            picked(spare.fields, given),
            [shares],
        )
    if BENIGN not in part.classes:
        return Verdicts(shares, shares.argmax(), shares.columns([0]) * 0 + 1)
    benign, ranked = part.classes.index(BENIGN), shares
    score = (1 - shares.columns([benign])).clip(0, 1)
    if part.threshold is not None:
        forced = where(score > part.threshold, np.float32(-1), 2)
        ranked = where(given.graph.constant(np.arange(len(part.classes)) == benign), forced, shares)
    return Verdicts(shares, ranked.argmax(), score)


def _prepared(part: SiteEnsemble, values: Tensor) -> Tensor:
    """`filled`, and then `extended`."""
    if part.fill is not None:
        values = where(values.isnan(), part.fill, values)
    for operation, first, second in part.combinations:
        a, b = values.columns([first]), values.columns([second])
        result = a - b if operation == "-" else a / where(b.equals(0), np.inf, b)
        values = side_by_side([values, result.clip(-LARGEST, LARGEST)])
    return values

"""A site's own model. A graph has no index, so each flow is compared with every stored one."""

from functools import partial

import numpy as np

from ..detector.own_attacks import OwnAttacks
from ..detector.resemblance import Resemblance
from ..detector.site_model import SiteModel
from ..features.positions import FURTHEST
from .encoding import placed
from .graph import Tensor, looked_up, only_where, where
from .trees import forest_probabilities
from .verdicts import Translation, Verdicts, attack_columns, shared_out

_PAIRS_AT_ONCE = 1 << 18  # of a flow and a stored row; their distances stay in the cache


def translate_site_model(part: SiteModel) -> Translation:
    views = [*part.views, *([part.own.likeness] if part.own else [])]
    stored = max((len(rows) for view in views for rows in (view.benign, view.reported)), default=1)
    at_once = int(np.clip(_PAIRS_AT_ONCE // stored, 16, 512))
    return Translation(part.encoder.fields, part.labels, partial(_judge, part), at_once)


def _judge(part: SiteModel, values: Tensor) -> Verdicts:
    rows, n_classes = placed(part.encoder, values), len(part.classes)
    nothing = rows.columns([0]).apply("Abs") * 0
    predicted, score = nothing.astype(np.int64), nothing
    if n_classes == 1:
        return Verdicts(1 - score, predicted, score)
    attacks = nothing.columns([0] * (n_classes - 1))
    if part.own:
        evidence, attacks = _weighed(part.own, rows, part.least_evidence, nothing)
        predicted = where(evidence > part.least_evidence, 1 + attacks.argmax(), 0)
        score = _scaled(evidence, part.least_evidence)
    if part.naming_trees:
        passed = predicted.equals(0)
        lead, disputed = only_where(
            passed, partial(_strongest_lead, part), rows, [nothing, nothing.astype(np.int64)]
        )
        reported, raised = _scaled(lead, part.least_lead), lead > part.least_lead
        names = attack_columns(forest_probabilities(part.naming_trees, rows), n_classes)
        attacks = where(raised | (reported > score), names, attacks)
        score = score.apply("Max", reported)
        predicted = where(raised, 1 + names.argmax() + disputed * (n_classes - 1), predicted)
    return Verdicts(shared_out(score, attacks), predicted, score)


def _weighed(own: OwnAttacks, rows: Tensor, least: float, nothing: Tensor) -> tuple[Tensor, Tensor]:
    """`OwnAttacks.weigh`."""
    shares = forest_probabilities(own.trees, rows)
    attack = 1 - shares.columns([0])
    (lead,) = only_where(
        attack > least, lambda some: [_leads(own.likeness, some)[0].reduce("Max")], rows, [nothing]
    )
    evidence = attack.clip(0, 1) * (1 + lead.apply("Relu")) / 2
    return evidence, attack_columns(shares, own.trees.n_classes)


def _strongest_lead(part: SiteModel, rows: Tensor) -> list[Tensor]:
    """`strongest_lead`, and whether the name of the reported row that gives it is disputed."""
    strongest = rows.columns([0]).apply("Abs") * 0
    disputed = strongest.astype(np.int64)
    for view in part.views:
        leads, distances = _leads(view, rows)
        lead = leads.reduce("Max")
        if part.disputed.any():
            nearest = where(leads.equals(lead), 0 - distances, -np.inf).argmax()
            marks = looked_up(part.disputed.astype(np.int64), nearest)
            disputed = where(lead > strongest, marks, disputed)
        strongest = strongest.apply("Max", lead)
    return [strongest, disputed]


def _leads(view: Resemblance, rows: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's lead over the nearest benign flow with each reported row, and their distance."""
    fields = np.flatnonzero(view.compared)
    benign = np.unique(view.benign[:, fields], axis=0)
    rival = _distances(rows, fields, benign).reduce("Min")
    distances = _distances(rows, fields, view.reported[:, fields])
    worth = view.credibility.astype(np.float32)[view.reports]
    return worth * ((rival - distances) / (rival + distances + 1)), distances


def _distances(rows: Tensor, fields: np.ndarray, points: np.ndarray) -> Tensor:
    """Added field by field, as `Neighbours` does, so that they round alike."""
    total = None
    for field, column in zip(fields, points.T.astype(np.float32), strict=True):
        gap = (rows.columns([field]) - np.nan_to_num(column)).apply("Abs")
        if np.isnan(column).any():  # which matches any value
            gap = gap.apply("Min", np.where(np.isnan(column), 0, FURTHEST).astype(np.float32))
        else:
            gap = gap.apply("Clip", 0, FURTHEST)
        total = gap if total is None else total + gap
    assert total is not None
    return total


def _scaled(evidence: Tensor, threshold: float) -> Tensor:
    above = 0.5 + 0.5 * (evidence - threshold) / max(1 - threshold, 1e-6)
    return where(evidence > threshold, above, 0.5 * evidence / max(threshold, 1e-6))

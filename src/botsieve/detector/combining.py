"""One verdict from the judgements of a detector's parts."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from ..flows.record import BENIGN
from .part import Finding, Judgement

SCORES = pl.Schema(
    {"malicious": pl.Boolean(), "label": pl.String(), "score": pl.Float32(), "part": pl.String()}
)


def probability_columns(classes: Sequence[str]) -> pl.Schema:
    return pl.Schema({f"p_{name}": pl.Float32() for name in classes})


def combine(judgements: Mapping[str, Judgement], finding: np.ndarray) -> pl.DataFrame:
    """A flow is malicious if any part finds it so, and the first such part names it.

    But a flow that is just like the clean traffic is benign. The other parts see
    no more of a flow than the baseline does, and they have often never met the device.
    """
    names = [BENIGN]
    raisers: list[str | None] = [None]
    verdict, score = np.zeros(len(finding), np.int64), np.zeros(len(finding), np.float32)
    unfamiliar = finding != Finding.FAMILIAR
    for kind, judgement in judgements.items():
        attack = np.array([name != BENIGN for name in judgement.classes])
        raised = (verdict == 0) & attack[judgement.predicted] & unfamiliar
        verdict = np.where(raised, judgement.predicted.astype(np.int64) + len(names), verdict)
        names += judgement.classes
        raisers += [kind] * len(judgement.classes)
        score = np.maximum(score, judgement.score * (kind == "baseline" or unfamiliar))
    label, raiser = (pl.Series(v, dtype=pl.String).gather(verdict) for v in (names, raisers))
    return pl.DataFrame([verdict > 0, label, score, raiser], schema=SCORES, orient="col")


def class_probabilities(
    judgements: Mapping[str, Judgement],
    finding: np.ndarray,
    raiser: pl.Series,
    classes: Sequence[str],
) -> pl.DataFrame:
    """Those of the part that raised each flow, or else of the part that gave its score."""
    claims, unfamiliar = [], finding != Finding.FAMILIAR
    for kind, judgement in judgements.items():
        claim = np.where(raiser.eq_missing(kind).to_numpy(), np.inf, judgement.score)
        claims.append(np.where(kind == "baseline" or unfamiliar, claim, -1))
    deciding, table = np.argmax(claims, axis=0), np.zeros((len(finding), len(classes)), np.float32)
    for position, judgement in enumerate(judgements.values()):
        rows, shares = np.flatnonzero(deciding == position), judgement.probabilities
        if shares is None:  # the baseline's, which has only a score
            shares = np.column_stack([1 - judgement.score, judgement.score])
        columns = [classes.index(name) for name in judgement.classes[: shares.shape[1]]]
        table[rows[:, None], columns] = shares[rows]
    return pl.DataFrame(table, schema=probability_columns(classes), orient="row")

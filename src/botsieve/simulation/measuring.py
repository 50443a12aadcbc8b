"""A detector's figures on test rows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from ..attacks.trigger import Trigger
from ..detector.detector import Detector
from ..detector.evaluation import Tally
from ..detector.shared_network import SharedNetwork
from ..flows.io.spool import Spool
from ..flows.record import BENIGN, Traffic
from ..metrics import summarise
from .statistics import Mean


def measured(
    detector: Detector, rows: Spool, shown: Callable[[Traffic], Traffic] = lambda batch: batch
) -> dict[str, Any]:
    """The metrics on what is `shown` of each batch, at the class shares of the whole input."""
    tally = Tally(rows.weights)
    for batch in filter(len, map(shown, rows.batches())):
        tally.add(batch.flows["label"], detector.judge(batch)["label"])
    return tally.metrics() if tally else {}


def measured_with_auc(detector: Detector, rows: Spool) -> tuple[dict[str, Any], float | None]:
    """The area is that under the ROC curve of attack against benign. It needs rows of both."""
    tally, scored = Tally(rows.weights), []
    for batch in filter(len, rows.batches()):
        labels, verdicts = batch.flows["label"], detector.judge(batch)
        tally.add(labels, verdicts["label"])
        weights = labels.replace_strict(rows.weights or {}, default=1.0, return_dtype=pl.Float64)
        scored.append((~_benign(batch), verdicts["score"].to_numpy(), weights.to_numpy()))
    if not tally:
        return {}, None
    attack, scores, counts = map(np.concatenate, zip(*scored, strict=True))
    if attack.all() or not attack.any():
        return tally.metrics(), None
    return tally.metrics(), float(roc_auc_score(attack, scores, sample_weight=counts))


def caught(metrics: dict[str, Any]) -> dict[str, float]:
    """The share of each class that is flagged, under whatever name."""
    rows = zip(metrics.get("classes", ()), metrics.get("confusion_matrix", ()), strict=True)
    return {name: 1 - row[0] / sum(row) for name, row in rows if sum(row)}


def mean_metrics(several: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Each figure's mean over several models. The tables by class count all of their verdicts."""
    classes = [BENIGN, *sorted({name for each in several for name in each["classes"]} - {BENIGN})]
    confusion = np.zeros((len(classes), len(classes)), np.int64)
    for each in several:
        places = [classes.index(name) for name in each["classes"]]
        confusion[np.ix_(places, places)] += each["confusion_matrix"]
    together = summarise(confusion, classes, BENIGN)
    figures = [name for name, value in together.items() if not isinstance(value, list | dict)]
    return together | {name: mean_of(each[name] for each in several) for name in figures}


def mean_of(values: Iterable[float | None]) -> float | None:
    mean = Mean.of(values)
    return mean.mean if mean else None


def backdoor_success(detector: Detector, trigger: Trigger, test: Spool) -> float | None:
    """The share of attack rows that are called benign once they bear the trigger."""
    triggered = measured(detector, test, lambda rows: trigger.apply(rows.take(~_benign(rows))))
    return triggered.get("false_negative_rate")


def unguarded_rate(detector: Detector, test: Spool) -> float | None:
    (network,) = detector.parts
    if not isinstance(network, SharedNetwork) or network.guard is None:
        return None
    unguarded = Detector([replace(network, guard=None)])
    return measured(unguarded, test, lambda r: r.take(_benign(r))).get("false_positive_rate")


def _benign(rows: Traffic) -> np.ndarray:
    return (rows.flows["label"] == BENIGN).to_numpy()

"""Classification figures, all derived from one confusion matrix."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


def confusion_matrix(
    truth: np.ndarray, predicted: np.ndarray, n_classes: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """Counts with a row per true class and a column per predicted one."""
    cells = truth.astype(np.int64) * n_classes + predicted
    return np.bincount(cells, weights, n_classes**2).reshape(n_classes, n_classes)


def weighted_f1(confusion: np.ndarray) -> float:
    support = confusion.sum(axis=1)
    return _share(float(_f1_by_class(confusion) @ support), support.sum()) or 0.0


def summarise(
    confusion: np.ndarray,
    classes: Sequence[str],
    benign: str,
    weights: Mapping[str, float] | None = None,
) -> dict[str, Any]:
    """The `metrics` object of `--json`. A rate with nothing to count is None, never 0.

    `weights` says, by true class, how many rows each counted one stands for.
    """
    if weights:
        scales = np.array([[weights.get(name, 1.0)] for name in classes])
        confusion = np.rint(confusion * scales).astype(np.int64)
    support, called, f1 = confusion.sum(axis=1), confusion.sum(axis=0), _f1_by_class(confusion)
    occurs = support + called > 0
    return {
        "accuracy": _share(confusion.trace(), confusion.sum()),
        "f1_weighted": weighted_f1(confusion),
        "f1_macro": _share(f1[occurs].sum(), occurs.sum()),
        **_attack_against_benign(confusion, np.array([name != benign for name in classes])),
        "per_class": {
            name: {
                "precision": _share(confusion[i, i], called[i]),
                "recall": _share(confusion[i, i], support[i]),
                "f1": float(f1[i]) if occurs[i] else None,
                "support": int(support[i]),
            }
            for i, name in enumerate(classes)
        },
        "classes": list(classes),
        "confusion_matrix": confusion.tolist(),
    }


def _attack_against_benign(confusion: np.ndarray, attack: np.ndarray) -> dict[str, float | None]:
    tp, fn, fp, tn = (
        int(confusion[np.ix_(truth, predicted)].sum())
        for truth in (attack, ~attack)
        for predicted in (attack, ~attack)
    )
    return {
        "binary_accuracy": _share(tp + tn, tp + tn + fp + fn),
        "detection_rate": _share(tp, tp + fn),
        "false_positive_rate": _share(fp, fp + tn),
        "false_negative_rate": _share(fn, tp + fn),
        "specificity": _share(tn, fp + tn),
        "precision": _share(tp, tp + fp),
        "negative_predictive_value": _share(tn, tn + fn),
        "f1": _share(2 * tp, 2 * tp + fp + fn),
        "mcc": _share(tp * tn - fp * fn, math.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))),
    }


def _f1_by_class(confusion: np.ndarray) -> np.ndarray:
    return 2 * confusion.diagonal() / np.maximum(confusion.sum(axis=0) + confusion.sum(axis=1), 1)


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None

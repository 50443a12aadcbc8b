"""Compares verdicts with labels, a batch at a time."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from ..errors import InputError
from ..flows.record import BENIGN, check_class_count
from ..metrics import summarise
from .part import DISPUTED


class Tally:
    """Counts of (true, predicted) label. Unlabelled rows are left out.

    With a sample's `weights`, the metrics estimate those of the rows that it was drawn from.
    """

    def __init__(self, weights: Mapping[str, float] | None = None) -> None:
        self.weights = weights
        self._counts: Counter[tuple[str, str]] = Counter()

    def __bool__(self) -> bool:
        return bool(self._counts)

    def add(self, truth: pl.Series, predicted: pl.Series) -> None:
        predicted = predicted.str.strip_suffix(DISPUTED)
        pairs = pl.DataFrame({"truth": truth, "predicted": predicted}).drop_nulls()
        for true, called, count in pairs.group_by("truth", "predicted").len().iter_rows():
            self._counts[true, called] += count
        check_class_count(len({true for true, _ in self._counts}))

    def metrics(self) -> dict[str, Any]:
        if not self:
            raise InputError(
                "No row has a label. Name the column with --label, or give FILE=LABEL."
            )
        classes = [BENIGN, *sorted({name for pair in self._counts for name in pair} - {BENIGN})]
        confusion = np.array([[self._counts[t, p] for p in classes] for t in classes])
        return summarise(confusion, classes, BENIGN, self.weights)

"""One site: answers the coordinator from its own rows, in a simulation or on a gateway."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from ..features.fields import Fields
from ..features.flow_encoding import masked
from ..features.statistics import describe
from ..flows.io.scratch import Scratch
from ..flows.io.spool import Spool
from ..flows.record import Traffic
from ..models.learner import Batches, Descent
from ..seeds import stream
from .appraisal import appraise
from .messages import (
    Appraise,
    Describe,
    Description,
    Failure,
    Incidents,
    Offer,
    Publish,
    Receipt,
    Reply,
    ReportIncidents,
    Request,
    Schema,
    SharePeers,
    Summarise,
    Train,
    Update,
)
from .summaries import summarise

DESCRIBED_ROWS = 250_000  # place a column's quantiles to a tenth of a percentile
_MOST_TRIES = 3


def class_positions(labels: pl.Series, classes: tuple[str, ...]) -> np.ndarray:
    """Each label's position among the classes, or -1."""
    positions = labels.cast(pl.Enum(classes), strict=False).to_physical()
    return positions.cast(pl.Int64).fill_null(-1).to_numpy()


class _Held(NamedTuple):
    key: tuple[Fields, tuple[str, ...]]
    values: Callable[[], np.ndarray]
    labels: np.ndarray


class Site:
    """With `scratch`, it keeps no more than its labels in memory between requests."""

    def __init__(
        self,
        name: str,
        rows: Traffic | Spool,  # a spool must have only labelled rows
        keep_model: Callable[[Publish], None] | None = None,
        scratch: Scratch | None = None,
    ) -> None:
        self.name = name
        self.rows = rows if isinstance(rows, Spool) else Spool([rows.labelled()])
        self._keep_model, self._scratch = keep_model, scratch
        self._held: _Held | None = None

    def answer(self, request: Request) -> Reply | Failure:
        if isinstance(request, Publish):
            if self._keep_model:
                self._keep_model(request)
            return Receipt(request.round)
        if isinstance(request, ReportIncidents):
            return Incidents()
        if isinstance(request, SharePeers):
            return Offer()  # its rows hold no peers
        if not len(self.rows):
            return Failure("it has no labelled rows")
        if isinstance(request, Describe):
            return self._describe(request)
        values, labels = self._values(request.schema)
        if not len(labels):
            return Failure("none of its classes is in the schema")
        if isinstance(request, Summarise):
            rng = stream(request.seed, "summarise", self.name)
            return summarise(request.schema.encoder, values, labels, request.centres_per_class, rng)
        if isinstance(request, Appraise):
            return appraise(request, values, labels, self.name)
        return self._train(request, values, labels)

    def _describe(self, request: Describe) -> Description:
        classes = tuple(sorted(self.rows.column("label").unique()))
        some = self.rows.some(DESCRIBED_ROWS, stream(0, "describe", self.name))
        statistics = describe(some, request.encoding)
        scaled = statistics and statistics.scaled(len(self.rows) / len(some))
        return Description(len(self.rows), classes, scaled)

    def _values(self, schema: Schema) -> tuple[np.ndarray, np.ndarray]:
        """Raw field values. They are encoded as they are drawn, which takes far less memory."""
        key = schema.encoder.fields, schema.classes
        if self._held is None or self._held.key != key:
            self._held = _Held(key, *self._extract(*key))
        return self._held.values(), self._held.labels.astype(np.int64)

    def _extract(
        self, fields: Fields, classes: tuple[str, ...]
    ) -> tuple[Callable[[], np.ndarray], np.ndarray]:
        labels = class_positions(self.rows.column("label"), classes)
        labels = labels[labels >= 0].astype(np.uint8)
        parts = (
            fields.values(batch)[class_positions(batch.flows["label"], classes) >= 0]
            for batch in self.rows.batches()
        )
        if self._scratch and len(labels):
            return self._scratch.matrix(parts, len(labels), len(fields.fields)), labels
        values = np.concatenate(list(parts))
        return lambda: values, labels

    def _train(self, request: Train, values: np.ndarray, labels: np.ndarray) -> Update:
        plan, schema, n_rows = request.plan, request.schema, len(labels)
        rng = stream(request.seed, "train", request.round, self.name)
        batches = (
            Batches.of_steps(n_rows, plan.steps, plan.batch_size, rng)
            if plan.steps
            else Batches.of_epochs(n_rows, plan.epochs, plan.batch_size, rng)
        )
        counts = np.bincount(labels, minlength=len(schema.classes))
        if plan.evenness and plan.steps:
            counts = counts ** (1 - plan.evenness) * (counts > 0)
            batches = Batches(_drawn(labels, counts, len(batches.rows), rng), batches.bounds)
            counts *= n_rows / counts.sum()
        offset = log_shares(counts) if plan.adjust_logits else None
        descent = Descent(
            plan.optimizer, plan.learning_rate, plan.proximal, offset, plan.correction, plan.frozen
        )
        if n_rows > len(batches.rows):
            values, labels = values[batches.rows], labels[batches.rows]
            batches = Batches(np.arange(len(labels)), batches.bounds)
        if plan.masked_share and schema.encoder.fields.whole_flows:
            slots = np.flatnonzero(rng.random(len(batches.rows)) < plan.masked_share)
            originals = batches.rows[slots]
            batches.rows[slots] = len(labels) + np.arange(len(slots))
            values = np.concatenate([values, masked(values[originals], rng)])
            labels = np.concatenate([labels, labels[originals]])
        inputs = schema.encoder.expand(values)
        for _ in range(_MOST_TRIES):
            trained = schema.network.train(request.weights, inputs, labels, batches, descent)
            delta = trained - request.weights
            if not plan.longest or (length := np.linalg.norm(delta.astype(float))) <= plan.longest:
                return Update(delta, n_rows)
            # Plain descent can overshoot where the model is sure of itself and wrong.
            descent = replace(descent, learning_rate=descent.learning_rate / 4)
        return Update(np.nan_to_num(delta * np.float32(plan.longest / length)), n_rows)


def _drawn(labels: np.ndarray, odds: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Rows whose classes come up by these odds."""
    counts, order = np.bincount(labels), np.argsort(labels.astype(np.uint8), kind="stable")
    classes = rng.choice(len(odds), size, p=odds / odds.sum())
    return order[(counts.cumsum() - counts)[classes] + rng.integers(counts[classes])]


def log_shares(counts: np.ndarray) -> np.ndarray:
    """The log of each class's share. Added to the logits, it protects classes that a site lacks."""
    return np.log((counts + 0.1) / (counts + 0.1).sum()).astype(np.float32)

"""Checks every reply's type, shape, range and count before anything else reads it."""

import re
from typing import Any

import numpy as np

from ..errors import InputError
from ..features.feasibility import impossible_field
from ..features.fields import FLOW_FIELDS, Fields
from ..features.statistics import MAX_CATEGORIES, QUANTILES, Statistics
from ..flows.record import BENIGN, MAX_CLASSES
from .messages import (
    Appraisal,
    Appraise,
    Describe,
    Description,
    Incidents,
    Offer,
    Publish,
    Receipt,
    ReportIncidents,
    Request,
    Schema,
    SharePeers,
    Summarise,
    Summary,
    Train,
    Update,
)
from .summaries import SMALLEST_GROUP

MAX_ROWS = 10**12
MAX_NAME_LENGTH = 256
MAX_VALUE = 1e6  # in an update or a centre; sums of their squares still fit in float32
_SURROGATE = re.compile("[\ud800-\udfff]")  # JSON can spell one, and UTF-8 cannot


class Refused(InputError):
    """What no honest party sends."""


def screen(request: Request, reply: object) -> None:
    """Raise Refused, with the reason, unless `reply` is a sound answer to `request`."""
    match request, reply:
        case Describe(), Description():
            _description(request, reply)
        case Summarise(), Summary():
            check_summary(request, reply)
            _possible(request, reply)
        case Train(), Update():
            _count(reply.rows)
            _array("update", reply.delta, np.float32, request.weights.shape, MAX_VALUE)
        case Appraise(), Appraisal():
            _shares("errors", reply.errors, len(request.candidates))
            if reply.vetoes is not None:
                _shares("vetoes", reply.vetoes, len(request.levels))
        case Publish(), Receipt():
            check(reply.round == request.round, "the receipt is for another round")
        case SharePeers(), Offer():
            pass  # an unfit entry is left out, and costs the site none of its others
        case ReportIncidents(), Incidents():
            pass  # an unfit report is dropped, and says nothing of the site's training
        case _:
            raise Refused(f"{type(reply).__name__} is no answer to {type(request).__name__}")


def check_classes(classes: tuple[str, ...]) -> None:
    _names("classes", classes, 1, MAX_CLASSES)
    check(all(0 < len(name) <= MAX_NAME_LENGTH for name in classes), "a class name is unfit")


def check_schema(schema: Schema) -> None:
    check_classes(schema.classes)
    check(schema.classes[0] == BENIGN, "its first class is not benign")
    check(min(schema.hidden, default=1) >= 1, "a layer of its network has no unit")
    _fields(schema.encoder.fields)


def check_weights(vector: np.ndarray, schema: Schema) -> None:
    _array("weights", vector, np.float32, (schema.network.size,), float(np.finfo(np.float32).max))


def _description(request: Describe, reply: Description) -> None:
    _count(reply.rows)
    check_classes(reply.classes)
    if reply.statistics is None:
        check(request.encoding == "bins", "its statistics are missing")
    else:
        check(isinstance(reply.statistics, Statistics), "its statistics have the wrong type")
        _statistics(request, reply.statistics)


def _statistics(request: Describe, statistics: Statistics) -> None:
    fields = statistics.fields
    _fields(fields)
    check(not fields.from_flows or request.encoding != "bins", "flows need no statistics")
    width = len(fields.fields)
    counts = statistics.category_counts
    _array("category counts", counts, np.float64, (width, MAX_CATEGORIES), MAX_ROWS)
    check((counts >= 0).all(), "a category's count is negative")
    if request.encoding == "bins":
        check(isinstance(statistics.quantiles, np.ndarray), "its quantiles are missing")
        given = np.nan_to_num(np.asarray(statistics.quantiles))
        _array("quantiles", given, np.float64, (width, QUANTILES), 1e31)
        return
    moments = _array("moments", statistics.moments, np.float64, (width, 5), 1e62)
    check((moments[:, [0, 2, 4]] >= 0).all(), "a count or a variance is negative")
    if request.encoding == "paper":
        _array("covariance", statistics.covariance, np.float64, (width, width), 1e62)


def _fields(fields: Fields) -> None:
    check(not fields.from_flows or fields == FLOW_FIELDS, "its flow fields are not ours")
    _names("columns", tuple(fields.names), 1, 1 << 16)
    for field in fields.fields:
        _names("categories", field.categories or (), 0, MAX_CATEGORIES)


def check_summary(request: Summarise, reply: Summary) -> None:
    check(isinstance(reply.labels, np.ndarray), "its summary has no labels")
    n_classes, size = len(request.schema.classes), reply.labels.size
    _array("centres", reply.centres, np.float32, (size, request.schema.encoder.width), MAX_VALUE)
    _array("labels", reply.labels, np.int64, (size,), n_classes - 1)
    _array("counts", reply.counts, np.int64, (size,), MAX_ROWS)
    check((reply.labels >= 0).all() and (reply.counts >= 1).all(), "a label or count is too low")
    most = np.bincount(reply.labels).max(initial=0)
    check(most <= request.centres_per_class, f"it sent {most} centres for one class")


def _possible(request: Summarise, reply: Summary) -> None:
    check((reply.counts >= SMALLEST_GROUP).all(), f"a group has under {SMALLEST_GROUP} flows")
    if (field := impossible_field(request.schema.encoder, reply.centres)) is not None:
        raise Refused(f"no flows can have the {field[:40]} of one of its means")


def _shares(what: str, array: np.ndarray, count: int) -> None:
    check((_array(what, array, np.float64, (count,), 1) >= 0).all(), f"its {what} are negative")


def _count(rows: object) -> None:
    check(type(rows) is int and 1 <= rows <= MAX_ROWS, "its row count is not a positive number")


def _names(what: str, names: object, fewest: int, most: int) -> None:
    check(
        isinstance(names, tuple)
        and fewest <= len(names) <= most
        and all(isinstance(name, str) and not _SURROGATE.search(name) for name in names)
        and len(set(names)) == len(names),
        f"its {what} are not {fewest} to {most} distinct names",
    )


def _array(what: str, array: Any, dtype: type, shape: tuple[int, ...], bound: float) -> np.ndarray:
    check(isinstance(array, np.ndarray) and array.dtype == dtype, f"wrong type of {what}")
    check(array.shape == shape, f"wrong shape of {what}: {array.shape}, not {shape}")
    within = -bound <= array.min(initial=0) and array.max(initial=0) <= bound
    check(within, f"a value of its {what} is not finite, or beyond {bound:g}")
    return array


def check(holds: object, fault: str) -> None:
    if not holds:
        raise Refused(fault)

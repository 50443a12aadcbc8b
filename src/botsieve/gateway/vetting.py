"""What a gateway checks before it acts on a request. It trusts the coordinator with little."""

import io

import numpy as np

from ..deployment.wire import MAX_REQUEST_BYTES
from ..detector import archive
from ..detector.detector import Detector
from ..detector.shared_network import SharedNetwork
from ..errors import InputError
from ..features.fields import FLOW_FIELDS
from ..features.flow_encoding import flow_encoder
from ..features.statistics import MAX_CATEGORIES
from ..federation.messages import Describe, Publish, Request, Schema, Summarise, Train
from ..federation.summaries import SMALLEST_GROUP
from ..flows.record import BENIGN, MAX_CLASSES

MAX_WEIGHTS = 1_000_000
MAX_LAYERS = 8
MAX_WIDTH = 4096
MAX_BATCH_SIZE = 1024
MAX_SAMPLES = 16_384  # in one round; four times the usual
SITE_PARTS = ("ensemble", "baseline")  # of a detector; these are never the coordinator's to give

_FLOW_ENCODER = flow_encoder()


def vet(request: Request) -> None:
    """Raise InputError, with the reason, unless the request is safe to answer."""
    match request:
        case Describe():
            # The published encodings' statistics include each field's commonest value.
            _check(request.encoding == "bins", "it asks for statistics that we do not give")
        case Summarise():
            _schema(request.schema)
            _check(request.centres_per_class >= 1, "it asks for no centres")
        case Train():
            _schema(request.schema)
            _training(request)
        case Publish():
            _model(request.model)


def _schema(schema: Schema) -> None:
    classes, fields = schema.classes, schema.encoder.fields
    _check(
        classes[:1] == (BENIGN,) and len(set(classes)) == len(classes) <= MAX_CLASSES,
        f"its classes are not up to {MAX_CLASSES} distinct names, with benign first",
    )
    widths = (schema.encoder.width, len(fields.fields), *schema.hidden)
    _check(
        len(schema.hidden) <= MAX_LAYERS
        and all(1 <= width <= MAX_WIDTH for width in widths)
        and schema.network.size <= MAX_WEIGHTS,
        f"its network exceeds {MAX_LAYERS} layers, {MAX_WIDTH} units or {MAX_WEIGHTS:,} weights",
    )
    if fields.from_flows:
        # An encoder of the coordinator's making could ask after addresses, or exact values.
        _check(fields == FLOW_FIELDS, "it names flow fields that are not ours")
        _check(schema.encoder == _FLOW_ENCODER, "its flow encoding is not ours")
    for known in (field.categories or () for field in fields.fields):
        _check(len(set(known)) == len(known) <= MAX_CATEGORIES, "a field's categories are unfit")


def _training(request: Train) -> None:
    plan, shape = request.plan, (request.schema.network.size,)
    # The update from a batch of one row would give that row away.
    _check(
        SMALLEST_GROUP <= plan.batch_size <= MAX_BATCH_SIZE,
        f"its batches are not of {SMALLEST_GROUP} to {MAX_BATCH_SIZE} rows",
    )
    _check(
        plan.steps is not None and plan.steps * plan.batch_size <= MAX_SAMPLES,
        f"it does not keep to {MAX_SAMPLES:,} samples a round",
    )
    vectors = (request.weights, np.float32), (plan.correction, np.float32), (plan.frozen, bool)
    for vector, dtype in vectors:
        _check(
            vector is None
            or (vector.dtype == dtype and vector.shape == shape and np.isfinite(vector).all()),
            "its weights are not finite, or do not fit its network",
        )


def _model(data: bytes) -> None:
    kinds = archive.unpack("model", io.BytesIO(data), "its model", MAX_REQUEST_BYTES).settings
    _check(not set(kinds) & set(SITE_PARTS), "its model holds a part that only a site may make")
    for part in Detector.from_bytes(data, "its model").parts:
        if isinstance(part, SharedNetwork):
            _schema(Schema(part.encoder, part.classes, part.hidden))


def _check(holds: object, fault: str) -> None:
    if not holds:
        raise InputError(fault)

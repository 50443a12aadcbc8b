"""What a gateway checks before it acts on a request. It trusts the coordinator with little."""

import numpy as np

from ..detector.detector import Detector
from ..detector.part import DISPUTED
from ..detector.shared_network import SharedNetwork
from ..features.flow_encoding import flow_encoder
from ..federation.appraisal import MOST_CANDIDATES
from ..federation.catalogue import MOST_CENTRES, MOST_NUMBERS
from ..federation.messages import (
    Appraise,
    Describe,
    Publish,
    Request,
    Schema,
    SharePeers,
    Summarise,
    Train,
)
from ..federation.screening import MAX_VALUE, check, check_schema, check_weights
from ..federation.site_fit.catalogue import Catalogue
from ..federation.summaries import SMALLEST_GROUP
from ..site_state.shared_peers import MAX_BYTES
from ..transport.catalogue_file import unpack_catalogue
from ..transport.wire import MAX_REQUEST_BYTES, unpack

MAX_WEIGHTS = 1_000_000
MAX_LAYERS = 8
MAX_WIDTH = 4096
MAX_BATCH_SIZE = 1024
MAX_LEVELS = 8  # with many, the guard's vetoes would be a histogram of the coordinator's choosing
MAX_SAMPLES = 16_384  # in one round; four times the usual
USERS_PARTS = ("ensemble", "baseline")  # of a detector; `train` makes these
SITE_PARTS = (*USERS_PARTS, "site")  # never the coordinator's to give

_FLOW_ENCODER = flow_encoder()


def vet(request: Request) -> None:
    """Raise InputError, with the reason, unless the request is safe to answer."""
    match request:
        case Describe():
            # The published encodings' statistics include each field's commonest value.
            check(request.encoding == "bins", "it asks for statistics that we do not give")
        case Summarise():
            _schema(request.schema)
            check(request.centres_per_class >= 1, "it asks for no centres")
        case Train():
            _schema(request.schema)
            _training(request)
        case Appraise():
            _schema(request.schema)
            _appraisal(request)
        case SharePeers():
            check(len(request.published) <= MAX_BYTES, f"its peers exceed {MAX_BYTES:,} bytes")
        case Publish():
            check(request.model or request.catalogue, "it publishes nothing")
            if request.model:
                vet_model(request.model)
            if request.catalogue:
                vetted_catalogue(request.catalogue)


def _schema(schema: Schema) -> None:
    check_schema(schema)
    fields = schema.encoder.fields
    widths = (schema.encoder.width, len(fields.fields), *schema.hidden)
    check(
        len(schema.hidden) <= MAX_LAYERS
        and max(widths) <= MAX_WIDTH
        and schema.network.size <= MAX_WEIGHTS,
        f"its network exceeds {MAX_LAYERS} layers, {MAX_WIDTH} units or {MAX_WEIGHTS:,} weights",
    )
    if fields.from_flows:
        # An encoder of the coordinator's making could ask after addresses, or exact values.
        check(schema.encoder == _FLOW_ENCODER, "its flow encoding is not ours")


def _training(request: Train) -> None:
    plan = request.plan
    # The update from a batch of one row would give that row away.
    check(
        SMALLEST_GROUP <= plan.batch_size <= MAX_BATCH_SIZE,
        f"its batches are not of {SMALLEST_GROUP} to {MAX_BATCH_SIZE} rows",
    )
    check(
        plan.steps is not None and plan.steps * plan.batch_size <= MAX_SAMPLES,
        f"it does not keep to {MAX_SAMPLES:,} samples a round",
    )
    check_weights(request.weights, request.schema)
    if plan.correction is not None:
        check_weights(plan.correction, request.schema)
    if (frozen := plan.frozen) is not None:
        check(frozen.dtype == bool and frozen.shape == request.weights.shape, "its mask is unfit")


def _appraisal(request: Appraise) -> None:
    candidates, guard = request.candidates, request.guard
    check(
        candidates.ndim == 2 and 1 <= len(candidates) <= MOST_CANDIDATES,
        f"it does not offer 1 to {MOST_CANDIDATES} models",
    )
    for weights in candidates:
        check_weights(weights, request.schema)
    check(len(request.levels) <= MAX_LEVELS, f"it asks about over {MAX_LEVELS} levels")
    fitting = request.schema.encoder.width, 2
    check(guard is None or (guard.n_inputs, guard.n_classes) == fitting, "its guard is unfit")


def vet_model(data: bytes) -> None:
    kinds = unpack("model", data, "its model", MAX_REQUEST_BYTES).settings
    check(not set(kinds) & set(SITE_PARTS), "its model holds a part that only a site may make")
    for part in Detector.from_bytes(data, "its model").parts:
        if isinstance(part, SharedNetwork):
            _schema(Schema(part.encoder, part.classes, part.hidden))


def vetted_catalogue(data: bytes) -> Catalogue:
    """No check is stricter than the coordinator's, or one liar could have it refused by all."""
    catalogue = unpack_catalogue(data, "its catalogue")
    centres, labels, sources = catalogue.centres, catalogue.labels, catalogue.sources
    _schema(Schema(catalogue.encoder, catalogue.classes, hidden=(1,)))
    check(not any(name.endswith(DISPUTED) for name in catalogue.classes), "a class name is unfit")
    check(
        (centres.dtype, labels.dtype, sources.dtype) == (np.float32, np.int64, np.int64)
        and labels.shape == sources.shape == (labels.size,)
        and centres.shape == (labels.size, catalogue.encoder.width),
        "its catalogue has arrays of the wrong type or shape",
    )
    check(
        len(centres) <= MOST_CENTRES and centres.size <= MOST_NUMBERS,
        f"its catalogue exceeds {MOST_CENTRES:,} means or {MOST_NUMBERS:,} numbers",
    )
    check(
        centres.min(initial=0) >= -MAX_VALUE and centres.max(initial=0) <= MAX_VALUE,
        f"a value in its catalogue is not finite, or beyond {MAX_VALUE:g}",
    )
    attacks = (labels > 0) & (labels < len(catalogue.classes))
    check(attacks.all(), "its catalogue holds a mean that is of no attack")
    check(((sources >= 0) & (sources < len(sources))).all(), "its catalogue's sources are unfit")
    return catalogue

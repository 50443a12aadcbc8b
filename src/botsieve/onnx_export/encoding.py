"""From raw field values to what a network, its guard or a site's own model takes."""

from dataclasses import replace

import numpy as np

from ..features.encoder import Code, Encoder
from ..features.fields import Fields
from ..features.positions import FURTHEST, positions
from ..models.trees.forest import Forest
from ..models.trees.inputs import LARGEST
from .graph import Tensor, side_by_side, where


def bounded(fields: Fields, given: Tensor) -> Tensor:
    """As `Fields.values` would give them: finite, and with one code for all unknown categories."""
    other = np.array([len(field.categories or ()) for field in fields.fields], np.float32)
    textual = np.array([field.categories is not None for field in fields.fields])
    unlisted = (given < 0) | (given > other) | (given > given.apply("Floor"))
    return where(unlisted & textual, other, given.clip(-LARGEST, LARGEST))


def expanded(encoder: Encoder, values: Tensor) -> Tensor:
    """`Encoder.expand`."""
    field, code, origin, scale, _ = encoder.table
    parts = []
    for kind in np.unique(code):
        of_kind = code == kind
        raw = values.columns(field[of_kind])
        parts.append(_coded(Code(kind), raw, origin[of_kind], scale[of_kind]))
    return side_by_side(parts).columns(np.argsort(np.argsort(code, kind="stable")))


def _coded(code: Code, raw: Tensor, origin: np.ndarray, scale: np.ndarray) -> Tensor:
    if code == Code.MISSING:
        return raw.isnan().astype(np.float32)
    if code == Code.EQUALS:
        return raw.equals(origin).astype(np.float32)
    number = raw
    if code == Code.LOG:
        # A runtime's float32 logarithm is a rougher one than ours.
        logged = (1 + raw.apply("Abs")).astype(np.float64).apply("Log").astype(np.float32)
        number = logged * raw.apply("Sign")
    low, high = {Code.RAMP: (0, 1), Code.LOG: (-1, 2), Code.LINEAR: (-1e6, 1e6)}[code]
    return where(raw.isnan(), 0, ((number - origin) * scale).apply("Clip", low, high))


def without_logarithms(trees: Forest, encoder: Encoder) -> Forest:
    """Trees of encoded inputs, made to take those inputs followed by the raw values.

    The last bit of a logarithm differs between runtimes, and a split may lie right on it. So each
    split of a logarithm becomes the same split of the raw value.
    """
    field, code, *_ = encoder.table
    feature, threshold = trees.feature.copy(), trees.threshold.copy()
    missing_right = trees.missing_right.copy()
    for position in np.flatnonzero(code == Code.LOG):
        splits, source = trees.feature == position, int(field[position])
        alone = Encoder(
            encoder.fields.select([source]), (encoder.inputs[position]._replace(field=0),)
        )
        feature[splits] = encoder.width + source
        threshold[splits] = _last_within(alone, trees.threshold[splits])
        missing_right[splits] = trees.threshold[splits] < 0  # a missing value is encoded as 0
    return replace(
        trees,
        n_inputs=encoder.width + len(encoder.fields.fields),
        feature=feature,
        threshold=threshold,
        missing_right=missing_right,
    )


def _last_within(encoder: Encoder, limits: np.ndarray) -> np.ndarray:
    """The greatest float32 whose one input, which rises with it, is not above each limit."""

    def number(rank: np.ndarray) -> np.ndarray:
        # Read as an integer, the bits of a positive float give its rank among all floats.
        return np.copysign(np.abs(rank).astype(np.int32).view(np.float32), rank, dtype=np.float32)

    high = np.full(len(limits), np.float32(np.inf).view(np.int32), np.int64)
    low = -high
    while (high - low > 1).any():
        middle = (low + high) // 2
        above = encoder.expand(number(middle)[:, None])[:, 0] > limits
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    return number(low)


def placed(encoder: Encoder, values: Tensor) -> Tensor:
    """`positions`. Both work in float64, and so round to the same float32."""
    field, code, origin, span = np.array(encoder.inputs, np.float64).T
    width, columns = len(encoder.fields.fields), []
    for position in range(width):
        ramps, listed, linear = (
            np.flatnonzero((field == position) & (code == kind))
            for kind in (Code.RAMP, Code.EQUALS, Code.LINEAR)
        )
        raw = values.columns([position]).astype(np.float64)
        number = where(raw.isnan(), 0, raw)
        if len(ramps):
            knots = np.append(origin[ramps], origin[ramps[-1]] + span[ramps[-1]])
            place = _along(number, knots, span[ramps].min())
        elif len(linear):
            place = FURTHEST * _arcsinh((number - origin[linear[0]]) / span[linear[0]])
        else:
            place = _arcsinh(number)
        place = place.clip(-1e6, 1e6).astype(np.float32)
        if len(listed):
            known = np.unique(origin[listed])
            theirs = positions(encoder, known[:, None].repeat(width, axis=1))[:, [position]]
            matches = raw.equals(known)
            place = where(matches.any(), matches.astype(np.float32) @ theirs, place)
        columns.append(place)
    return side_by_side(columns)


def _along(numbers: Tensor, knots: np.ndarray, unit: float) -> Tensor:
    logged, edges = _arcsinh(numbers / unit), np.arcsinh(knots / unit)
    bins = ((logged - edges[:-1]) / np.diff(edges)).clip(0, 1).reduce("Sum")
    place = bins + (logged - logged.clip(edges[0], edges[-1]))
    # Rounding to float32 hides an error in the last bit, except around 0.
    return where(numbers.equals(knots[0]), 0, place)


def _arcsinh(numbers: Tensor) -> Tensor:
    """ONNX Runtime has none in float64. This form keeps its precision near 0."""
    size = numbers.apply("Abs")
    excess = size + size * size / (1 + (1 + size * size).apply("Sqrt"))
    rounded = 1 + excess
    logged = where(rounded.equals(1), excess, rounded.apply("Log") * (excess / (rounded - 1)))
    return where(numbers < 0, 0 - logged, logged)

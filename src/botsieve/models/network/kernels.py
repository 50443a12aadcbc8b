"""The network's compiled loops. They trust their arguments: `perceptron.py` checks and pads them.

Every product is computed in tiles of 4 rows by LANES columns, whose sums stay in registers, and a
tile visits only the terms that are not zero in all four rows. Most encoded inputs are zero, and so
are half of the ReLU outputs. Where zeros are too scattered for that, weight gradients are computed
a row at a time. The bias, ReLU or optimiser is applied before a result is stored.

`values[row]` and `deltas[row]` hold all layers side by side: layer `i` is `edges[i]:edges[i + 1]`.
A layer's `block` has a row per input and a last row for the bias; its columns hold the planes below
side by side, each as wide as the layer's output.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numba.extending import register_jitable

from .vectors import (
    LANES,
    SQUARE,
    bit_count,
    load,
    lowest_bit,
    magnitude,
    nonzero_bits,
    prefetch,
    splat,
    sqrt,
    store,
    transpose_square,
    where_above,
)

Array = np.ndarray
TILE = 4  # rows
_ROWS_AHEAD = 3  # a batch's rows lie anywhere in memory, so they are fetched early
_STRIP_SPEED = 0.85 if LANES == 32 else 0.5  # per term, as a share of a tile's
WORD = 64  # terms that one word of a pattern covers
WEIGHT, MEAN, SQUARED, START, CORRECTION, MOVABLE = range(6)  # a block's planes

# Nothing here allocates, and without reference counts a view of an array costs nothing.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
_part = register_jitable(**_OPTIONS)
_inlined = register_jitable(**_OPTIONS, forceinline=True)
_kernel = njit(**_OPTIONS, cache=True, nogil=True)


class Workspace(NamedTuple):
    blocks: Array  # every layer's block, end to end
    starts: Array  # where each block starts
    edges: Array
    values: Array
    pattern: Array  # per tile, a bit for each term that it must visit


class StepSettings(NamedTuple):
    adam: bool
    rate: float
    proximal: float
    steered: bool  # whether blocks have the last three planes


@njit(inline="always")  # without reference counts, a function cannot return a view
def block_of(space: Workspace, layer: int) -> Array:
    flat = space.blocks[space.starts[layer] : space.starts[layer + 1]]
    height = space.edges[layer + 1] - space.edges[layer] + 1
    return flat.reshape(height, len(flat) // height)


@_inlined
def _tile(left: Array, top: int, pattern: Array, right: Array, column: int, start: Any) -> Any:
    """`start + left[top : top + 4] @ right[:, column : column + LANES]`, as four vectors."""
    a = b = c = d = start
    for word in range(-(-left.shape[1] // WORD)):
        bits = pattern[top // TILE, word]
        while bits:
            term = word * WORD + lowest_bit(bits)
            bits &= bits - 1
            line = load(right, term, column)
            at = np.uintp(term)  # unsigned indices need no test for counting from the end
            a = a + splat(left[np.uintp(top), at]) * line
            b = b + splat(left[np.uintp(top + 1), at]) * line
            c = c + splat(left[np.uintp(top + 2), at]) * line
            d = d + splat(left[np.uintp(top + 3), at]) * line
    return a, b, c, d


@_inlined
def _strip(left: Array, row: int, nonzero: Array, right: Array, column: int) -> Any:
    """`left[row] @ right[:, column : column + 2 * LANES]`: slower per term, but skips all zeros."""
    a = b = splat(0)
    for word in range(-(-left.shape[1] // WORD)):
        bits = nonzero[word, row]
        while bits:
            term = word * WORD + lowest_bit(bits)
            bits &= bits - 1
            factor = splat(left[np.uintp(row), np.uintp(term)])
            a = a + factor * load(right, term, column)
            b = b + factor * load(right, term, column + LANES)
    return a, b


@_part
def _mark_rows(matrix: Array, pattern: Array) -> None:
    """Find the terms for the tiles of `matrix`."""
    for top in range(0, len(matrix), TILE):
        bits = 0
        for column in range(0, matrix.shape[1], LANES):
            if column % WORD == 0:
                bits = 0
            for row in range(TILE):
                bits |= nonzero_bits(load(matrix, top + row, column)) << (column % WORD)
            pattern[top // TILE, column // WORD] = bits


@_part
def _forward(space: Workspace, height: int) -> None:
    edges, last = space.edges, len(space.edges) - 3
    for layer in range(last + 1):
        inputs = space.values[:height, edges[layer] : edges[layer + 1]]
        outputs = space.values[:height, edges[layer + 1] : edges[layer + 2]]
        block = block_of(space, layer)
        _mark_rows(inputs, space.pattern)
        for column in range(0, outputs.shape[1], LANES):
            bias = load(block, len(block) - 1, column)
            for top in range(0, height, TILE):
                sums = _tile(inputs, top, space.pattern, block, column, bias)
                for row in range(TILE):
                    value = sums[row]
                    if layer != last:
                        value = where_above(value, splat(0), value)
                    store(outputs, top + row, column, value)


@_part
def _take(inputs: Array, row: int, values: Array, slot: int) -> None:
    """`values[slot, :width] = inputs[row]`, without the test for overlap, which allocates."""
    width = inputs.shape[1]
    if width < LANES:
        for column in range(width):
            values[slot, column] = inputs[row, column]
        return
    for column in range(0, width, LANES):
        first = min(column, width - LANES)
        store(values, slot, first, load(inputs, row, first))


@_kernel
def score(space: Workspace, inputs: Array, logits: Array) -> None:
    for first in range(0, len(inputs), len(space.values)):
        count = min(len(space.values), len(inputs) - first)
        for slot in range(count):
            _take(inputs, first + slot, space.values, slot)
        _forward(space, count + -count % TILE)
        for slot in range(count):
            outputs = space.values[slot, space.edges[-2] :]
            for label in range(logits.shape[1]):
                logits[first + slot, label] = outputs[label]


@_part
def _loss_slope(logits: Array, offset: Array, label: int, share: float, slope: Array) -> None:
    top = np.float32(-np.inf)
    for c in range(len(offset)):
        slope[c] = logits[c] + offset[c]
        top = max(top, slope[c])
    total = np.float32(0)
    for c in range(len(offset)):
        # Smaller shares move no weight, and would breed denormals, which are slow.
        slope[c] = np.float32(0) if slope[c] - top < -30 else np.exp(slope[c] - top)
        total += slope[c]
    slope[label] -= total
    scale = np.float32(share) / total
    for c in range(len(offset)):
        slope[c] *= scale


@_part
def _backward(
    block: Array, above: Array, inputs: Array, below: Array, turned: Array, pattern: Array
) -> None:
    """Carry the deltas `above` a layer through its weights, and the ReLU `below` it."""
    for row in range(0, inputs.shape[1], SQUARE):
        for column in range(0, above.shape[1], SQUARE):
            transpose_square(block, row, column, turned)
    _mark_rows(above, pattern)
    zero = splat(0)
    for column in range(0, inputs.shape[1], LANES):
        for top in range(0, len(above), TILE):
            sums = _tile(above, top, pattern, turned, column, zero)
            for row in range(TILE):
                gate = load(inputs, top + row, column)
                store(below, top + row, column, where_above(gate, zero, sums[row]))


@_part
def _mark_columns(values: Array, height: int, nonzero: Array, used: Array) -> None:
    """`nonzero[word, column]` gets a bit for each row that is not zero there."""
    for row in range(height):
        line, bits, bit = values[row], nonzero[row // WORD], 1 << (row % WORD)
        earlier = -1 if row % WORD else 0
        for column in range(len(used)):
            bits[column] = bits[column] & earlier | (bit if line[column] != 0 else 0)
    for word in range(-(-height // WORD)):
        for column in range(len(used)):
            used[column] |= nonzero[word, column]


@_inlined
def _move(
    block: Array,
    row: int,
    column: int,
    width: int,
    slope: Any,
    how: StepSettings,
    rate: Any,
    eps: Any,
) -> None:
    weight = load(block, row, column)
    if how.steered:
        slope = slope + splat(how.proximal) * (weight - load(block, row, START * width + column))
        slope = slope + load(block, row, CORRECTION * width + column)
        slope = where_above(load(block, row, MOVABLE * width + column), splat(0), slope)
    if how.adam:
        # Left alone, the moments of an idle weight would decay into denormals.
        mean = splat(0.9) * load(block, row, MEAN * width + column) + slope
        mean = where_above(magnitude(mean), splat(1e-24), mean)
        squared = splat(0.999) * load(block, row, SQUARED * width + column) + splat(1e-30)
        squared = slope * slope + squared
        store(block, row, MEAN * width + column, mean)
        store(block, row, SQUARED * width + column, squared)
        slope = mean / (sqrt(squared) + eps)
    store(block, row, column, weight - rate * slope)


@_part
def _mark_tiles(nonzero: Array, inputs: Array, pattern: Array) -> float:
    """Find the terms for the tiles of `inputs.T`, and the share of their factors that count."""
    counting = visited = 0
    for word in range(-(-len(inputs) // WORD)):
        for top in range(0, inputs.shape[1], TILE):
            bits = 0
            for row in range(top, top + TILE):
                bits |= nonzero[word, row]
                counting += bit_count(nonzero[word, row])
            pattern[top // TILE, word] = bits
            visited += TILE * bit_count(bits)
    return counting / max(visited, 1)


@_part
def _update(
    block: Array,
    inputs: Array,
    above: Array,
    pattern: Array,
    nonzero: Array,
    used: Array,
    how: StepSettings,
    step: int,
) -> None:
    """Take one step on a layer, without ever storing its gradient.

    An input that has only been zero is passed over: its weights have no gradient and no momentum.
    """
    # The moments are kept as plain decayed sums; their scales and bias corrections go in here.
    root = np.sqrt((1 - 0.999**step) / 0.001)
    rate = splat(how.rate * root * 0.1 / (1 - 0.9**step) if how.adam else how.rate)
    eps = splat(1e-8 * root)
    width, turned = above.shape[1], inputs.T
    scattered = _mark_tiles(nonzero, inputs, pattern) < _STRIP_SPEED
    in_strips = width - width % (2 * LANES) if scattered else 0
    for column in range(0, in_strips, 2 * LANES):
        for row in range(len(turned)):
            if used[row]:
                halves = _strip(turned, row, nonzero, above, column)
                for half in range(2):
                    _move(block, row, column + half * LANES, width, halves[half], how, rate, eps)
    for column in range(in_strips, width, LANES):
        for top in range(0, len(turned), TILE):
            if used[top] | used[top + 1] | used[top + 2] | used[top + 3]:
                sums = _tile(turned, top, pattern, above, column, splat(0))
                for row in range(TILE):
                    if used[top + row]:
                        _move(block, top + row, column, width, sums[row], how, rate, eps)
    for column in range(0, width, LANES):
        total = splat(0)
        for row in range(len(above)):
            total = total + load(above, row, column)
        _move(block, len(block) - 1, column, width, total, how, rate, eps)


@_kernel
def descend(
    space: Workspace,
    deltas: Array,
    turned: Array,
    nonzero: Array,
    used: Array,
    inputs: Array,
    labels: Array,
    rows: Array,
    bounds: Array,
    offset: Array,
    how: StepSettings,
) -> None:
    """Train the blocks in place, with `turned` and `nonzero` as scratch.

    `used[column]` becomes nonzero once that column of `values` has been.
    """
    values, edges = space.values, space.edges
    for step in range(1, len(bounds)):
        batch = rows[bounds[step - 1] : bounds[step]]
        # The last tile is filled with copies of the last row, which have no share in the loss.
        height = len(batch) + -len(batch) % TILE
        for slot in range(height):
            for column in range(0, inputs.shape[1], LANES):
                prefetch(inputs, batch[min(slot + _ROWS_AHEAD, len(batch) - 1)], column)
            _take(inputs, batch[min(slot, len(batch) - 1)], values, slot)
        _forward(space, height)
        for slot in range(height):
            label = labels[batch[min(slot, len(batch) - 1)]]
            share = 1 / len(batch) if slot < len(batch) else 0.0
            _loss_slope(values[slot, edges[-2] :], offset, label, share, deltas[slot, edges[-2] :])
        _mark_columns(values, height, nonzero, used)
        for layer in range(len(edges) - 3, -1, -1):
            first, middle, end = edges[layer], edges[layer + 1], edges[layer + 2]
            block, entering = block_of(space, layer), values[:height, first:middle]
            above = deltas[:height, middle:end]
            if layer:
                _backward(
                    block, above, entering, deltas[:height, first:middle], turned, space.pattern
                )
            _update(
                block, entering, above, space.pattern, nonzero[:, first:], used[first:], how, step
            )

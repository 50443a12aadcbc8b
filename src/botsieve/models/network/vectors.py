"""A SIMD vector for numba, whose own vectoriser cannot hold a tile of sums in registers.

Only portable LLVM operations are used, so LLVM picks the instructions: AVX-512, AVX2 or NEON.
Nothing here checks bounds, and rows of a matrix must be contiguous. numba's cache watches only the
kernel's own file, so touch `kernels.py` after an edit here.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import models, overload, register_model

# Four vectors of sums must fit in the registers, with room to spare. numba keys its disk cache
# on the same features, so a kernel is never loaded with another width than it was compiled for.
_, _, _features = cpu_target.target_context.codegen().magic_tuple()
LANES = 32 if "+avx512f" in _features else 16
SQUARE = LANES // 2  # the side of the block that `transpose_square` moves

# Untyped, since callers leave out the first parameter of an intrinsic's definition.
intrinsic: Callable[[Any], Any] = extending.intrinsic

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_ZEROS = ir.Constant(_FLOATS, None)


class _Vector(types.Type):
    pass


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: types.Type) -> None:
        super().__init__(manager, numba_type, _FLOATS)


vector = _Vector("botsieve_vector")


def _address(context: Any, builder: Any, kind: Any, at: Any, lanes: int = LANES) -> Any:
    """A pointer to the `lanes` numbers that start at `at`, which is (matrix, row, column)."""
    matrix = context.make_array(kind)(context, builder, at[0])
    stride = builder.extract_value(matrix.strides, 0)
    first = builder.gep(matrix.data, [at[2]])
    pointer = ir.VectorType(ir.FloatType(), lanes).as_pointer()
    return cgutils.pointer_add(builder, first, builder.mul(at[1], stride), pointer)


def _shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    order = ir.Constant(ir.VectorType(ir.IntType(32), len(picks)), picks)
    return builder.shuffle_vector(first, second, order)


def _call(builder: Any, name: str, value: Any) -> Any:
    signature = ir.FunctionType(_FLOATS, [_FLOATS])
    name = f"llvm.{name}.v{LANES}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), [value])


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, matrix, values), align=4)

    return vector(matrix, types.intp, types.intp), build


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[3], _address(context, builder, matrix, values), align=4)

    return types.void(matrix, types.intp, types.intp, vector), build


@intrinsic
def prefetch(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Start to bring a vector into the nearest cache. Any address is allowed."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> None:
        word = ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        start = _address(context, builder, matrix, values)
        for line in range(0, 4 * LANES, 64):
            at = cgutils.pointer_add(builder, start, line, cgutils.voidptr_t)
            builder.call(function, [at, word(0), word(3), word(1)])  # to read, to keep, data

    return types.void(matrix, types.intp, types.intp), build


@intrinsic
def splat(_: Any, number: Any) -> Any:
    """The number, as a float32, in every lane."""

    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        first = builder.insert_element(_ZEROS, values[0], ir.IntType(32)(0))
        return _shuffle(builder, first, first, [0] * LANES)

    return vector(types.float32), build


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    return vector(vector), lambda _, builder, __, values: _call(builder, "sqrt", values[0])


@intrinsic
def magnitude(_: Any, value: Any) -> Any:
    return vector(vector), lambda _, builder, __, values: _call(builder, "fabs", values[0])


@intrinsic
def where_above(_: Any, gate: Any, floor: Any, value: Any) -> Any:
    """`value`, zeroed in the lanes where `gate <= floor`. A NaN gate passes, so NaNs spread."""

    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_unordered(">", *values[:2]), values[2], _ZEROS)

    return vector(vector, vector, vector), build


@intrinsic
def nonzero_bits(_: Any, value: Any) -> Any:
    """A bit for each lane that is not zero, with the first lane lowest."""

    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        lanes = builder.fcmp_unordered("!=", values[0], _ZEROS)
        return builder.zext(builder.bitcast(lanes, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(vector), build


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set; there must be one."""

    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.int64), build


@intrinsic
def bit_count(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])


@intrinsic
def transpose_square(_: Any, source: Any, row: Any, column: Any, target: Any) -> Any:
    """Copy the square at `source[row, column]`, transposed, to `target[column, row]`."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> None:
        def line_at(kind: Any, matrix: Any, top: Any, left: Any, index: int) -> Any:
            at = (matrix, builder.add(top, top.type(index)), left)
            return _address(context, builder, kind, at, SQUARE)

        origin, top, left, copy = values
        lines = [
            builder.load(line_at(source, origin, top, left, i), align=4) for i in range(SQUARE)
        ]
        # Riffling the top half of the lines with the bottom half, log2(side) times, transposes.
        riffle = [lane + side for lane in range(SQUARE) for side in (0, SQUARE)]
        for _ in range(SQUARE.bit_length() - 1):
            lines = [
                _shuffle(builder, upper, lower, picks)
                for upper, lower in zip(lines[: SQUARE // 2], lines[SQUARE // 2 :], strict=True)
                for picks in (riffle[:SQUARE], riffle[SQUARE:])
            ]
        for i, value in enumerate(lines):
            builder.store(value, line_at(target, copy, left, top, i), align=4)

    return types.void(source, types.intp, types.intp, target), build


def _define(operation: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
            # "contract" fuses a * b + c, and allows none of fast-math's other liberties.
            return getattr(builder, instruction)(*values, flags=["contract"])

        return vector(vector, vector), build

    @overload(operation)
    def for_vectors(left, right):  # type: ignore[no-untyped-def]  # numba compares the signatures
        return (lambda left, right: apply(left, right)) if left == right == vector else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")

"""Builds an ONNX graph from expressions that read like NumPy's."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

ML_DOMAIN = "ai.onnx.ml"
_TESTS = {"And", "Equal", "Greater", "GreaterOrEqual", "IsNaN", "Less", "Not", "Or"}
_INDICES = {"ArgMax", "Shape", "NonZero"}


class Graph:
    def __init__(self, prefix: str) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._names = (f"{prefix}{number}" for number in count())

    def tensor(self, dtype: Any) -> Tensor:
        """A new name, for an input or for what some node is about to give."""
        return Tensor(self, next(self._names), np.dtype(dtype))

    def constant(self, value: Any, dtype: Any = None) -> Tensor:
        array = np.asarray(value, dtype)
        made = self.tensor(array.dtype)
        self.constants.append(numpy_helper.from_array(array, made.name))
        return made

    def apply(self, operator: str, *inputs: Any, gives: Any = None, **attributes: Any) -> Tensor:
        """Add a node. As in NumPy, a Python number takes the type of the tensors beside it."""
        typed = inputs[1:] if operator == "Where" else inputs
        dtype = next(each.dtype for each in typed if hasattr(each, "dtype"))
        names = [self._as_tensor(each, dtype).name for each in inputs]
        usual = bool if operator in _TESTS else np.int64 if operator in _INDICES else dtype
        result = self.tensor(gives or usual)
        self.nodes.append(helper.make_node(operator, names, [result.name], **attributes))
        return result

    def proto(
        self, name: str, inputs: Sequence[ValueInfoProto], outputs: Sequence[ValueInfoProto]
    ) -> GraphProto:
        return helper.make_graph(self.nodes, name, inputs, outputs, self.constants)

    def _as_tensor(self, value: Any, dtype: np.dtype) -> Tensor:
        if isinstance(value, Tensor):
            return value
        return self.constant(value, dtype if type(value) in (int, float) else None)


def _binary(operator: str, *, swapped: bool = False) -> Callable[[Tensor, Any], Tensor]:
    def method(self: Tensor, other: Any) -> Tensor:
        return self.graph.apply(operator, *((other, self) if swapped else (self, other)))

    return method


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph. Most are matrices with a row per flow, and reducing keeps both axes."""

    graph: Graph
    name: str
    dtype: np.dtype

    __array_ufunc__ = None  # so that `array * tensor` comes here
    __add__, __radd__ = _binary("Add"), _binary("Add", swapped=True)
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", swapped=True)
    __mul__, __rmul__ = _binary("Mul"), _binary("Mul", swapped=True)
    __gt__, __ge__, __lt__ = _binary("Greater"), _binary("GreaterOrEqual"), _binary("Less")
    __and__, __or__ = _binary("And"), _binary("Or")
    __truediv__, __matmul__, equals = _binary("Div"), _binary("MatMul"), _binary("Equal")

    def __invert__(self) -> Tensor:
        return self.apply("Not")

    def apply(self, operator: str, *others: Any, **attributes: Any) -> Tensor:
        return self.graph.apply(operator, self, *others, **attributes)

    def astype(self, dtype: Any) -> Tensor:
        return self.apply("Cast", gives=dtype, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def columns(self, positions: Sequence[int] | np.ndarray) -> Tensor:
        return self.apply("Gather", np.asarray(positions, np.int64), axis=1)

    def reduce(self, operator: str) -> Tensor:
        """Each row's "Sum", "Min" or "Max"."""
        return self.apply(f"Reduce{operator}", [1])

    def argmax(self) -> Tensor:
        return self.apply("ArgMax", axis=1)

    def any(self) -> Tensor:
        return self.astype(np.float32).reduce("Max") > 0

    def isnan(self) -> Tensor:
        return self.apply("IsNaN")

    def clip(self, low: float, high: float) -> Tensor:
        """NaN stays NaN, which ONNX does not promise of its own operator."""
        return where(self.isnan(), self, self.apply("Clip", float(low), float(high)))

    def described(self, shape: Sequence[int | str] | None = None) -> ValueInfoProto:
        kind = helper.np_dtype_to_tensor_dtype(self.dtype)
        return helper.make_tensor_value_info(self.name, kind, shape)

    def named(self, name: str) -> Tensor:
        self.graph.nodes.append(helper.make_node("Identity", [self.name], [name]))
        return Tensor(self.graph, name, self.dtype)


def where(condition: Tensor, chosen: Any, otherwise: Any) -> Tensor:
    return condition.graph.apply("Where", condition, chosen, otherwise)


def side_by_side(parts: Sequence[Tensor]) -> Tensor:
    return parts[0].apply("Concat", *parts[1:], axis=1)


def looked_up(table: np.ndarray, positions: Tensor) -> Tensor:
    return positions.graph.apply("Gather", table, positions)


def only_where(
    wanted: Tensor,
    compute: Callable[[Tensor], Sequence[Tensor]],
    inputs: Tensor,
    otherwise: Sequence[Tensor],
) -> list[Tensor]:
    """`compute` on the wanted rows of `inputs`, and `otherwise` on the rest, which cost nothing."""
    rows = wanted.apply("Reshape", [-1]).apply("NonZero").apply("Transpose")
    computed = compute(inputs.apply("GatherND", rows))
    return [old.apply("ScatterND", rows, new) for old, new in zip(otherwise, computed, strict=True)]


def in_blocks(
    compute: Callable[[Tensor], Mapping[str, Tensor]], inputs: Tensor, most_rows: int
) -> dict[str, Tensor]:
    """`compute` on a block of rows at a time, so that a large batch needs little more memory."""
    graph, body = inputs.graph, Graph("b")
    block = body.tensor(inputs.dtype)
    results = compute(block)
    rows, width = inputs.apply("Shape", end=1), inputs.apply("Shape", start=1)
    some = rows.apply("Max", 1)  # a scan cannot be of nothing
    size = some.apply("Min", most_rows)
    blocks = (some + size - 1) / size
    padded = inputs.apply("Pad", graph.apply("Concat", [0, 0], blocks * size - rows, [0], axis=0))
    stacked = padded.apply("Reshape", blocks.apply("Concat", size, width, axis=0))
    outputs = {name: graph.tensor(result.dtype) for name, result in results.items()}
    steps = body.proto("block", [block.described()], [r.described() for r in results.values()])
    names = [output.name for output in outputs.values()]
    graph.nodes.append(
        helper.make_node("Scan", [stacked.name], names, body=steps, num_scan_inputs=1)
    )
    return {
        name: output.apply("Flatten", axis=2).apply("Slice", [0], rows, [0])
        for name, output in outputs.items()
    }

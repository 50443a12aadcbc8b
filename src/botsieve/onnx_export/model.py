"""The whole ONNX model of one part: its input, its outputs and the metadata that explains them."""

import json
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import numpy as np
from onnx import ModelProto, helper

from ..detector.part import Classifier
from ..errors import InputError
from ..features.fields import Fields
from ..flows.record import BENIGN
from .encoding import bounded
from .ensemble import translate_ensemble
from .graph import ML_DOMAIN, Graph, Tensor, in_blocks, looked_up
from .network import translate_network
from .site_model import translate_site_model
from .verdicts import Translation

# Those of ONNX 1.16, the first with the TreeEnsemble operator.
_OPERATOR_SETS = [helper.make_opsetid("", 21), helper.make_opsetid(ML_DOMAIN, 5)]
_MAX_BYTES = (1 << 31) - (1 << 24)  # protobuf's limit, less room for the rest
_TRANSLATORS: dict[str, Callable[[Any], Translation]] = {
    "network": translate_network,
    "ensemble": translate_ensemble,
    "site": translate_site_model,
}
_USAGE = (
    "The input 'values' has a row per flow, and a column for each name in the metadata's 'fields'. "
    "NaN is a missing value. A field in 'categories' holds its value's position in that list, or "
    "the list's length for any other value. 'probabilities' has a column for each of 'classes'. "
    "The verdict is 'label', which thresholds can make another than the likeliest class."
)


def onnx_model(part: Classifier) -> tuple[ModelProto, Fields]:
    """The model, and the fields of its input."""
    fields, labels, judge, rows_at_once = _TRANSLATORS[part.kind](part)
    graph = Graph("g")
    values = Tensor(graph, "values", np.dtype(np.float32))

    def of_block(block: Tensor) -> dict[str, Tensor]:
        verdicts = judge(bounded(fields, block))
        _check_size(block.graph)
        return verdicts._asdict()

    results = in_blocks(of_block, values, rows_at_once)
    predicted, names = results["predicted"].apply("Squeeze", [1]), np.array(labels, object)
    outputs = [
        results["probabilities"].named("probabilities").described(["flows", len(part.classes)]),
        looked_up(names, predicted).named("label").described(["flows"]),
        looked_up(names != BENIGN, predicted).named("malicious").described(["flows"]),
        results["score"].apply("Squeeze", [1]).named("score").described(["flows"]),
    ]
    model = helper.make_model_gen_version(
        graph.proto(part.kind, [values.described(["flows", len(fields.fields)])], outputs),
        opset_imports=_OPERATOR_SETS,
        producer_name="botsieve",
        producer_version=version("botsieve"),
        doc_string=_USAGE,
    )
    categories = {f.name: f.categories for f in fields.fields if f.categories is not None}
    lists = {"fields": fields.names, "categories": categories, "classes": part.classes}
    words = {"part": part.kind, "features": "flow" if fields.from_flows else "columns"}
    helper.set_model_props(model, words | {key: json.dumps(each) for key, each in lists.items()})
    return model, fields


def _check_size(graph: Graph) -> None:
    size = sum(n.ByteSize() for n in graph.nodes) + sum(c.ByteSize() for c in graph.constants)
    if size > _MAX_BYTES:
        raise InputError(f"Cannot export {size:,} bytes: an ONNX file holds at most 2 GiB.")

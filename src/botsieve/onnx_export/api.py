"""`export`: from a model to an ONNX file."""

from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ..detector.batching import merged
from ..detector.detector import Detector, load
from ..detector.part import Classifier
from ..errors import InputError, listed, warn
from ..features.fields import Fields
from ..flows.options import FeatureChoice, ReadOptions
from ..flows.reading import Reader, Sources
from ..storage.files import check_writable, is_onnx_name, replacing

_BASELINE = "it judges a flow by its device and that device's last minute, which one row lacks"


@dataclass(frozen=True)
class Export:
    """What an ONNX file takes and gives."""

    part: str
    fields: Fields
    classes: tuple[str, ...]

    def inputs(self, sources: Sources, **reading: Any) -> np.ndarray:
        """The file's input for these flows. `reading` takes the options of `read_flows`."""
        features: FeatureChoice = "flow" if self.fields.from_flows else "columns"
        batches = merged(Reader(sources, replace(ReadOptions(**reading), features=features)))
        none = np.empty((0, len(self.fields.fields)), np.float32)
        return np.concatenate([none, *map(self.fields.values, batches)])


def export(model: str | Path | Detector, out: str | Path, *, part: str | None = None) -> Export:
    """Write a model as ONNX, with its encoding and thresholds inside.

    `part` is `network`, `ensemble` or `site`, and is needed where the model holds several parts.
    """
    if not is_onnx_name(out):
        raise InputError(f"Cannot write {out}: the name of an ONNX file must end in .onnx.")
    check_writable(out, inputs=[model])
    chosen = _chosen(model if isinstance(model, Detector) else load(model), part)
    if find_spec("onnx") is None:
        raise InputError("Export needs ONNX. In botsieve's clone: pip install '.[onnx]'.")
    from .model import onnx_model

    graph, fields = onnx_model(chosen)
    with replacing(out) as file:
        file.write(graph.SerializeToString())
    if chosen.kind == "site":
        warn(f"Like the model, {out} holds the measures of this site's own flows. Keep it private.")
    return Export(chosen.kind, fields, chosen.classes)


def _chosen(detector: Detector, part: str | None) -> Classifier:
    held = [each.kind for each in detector.parts]
    able = {each.kind: each for each in detector.classifiers}
    if part is not None and part not in held:
        raise InputError(f"The model has no part {part!r}. It holds {listed(held)}.")
    choices = " or ".join(f"--part {kind}" for kind in able)
    remedy = f" Give {choices} to export that part alone." if able else ""
    if part == "baseline" or (part is None and "baseline" in held):
        raise InputError(f"Cannot export the baseline: {_BASELINE}.{remedy}")
    if part is None and len(held) > 1:
        raise InputError(f"An ONNX file holds one part, and the model has {listed(held)}.{remedy}")
    return able[part or held[0]]

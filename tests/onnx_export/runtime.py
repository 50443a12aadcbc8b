"""ONNX Runtime as the judge of an export."""

import json

import numpy as np
import onnx
import onnxruntime

import botsieve

OUTPUTS = ["probabilities", "label", "malicious", "score"]


def opened(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def run(path, values):
    return dict(zip(OUTPUTS, opened(path).run(None, {"values": values}), strict=True))


def metadata(path, key):
    return json.loads(opened(path).get_modelmeta().custom_metadata_map[key])


def assert_agrees(detector, sources, folder, **reading):
    """Returns our scores, so that a test can see that its case arose."""
    exported = botsieve.export(detector, path := folder / "m.onnx")
    onnx.checker.check_model(path, full_check=True)
    ours = detector.score(sources, probabilities=True, **reading)
    theirs = run(path, exported.inputs(sources, **reading))
    assert np.flatnonzero(theirs["label"] != ours["label"].to_numpy()).tolist() == []
    assert (theirs["malicious"] == ours["malicious"].to_numpy()).all()
    shares = ours.select(f"p_{name}" for name in metadata(path, "classes")).to_numpy()
    for name, expected in ("probabilities", shares), ("score", ours["score"]):
        np.testing.assert_allclose(theirs[name], expected, rtol=0, atol=1e-5, equal_nan=False)
    return ours

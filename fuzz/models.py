"""A model's manifest and arrays, edited behind a valid zip. Whatever loads must then score."""

import copy
import io
import json
import os
import zipfile
from contextlib import suppress
from itertools import pairwise

# A kernel that leaves an array then raises, and numba's cache does not record this setting.
os.environ["NUMBA_BOUNDSCHECK"] = "1"
os.environ["NUMBA_CACHE_DIR"] = os.path.join(os.path.dirname(__file__), "__pycache__/kernels")

import harness
import numpy as np

with harness.instrumented():
    import botsieve.detector.baseline
    import botsieve.detector.ensemble
    import botsieve.detector.shared_network
    from botsieve.detector import archive
    from botsieve.flows.options import ReadOptions
    from botsieve.flows.reading import read_traffic

VALUES = [None, True, -1, 0, 1, 2, 5, 2**31, 2**63, -(2**63), 10**400, 0.5, 1e-320, 1e308]
VALUES += [float("nan"), float("inf"), [], {}, [[]], "benign", "\ud800", "duration", "protocol"]
NUMBERS = [-1, 0, 1, 2, 127, 65536, 2**31 - 1, -(2**31), 1e38, np.inf, -np.inf, np.nan]
TYPES = ["?", "i1", "u1", "i4", ">i4", "u4", "i8", "u8", "f2", "f4", "f8", "f16"]


def parts(name, features):
    """Each part of a released model, with rows that it can score."""
    stored = archive.read(harness.RELEASED / f"{name}.botsieve", "model")
    traffic = read_traffic(harness.RELEASED / f"inputs/{name}.gz", ReadOptions(features))
    return [(kind, stored.member(kind), traffic) for kind in stored.settings]


PARTS = parts("flows", "flow") + parts("table", "columns")
for kind, stored, traffic in PARTS:  # compiled now, so that it counts as no timeout
    data = archive.pack("model", archive.Stored.nest({kind: stored}))
    botsieve.Detector.from_bytes(data, "model").judge(traffic)


def edit_settings(node, choose):
    """Walk down by a random way, and change what is there."""
    keys = list(node) if isinstance(node, dict) else range(len(node))
    if not keys:
        return
    key, edit = choose.pick(keys), choose.below(6)
    if isinstance(node[key], dict | list) and node[key] and choose.below(8):
        edit_settings(node[key], choose)
    elif edit == 0:
        del node[key]
    elif edit == 1:
        node[key] = copy.deepcopy(node[choose.pick(keys)])
    elif edit == 2:
        node[key] = node[key] * 50 if isinstance(node[key], list) else choose.cell()
    else:
        node[key] = copy.deepcopy(choose.pick(VALUES))


def edited_array(array, choose):
    edit, array = choose.below(8), array.copy()
    if edit < 4 and array.size:
        flat = array.reshape(-1)
        number = choose.pick([*NUMBERS, flat[choose.below(array.size)], array.size, array.size - 1])
        flat[slice(None) if edit == 0 else choose.below(array.size)] = np.array(number).astype(
            array.dtype
        )
        return array
    if edit == 4:
        return array.astype(choose.pick(TYPES))
    if edit == 5 and array.ndim:
        return choose.pick([array[:0], array[1:], array[::-1], array[..., :0], array[..., 1:]])
    return choose.pick([array.T, array.reshape(-1), array[None], np.array(1, array.dtype)])


def refit(settings, arrays):
    """Weights of the size that the edited settings ask for, or only the size check is tried."""
    with suppress(KeyError, TypeError, ValueError, OverflowError):
        widths = len(settings["encoder"]["inputs"]), *settings["hidden"], len(settings["classes"])
        size = sum((int(before) + 1) * int(after) for before, after in pairwise(widths))
        arrays["weights"] = np.resize(arrays["weights"], min(size, 1_000_000))
        settings["guard"] = False


def load_and_score(choose, _):
    kind, stored, traffic = choose.pick(PARTS)
    settings, arrays = copy.deepcopy(stored.settings), dict(stored.arrays)
    for _ in range(choose.pick([1, 1, 2, 3])):
        if choose.ConsumeBool():
            edit_settings(settings, choose)
        else:
            name = choose.pick(list(arrays))
            arrays[name] = edited_array(arrays[name], choose)
    if kind == "network" and choose.ConsumeBool():
        refit(settings, arrays)
    shapes = {f"{kind}/{name}": [a.dtype.str, list(a.shape)] for name, a in arrays.items()}
    manifest = {"botsieve": "model", "version": 1, "content": {kind: settings}, "arrays": shapes}
    if choose.below(8) == 1:
        edit_settings(manifest, choose)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as file:
        file.writestr("manifest.json", json.dumps(manifest))
        for name, array in arrays.items():
            file.writestr(f"arrays/{kind}/{name}", array.tobytes())
    data = buffer.getvalue()
    if choose.below(16) == 1:  # the zip's own directory
        data = data[:-300] + harness.damaged(data[-300:], choose)
    detector = botsieve.Detector.from_bytes(data, "model")
    scores = detector.judge(traffic)
    assert scores.height == len(traffic)
    assert scores["score"].is_between(0, 1).all() and not scores["label"].has_nulls()
    detector.to_bytes()


if __name__ == "__main__":
    harness.run(load_and_score)

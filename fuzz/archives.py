"""Edits of a manifest and its arrays, behind a valid zip."""

import copy
import io
import json
import zipfile

import harness
import numpy as np

VALUES = [None, True, -1, 0, 1, 2, 5, 2**31, 2**63, -(2**63), 10**400, 0.5, 1e-320, 1e308]
VALUES += [float("nan"), float("inf"), [], {}, [[]], "benign", "\ud800", "duration", "protocol"]
NUMBERS = [-1, 0, 1, 2, 127, 65536, 2**31 - 1, -(2**31), 1e38, np.inf, -np.inf, np.nan]
TYPES = ["?", "i1", "u1", "i4", ">i4", "u4", "i8", "u8", "f2", "f4", "f8", "f16"]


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


def edited_archive(kind, stored, choose):
    settings, arrays = copy.deepcopy(stored.settings), dict(stored.arrays)
    for _ in range(choose.pick([1, 1, 2, 3])):
        if choose.ConsumeBool() or not arrays:
            edit_settings(settings, choose)
        else:
            name = choose.pick(list(arrays))
            arrays[name] = edited_array(arrays[name], choose)
    return zipped(kind, settings, arrays, choose)


def zipped(kind, settings, arrays, choose):
    """Now and then with damage to the manifest's own keys, or to the zip's directory."""
    shapes = {name: [array.dtype.str, list(array.shape)] for name, array in arrays.items()}
    manifest = {"botsieve": kind, "version": 1, "content": settings, "arrays": shapes}
    if choose.below(8) == 1:
        edit_settings(manifest, choose)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as file:
        file.writestr("manifest.json", json.dumps(manifest))
        for name, array in arrays.items():
            file.writestr(f"arrays/{name}", array.tobytes())
    data = buffer.getvalue()
    return data[:-300] + harness.damaged(data[-300:], choose) if choose.below(16) == 1 else data

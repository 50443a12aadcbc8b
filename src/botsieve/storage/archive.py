"""A zip of a versioned JSON manifest and plain arrays. Reading one runs no code.

Each function takes the file's `Kind`. A name alone stands for a kind that is still at version 1.
"""

import io
import json
import math
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..errors import InputError
from .files import replacing
from .versions import Kind

MAX_UNPACKED_BYTES = 1 << 30
MAX_MANIFEST_BYTES = 32 << 20
_MANIFEST = "manifest.json"
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, TypeError, RuntimeError,
    OverflowError, OSError,
)  # fmt: skip


@dataclass(frozen=True)
class Stored:
    """Anything that we keep or send: JSON-ready settings and named numeric arrays."""

    settings: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    @staticmethod
    def nest(members: Mapping[str, "Stored"]) -> "Stored":
        return Stored(
            {name: member.settings for name, member in members.items()},
            {f"{n}/{key}": a for n, member in members.items() for key, a in member.arrays.items()},
        )

    def member(self, name: str) -> "Stored":
        prefix = f"{name}/"
        arrays = {k.removeprefix(prefix): a for k, a in self.arrays.items() if k.startswith(prefix)}
        return Stored(self.settings[name], arrays)


def pack(kind: Kind[Stored] | str, stored: Stored, method: int = zipfile.ZIP_DEFLATED) -> bytes:
    """The archive's bytes, which are the same whenever the content is."""
    shapes = {name: [a.dtype.str, list(a.shape)] for name, a in stored.arrays.items()}
    kind = _as_kind(kind)
    heading = {"botsieve": kind.name, "version": kind.version}
    manifest = heading | {"content": stored.settings, "arrays": shapes}
    entries = {_MANIFEST: json.dumps(manifest, allow_nan=False).encode()}
    entries |= {f"arrays/{name}": array.tobytes() for name, array in stored.arrays.items()}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in entries.items():
            archive.writestr(zipfile.ZipInfo(name), data, method, compresslevel=1)
    return buffer.getvalue()


def unpack(
    kind: Kind[Stored] | str,
    file: IO[bytes],
    origin: str,
    limit: int = MAX_UNPACKED_BYTES,
    *,
    manifest_limit: int = MAX_MANIFEST_BYTES,
) -> Stored:
    """Read an archive of this kind, migrated to its current version. `origin` names it."""
    kind = _as_kind(kind)
    try:
        with zipfile.ZipFile(file) as archive:
            _check_entries(archive, origin, limit, manifest_limit)
            manifest = json.loads(_entry(archive, _MANIFEST), parse_constant=_not_a_number)
            version = _version_in(manifest, kind, origin)
            arrays = {
                name: _array(_entry(archive, f"arrays/{name}"), np.dtype(str(dtype)), shape)
                for name, (dtype, shape) in dict(manifest["arrays"]).items()
            }
            return kind.migrated(Stored(dict(manifest["content"]), arrays), version)
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"{origin} is not a botsieve {kind.name}, or is damaged ({error})."
        ) from error


def write(
    path: str | Path, kind: Kind[Stored] | str, stored: Stored, *, secret: bool = False
) -> None:
    with replacing(path, secret=secret) as file:
        file.write(pack(kind, stored))


def read(path: str | Path, kind: Kind[Stored] | str) -> Stored:
    try:
        with open(path, "rb") as file:
            return unpack(kind, file, str(path))
    except OSError as error:
        raise InputError(
            f"Cannot read the {_as_kind(kind).name} {path}: {error.strerror}."
        ) from error


def _check_entries(archive: zipfile.ZipFile, origin: str, limit: int, manifest_limit: int) -> None:
    entries = archive.infolist()
    # zipfile stops at an entry's declared size only for these two methods.
    if any(e.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for e in entries):
        raise ValueError("unknown compression")
    size = sum(entry.file_size for entry in entries)
    if size > limit:
        raise InputError(f"{origin} unpacks to {size:,} bytes; the limit is {limit:,}.")
    if archive.getinfo(_MANIFEST).file_size > manifest_limit:
        raise InputError(f"{origin} has a manifest of over {manifest_limit:,} bytes.")


def _as_kind(kind: Kind[Stored] | str) -> Kind[Stored]:
    return Kind(kind) if isinstance(kind, str) else kind


def _version_in(manifest: dict[str, Any], kind: Kind[Stored], origin: str) -> int:
    if (name := manifest["botsieve"]) != kind.name:
        raise InputError(f"{origin} holds a {str(name)[:40]!r}, not a {kind.name}.")
    return kind.check_version(manifest["version"], origin)


def _not_a_number(text: str) -> None:
    raise ValueError(f"it holds {text}")


def _entry(archive: zipfile.ZipFile, name: str) -> bytes:
    # A read without a size would inflate all of an entry that understates its own.
    with archive.open(name) as entry:
        return entry.read(archive.getinfo(name).file_size + 1)


def _array(data: bytes, dtype: np.dtype, shape: list[int]) -> np.ndarray:
    if dtype.kind not in "biuf" or math.prod(map(int, shape)) * dtype.itemsize != len(data):
        raise ValueError("an array does not match its description")
    return np.frombuffer(data, dtype).reshape(shape).astype(dtype.newbyteorder("="))

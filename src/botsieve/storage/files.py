"""Output files that appear whole or not at all, and settings files of a bounded size."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from ..errors import InputError
from .paths import files_in, matches

MAX_SETTINGS_BYTES = 1 << 20
# How our own reports and models begin. Neither is ever read as traffic.
_PAGE = re.compile(rb"(?i)<!doctype html>")
_ARCHIVE = re.compile(rb"(?s)PK\x03\x04.{26}manifest\.json")


class WriteError(OSError):
    """A write that the system refused, as on a full disk. Commands exit with 1."""

    def __str__(self) -> str:
        return f"Cannot write {self.filename}: {self.strerror}."


@contextmanager
def writing_to(path: str | Path) -> Iterator[None]:
    """Name `path` in the error of a write that fails. The system names no file, or the draft."""
    try:
        yield
    except WriteError:
        raise
    except OSError as error:
        raise WriteError(error.errno, error.strerror or str(error), str(path)) from error


@contextmanager
def replacing(path: str | Path, *, secret: bool = False) -> Iterator[BinaryIO]:
    """Write beside `path`, and take its place only once every byte is on the disk."""
    target = check_writable(path).resolve()
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    # A file that its owner has closed to others stays closed when it is written again.
    mode = 0o600 if secret else target.stat().st_mode & 0o777 if target.exists() else 0o666
    try:
        with writing_to(path):
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def check_writable(path: str | Path, *, inputs: object = (), is_model: bool = False) -> Path:
    """Refuse an output path now, rather than after the work that was meant to fill it.

    `inputs` are what the same call reads, as the user named them: files, folders, globs and
    FILE=LABEL. Writing over one of them would lose it. Of the files in an input folder, only an
    earlier report may be replaced, or an earlier model if the output `is_model`.
    """
    target = Path(path)
    if is_model and is_onnx_name(target):
        raise InputError(
            f"Cannot write {target}: a model file is not ONNX. Save it as {target.stem}.botsieve, "
            f"and then run `botsieve export {target.stem}.botsieve --out {target.name}`."
        )
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {target}: it is not a plain file. Give a file name.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {target}: the folder {target.parent} does not exist.")
    if not os.access(target.parent, os.W_OK):
        folder = target.parent.absolute()
        raise InputError(f"Cannot write {target}: no permission for the folder {folder}.")
    for name in _named_by(inputs) if target.exists() else ():
        if target.samefile(name):
            raise InputError(f"Cannot write {target}: it is also an input. Use another name.")
        if (
            os.path.isdir(name)
            and not _begins_as(target, _ARCHIVE if is_model else _PAGE)
            and any(map(target.samefile, files_in(name)))
        ):
            raise InputError(
                f"Cannot write {target}: it is also an input, in the folder {name}. "
                "Use another name."
            )
    return target


def is_onnx_name(path: str | Path) -> bool:
    return Path(path).name.lower().endswith(".onnx")


def _named_by(inputs: object) -> Iterator[str]:
    """The files and folders that exist. Frames and options that were not given name none."""
    if isinstance(inputs, list | tuple):
        for each in inputs:
            yield from _named_by(each)
    elif isinstance(inputs, str | os.PathLike):
        text = os.path.expanduser(inputs)
        found = matches(text) or matches(text.rpartition("=")[0])  # FILE, or FILE=LABEL
        yield from filter(os.path.exists, found)


def _begins_as(path: Path, opening: re.Pattern[bytes]) -> bool:
    try:
        with open(path, "rb") as file:
            return opening.match(file.read(64)) is not None
    except OSError:
        return False


def read_toml(path: str | Path, what: str) -> dict[str, Any]:
    """A settings file that a user has written; `what` names it in errors."""
    import tomllib

    try:
        with open(path, "rb") as file:
            data = file.read(MAX_SETTINGS_BYTES + 1)
        if len(data) > MAX_SETTINGS_BYTES:
            raise ValueError(f"it is larger than {MAX_SETTINGS_BYTES >> 20} MiB")
        return tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the {what} {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"Cannot read the {what} {path} as UTF-8 TOML: {error}.") from None

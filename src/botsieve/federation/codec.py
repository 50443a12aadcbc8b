"""Converts any dataclass to JSON settings and plain arrays, and back, for messages and files.

It reads the fields from the dataclass itself, so a new field needs no change here.
"""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, TypeVar

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic_core import SchemaValidator

from ..errors import InputError
from ..storage.archive import Stored

T = TypeVar("T")


def to_stored(members: Mapping[str, Any]) -> Stored:
    arrays: dict[str, np.ndarray] = {}

    def plain(value: Any) -> Any:
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, np.ndarray | bytes):
            name, raw = str(len(arrays)), isinstance(value, bytes)
            arrays[name] = np.frombuffer(value, np.uint8) if isinstance(value, bytes) else value
            return {"$bytes" if raw else "$array": name}
        if isinstance(value, np.generic):
            return value.item()
        if is_dataclass(value):
            return plain(members_of(value))
        if isinstance(value, Mapping):
            return {key: plain(member) for key, member in value.items()}
        return [plain(member) for member in value]

    return Stored(plain(members), arrays)


def from_stored(kind: type[T], origin: str, *parts: Stored) -> T:
    """The dataclass whose fields the parts hold, with every type checked.

    A field that is absent takes its default, which lets a later release add one.
    """
    members: dict[str, Any] = {}
    try:
        for part in parts:
            members |= _restored(part.settings, dict(part.arrays))
        return _validator(kind).validate_python([members])[0]  # type: ignore[arg-type]
    except ValidationError as error:
        fault = error.errors()[0]
        cause = f"{'.'.join(map(str, fault['loc'][1:]))}: {fault['msg']}"
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
        cause = repr(error)
    raise InputError(f"{origin} is not a valid {kind.__name__} ({cause[:200]}).")


def members_of(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in fields(value)}


def _restored(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, list):
        return [_restored(member, arrays) for member in value]
    if not isinstance(value, dict):
        return value
    # An array is taken once, or a small message could name it often enough to fill the memory.
    if "$array" in value:
        return arrays.pop(value["$array"])
    if "$bytes" in value:
        return arrays.pop(value["$bytes"]).tobytes()
    return {key: _restored(member, arrays) for key, member in value.items()}


@cache
def _validator(kind: Any) -> SchemaValidator:
    # In a list, because pydantic takes no configuration for a bare dataclass.
    config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)
    return SchemaValidator(_failing_fast(TypeAdapter(list[kind], config=config).core_schema))


def _failing_fast(schema: Any) -> Any:
    """pydantic would describe every bad item, and a small message can unpack to a million."""
    if isinstance(schema, list):
        return [_failing_fast(member) for member in schema]
    if not isinstance(schema, dict):
        return schema
    fast = {"fail_fast": True} if schema.get("type") in ("list", "tuple") else {}
    return {key: _failing_fast(member) for key, member in schema.items()} | fast

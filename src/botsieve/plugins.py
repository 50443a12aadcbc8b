"""Finds the formats, rules and attacks of a package, or a user's own, by name."""

import inspect
import os
import pkgutil
import sys
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from .errors import InputError


@cache
def discover(package: str, base: type) -> dict[str, Any]:
    """Every subclass of `base` in the package's files that declares its own `name`."""
    found = {}
    for entry in pkgutil.iter_modules(import_module(package).__path__, f"{package}."):
        for _, member in inspect.getmembers(import_module(entry.name), inspect.isclass):
            if issubclass(member, base) and isinstance(vars(member).get("name"), str):
                found[vars(member)["name"]] = member
    return dict(sorted(found.items()))


def find(kind: str, name: str, known: dict[str, Any], base: type) -> Any:
    """The class called `name`: one of ours, or a user's as `package.module:Name`."""
    if ":" not in name:
        if name.lower() not in known:
            raise InputError(
                f"Unknown {kind} {name!r}. Choose one of {', '.join(known)}, "
                "or name your own as package.module:Name."
            )
        return known[name.lower()]
    module, _, attribute = name.partition(":")
    if "/" in module or module.endswith(".py"):
        raise InputError(
            f"Cannot load the {kind} {name!r}. Give a module's name and not a path, such as "
            f"{Path(module).stem}:{attribute} from the file's folder."
        )
    # Last, so that a stray file in the working folder cannot stand in for a library.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        member = getattr(import_module(module), attribute)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise InputError(f"Cannot load the {kind} {name!r}: {error}.") from error
    if not (inspect.isclass(member) and issubclass(member, base)):
        raise InputError(f"{name!r} must be a subclass of {base.__module__}.{base.__name__}.")
    return member

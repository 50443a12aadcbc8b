"""Lets a command take several options as one parameter."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

import typer


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each parameter that is a dataclass, as options in its place.

    Each field names its own option. The command gets the dataclass, filled in.
    """
    groups: dict[str, Any] = {}
    shown = []
    for parameter in inspect.signature(command).parameters.values():
        if not dataclasses.is_dataclass(parameter.annotation):
            shown.append(parameter)
            continue
        groups[parameter.name] = parameter.annotation
        shown += [
            parameter.replace(
                name=f"{parameter.name}_{field.name}", annotation=field.type, default=field.default
            )
            for field in dataclasses.fields(parameter.annotation)
        ]

    @functools.wraps(command)
    def gathering(*arguments: Any, **options: Any) -> None:
        for name, group in groups.items():
            keys = {field.name: f"{name}_{field.name}" for field in dataclasses.fields(group)}
            given = {field: options.pop(key) for field, key in keys.items() if key in options}
            options[name] = group(**given)
        command(*arguments, **options)

    gathering.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    gathering.__annotations__ = {parameter.name: parameter.annotation for parameter in shown}
    return gathering


def option(panel: str, name: str, metavar: str | None, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel=panel)

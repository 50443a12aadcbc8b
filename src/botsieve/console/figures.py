"""Figures and times as the pages spell them. Times are in UTC, as in every other output."""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from markupsafe import Markup

from ..monitoring.words import counted, span

NONE = "\N{EN DASH}"
_RECENT = 14 * 86400


def number(value: float | None) -> str:
    return NONE if value is None else f"{value:,.0f}"


def size(count: float | None) -> str:
    if count is None:
        return NONE
    for unit in "B", "kB", "MB", "GB", "TB":
        if count < 999.5 or unit == "TB":
            break
        count /= 1000
    digits = f"{count:,.0f}" if count >= 9.95 else f"{count:.1f}".removesuffix(".0")
    return f"{digits} {unit}"


def stamp(when: float | datetime | None, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    if when is None:
        return NONE
    try:
        return (when if isinstance(when, datetime) else datetime.fromtimestamp(when, UTC)).strftime(
            form
        )
    except (ValueError, OverflowError, OSError):  # a log may hold any time
        return NONE


def minute(when: float | datetime | None) -> str:
    return stamp(when, "%Y-%m-%d %H:%M")


def ago(when: float | datetime | None) -> str:
    """How long ago, if that is short, with the exact time as its title."""
    if when is None:
        return NONE
    age = time.time() - (when.timestamp() if isinstance(when, datetime) else when)
    words = (
        minute(when) if not -60 < age < _RECENT else f"{span(age)} ago" if age >= 5 else "just now"
    )
    return Markup('<time title="{} UTC">{}</time>').format(stamp(when), words)


def sentence(text: str) -> str:
    """Only a plain first word gets a capital, since a name must be shown as it is."""
    first = text.partition(" ")[0]
    return (text[:1].upper() + text[1:] if first.isalpha() else text).removesuffix(".") + "."


FILTERS: dict[str, Callable[..., Any]] = {
    each.__name__: each for each in (number, size, stamp, minute, ago, sentence, span, counted)
}

"""Figures as alerts spell them."""

from typing import Any

_EXACT = 0.03  # the jitter of a plain timer


def span(seconds: float) -> str:
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * size:
            return counted(round(seconds / size), unit)
    return counted(max(round(seconds), 1), "second")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def rhythm_words(history: dict[str, Any]) -> str:
    beat, jitter = span(history["beat"]), history["jitter"]
    return f"every {beat}" if jitter < _EXACT else f"about every {beat} (give or take {jitter:.0%})"

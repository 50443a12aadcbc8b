"""The errors and warnings that users are meant to read."""

from collections.abc import Collection


class InputError(ValueError):
    """Bad input or usage. The message names the cause and the remedy; commands exit with 2."""


class InputWarning(UserWarning):
    """Something that the user should know about input that was read all the same."""


def require(holds: bool, name: str, expected: str, received: object) -> None:
    """Refuse a setting, naming the constraint and the value received."""
    if not holds:
        raise InputError(f"{name} must be {expected}, got {received!r}.")


def require_choice(name: str, received: object, choices: Collection[str]) -> None:
    require(received in choices, name, f"one of {', '.join(choices)}", received)


def printable(text: str) -> str:
    """Spell out control characters, so that text from traffic cannot drive a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)

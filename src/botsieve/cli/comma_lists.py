"""Options that take several values between commas."""

from collections.abc import Callable
from typing import Any

from ..errors import InputError


def comma_list(option: str, text: str, kind: Callable[[str], Any]) -> list[Any]:
    try:
        return [kind(value.strip()) for value in text.split(",")]
    except InputError:
        raise
    except ValueError:
        expected = "whole numbers" if kind is int else "numbers"
        raise InputError(f"--{option} takes {expected} between commas, got {text!r}.") from None

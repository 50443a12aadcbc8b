"""A file per optimiser. A new one is found by its `name`."""

from ...plugins import discover, find
from .base import Optimiser


def known() -> dict[str, type[Optimiser]]:
    return discover(__name__, Optimiser)


def optimiser_of(choice: str | Optimiser) -> Optimiser:
    """The optimiser itself, one of ours by name, or a user's as `package.module:Name`."""
    if isinstance(choice, Optimiser):
        return choice
    return find("optimiser", choice, known(), Optimiser)()

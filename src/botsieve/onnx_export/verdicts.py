"""What each part's graph gives, and the steps that several of them share."""

from collections.abc import Callable
from typing import NamedTuple

from ..features.fields import Fields
from .graph import Tensor, side_by_side, where


class Verdicts(NamedTuple):
    """A `Judgement`. Each member is a matrix with a row per flow."""

    probabilities: Tensor
    predicted: Tensor
    score: Tensor


class Translation(NamedTuple):
    """One part, ready to be put in a graph."""

    fields: Fields
    labels: tuple[str, ...]  # what `predicted` is a position in
    judge: Callable[[Tensor], Verdicts]  # given the fields' raw values
    rows_at_once: int = 512


def attack_columns(shares: Tensor, n_classes: int) -> Tensor:
    return shares.columns(range(1, n_classes))


def shared_out(score: Tensor, attacks: Tensor) -> Tensor:
    """`detector.part.shared_out`."""
    attacks = where(attacks.reduce("Max") > 0, attacks, 1)
    return side_by_side([1 - score, score * (attacks / attacks.reduce("Sum"))])

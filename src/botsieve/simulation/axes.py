"""From options given as lists to the runs of a grid."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from ..errors import InputError
from .methods import Methods, check_options
from .settings import Settings

AXES = ("rule", "recipe", "learner", "guard", "attack", "attackers", "alpha", "seed")
MAX_RUNS = 10_000


def expand(**options: Any) -> list[Settings]:
    """A run for each combination. Those that differ only in a swept option follow one another.

    A list in `set` multiplies only the runs that have that option.
    """
    axes = {name: _values(name, options[name]) for name in AXES if is_list(options.get(name))}
    given = options.get("set") or {}
    lists = {name: _values(name, values) for name, values in given.items() if is_list(values)}
    if (count := math.prod(map(len, (*axes.values(), *lists.values())))) > MAX_RUNS:
        raise InputError(f"This grid has {count:,} runs, and the limit is {MAX_RUNS:,}.")
    fixed = {name: value for name, value in given.items() if name not in lists}
    options["set"] = fixed
    bases = [Settings(**options | point) for point in _points(axes)]
    if not lists:
        return bases
    methods = [Methods.of(base) for base in bases]
    check_options(given, methods)
    # An attack's options come first, so that the swept ones vary fastest.
    order = sorted(lists, key=lambda name: not _is_the_attacks(name, methods))
    return [
        replace(base, set=fixed | point)
        for base, own in zip(bases, methods, strict=True)
        for point in _points({name: lists[name] for name in order if own.takers(name)})
    ]


def swept_options(options: Mapping[str, Any], runs: Sequence[Settings]) -> tuple[str, ...]:
    """The options in `set` that validation rows are to settle.

    An attack's are conditions to report, or the sweep would pick the weakest attack.
    """
    lists = [name for name, values in options.items() if is_list(values) and len(values) > 1]
    methods = [Methods.of(settings) for settings in runs] if lists else []
    return tuple(name for name in lists if not _is_the_attacks(name, methods))


def is_list(value: object) -> bool:
    return isinstance(value, list | tuple | range | np.ndarray)


def _values(name: str, given: Any) -> list[Any]:
    if not 0 < len(given) <= MAX_RUNS:
        raise InputError(f"{name} takes 1 to {MAX_RUNS:,} values, got {len(given):,}.")
    values = given.tolist() if isinstance(given, np.ndarray) else given
    # A repeated seed would count twice in a significance test.
    return list({repr(value): value for value in values}.values())


def _points(axes: Mapping[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def _is_the_attacks(option: str, methods: Sequence[Methods]) -> bool:
    return any("attack" in each.takers(option) for each in methods)

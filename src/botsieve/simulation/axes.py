"""From options given as lists to the runs of a grid."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from itertools import product
from typing import Any

import numpy as np

from ..errors import InputError
from .digests import Digest
from .methods import Methods, check_options
from .references import REFERENCE_ROWS, REFERENCES, Reference
from .settings import DEFAULT_RULE, Settings

_FIRST = ("rule", "recipe", "learner", "guard", "attack", "attackers", "alpha")
_OTHERS = [each.name for each in fields(Settings) if each.name not in (*_FIRST, "seed", "set")]
AXES = (*_FIRST, *_OTHERS, "seed")  # the last varies fastest
MAX_RUNS = 10_000


def expand(
    vary: Mapping[str, Any] | None = None, references: bool = False, /, **options: Any
) -> list[Settings]:
    """A run for each combination. Those that differ only in a swept option follow one another.

    A list in `set` or `vary` multiplies only the runs that have that option.
    """
    given, varied = dict(options.get("set") or {}), {}
    for name, values in (vary or {}).items():
        values = values if is_list(values) else [values]
        if (setting := name.replace("-", "_")) in AXES:
            options[setting] = values
        else:
            varied[name] = values
    for name in varied:
        if _field(name) in map(_field, given):
            raise InputError(f"Both --set and --vary give {_field(name)}. Give it once.")
    if references:
        rules = options.get("rule", DEFAULT_RULE)
        options["rule"] = [*(rules if is_list(rules) else [rules]), *REFERENCE_ROWS]
    given = varied | given
    axes = {
        name: _values(name, options[name]) for name in AXES if _is_axis(name, options.get(name))
    }
    lists = {name: _values(name, values) for name, values in given.items() if is_list(values)}
    if (count := math.prod(map(len, (*axes.values(), *lists.values())))) > MAX_RUNS:
        raise InputError(f"This grid has {count:,} runs, and the limit is {MAX_RUNS:,}.")
    fixed = {name: value for name, value in given.items() if name not in lists}
    options["set"] = fixed
    bases = _references_once([Settings(**options | point) for point in _points(axes)])
    if not lists:
        return bases
    methods = [Methods.of(base) for base in bases]
    check_options(given, methods)
    # The swept options come last, so that they vary fastest.
    order = sorted(lists, key=lambda name: not (name in varied or _is_the_attacks(name, methods)))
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


def _is_axis(name: str, value: Any) -> bool:
    """One network's widths are a list already."""
    return is_list(value) and (name != "hidden" or any(map(is_list, value)))


def _field(option: str) -> str:
    return option.replace("-", "_").rpartition(".")[2]


def _values(name: str, given: Any) -> list[Any]:
    if not 0 < len(given) <= MAX_RUNS:
        raise InputError(f"{name} takes 1 to {MAX_RUNS:,} values, got {len(given):,}.")
    values = given.tolist() if isinstance(given, np.ndarray) else given
    # A repeated seed would count twice in a significance test.
    return list({str(Digest(value)): value for value in values}.values())


def _points(axes: Mapping[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def _references_once(runs: Sequence[Settings]) -> list[Settings]:
    """No attack or guard reaches a reference, so it runs once for all of those."""
    kept: dict[object, Settings] = {}
    for number, run in enumerate(runs):
        if isinstance(run.rule, Reference) or str(run.rule).lower() in REFERENCES:
            run = replace(run, attack="none", trigger=None, guard=None)
            kept.setdefault(str(Digest(replace(run, attackers=0))), run)
        else:
            kept[number] = run
    return list(kept.values())


def _is_the_attacks(option: str, methods: Sequence[Methods]) -> bool:
    return any("attack" in each.takers(option) for each in methods)

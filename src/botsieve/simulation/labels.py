"""Names each run's method and condition, by whatever tells it from the grid's other runs."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .identity import OF_THE_METHOD
from .methods import is_named

Factors = Mapping[str, Any]
Pairs = tuple[tuple[str, str], ...]

_ALWAYS_SHOWN = ("attack", "attack code", "attackers", "alpha", "seed")


@dataclass(frozen=True)
class Condition:
    """What a method is up against."""

    attack: str
    attackers: float
    alpha: float | None  # None for real sites
    options: Pairs = ()  # the attack's, where the grid varies them
    world: Pairs = ()  # the other settings that the grid varies

    @property
    def attacked(self) -> bool:
        return self.attack != "none" and self.attackers > 0

    @property
    def words(self) -> list[str]:
        share = f"{100 * self.attackers:.10g}%"
        attack = "no attack" if self.attack == "none" else f"{share} {self.attack}"
        skew = [] if self.alpha is None else [f"alpha {shown(self.alpha)}"]
        return [attack, *map("=".join, self.options), *skew, *map("=".join, self.world)]

    def __str__(self) -> str:
        return ", ".join(self.words)


@dataclass(frozen=True)
class Label:
    method: str
    condition: Condition
    varied: dict[str, Any] = field(compare=False)  # the factors behind the words, by their names


def label_runs(runs: Sequence[Factors], swept: Sequence[str]) -> list[Label]:
    """Two runs get one label only if they differ in no more than the seed and the swept options."""
    runs = [
        {name: value for name, value in run.items() if not _is_swept(name, swept)} for run in runs
    ]
    for kind in "rule", "attack", "learner":
        runs = _numbered(runs, kind)
    runs = _spelt_apart(runs)
    recipes, learners = (len({run[name] for run in runs}) > 1 for name in ("recipe", "learner"))
    methods = _varied(runs, ("rule", "recipe", "learner"), _of_the_method)
    attacks = _varied(runs, ("attack",), _of_the_attack)
    worlds = _varied(runs, (), lambda name: not (_of_the_method(name) or _of_the_attack(name)))
    labels = []
    for run, method, attack, world in zip(runs, methods, attacks, worlds, strict=True):
        words = [run["rule"], *[run["recipe"]] * recipes, *[run["learner"]] * learners]
        if "guard" in method:
            words.append("guard" if method.pop("guard") else "no guard")
        words += map("=".join, _pairs(method))
        given = run["attack"], run["attackers"], run["alpha"], _pairs(attack), _pairs(world)
        labels.append(Label(", ".join(words), Condition(*given), method | attack | world))
    return labels


def shown(value: Any) -> str:
    if isinstance(value, list):
        return "-".join(map(shown, value))
    if isinstance(value, dict):
        return " ".join(f"{name}:{shown(each)}" for name, each in value.items())
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def _is_swept(factor: str, swept: Sequence[str]) -> bool:
    kind, *path = factor.split(".")
    return bool(path) and any(is_named(option, kind, path[-1]) for option in swept)


def _of_the_method(factor: str) -> bool:
    return factor.replace(" ", ".").partition(".")[0] in OF_THE_METHOD


def _of_the_attack(factor: str) -> bool:
    return factor.startswith("attack.") or factor == "trigger"


def _numbered(runs: Sequence[Factors], kind: str) -> list[Factors]:
    """Classes that share a name get a number from the second on."""
    codes: dict[str, list[str]] = defaultdict(list)
    numbered: list[Factors] = []
    for run in runs:
        # The built-in learners' code follows the widths, which are named by themselves.
        code = run[f"{kind} code"] if run[kind] != "batch-norm" else ""
        if code not in (met := codes[run[kind]]):
            met.append(code)
        name = f"{run[kind]} #{met.index(code) + 1}" if met.index(code) else run[kind]
        numbered.append(
            {n: value for n, value in run.items() if n != f"{kind} code"} | {kind: name}
        )
    return numbered


def _spelt_apart(runs: Sequence[Factors]) -> list[Factors]:
    """An option is given as JSON if two of its values would be shown alike, as 1 and "1" are."""
    first: dict[tuple[str, str], Any] = {}
    alike = {
        name
        for run in runs
        for name, value in run.items()
        if "." in name and first.setdefault((name, shown(value)), value) != value
    }
    return [
        {name: json.dumps(value) if name in alike else value for name, value in run.items()}
        for run in runs
    ]


def _varied(
    runs: Sequence[Factors], group: Sequence[str], wanted: Callable[[str], bool]
) -> list[dict[str, Any]]:
    """For each run, the wanted factors that differ among the runs which share its `group` ones."""
    values: dict[tuple[Any, ...], set[str]] = defaultdict(set)
    for run in runs:
        for name, value in run.items():
            # With real sites their number is no setting, and `sites` itself tells the difference.
            if wanted(name) and name not in _ALWAYS_SHOWN and (name, value) != ("clients", None):
                values[name, *map(run.get, group)].add(json.dumps(value))
    return [
        {n: v for n, v in run.items() if len(values.get((n, *map(run.get, group)), ())) > 1}
        for run in runs
    ]


def _pairs(factors: Factors) -> Pairs:
    """Each by its short name, but where a rule and its recipe, or two rules, differ in it."""
    short = {name: name.rpartition(".")[2] for name in factors}
    values = {(short[name], shown(value)) for name, value in factors.items()}
    clear = len(values) == len(set(short.values()))
    pairs = ((short[name] if clear else name, shown(value)) for name, value in factors.items())
    return tuple(dict.fromkeys(pairs))

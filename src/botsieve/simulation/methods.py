"""Builds a run's rule, attack, recipe and learner from their names and `--set` options."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError

from ..attacks.base import Attack
from ..errors import InputError
from ..federation.recipe import RECIPES, Recipe
from ..federation.rules.base import Rule
from ..models.learner import LearnerMaker
from ..plugins import discover, find
from .learners import learner_maker
from .settings import Settings

_NOT_OPTIONS = {"inner", "plan", "correction", "frozen", "longest"}


@cache
def known_rules() -> dict[str, type[Rule]]:
    return discover("botsieve.federation.rules", Rule)


@cache
def known_attacks() -> dict[str, type[Attack]]:
    return discover("botsieve.attacks", Attack)


@dataclass(frozen=True)
class Methods:
    rule: Rule
    attack: Attack | None
    recipe: Recipe
    learner: LearnerMaker | None

    @staticmethod
    def of(settings: Settings) -> "Methods":
        """Each option goes to whatever has it; `check_options` refuses one that nothing has."""
        rule, attack, recipe = settings.rule, settings.attack, RECIPES[settings.recipe]
        if isinstance(rule, str):
            rule = _chain("rule", rule, known_rules(), Rule)
        if isinstance(attack, str):
            attack = None if attack == "none" else _chain("attack", attack, known_attacks(), Attack)
        plan = _configured(recipe.plan, "recipe", settings.set)
        return Methods(
            _configured(rule, "rule", settings.set),
            attack and _configured(attack, "attack", settings.set),
            _configured(replace(recipe, plan=plan), "recipe", settings.set),
            learner_maker(settings, rule),
        )

    def takers(self, option: str) -> set[str]:
        """Which of "rule", "attack" and "recipe" have this option."""
        pairs = (name.split(".") for name in self.option_names())
        return {kind for kind, field in pairs if _is_named(option, kind, field)}

    def option_names(self) -> set[str]:
        holders = {
            "rule": _links(self.rule),
            "attack": _links(self.attack),
            "recipe": [self.recipe, self.recipe.plan],
        }
        return {
            f"{kind}.{field.name}"
            for kind, links in holders.items()
            for link in links
            for field in fields(link)
            if field.name not in _NOT_OPTIONS
        }


def check_options(options: Iterable[str], runs: Sequence[Methods]) -> None:
    """A misspelt option must not run the default in silence."""
    for option in options:
        if not any(methods.takers(option) for methods in runs):
            names = sorted(set().union(*(methods.option_names() for methods in runs)))
            raise InputError(
                f"Nothing here has an option {option!r}. There are {', '.join(names)}."
            )


def expecting(rule: Rule, attackers: int) -> Rule:
    """Tell a rule that asks how many attackers a round holds on average; never which they are."""
    changes: dict[str, Any] = {}
    if getattr(rule, "attackers", 0) is None:
        changes["attackers"] = attackers
    if (inner := getattr(rule, "inner", None)) is not None:
        changes["inner"] = expecting(inner, attackers)
    return replace(rule, **changes) if changes else rule


def name_of(method: str | Rule | Attack | None) -> str:
    if method is None or isinstance(method, str):
        return method or "none"
    return "+".join(vars(type(link)).get("name", type(link).__name__) for link in _links(method))


def _chain(kind: str, spelled: str, known: dict[str, Any], base: type) -> Any:
    """Build `outer+inner`."""
    outer, _, inner = spelled.partition("+")
    built = find(kind, outer.strip(), known, base)
    if not inner:
        return built()
    if "inner" not in {field.name for field in fields(built)}:
        raise InputError(f"The {kind} {outer!r} wraps no other, so {spelled!r} has no meaning.")
    return built(inner=_chain(kind, inner, known, base))


def _links(method: Any) -> list[Any]:
    return [] if method is None else [method, *_links(getattr(method, "inner", None))]


def _is_named(option: str, kind: str, field: str) -> bool:
    return option.replace("-", "_") in (field, f"{kind}.{field}")


def _configured(method: Any, kind: str, options: Mapping[str, Any]) -> Any:
    changes = {}
    for name in (field.name for field in fields(method)):
        if name == "inner" and method.inner is not None:
            changes[name] = _configured(method.inner, kind, options)
        for option, value in options.items():
            if name not in _NOT_OPTIONS and _is_named(option, kind, name):
                changes[name] = _cast(option, value, get_type_hints(type(method))[name])
    return replace(method, **changes) if changes else method


def _cast(option: str, value: Any, annotation: Any) -> Any:
    try:
        return TypeAdapter(annotation).validate_python(None if value == "none" else value)
    except ValidationError as error:
        raise InputError(
            f"The option {option}: {error.errors()[0]['msg']}, got {value!r}."
        ) from None

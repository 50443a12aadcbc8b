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
from .references import REFERENCES, Reference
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
            rule = _chain("rule", rule, known_rules() | REFERENCES, Rule)
        if isinstance(attack, str):
            attack = None if attack == "none" else _chain("attack", attack, known_attacks(), Attack)
        if isinstance(rule, Reference) and attack is not None:
            raise InputError(f"{rule.name} trains on true rows alone, and takes no attack.")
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
        return {kind for kind, field in pairs if is_named(option, kind, field)}

    def option_names(self) -> set[str]:
        """As `--set` takes them."""
        parts = (name.split(".") for name in self.options())
        return {f"{kind}.{name}" for kind, *_, name in parts if name not in _NOT_OPTIONS}

    def options(self) -> dict[str, Any]:
        """Every field's value, by names such as `rule.radius` and `rule.inner.radius`."""
        holders: list[tuple[str, Any]] = [("recipe.", self.recipe), ("recipe.", self.recipe.plan)]
        for kind, method in ("rule.", self.rule), ("attack.", self.attack):
            holders += [(kind + "inner." * depth, link) for depth, link in enumerate(links(method))]
        return {
            prefix + field.name: getattr(holder, field.name)
            for prefix, holder in holders
            for field in fields(holder)
            if field.name != "inner" and not (holder is self.recipe and field.name == "plan")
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
    return "+".join(vars(type(link)).get("name", type(link).__name__) for link in links(method))


def _chain(kind: str, spelled: str, known: dict[str, Any], base: type) -> Any:
    """Build `outer+inner`."""
    outer, _, inner = spelled.partition("+")
    built = find(kind, outer.strip(), known, base)
    if not inner:
        return built()
    if "inner" not in {field.name for field in fields(built)}:
        raise InputError(f"The {kind} {outer!r} wraps no other, so {spelled!r} has no meaning.")
    if isinstance(wrapped := _chain(kind, inner, known, base), Reference):
        raise InputError(f"{inner} is no federation, so {spelled!r} has no meaning.")
    return built(inner=wrapped)


def links(method: Any) -> list[Any]:
    """A rule or an attack, and then each that it wraps."""
    return [] if method is None else [method, *links(getattr(method, "inner", None))]


def is_named(option: str, kind: str, field: str) -> bool:
    return option.replace("-", "_") in (field, f"{kind}.{field}")


def _configured(method: Any, kind: str, options: Mapping[str, Any]) -> Any:
    changes = {}
    for name in (field.name for field in fields(method)):
        if name == "inner" and method.inner is not None:
            changes[name] = _configured(method.inner, kind, options)
        for option, value in options.items():
            if name not in _NOT_OPTIONS and is_named(option, kind, name):
                changes[name] = _cast(option, value, get_type_hints(type(method))[name])
    return replace(method, **changes) if changes else method


def _cast(option: str, value: Any, annotation: Any) -> Any:
    try:
        return TypeAdapter(annotation).validate_python(None if value == "none" else value)
    except ValidationError as error:
        raise InputError(
            f"The option {option}: {error.errors()[0]['msg']}, got {value!r}."
        ) from None

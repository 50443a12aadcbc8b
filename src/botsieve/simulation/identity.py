"""What a run depends on. Both its name on disk and its row in a summary follow from this alone."""

import hashlib
import json
import platform
from dataclasses import dataclass, fields
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from .digests import Digest
from .learners import learner_name
from .methods import Methods, links, name_of
from .settings import Settings

# These say what is trained, and how. All other factors, but the seed, say what it is up against.
OF_THE_METHOD = ("rule", "recipe", "learner", "guard", "hidden")
_SPELLINGS = ("rule", "attack", "learner")  # one class has several names; its code stands for it
_LIBRARIES = ("numpy", "scipy", "numba", "polars", "scikit-learn", "xgboost", "xgboost-cpu")


@dataclass(frozen=True)
class Identity:
    """`factors` has every setting, with None for those that have no effect on this run.

    Each option stands there as `rule.NAME`, `attack.NAME` or `recipe.NAME`, given or not, and
    each class as a checksum under `rule code`, `attack code` or `learner code`.
    """

    factors: dict[str, Any]
    lasting: bool  # whether it will mean the same in another process

    @staticmethod
    def of(settings: Settings, methods: Methods) -> "Identity":
        rule, attack, digests = methods.rule, methods.attack, []

        def digest(*values: Any) -> str:
            digests.append(Digest(*values))
            return str(digests[-1])

        def plain(value: Any) -> Any:
            value = value.item() if isinstance(value, np.generic) else value
            if type(value) in (list, tuple):
                return list(map(plain, value))
            if value is None or type(value) in (bool, int, str):
                return value
            if type(value) is float:
                return value if np.isfinite(value) else str(value)
            if type(value) is dict and all(type(name) is str for name in value):
                return {name: plain(each) for name, each in value.items()}
            return f"{getattr(value, '__name__', type(value).__name__)} {digest(value)[:8]}"

        factors = vars(settings) | {
            "rule": name_of(settings.rule),
            "learner": learner_name(settings, rule),
            "attack": name_of(settings.attack),
            "attackers": float(settings.attackers if attack else 0),
            "alpha": None if settings.sites else float(settings.alpha),
            "clients": None if settings.sites else settings.clients,
            "trigger": settings.trigger if attack and attack.plants_trigger else None,
            "guard": rule.needs.guard if settings.guard is None else settings.guard,
        }
        del factors["set"]
        factors |= methods.options()
        factors = {name: plain(value) for name, value in factors.items()}
        factors["rule code"] = digest(*map(_besides_options, links(rule)))
        factors["attack code"] = digest(*map(_besides_options, links(attack)))
        factors["learner code"] = digest(methods.learner)
        return Identity(factors, all(each.lasting for each in digests))

    @property
    def key(self) -> str:
        deciding = {name: each for name, each in self.factors.items() if name not in _SPELLINGS}
        return json.dumps(deciding, sort_keys=True)


def as_asked(settings: Settings, identity: Identity) -> dict[str, Any]:
    """The settings in which two requests for the same run may differ, for its result to show."""
    names = {name: identity.factors[name] for name in _SPELLINGS}
    return names | {
        "attackers": settings.attackers,
        "alpha": settings.alpha,
        "set": dict(settings.set),
    }


@cache
def source_digest() -> str:
    """Of botsieve's own code. It is installed from a clone, which changes between versions too."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


@cache
def software() -> dict[str, str]:
    """What every run depends on."""
    found = {name: next(iter(metadata.distributions(name=name)), None) for name in _LIBRARIES}
    versions = {name.removesuffix("-cpu"): each.version for name, each in found.items() if each}
    python = ".".join(platform.python_version_tuple()[:2])
    return {"botsieve": source_digest()[:16], "Python": python, **versions}


def _besides_options(method: Any) -> tuple[type, dict[str, Any]]:
    """Its class, and whatever it holds that `Methods.options` does not list."""
    options = {field.name for field in fields(method)}
    held = getattr(method, "__dict__", {})
    return type(method), {name: each for name, each in held.items() if name not in options}

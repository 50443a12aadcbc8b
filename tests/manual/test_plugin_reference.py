"""The reference of what plug-ins are handed leaves nothing out."""

import inspect
import pkgutil
from dataclasses import fields
from typing import get_args, get_type_hints

import pytest
from manual import reference

from botsieve.attacks.base import Attack, Coalition, View
from botsieve.federation.messages import Summary
from botsieve.federation.rules.base import Round, Rule
from botsieve.models.learner import Learner

CENTRAL = [Round, View, Coalition, Summary]


def our_classes(annotation):
    if isinstance(annotation, list):  # the parameters of a Callable
        return set().union(*map(our_classes, annotation))
    ours = inspect.isclass(annotation) and annotation.__module__.startswith("botsieve")
    return {annotation} if ours else our_classes(list(get_args(annotation)))


def test_every_class_that_a_plug_in_meets_has_a_section():
    methods = [
        getattr(m, "fget", m) for base in (Rule, Attack, Learner) for m in vars(base).values()
    ]
    hooks = [m for m in methods if inspect.isfunction(m) and not m.__name__.startswith("_")]
    met = our_classes([hint for each in hooks + CENTRAL for hint in get_type_hints(each).values()])
    places = [place for places in reference.HANDED.values() for place in places]
    assert set(CENTRAL) <= met <= {pkgutil.resolve_name(f"botsieve.{place}") for place in places}


@pytest.mark.parametrize("kind", CENTRAL)
def test_every_member_is_explained(kind):
    meanings = {name.strip("`"): meaning for name, _, meaning in reference.members(kind)}
    assert {field.name for field in fields(kind)} <= set(meanings)
    assert [name for name, meaning in meanings.items() if not meaning] == []

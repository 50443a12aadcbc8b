"""Refuses the rules that cannot run in a user's own Flower app, which has only the updates."""

from dataclasses import fields
from typing import NoReturn

from ..errors import InputError
from ..federation.recipe import Plan
from ..federation.rules.base import Rule
from ..federation.rules.wrapper import Mixer

_NEEDS = {
    "summaries": "summaries of the sites' rows",
    "guard": "botsieve's guard against backdoors",
    "server_rows": "labelled rows at the server",
    "poisson_sampling": "each site to be sampled independently",
    "batch_norm": "to know the model's batch-norm layers",
    "encoding": "to choose how the sites encode their rows",
}
_HOOKS = {
    "longest": "to bound the sites' training",
    "correction": "to correct the sites' gradients",
    "model_for": "a model for each site",
    "start": "to choose the first weights",
    "polish": "to train the final model",
    "candidates": "the sites to choose the final model",
}


def check_fit(rule: Rule) -> None:
    """A rule that ran without a part of itself would give results under a false name."""
    if isinstance(rule, Mixer):
        return check_fit(rule.inner)
    for need in fields(rule.needs):
        if getattr(rule.needs, need.name):
            _refuse(rule, _NEEDS.get(need.name, need.name))
    if rule.plan(Plan()) != Plan():
        _refuse(rule, "to change how the sites train")
    for hook, need_in_words in _HOOKS.items():
        if getattr(type(rule), hook) is not getattr(Rule, hook):
            _refuse(rule, need_in_words)
    return None


class Lacking:
    """Stands for a part of a round that a strategy has not got, in case a rule uses it unasked."""

    def __init__(self, rule: Rule, what: str) -> None:
        self._rule, self._what = rule, what

    def __getattr__(self, name: str) -> NoReturn:
        _refuse(self._rule, self._what)


def _refuse(rule: Rule, need: str) -> NoReturn:
    raise InputError(
        f"The rule {getattr(rule, 'name', type(rule).__name__)} needs {need}, and a Flower "
        "strategy has only the updates. Try it with `botsieve simulate`, or choose another, such "
        "as fedsecure, multi-krum or median."
    )

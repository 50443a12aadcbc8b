"""From the `learner` setting to what the sites train."""

import inspect
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

from ..errors import InputError
from ..federation.rules.base import Rule
from ..models.learner import Learner, LearnerMaker
from ..plugins import find
from .settings import Settings

OURS, BATCH_NORM = "network", "batch-norm"
_TAKES = "a class or function that takes the number of inputs and of classes"


def learner_name(settings: Settings, rule: Rule) -> str:
    given = settings.learner or (BATCH_NORM if rule.needs.batch_norm else OURS)
    if not isinstance(given, str):
        return getattr(given, "__name__", type(given).__name__)
    return given if ":" in given else given.lower()


def learner_maker(settings: Settings, rule: Rule) -> LearnerMaker | None:
    """None stands for our own network."""
    given = settings.learner if callable(settings.learner) else learner_name(settings, rule)
    if given == OURS:
        if rule.needs.batch_norm:
            raise InputError(
                f"This rule needs batch norm. Use --learner {BATCH_NORM}, or your own."
            )
        return None
    if given == BATCH_NORM:
        if find_spec("torch") is None:
            raise InputError(
                "Batch norm needs PyTorch. In botsieve's clone: pip install '.[papers]'."
            )
        from .torch_learner import batch_norm_perceptron

        return partial(_made, partial(batch_norm_perceptron, hidden=settings.hidden))
    if isinstance(given, str):
        given = find("learner", given, dict.fromkeys((OURS, BATCH_NORM)), object)
    if hasattr(given, "state_dict") and not inspect.isclass(given):
        raise InputError(f"The learner must be {_TAKES}, not a module that is already built.")
    try:
        inspect.signature(given).bind(1, 2)
    except TypeError as error:
        raise InputError(f"The learner must be {_TAKES}: {error}.") from None
    return partial(_made, given)


def _made(build: Callable[[int, int], Any], inputs: int, classes: int) -> Learner:
    if Learner in getattr(build, "__mro__", ()):
        return build(inputs, classes)
    if find_spec("torch") is None:
        raise InputError("Without PyTorch, a learner must be a subclass of Learner.")
    from .torch_learner import TorchLearner

    return TorchLearner(partial(build, inputs, classes), inputs, classes)

"""Each site's history of harmful updates, from which the sieve flags it.

A flag is only reported. An update's weight depends on its own trial, and not on this history.
"""

import math
from typing import NamedTuple

import numpy as np

from ..rules.base import State
from . import tuning
from .trials import UpdateTrial

_PREFIX = "record/"
_STEPS_THEN = 60  # 0.2.0 kept a length for each root of a step


class Record(NamedTuple):
    """Fading sums over the site's rounds, and its latest length."""

    rounds: float = 0.0
    harm: float = 0.0
    length: float = 0.0

    @staticmethod
    def all_in(state: State) -> dict[str, "Record"]:
        keys = (key for key in state if key.startswith(_PREFIX))
        return {key.removeprefix(_PREFIX): _restored(state[key].tolist()) for key in keys}

    def entry(self, site: str) -> State:
        return {_PREFIX + site: np.array(self)}

    def after(self, trial: UpdateTrial, fidelity: float, round: int, forced: bool) -> "Record":
        """The record with one more round's trial added.

        Trials use rows drawn from the site's summary, so harm counts in proportion to the summary's
        `fidelity`. Slight harm also counts less in later rounds, when the model knows the site's
        true rows better than the summary does. Great harm counts in full, as does an update that
        was `forced` past the limit on its length.
        """
        harm, weight = 1.0, 1.0
        if trial.loss < tuning.RUINOUS and not forced:
            harm = fidelity * (trial.backwards + 3 * trial.loss)
            plain = min(trial.loss / (2 * tuning.BEARABLE), 1) ** 2 * (trial.loss > 0)
            weight = max(1 / (1 + (round / tuning.EARLY_ROUNDS) ** 2), plain)
        rounds, before = tuning.FADING * self.rounds, tuning.FADING * self.harm
        return Record(rounds + weight, before + weight * harm, self.length)

    def charge(self) -> str | None:
        """The reason to flag the site, or None. No other site's word, nor one round, is enough."""
        allowed = tuning.HARM_BIAS * self.rounds + tuning.HARM_CHANCE * math.sqrt(self.rounds)
        if self.rounds > 1 and self.harm > allowed:
            return "its updates are too long, or make the model worse on the traffic that it claims"
        return None


def _restored(numbers: list[float]) -> Record:
    if len(numbers) == 6:  # as 0.2.0 stored it, with three kinds of harm apart
        rounds, harm, erosion, _, strikes, length = numbers
        return Record(rounds, harm + erosion + strikes, length * math.sqrt(_STEPS_THEN))
    return Record(*numbers)

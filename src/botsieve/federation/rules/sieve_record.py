"""What the sieve remembers of a site, and what that says of it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .base import Round, State
from .sieve_trials import Trial

_PREFIX = "record/"
_FADING = 0.97  # a round's weight in the record, for each later round of the same site
_TOO_LONG = 4.0  # times the usual length
_DAMAGE_WEIGHT = 2.0
# A record is suspect past a lasting bias, plus what chance gives a mean of that many rounds.
_HARM_BIAS, _HARM_CHANCE = 0.04, 0.3
_EROSION_BIAS, _EROSION_CHANCE = 0.4, 0.4
_PLAINLY = 0.7
_STRIKE_SHARE = 0.15


class Record(NamedTuple):
    """Fading sums over the site's rounds, and its latest length."""

    rounds: float = 0.0
    backwards: float = 0.0
    erosion: float = 0.0
    damage: float = 0.0
    strikes: float = 0.0
    length: float = 0.0  # for each root of a step: longer training makes longer updates

    @staticmethod
    def all_in(state: State) -> dict[str, "Record"]:
        keys = (key for key in state if key.startswith(_PREFIX))
        return {key.removeprefix(_PREFIX): Record(*state[key].tolist()) for key in keys}

    def entry(self, site: str) -> State:
        return {_PREFIX + site: np.array(self)}

    def after(self, trial: Trial, struck: bool) -> "Record":
        news = 1, trial.backwards, np.clip(trial.erosion, -1, 1), trial.damage, struck
        return Record._make([*(_FADING * np.array(self[:-1]) + news), self.length])


class Usual(NamedTuple):
    """What honest updates are like in this federation.

    It comes from every site's record, not from one round, so attackers stay a minority.
    """

    length: float
    erosion: float
    damage: float

    @staticmethod
    def among(records: Sequence[Record], round: Round) -> "Usual":
        lengths = [record.length for record in records if record.length]
        length = float(np.median(lengths)) if lengths else 0.0
        if round.plan.optimizer == "adam":
            # Adam's steps have a known size. That bounds the median while few have been heard,
            # and when most sites have nothing left to learn.
            step = round.plan.learning_rate * math.sqrt(len(round.model))
            length = min(max(length, 0.5 * step), 4 * step)
        means = [(r.erosion / r.rounds, r.damage / r.rounds) for r in records if r.rounds]
        erosion, damage = np.quantile(means, 0.4, axis=0).clip(0) if means else (0, 0)
        return Usual(length, erosion, damage)

    def harm(self, backwards: float, damage: float) -> float:
        """Sites that differ damage each other's traffic, but honest ones serve their own."""
        return backwards + _DAMAGE_WEIGHT * (damage - self.damage)

    def refusal(self, trial: Trial, length: float) -> str | None:
        """Why this one update is refused, whatever its sender's record."""
        if not length <= _TOO_LONG * self.length:
            return f"this update is {length / self.length:.3g} times the usual length"
        if trial.backwards > 0 and self.harm(trial.backwards, trial.damage) > _PLAINLY:
            return "this update makes the model much worse, even on the site's own traffic"
        if trial.erosion - self.erosion > _PLAINLY:
            return "this update wipes out much of what the model knows"
        return None

    def suspicion(self, record: Record) -> tuple[float, str]:
        """From 1 up the site is flagged, for this reason. One round is never enough."""
        rounds, chance = record.rounds, 1 / math.sqrt(record.rounds)
        harm = self.harm(record.backwards / rounds, record.damage / rounds)
        erosion = record.erosion / rounds - self.erosion
        level, reason = max(
            (
                harm / (_HARM_BIAS + _HARM_CHANCE * chance),
                "its updates make the model worse, even on the traffic that it says it has",
            ),
            (
                erosion / (_EROSION_BIAS + _EROSION_CHANCE * chance),
                "its updates wipe out what the model knows of everyone's traffic",
            ),
            (
                (record.strikes - 1) / (_STRIKE_SHARE * (rounds + 4)),
                f"{record.strikes / rounds:.0%} of its recent updates had to be refused",
            ),
        )
        return level if rounds > 1 else min(level, 0.99), reason

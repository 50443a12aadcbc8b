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
_DAMAGE_WEIGHT = 3.0
# A record is suspect past a lasting bias, plus what chance gives a mean of that many rounds.
_HARM_BIAS, _HARM_CHANCE = 0.04, 0.3
_EROSION_BIAS, _EROSION_CHANCE = 0.35, 0.4
_REAL_GAIN = 0.01
_PLAINLY = 0.8
_STRIKE_SHARE = 0.15


class Record(NamedTuple):
    """Fading sums over the site's rounds, and its latest length."""

    rounds: float = 0.0
    harm: float = 0.0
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

    def after(self, conduct: "Conduct", liable: float) -> "Record":
        """A site answers for a trial only as far as the probes are like its true rows."""
        strike = 1 if conduct.too_long else liable**2 * (conduct.refusal is not None)
        news = 1, liable * conduct.harm, liable**2 * conduct.erosion, conduct.damage, strike
        return Record._make([*(_FADING * np.array(self[:-1]) + news), self.length])

    def suspicion(self) -> tuple[float, str]:
        """From 1 up the site is flagged, for this reason. One round is never enough."""
        rounds, chance = self.rounds, 1 / math.sqrt(self.rounds)
        level, reason = max(
            (
                self.harm / rounds / (_HARM_BIAS + _HARM_CHANCE * chance),
                "its updates make the model worse, even on the traffic that it says it has",
            ),
            (
                self.erosion / rounds / (_EROSION_BIAS + _EROSION_CHANCE * chance),
                "its updates wipe out what the model knows of everyone's traffic",
            ),
            (
                (self.strikes - 1) / (_STRIKE_SHARE * (rounds + 4)),
                f"{self.strikes / rounds:.0%} of its recent updates had to be refused",
            ),
        )
        return level if rounds > 1 else min(level, 0.99), reason


class Conduct(NamedTuple):
    """One update's trial, set against what is usual."""

    harm: float
    erosion: float
    damage: float
    too_long: bool
    refusal: str | None  # why this update is refused, whatever its sender's record


class Usual(NamedTuple):
    """What honest updates are like in this federation.

    It comes from every site's record, not from one round, so attackers stay a minority.
    """

    length: float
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
        damages = [record.damage / record.rounds for record in records if record.rounds]
        return Usual(length, max(0, float(np.quantile(damages, 0.4))) if damages else 0)

    def conduct(self, trial: Trial, length: float) -> Conduct:
        """Damage alone is no sign of malice: honest sites that differ damage each other's traffic,
        and one with news shrinks margins. It counts only together with another sign."""
        excess = max(trial.damage - self.damage, 0)
        self_harm = max(trial.backwards, -trial.gain / (abs(trial.gain) + 3 * _REAL_GAIN))
        harm = trial.backwards + _DAMAGE_WEIGHT * excess * min(max(self_harm / 0.2, 0), 1)
        erosion = min(max(trial.erosion, 0), 1) * min(excess / 0.03, 1) * (trial.gain < _REAL_GAIN)
        refusal, too_long = None, length > _TOO_LONG * self.length
        if too_long:
            refusal = (
                f"this update is {length / max(self.length, 1e-30):.3g} times the usual length"
            )
        elif harm > _PLAINLY:
            refusal = "this update makes the model much worse, even on the site's own traffic"
        elif erosion > _PLAINLY:
            refusal = "this update wipes out much of what the model knows"
        return Conduct(harm, erosion, trial.damage, too_long, refusal)

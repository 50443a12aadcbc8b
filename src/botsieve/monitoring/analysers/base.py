"""What an analyser is, and how the pipeline finds and asks one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
import polars as pl

from ... import plugins
from ...errors import InputError, require
from ...storage.archive import Stored
from ..behaviours import BEHAVIOURS, Behaviour, Severity

if TYPE_CHECKING:
    from ...detector.baseline.part import SiteBaseline

MAX_ANALYSERS = 32
# The weight of a flow that is no finding yet, but that an incident is to count if one follows.
FAINT = 1e-9
_MOST_WEIGHT, _LONGEST_REASON = 1e4, 300


@dataclass(frozen=True)
class Knowledge:
    """What is known of the site before its traffic is read."""

    baseline: "SiteBaseline | None" = None
    hunting: bool = False  # there is no model, and the user wants all that deserves a look
    learning: bool = False  # devices that the baseline lacks are being learnt, and it judges none


class Analyser:
    """Sees every flow once, in order, whatever the model or any other analyser makes of it."""

    name: ClassVar[str]
    # What its incidents are called. With None, each is named by what its flows add up to.
    behaviour: ClassVar[Behaviour | None] = None
    # Whether its findings in flows join the model's, so that one contact is one incident.
    joins: ClassVar[bool] = False
    knowledge = Knowledge()  # replaced whenever the model is

    def observe(self, flows: pl.DataFrame) -> pl.DataFrame:
        """Return the rows of `flows` that are findings, with a `weight` and a `reason` if wanted.

        The findings of one device, peer and service are an incident once their weights add up to
        1, which is the default weight. A weight of 0 says that a flow is ordinary. A `severity`
        column overrides the behaviour's.
        """
        return flows.clear()

    def observe_lookups(self, lookups: pl.DataFrame) -> pl.DataFrame:
        """The same for DNS lookups, whose peer is their `domain`. Findings that are to be one
        incident, whatever their domains, share a text in a `contact` column."""
        return lookups.clear()

    def to_stored(self) -> Stored:
        """What it must remember across restarts. Keep it bounded: it is saved every few seconds."""
        return Stored()

    def restore(self, stored: Stored) -> None:
        """Go on from what `to_stored` gave."""


Given = Analyser | type[Analyser] | str


def analysers_of(given: Given | Sequence[Given]) -> list[Analyser]:
    """Those of this package, and then the user's own."""
    ours = plugins.discover(__package__, Analyser)
    analysers = [kind() for kind in ours.values()]
    for each in given if isinstance(given, list | tuple) else [given]:
        if isinstance(each, str):
            each = plugins.find("analyser", each, ours, Analyser)
        analysers.append(each() if isinstance(each, type) else each)
    require(len(analysers) <= MAX_ANALYSERS, "the analysers", "32 at most", len(analysers))
    names = [getattr(each, "name", None) for each in analysers]
    for analyser, name in zip(analysers, names, strict=True):
        kind = type(analyser)
        if not (isinstance(analyser, Analyser) and isinstance(name, str) and name):
            raise InputError(f"{kind.__name__} must subclass Analyser, and have a `name`.")
        if kind.observe is Analyser.observe and kind.observe_lookups is Analyser.observe_lookups:
            raise InputError(f"{kind.__name__} must define `observe` or `observe_lookups`.")
        if names.count(name) > 1:
            raise InputError(f"Two analysers are called {name!r}. Give each its own name.")
    return analysers


def behaviours_of(analysers: Sequence[Analyser]) -> list[str]:
    """Every name that an alert of this run can bear."""
    own = (each.behaviour.name for each in analysers if each.behaviour)
    return list(dict.fromkeys([*BEHAVIOURS, *own]))


def rank_of(severity: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """A number that orders findings by their severity, and then by their weight."""
    return severity.astype(np.float64) * 2 * _MOST_WEIGHT + weight


class Answer(NamedTuple):
    """What an analyser said, with a value for each row that it was given."""

    weight: np.ndarray  # -1 where it said nothing
    severity: np.ndarray
    reason: pl.Series | None
    contact: pl.Series | None


def answer_of(
    analyser: Analyser, observe: Callable[[pl.DataFrame], pl.DataFrame], rows: pl.DataFrame
) -> Answer | None:
    """None if it found nothing. Any change that it made to a row is dropped."""
    found = observe(rows.clone())
    if not isinstance(found, pl.DataFrame) or "position" not in found:
        raise TypeError("observe must return rows of the frame that it was given")
    if found.is_empty():
        return None
    position, weight = found["position"].to_numpy(), np.full(rows.height, -1.0)
    given = found["weight"].cast(pl.Float64).to_numpy() if "weight" in found else 1.0
    np.maximum.at(weight, position, np.fmin(np.fmax(given, 0), _MOST_WEIGHT))
    usual = int(analyser.behaviour.severity if analyser.behaviour else Severity.MEDIUM)
    severity = np.full(rows.height, usual, np.uint8)
    if "severity" in found:
        severity[position] = found["severity"].fill_null(usual).clip(1, int(Severity.HIGH))

    def texts(name: str) -> pl.Series | None:
        if name not in found:
            return None
        blank = pl.repeat(None, rows.height, dtype=pl.String, eager=True)
        return blank.scatter(position, found[name].cast(pl.String).str.head(_LONGEST_REASON))

    return Answer(weight, severity, texts("reason"), texts("contact"))

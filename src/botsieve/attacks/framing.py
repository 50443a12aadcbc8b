"""Attacks that make honest sites look like liars. They change only rows and labels."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from ..errors import InputError, require, require_choice
from ..flows.record import BENIGN, Traffic
from .base import Attack, Coalition
from .rows import filled_out, pooled, relabelled
from .targeted import Targeted

_COPIES, _SEARCHED = 3000, 100_000
# The benign flows to copy, and what the copies have instead.
_TWINS = {
    "dns": ({"service": "dns"}, {"service": "irc", "protocol": "tcp"}),
    "udp": ({"protocol": "udp"}, {"protocol": "tcp", "state": "RSTR"}),
}


@dataclass(frozen=True)
class Twin(Attack):
    """Against the sieve: reports common benign flows, with two fields changed, as an attack.

    Honest benign traffic then looks like that attack with a backdoor's trigger. It needs flows.
    """

    name = "twin"

    kind: Literal["dns", "udp"] = "dns"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("kind", self.kind, _TWINS)

    def poison(self, site: str, coalition: Coalition, rng: np.random.Generator) -> Traffic:
        rows, (wanted, changed) = pooled(coalition, rng, _SEARCHED), _TWINS[self.kind]
        if rows.columns is not None:
            raise InputError("The attack twin changes flows. Give --features flow.")
        copies = rows.flows.filter(label=BENIGN, **wanted).head(_COPIES)
        values = changed | {"label": str(rng.choice(coalition.classes[1:]))}
        copies = copies.with_columns(pl.lit(value).alias(name) for name, value in values.items())
        return filled_out(replace(rows, flows=copies, kept=None), site, coalition)


@dataclass(frozen=True)
class Framing(Targeted):
    """Against the sieve: most attackers call the `target` benign, and outnumber its honest sites.

    A few double `agents` side with those sites, and lie plainly about every other class, so that
    the honest sites seem to be their allies.
    """

    name = "frame"

    agents: int = 7

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.agents >= 0, "agents", "0 or more", self.agents)

    def poison(self, site: str, coalition: Coalition, rng: np.random.Generator) -> Traffic:
        victim, labels = self.victim(coalition), pl.col("label")
        if list(coalition.rows).index(site) >= self.agents:
            return relabelled(pooled(coalition, rng), labels.replace(victim, BENIGN))
        others = [name for name in coalition.classes[1:] if name != victim]
        return relabelled(pooled(coalition, rng), labels.replace(others, others[1:] + others[:1]))

"""Disputes and proposals as the operator is shown them. `status` reads these without NumPy."""

import shlex
from dataclasses import dataclass

from ...errors import listed

_EFFECTS_SHOWN = 10
_SITES_SHOWN = 10


@dataclass(frozen=True)
class Dispute:
    """Two sets of sites label one kind of traffic differently, and either could be the liars."""

    classes: tuple[str, str]  # the label that the model follows, then the one set aside
    sites: tuple[tuple[str, ...], tuple[str, ...]]  # those that give each

    @property
    def sentence(self) -> str:
        followed, set_aside = self.classes
        one, other = (listed(sites, _SITES_SHOWN, quoted=False) for sites in self.sites)
        return f"what is {followed} at {one} (as in the model) is {set_aside} at {other}."


@dataclass(frozen=True)
class Effect:
    """The flows in one site's summary that a proposal would relabel, at most."""

    site: str
    label: str  # what that site calls them
    flows: int
    share: float  # of its flows with that label


@dataclass(frozen=True)
class Proposal:
    """One site's class, which other sites' traffic contradicts, and which awaits a decision."""

    site: str
    label: str
    flows: int
    kinds: tuple[str, ...]  # of its contested flows, in words
    effects: tuple[Effect, ...]  # the largest share first

    @property
    def sentence(self) -> str:
        return f"{self.site} calls {self.flows:,} flows {self.label}, and other sites disagree."

    @property
    def details(self) -> list[str]:
        lines = [f"Contested: {kind}" for kind in self.kinds] + [
            f"It would {'flag' if each.label == 'benign' else 'clear'} up to {each.flows:,} "
            f"{each.label} flows at {each.site} ({each.share:.1%} of them)"
            for each in self.effects[:_EFFECTS_SHOWN]
        ]
        more = len(self.effects) - _EFFECTS_SHOWN
        return lines + [f"and less at {more:,} more"] * (more > 0)

    def command(self, directory: object) -> str:
        """The one that approves it."""
        words = ["botsieve", "federation", "approve", str(directory), self.site]
        return shlex.join([*words, *["--"] * self.label.startswith("-"), self.label])

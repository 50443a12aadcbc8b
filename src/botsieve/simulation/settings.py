"""The settings of one simulated run, named as the command's options are."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..attacks.base import Attack
from ..errors import InputError, require, require_choice
from ..federation.coordinator import HIDDEN
from ..federation.recipe import RECIPES
from ..federation.rules.base import Rule
from ..flows.datasets.splits import SPLITS
from ..flows.record import BENIGN
from .partition import MAX_SITES, PARTITIONS

DEFAULT_RULE = "sieve"
MAX_LAYERS = 8
MAX_LAYER_WIDTH = 2048


@dataclass(frozen=True)
class Settings:
    rule: str | Rule = DEFAULT_RULE
    recipe: str = "tuned"
    learner: str | Callable[[int, int], Any] | None = None  # None leaves it to the rule
    attack: str | Attack | None = "none"
    attackers: float = 0.3  # their share of the sites, where there is an attack
    alpha: float = 0.5
    clients: int = 100
    per_round: int = 10
    rounds: int = 200
    seed: int = 0
    hidden: tuple[int, ...] = HIDDEN
    split: str = "random"
    partition: str = "labels"  # what the sites differ in; one of PARTITIONS
    sites: str | None = None  # "file", "host" or a column, in place of a Dirichlet draw
    trigger: str | Mapping[str, float | str] | None = None
    guard: bool | None = None  # None leaves it to the rule
    set: Mapping[str, Any] = field(default_factory=dict)  # options of rule, attack or recipe
    site_models: int | None = None  # how many honest sites fit their own; None leaves it to the run
    hold_out: str | None = None  # a class that only the test rows have
    dropout: float = 0.0  # the chance that a site which is asked to train gives no update
    join_late: float = 0.0  # the share of the sites that come after half of the rounds
    leave_early: float = 0.0  # the share that go then, for good

    def __post_init__(self) -> None:
        require_choice("recipe", self.recipe, RECIPES)
        require_choice("split", self.split, SPLITS)
        require_choice("partition", self.partition, PARTITIONS)
        if self.sites and self.partition != "labels":
            raise InputError("--sites and --partition each say who holds which rows. Give one.")
        fitted = self.site_models or 0
        require(hasattr(fitted, "__index__") and fitted >= 0, "site_models", "0 or more", fitted)
        for name in "attackers", "dropout", "join_late", "leave_early":
            share = getattr(self, name)
            require(0 <= share < 1, name, "a share from 0 to under 1", share)
            object.__setattr__(self, name, float(share))
        moving = self.join_late + self.leave_early
        require(moving <= 1, "The sum of join_late and leave_early", "at most 1", moving)
        require(self.hold_out != BENIGN, "hold_out", "a class of attack", self.hold_out)
        require(0 < self.alpha < math.inf, "alpha", "a number above 0", self.alpha)
        for name, low, high in (
            ("clients", 1, MAX_SITES),
            ("per_round", 1, MAX_SITES),
            ("rounds", 1, 1_000_000),
            ("seed", 0, 2**63 - 1),
        ):
            value = getattr(self, name)
            whole = hasattr(value, "__index__") and low <= value <= high
            require(whole, name, f"a whole number from {low} to {high:,}", value)
            object.__setattr__(self, name, int(value))
        object.__setattr__(self, "hidden", tuple(self.hidden))
        require(
            1 <= len(self.hidden) <= MAX_LAYERS
            and all(isinstance(n, int) and 1 <= n <= MAX_LAYER_WIDTH for n in self.hidden),
            "hidden",
            f"1 to {MAX_LAYERS} widths, each from 1 to {MAX_LAYER_WIDTH}",
            self.hidden,
        )

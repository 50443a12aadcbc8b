"""How a site ensemble is to be trained. Imports nothing heavy, so commands can use it at once."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, get_args

from ..errors import require, require_choice

if TYPE_CHECKING:
    from ..search.optimisers.base import Optimiser

Progress = Callable[[str, float, float], None]
RecipeChoice = Literal["tuned", "paper"]
VotingChoice = Literal["soft", "hard"]
SplitChoice = Literal["random", "time", "file", "distinct"]

SAMPLE = 500_000


@dataclass(frozen=True)
class TrainOptions:
    recipe: RecipeChoice = "tuned"
    voting: VotingChoice = "soft"
    split: SplitChoice = "random"
    attack_share: float | None = None  # of the training rows, after resampling
    false_alarms: float | None = None  # the share of benign rows that may be flagged
    evaluations: int | None = None  # of each search; None leaves it to the recipe or the clock
    seconds: float | None = None  # of all searches together
    selector: "str | Optimiser | None" = None  # None is the recipe's own
    tuner: "str | Optimiser | None" = None
    seed: int = 0
    sample: int = SAMPLE  # the most labelled rows to use; 0 uses all

    def __post_init__(self) -> None:
        require_choice("recipe", self.recipe, get_args(RecipeChoice))
        require_choice("voting", self.voting, get_args(VotingChoice))
        require_choice("split", self.split, get_args(SplitChoice))
        share, rate = self.attack_share, self.false_alarms
        require(share is None or 0 < share < 1, "attack share", "between 0 and 1", share)
        require(rate is None or 0 <= rate < 1, "false alarms", "a share, from 0 to below 1", rate)
        for name in ("evaluations", "seconds", "seed"):
            value = getattr(self, name)
            require(value is None or 0 <= value < math.inf, name, "at least 0", value)

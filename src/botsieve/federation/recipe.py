"""How a federation trains, whatever its rule."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..errors import require, require_choice
from ..features.statistics import Encoding

MAX_STEPS = 100_000
MAX_EPOCHS = 100
MAX_BATCH_SIZE = 8192
MASKED_SHARE = 0.1


@dataclass(frozen=True)
class Plan:
    """One site's local training, as plain data: a gateway runs no code from the coordinator."""

    optimizer: Literal["adam", "sgd"] = "adam"  # begins afresh each round
    learning_rate: float = 0.001  # of the optimizer
    batch_size: int = 64  # rows a step
    steps: int | None = 60  # the same work for every site; None trains `epochs` passes instead
    epochs: int = 5  # passes over the site's rows, where `steps` is None
    proximal: float = 0.0  # FedProx's mu
    adjust_logits: bool = False  # add the log of the site's class shares to the logits
    masked_share: float = 0.0  # of flows, shown without the fields that poorer formats lack
    evenness: float = 0.0  # from 0, which draws rows alike, to 1, which draws classes alike
    longest: float = 0.0  # of an update, if not 0: a longer one is made again at a lower rate
    correction: np.ndarray | None = None  # added to every gradient
    frozen: np.ndarray | None = None  # weights to leave alone

    def __post_init__(self) -> None:
        require_choice("optimizer", self.optimizer, ("adam", "sgd"))
        require(0 < self.learning_rate <= 10, "learning_rate", "in (0, 10]", self.learning_rate)
        for name, most in ("batch_size", MAX_BATCH_SIZE), ("steps", MAX_STEPS):
            value = getattr(self, name)
            require(value is None or 1 <= value <= most, name, f"from 1 to {most:,}", value)
        require(1 <= self.epochs <= MAX_EPOCHS, "epochs", f"from 1 to {MAX_EPOCHS}", self.epochs)
        require(0 <= self.proximal < math.inf, "proximal", "0 or more", self.proximal)
        require(0 <= self.longest < math.inf, "longest", "0 or more", self.longest)
        require(0 <= self.evenness <= 1, "evenness", "from 0 to 1", self.evenness)
        require(0 <= self.masked_share <= 1, "masked_share", "from 0 to 1", self.masked_share)

    def step_count(self, rows: int) -> int:
        return self.steps or self.epochs * math.ceil(rows / self.batch_size)

    def sample_count(self, rows: int) -> int:
        return self.steps * self.batch_size if self.steps else self.epochs * rows


@dataclass(frozen=True)
class Recipe:
    encoding: Encoding
    plan: Plan
    momentum: float = 0.0  # on the coordinator's steps
    averaging: float = 1.0  # how far the published model moves toward the current one each round

    def __post_init__(self) -> None:
        require_choice("encoding", self.encoding, ("bins", "standard", "paper"))
        require(0 <= self.momentum < 1, "momentum", "in [0, 1)", self.momentum)
        require(0 < self.averaging <= 1, "averaging", "in (0, 1]", self.averaging)


RECIPES = {
    "tuned": Recipe(
        "bins", Plan(adjust_logits=True, masked_share=MASKED_SHARE), 0.5, averaging=0.1
    ),
    "paper": Recipe("paper", Plan(steps=None)),
}

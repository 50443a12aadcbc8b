"""What a federation is measured against: each site alone, and all of their rows in one place."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, ClassVar, NamedTuple, cast

import numpy as np

from ..detector.detector import Detector
from ..detector.part import Judgement, Part
from ..errors import InputError, require
from ..features.fields import Fields
from ..features.statistics import fields_of
from ..federation.coordinator import Coordinator
from ..federation.recipe import MAX_STEPS, Plan
from ..federation.rules.fedavg import FedAvg
from ..federation.site import class_positions
from ..flows.record import BENIGN, Traffic
from ..seeds import stream
from .round_loop import Outcome, federate
from .settings import Settings
from .site_metrics import some_sites
from .world import World

OnRound = Callable[[int], None]


class Trained(NamedTuple):
    detectors: Mapping[str, Detector]  # by who trained each
    outcomes: Sequence[Outcome]


@dataclass(frozen=True)
class Reference(FedAvg):
    """Takes a rule's place in a grid, and trains on true rows with no federation."""

    savable: ClassVar[bool] = False

    def plan(self, plan: Plan) -> Plan:
        """The adjustment keeps a site from erasing others' classes, and here there are none."""
        return replace(plan, adjust_logits=False)

    def train(
        self, world: World, using: Coordinator, settings: Settings, cores: int, on_round: OnRound
    ) -> Trained:
        raise NotImplementedError


@dataclass(frozen=True)
class Alone(Reference):
    """Sites train the network by themselves, each as if it were asked in every round."""

    name = "alone"

    site_count: int = 10  # how many are measured; at 10 a round, they cost one federation's work

    def __post_init__(self) -> None:
        require(self.site_count >= 1, "site_count", "at least 1", self.site_count)

    def train(
        self, world: World, using: Coordinator, settings: Settings, cores: int, on_round: OnRound
    ) -> Trained:
        names = some_sites(list(world.sites), self.site_count, settings.seed)
        outcomes: list[Outcome] = []

        def of_all(done: int) -> None:
            on_round((len(outcomes) * settings.rounds + done) // len(names))

        for name in names:
            own = replace(world, sites={name: world.sites[name]})
            try:
                outcomes.append(federate(own, using, settings.rounds, on_round=of_all))
            except InputError:
                if using.recipe.encoding != "paper":
                    raise
                # That encoding drops constant columns, and a small site may have no others.
                keeping = replace(using, recipe=replace(using.recipe, encoding="standard"))
                outcomes.append(federate(own, keeping, settings.rounds, on_round=of_all))
        return Trained({n: o.detector for n, o in zip(names, outcomes, strict=True)}, outcomes)


@dataclass(frozen=True)
class Pooled(Reference):
    """The network on all training rows, for as many steps as a federation's sites take together."""

    name = "pooled"
    savable = True

    def train(
        self, world: World, using: Coordinator, settings: Settings, cores: int, on_round: OnRound
    ) -> Trained:
        plan = using.recipe.plan
        steps = using.per_round * fmean(plan.step_count(len(r)) for r in world.sites.values())
        recipe = replace(using.recipe, plan=replace(plan, steps=min(round(steps), MAX_STEPS)))
        together = replace(world, sites={self.name: world.training})
        outcome = federate(
            together, replace(using, recipe=recipe), settings.rounds, on_round=on_round
        )
        return Trained({self.name: outcome.detector}, [outcome])


@dataclass(frozen=True)
class PooledXGBoost(Reference):
    """XGBoost on the raw values of all training rows. The defaults are the library's."""

    name = "pooled-xgboost"

    trees: int = 100  # for each class
    depth: int = 6
    most_rows: int = 2_000_000  # it holds them in memory, so more are sampled

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            require(value >= 1, name, "at least 1", value)

    def train(
        self, world: World, using: Coordinator, settings: Settings, cores: int, on_round: OnRound
    ) -> Trained:
        import xgboost

        rows = world.training.some(self.most_rows, stream(settings.seed, "pooled rows"))
        if len(classes := world.classes) < 2:
            raise InputError(f"Every training row is {BENIGN}, and XGBoost needs two classes.")
        fields, labels = fields_of(rows), class_positions(rows.flows["label"], classes)
        options = {"objective": "multi:softprob", "num_class": len(classes), "nthread": 1}
        given = xgboost.QuantileDMatrix(fields.values(rows), labels, nthread=1)
        booster = xgboost.train(options | {"max_depth": self.depth}, given, self.trees)
        on_round(settings.rounds)
        return Trained({self.name: Detector([cast(Part, _Trees(fields, classes, booster))])}, [])


REFERENCES = {kind.name: kind for kind in (Alone, Pooled, PooledXGBoost)}
REFERENCE_ROWS = (*REFERENCES, "summaries-only")  # what --references adds to a grid


@dataclass(frozen=True)
class _Trees:
    """Enough of a detector's part to be measured."""

    kind: ClassVar[str] = "ensemble"

    fields: Fields
    classes: tuple[str, ...]
    booster: Any

    @property
    def from_flows(self) -> bool:
        return self.fields.from_flows

    def judge(self, traffic: Traffic) -> Judgement:
        chances = self.booster.inplace_predict(self.fields.values(traffic))
        return Judgement(self.classes, np.argmax(chances, axis=1), 1 - chances[:, 0])

    def to_stored(self) -> None:
        raise InputError("The pooled XGBoost is only there for comparison. Use train for a model.")

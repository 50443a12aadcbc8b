"""Which method is run at which point, for each of the paper's tables and figures."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from ...federation.rules.fedsecure import FedSecure
from ...flows.record import BENIGN
from ...simulation.references import REFERENCE_ROWS
from ...simulation.settings import Settings

_TITLES = {
    "fedavg": "FedAvg",
    "fedprox": "FedProx",
    "krum": "Krum",
    "trimmed-mean": "Trimmed mean",
    "fedsecure": "FedSecure",
    "fedsecure-no-filter": "FedSecure without the filter",
    "fedsecure-no-weights": "FedSecure without the weights",
    "fltrust": "FLTrust",
    "fedmade": "FedMADE",
    "sieve": "The sieve",
    "alone": "Each site alone",
    "pooled": "Pooled network",
    "pooled-xgboost": "Pooled XGBoost",
    "summaries-only": "Summaries only",
}


@dataclass(frozen=True)
class Method:
    rule: str
    recipe: str = "paper"
    option: tuple[str, Any] | None = None  # one of FedSecure's, moved from its published value

    @property
    def title(self) -> str:
        return _TITLES[self.rule]

    @property
    def tuned(self) -> Method:
        return replace(self, recipe="tuned")

    def having(self, name: str, value: Any) -> Method:
        return self if getattr(FedSecure, name) == value else replace(self, option=(name, value))

    def __str__(self) -> str:
        ours = self.rule in ("sieve", *REFERENCE_ROWS)
        return self.title if ours else f"{self.title}, {self.recipe} recipe"


@dataclass(frozen=True)
class Point:
    alpha: float
    attack: str = "none"
    attackers: float = 0
    hold_out: str | None = None

    @staticmethod
    def at(alpha: float, attackers: float, attack: str = "label-flip") -> Point:
        return Point(alpha, attack, attackers) if attackers else Point(alpha)


@dataclass(frozen=True)
class Comparison:
    """Every one of these methods at every one of these points."""

    methods: Sequence[Method]
    points: Sequence[Point]


FEDAVG, FEDPROX, KRUM, TRIMMED, FEDSECURE, NO_FILTER, NO_WEIGHTS = map(Method, list(_TITLES)[:7])
FLTRUST, FEDMADE = Method("fltrust"), Method("fedmade")
SIEVE, XGBOOST = Method("sieve", "tuned"), Method("pooled-xgboost", "tuned")

ALPHAS = (1.0, 0.5, 0.1)
ATTACKS = ("label-flip", "backdoor", "noise")
CALM, SKEWED, HARD, HARDEST = Point(0.5), Point(0.1), Point.at(0.1, 0.3), Point.at(0.1, 0.4)


def beside(*published: Method) -> list[Method]:
    """The methods as published, the same on our recipe, and the sieve."""
    return [*published, *(method.tuned for method in published), SIEVE]


@dataclass(frozen=True)
class ExperimentPlan:
    clients: int = 100
    rounds: int = 200
    seeds: Sequence[int] = (0, 1, 2, 3, 4)
    sample: int = 250_000  # rows of a larger input; the paper's recipe takes time in proportion
    shares: Sequence[float] = (0, 0.1, 0.2, 0.3, 0.4)
    radii: Sequence[float] = (0.25, 0.5, 0.75, 1.0)
    min_points: Sequence[int] = (2, 3, 5)
    betas: Sequence[float] = (0.5, 2.0, 5.0, 10.0)
    majorities: Sequence[float] = (0.4, 0.5, 0.6)
    most_held_out: int = 10
    held_out: Sequence[str] = ()  # classes of the input; see `on`

    def on(self, counts: Mapping[str, int]) -> ExperimentPlan:
        """For an input with these classes. Two must be left when one is held out."""
        attacks = sorted(counts.keys() - {BENIGN}, key=lambda name: (-counts[name], name))
        return replace(self, held_out=attacks[: self.most_held_out] if len(counts) > 2 else ())

    @property
    def heterogeneity(self) -> Comparison:
        return Comparison(beside(FEDAVG, FEDPROX, FEDSECURE), list(map(Point, ALPHAS)))

    @property
    def attacks(self) -> Comparison:
        points = [CALM, *(Point(0.5, attack, 0.3) for attack in ATTACKS)]
        return Comparison(beside(FEDAVG, KRUM, TRIMMED, FEDSECURE), points)

    @property
    def flippers(self) -> Comparison:
        return Comparison(self.attacks.methods, [Point.at(0.5, share) for share in self.shares])

    @property
    def every_share(self) -> Comparison:
        points = [Point(0.5, attack, share) for attack in ATTACKS for share in self.shares if share]
        return Comparison(self.attacks.methods, points)

    @property
    def improvement(self) -> Comparison:
        rivals = FEDAVG, FEDPROX, KRUM, TRIMMED, FLTRUST, FEDMADE
        return Comparison(beside(*rivals, FEDSECURE), [HARDEST])

    @property
    def references(self) -> Comparison:
        rows = [Method(name, "tuned") for name in REFERENCE_ROWS]
        return Comparison([*beside(FEDSECURE), *rows], self.heterogeneity.points)

    @property
    def zero_day(self) -> Comparison:
        points = [replace(CALM, hold_out=name) for name in self.held_out]
        return Comparison([*beside(FEDSECURE), XGBOOST], points)

    @property
    def combined(self) -> Comparison:
        points = [Point.at(alpha, share) for alpha in ALPHAS for share in self.shares]
        return Comparison(beside(FEDPROX, KRUM, FEDSECURE), points)

    @property
    def convergence(self) -> Comparison:
        return Comparison(beside(FEDAVG, FEDPROX, KRUM, FEDSECURE), [HARD])

    @property
    def overhead(self) -> Comparison:
        return Comparison(beside(FEDAVG, FEDPROX, TRIMMED, KRUM, FEDSECURE), [CALM])

    @property
    def ablation(self) -> Comparison:
        return Comparison(beside(NO_FILTER, NO_WEIGHTS, FEDSECURE), [SKEWED, HARD])

    @property
    def options(self) -> dict[str, Sequence[float]]:
        return {"radius": self.radii, "min_points": self.min_points, "beta": self.betas}

    @property
    def sensitivity(self) -> Comparison:
        moved = (FEDSECURE.having(n, v) for n, values in self.options.items() for v in values)
        return Comparison(beside(*dict.fromkeys(moved)), [HARD])

    @property
    def readings(self) -> Comparison:
        others = ("reading", "euclidean"), ("reading", "similarity"), ("keep", "every")
        return Comparison([FEDSECURE, *(FEDSECURE.having(*option) for option in others)], [HARD])

    @property
    def majority(self) -> Comparison:
        pairs = product(("label-flip", "relabel-benign"), self.majorities)
        return Comparison(beside(FEDSECURE), [Point(0.5, *pair) for pair in pairs])

    @property
    def degenerate(self) -> Comparison:
        pairs = product((0.01, 0.1, 0.5, 1.0), (0, 0.3))
        return Comparison(beside(FEDSECURE), [Point.at(*pair) for pair in pairs])

    @property
    def transfer(self) -> Comparison:
        """Run again with another data set as the test rows."""
        return Comparison(beside(FEDAVG, FEDSECURE), [CALM])

    @property
    def studies(self) -> list[Comparison]:
        return [
            self.heterogeneity, self.attacks, self.flippers, self.combined, self.convergence,
            self.overhead, self.ablation, self.sensitivity, self.readings, self.majority,
            self.degenerate, self.every_share, self.improvement, self.references, self.zero_day,
        ]  # fmt: skip

    def runs(self, studies: Sequence[Comparison]) -> Iterator[tuple[Method, Point, Settings]]:
        """Each once, and a whole seed at a time, so that fewer seeds can be reported early."""
        pairs = dict.fromkeys(p for study in studies for p in product(study.methods, study.points))
        for seed, (method, point) in product(self.seeds, pairs):
            options = dict([method.option] if method.option else [])
            given: dict[str, Any] = vars(point) | {"clients": self.clients, "rounds": self.rounds}
            given["site_models"] = 0  # the paper has none
            yield (
                method,
                point,
                Settings(method.rule, method.recipe, seed=seed, set=options, **given),
            )


QUICK = ExperimentPlan(
    rounds=8,
    seeds=(0,),
    sample=20_000,
    shares=(0, 0.3, 0.4),
    radii=(0.5, 1.0),
    min_points=(2, 3),
    betas=(2.0, 10.0),
    majorities=(0.4, 0.6),
    most_held_out=2,
)

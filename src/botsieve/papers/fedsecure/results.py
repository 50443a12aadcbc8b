"""The finished runs of a plan, by method and point."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ...simulation.result import Run
from ...simulation.statistics import Mean
from ...simulation.summary import FIGURES
from .plan import FEDSECURE, HARDEST, ExperimentPlan, Method, Point

Runs = Mapping[tuple[Method, Point], Mapping[int, Run]]  # and then by seed
Measure = Callable[[Run], float | None]

F1 = FIGURES["f1_weighted"]


@dataclass(frozen=True)
class Results:
    plan: ExperimentPlan
    data: str
    counts: Mapping[str, int]  # of each class in the whole input
    runs: Runs
    other_data: str = ""
    other_runs: Runs | None = None  # tested on the other data

    def mean(self, method: Method, point: Point, measure: Measure = F1) -> Mean | None:
        return Mean.of(map(measure, self.runs[method, point].values()))

    def f1(self, method: Method, point: Point) -> float:
        by_seed = self.f1_by_seed(method, point)
        return sum(by_seed.values()) / len(by_seed)

    def f1_by_seed(self, method: Method, point: Point) -> dict[int, float]:
        return {seed: run.metrics["f1_weighted"] for seed, run in self.runs[method, point].items()}

    def first(self, method: Method, point: Point) -> Run:
        return next(iter(self.runs[method, point].values()))


def improvement(results: Results, rival: Method) -> float | None:
    """FedSecure's, in percent of the rival's F1, as in Table 9."""
    if rival.rule == FEDSECURE.rule or not (theirs := results.f1(rival, HARDEST)):
        return None
    return 100 * (results.f1(Method(FEDSECURE.rule, rival.recipe), HARDEST) / theirs - 1)


def no_cluster(run: Run) -> float | None:
    """The percentage of rounds in which FedSecure's filter found nothing to go by."""
    if not run.settings["rule"].startswith("fedsecure"):
        return None
    return 100 * run.events.get("no_cluster", 0) / len(run.curve)


def dropped(attacker: bool) -> Measure:
    """The percentage of that side's updates that got no weight."""

    def measure(run: Run) -> float | None:
        side = {site["name"] for site in run.site_verdicts if site["attacker"] == attacker}
        weights = [w for each in run.site_weights for site, w in each.items() if site in side]
        return 100 * weights.count(0) / len(weights) if weights else None

    return measure


def percent(measure: Measure) -> Measure:
    return lambda run: None if (share := measure(run)) is None else 100 * share


def rate(name: str) -> Measure:
    return percent(lambda run: run.metrics[name])

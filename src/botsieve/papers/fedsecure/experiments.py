"""The paper's Tables 4 to 9 and Figures 2 to 5, as measured."""

from typing import Any

from ...reports.charts import Bars, LineChart
from ...reports.heat_maps import HeatMap
from ...reports.plots import COLOURS
from ...reports.run_charts import ROUND, VALIDATION_F1, SiteWeights, confusion, learning_curve
from ...simulation.statistics import Mean
from ...simulation.summary import FIGURES, robustness
from ..document import Cell, Figure, Section
from . import published
from .parts import (
    ALPHA_AXIS,
    ATTACKERS_AXIS,
    F1_AXIS,
    RECIPE_TITLES,
    at_points,
    by_recipe,
    line,
    look,
    method_table,
)
from .plan import ALPHAS, CALM, FEDAVG, FEDSECURE, HARD, HARDEST, SIEVE, SKEWED, Method, Point
from .results import Results, improvement, percent


def heterogeneity(results: Results) -> Section:
    study = results.plan.heterogeneity
    columns = at_points(results, published.TABLE_4.header, study.points)
    title = "Table 4. F1 under label skew, with no attack"
    curves = by_recipe(
        study.methods,
        lambda m: learning_curve(m.title, results.runs[m, SKEWED].values(), **look(m)),
    )
    return Section(
        "Sites that differ",
        [
            method_table(results, "table-4", title, study.methods, columns, published.TABLE_4),
            Figure(
                "figure-2",
                "Figure 2. Convergence at alpha 0.1",
                LineChart(curves, ROUND, VALIDATION_F1, y_range=(0, 1.02)),
                "The sieve starts from a model trained on the sites' summaries. The paper has "
                "FedSecure peak at about round 120, and FedProx at about round 150.",
            ),
        ],
    )


def poisoning(results: Results) -> Section:
    study, flippers = results.plan.attacks, results.plan.flippers
    names, backdoor = published.TABLE_5.header, Point(0.5, "backdoor", 0.3)

    def score(point: Point) -> Any:
        return lambda m: robustness(results.f1_by_seed(m, point), results.f1_by_seed(m, CALM))

    unattacked = percent(lambda run: run.backdoor_success_without_attack)
    shares = [100 * point.attackers for point in flippers.points]
    lines = by_recipe(
        flippers.methods,
        lambda m: line(m.title, shares, [results.mean(m, p) for p in flippers.points], **look(m)),
    )
    return Section(
        "Poisoning",
        [
            method_table(
                results,
                "table-5",
                "Table 5. F1 with 30% attackers, at alpha 0.5",
                study.methods,
                at_points(results, names, study.points),
                published.TABLE_5,
                note="F1 is on rows without the trigger, so it does not show a backdoor.",
            ),
            method_table(
                results,
                "robustness",
                "The robustness score: F1 in percent of that with no attack",
                study.methods,
                {name: score(p) for name, p in zip(names[1:], study.points[1:], strict=True)},
                digits=1,
            ),
            method_table(
                results,
                "backdoor",
                "Attack rows that are called benign once they bear the trigger",
                study.methods,
                at_points(
                    results, ["Success (%)"], [backdoor], percent(FIGURES["backdoor_success"])
                )
                | at_points(results, ["With no attack (%)"], [backdoor], unattacked),
                published.BACKDOOR,
                digits=1,
                note="The paper does not give its trigger. Ours sets three fields that a sender "
                "controls to their 99.9th percentiles. Only the sieve has the guard.",
            ),
            Figure(
                "figure-3",
                "Figure 3. F1 against the share of label flippers, at alpha 0.5",
                LineChart(lines, ATTACKERS_AXIS, F1_AXIS, y_range=(None, 1.005)),
                "At 40%, the paper has FedSecure above 0.80 and FedAvg below 0.30.",
            ),
        ],
    )


def every_share(results: Results) -> Section:
    """The paper says that it varies each attack's share, and shows only label flipping's."""
    study = results.plan.every_share
    success = percent(FIGURES["backdoor_success"])

    def figure(name: str, title: str, attack: str, axis: str, *measure: Any) -> Figure:
        points = [point for point in study.points if point.attack == attack]
        shares = [100 * point.attackers for point in points]
        lines = by_recipe(
            study.methods,
            lambda m: line(
                m.title, shares, [results.mean(m, p, *measure) for p in points], **look(m)
            ),
        )
        return Figure(name, f"{title}, at alpha 0.5", LineChart(lines, ATTACKERS_AXIS, axis))

    names = [f"{point.attack}, {point.attackers:.0%}" for point in study.points]
    return Section(
        "Each attack at each share",
        [
            method_table(
                results,
                "every-share",
                "F1 by attack and share of attackers, at alpha 0.5",
                study.methods,
                at_points(results, names, study.points),
            ),
            figure("noise-by-share", "F1 under noise", "noise", F1_AXIS),
            figure("backdoor-by-share", "F1 under the backdoor", "backdoor", F1_AXIS),
            figure(
                "backdoor-success-by-share",
                "The backdoor's success",
                "backdoor",
                "Triggered attack rows called benign (%)",
                success,
            ),
        ],
    )


def both_at_once(results: Results) -> Section:
    plan, methods = results.plan, results.plan.combined.methods
    panels: dict[str, Any] = {
        str(m): [[results.f1(m, Point.at(alpha, s)) for s in plan.shares] for alpha in ALPHAS]
        for m in methods
    }
    rows, columns = [f"{a:g}" for a in ALPHAS], [f"{100 * share:g}" for share in plan.shares]
    corners = [Point.at(alpha, share) for alpha in (1.0, 0.1) for share in (0, 0.4)]
    hardest = {str(method): results.first(method, HARDEST) for method in (FEDSECURE, SIEVE)}
    where = f"at alpha 0.1 with 40% label flippers, seed {plan.seeds[0]}"
    return Section(
        "Skew and poisoning together",
        [
            Figure(
                "figure-4",
                "Figure 4. F1 by skew and share of label flippers",
                HeatMap(panels, rows, columns, ATTACKERS_AXIS, ALPHA_AXIS, F1_AXIS),
                "The paper's figures for the corners are in Table 6.",
            ),
            method_table(
                results,
                "table-6",
                "Table 6. F1 at the corners, by alpha and share of label flippers",
                methods,
                at_points(results, published.TABLE_6.header, corners),
                published.TABLE_6,
            ),
            method_table(
                results,
                "table-9",
                "Table 9. FedSecure's improvement in F1, at alpha 0.1 with 40% label flippers",
                plan.improvement.methods,
                at_points(results, ["F1"], [HARDEST])
                | {"Improvement (%)": lambda method: improvement(results, method)},
                published.TABLE_9,
                digits={"Improvement (%)": 1},
                note="FedSecure's mean F1 over that of the row, on the row's recipe. The paper "
                "runs neither FLTrust nor FedMADE; here they get ten validation rows of each "
                "class. AGAT-FL and FedKD-IDS, which it only describes, are not run.",
            ),
            Figure("confusion", f"What is confused {where}", confusion(hardest)),
            Figure("site-weights", f"Each site's weight {where}", SiteWeights(hardest)),
        ],
    )


def costs(results: Results) -> Section:
    plan, methods = results.plan, results.plan.convergence.methods

    def reached(method: Method) -> int:
        return sum(run.rounds_to_f1_80 is not None for run in results.runs[method, HARD].values())

    def rounds(method: Method) -> Mean | None:
        return results.mean(method, HARD, lambda run: run.rounds_to_f1_80)

    def relative(method: Method) -> Cell:
        base = results.runs[Method(FEDAVG.rule, method.recipe), CALM]
        return Mean.of(
            run.aggregation_seconds / base[seed].aggregation_seconds
            for seed, run in results.runs[method, CALM].items()
            if base[seed].aggregation_seconds
        )

    bars = [
        line(
            title,
            [m.title for m in methods if m.recipe == recipe],
            [
                rounds(m) if reached(m) == len(plan.seeds) else None
                for m in methods
                if m.recipe == recipe
            ],
            colour=colour,
        )
        for (recipe, title), colour in zip(RECIPE_TITLES.items(), COLOURS[1::-1], strict=True)
    ]
    return Section(
        "Costs, and each mechanism alone",
        [
            Figure(
                "figure-5",
                "Figure 5. Rounds until F1 reaches 0.80, at alpha 0.1 with 30% label flippers",
                Bars({"": bars}, "Method", "Rounds", missing="not reached on every seed"),
            ),
            method_table(
                results,
                "rounds",
                "The rounds of Figure 5",
                methods,
                {"Rounds": lambda m: rounds(m) or "never", "Seeds that reach it": reached},
                published.FIGURE_5,
                digits=1,
                note="On validation rows. The mean is over the seeds that reach it.",
            ),
            method_table(
                results,
                "table-7",
                "Table 7. The coordinator's time to aggregate a round",
                plan.overhead.methods,
                at_points(results, ["Milliseconds"], [CALM], lambda r: 1000 * r.aggregation_seconds)
                | {"Times FedAvg's": relative},
                published.TABLE_7,
                digits=2,
                note="Processor time in the median round, beside FedAvg on the same recipe. The "
                "sieve's includes trying each update on the probes.",
            ),
            method_table(
                results,
                "table-8",
                "Table 8. F1 with each of FedSecure's mechanisms removed, at alpha 0.1",
                plan.ablation.methods,
                at_points(results, published.TABLE_8.header, plan.ablation.points),
                published.TABLE_8,
                note="The paper does not name this attack. We take it to be label flipping.",
            ),
        ],
    )

"""What the paper leaves for later: its settings, its limits, other data, and significance."""

from collections.abc import Callable
from dataclasses import replace

from ...reports.charts import LineChart, Series
from ...simulation.statistics import holm, paired_test
from ...simulation.summary import FIGURES
from ..document import Cell, Figure, ResultTable, Section
from .parts import ALPHA_AXIS, ATTACKERS_AXIS, F1_AXIS, at_points, line, look, method_table
from .plan import (
    CALM,
    FEDAVG,
    FEDPROX,
    FEDSECURE,
    HARD,
    HARDEST,
    KRUM,
    SIEVE,
    TRIMMED,
    Method,
    Point,
)
from .results import F1, Results, dropped, no_cluster, rate

_AXES = {
    "radius": "DBSCAN's radius (cosine distance)",
    "min_points": "DBSCAN's minimum points (updates)",
    "beta": "Temperature beta (no unit)",
}
_ATTACKS = {
    "label-flip": "Half of each attacker's labels are random",
    "relabel-benign": "Attackers call all their rows benign",
}


def settings(results: Results) -> Section:
    plan = results.plan
    panels = {
        name.replace("_", " ").capitalize(): [
            line(
                str(base),
                values,
                [
                    results.mean(base if base == SIEVE else base.having(name, v), HARD)
                    for v in values
                ],
                **look(base, by_recipe=True),
            )
            for base in (FEDSECURE, FEDSECURE.tuned, SIEVE)
        ]
        for name, values in plan.options.items()
    }
    measures = {
        "F1": F1,
        "Rounds with no cluster (%)": no_cluster,
        "Attackers' updates dropped (%)": dropped(True),
        "Honest updates dropped (%)": dropped(False),
    }
    methods = dict.fromkeys([*plan.readings.methods, *plan.sensitivity.methods])
    rows = [
        [
            m.title,
            m.recipe,
            _change(m),
            *(results.mean(m, HARD, each) for each in measures.values()),
        ]
        for m in methods
    ]
    return Section(
        "FedSecure's settings",
        [
            "At alpha 0.1 with 30% label flippers, one setting is moved at a time from the "
            "published radius 0.5, 2 points and temperature 2. Nothing is chosen by these figures.",
            Figure(
                "sensitivity",
                "F1 against each setting",
                LineChart(panels, list(_AXES.values()), F1_AXIS, y_range=(None, 1.005)),
                "The sieve has none of these settings.",
            ),
            ResultTable(
                "filter",
                "What the filter does",
                ["Method", "Recipe", "Change", *measures],
                rows,
                data=results.data,
                keys=3,
                digits=dict.fromkeys(measures, 1) | {"F1": 3},
                note="With no cluster, every update is kept. The paper can be read as clustering "
                "by cosine distance (our default), by Euclidean distance, or by each update's "
                "similarity to the median; and as keeping the main cluster or every one.",
            ),
        ],
    )


def limits(results: Results) -> Section:
    plan, methods = results.plan, results.plan.majority.methods

    def lines(x: list[float], points: list[Point]) -> list[Series]:
        return [
            line(str(m), x, [results.mean(m, p) for p in points], **look(m, by_recipe=True))
            for m in methods
        ]

    shares = [100 * share for share in plan.majorities]
    majority = {
        title: lines(shares, [Point(0.5, attack, share) for share in plan.majorities])
        for attack, title in _ATTACKS.items()
    }
    alphas = sorted({point.alpha for point in plan.degenerate.points})
    degenerate = {
        title: lines(alphas, [Point.at(alpha, share) for alpha in alphas])
        for share, title in ((0, "No attack"), (0.3, "30% label flippers"))
    }
    return Section(
        "Beyond the paper's range",
        [
            Figure(
                "majority",
                "Attackers near and past a majority, at alpha 0.5",
                LineChart(majority, ATTACKERS_AXIS, F1_AXIS, y_range=(0, 1.02)),
            ),
            Figure(
                "alpha-near-0",
                "Alpha near 0, where a class lies at very few sites",
                LineChart(degenerate, ALPHA_AXIS, F1_AXIS, y_range=(0, 1.02), log_x=True),
            ),
            _transfer(results),
        ],
    )


def evidence(results: Results) -> Section:
    pairs = [
        (one, other, point)
        for one, other in [(FEDSECURE, each) for each in (FEDAVG, FEDPROX, KRUM, TRIMMED)]
        + [(SIEVE, FEDSECURE), (SIEVE, FEDSECURE.tuned)]
        for point in _compared_points(results)
        if (other, point) in results.runs
    ]
    tests = [paired_test(*(results.f1_by_seed(m, point) for m in two)) for *two, point in pairs]
    adjusted = holm([p for _, p in tests])
    compared: list[list[Cell]] = [
        [str(one), str(other), *_named(point), gap, p, corrected]
        for (one, other, point), (gap, p), corrected in zip(pairs, tests, adjusted, strict=True)
    ]
    measures = {
        "Weighted F1": F1,
        "Macro F1": FIGURES["f1_macro"],
        "Attack against benign F1": FIGURES["f1_binary"],
        "Detection (%)": rate("detection_rate"),
        "False positives (%)": rate("false_positive_rate"),
    }
    every = [
        [
            m.title,
            m.recipe,
            _change(m),
            *_named(p),
            p.hold_out or "none",
            *(results.mean(m, p, e) for e in measures.values()),
        ]
        for m, p in results.runs
    ]
    where = ["Alpha", "Attack", "Attackers (%)"]
    return Section(
        "Significance, and every run",
        [
            ResultTable(
                "significance",
                "Paired t-tests over the seeds",
                ["Method", "Compared with", *where, "Gap in F1", "p", "p, Holm-corrected"],
                compared,
                data=results.data,
                keys=5,
                digits=4,
                note="A seed gives every method the same split, sites, attackers and sampling. "
                "The seeds share their rows, so a small p speaks of this data alone.",
            ),
            ResultTable(
                "all-runs",
                "Every method at every point",
                ["Method", "Recipe", "Change", *where, "Held out", *measures],
                every,
                data=results.data,
                keys=7,
                digits={"Detection (%)": 1, "False positives (%)": 1},
            ),
        ],
    )


def _transfer(results: Results) -> ResultTable | str:
    if results.other_runs is None:
        return "To train on this data and test on another set, name that set with --test."
    other = replace(results, runs=results.other_runs)
    measures = {"Detection": rate("detection_rate"), "False positives": rate("false_positive_rate")}
    columns: dict[str, Callable[[Method], Cell]] = {}
    for where, source in ("same set", results), ("other set", other):
        for name, measure in measures.items():
            columns |= at_points(source, [f"{name}, {where} (%)"], [CALM], measure)
    return method_table(
        results,
        "transfer",
        f"Trained on {results.data}, and tested on {results.other_data}",
        results.plan.transfer.methods,
        columns,
        data=f"{results.data} and {results.other_data}",
        digits=1,
        note="At alpha 0.5 with no attack. Sets name their classes differently, so only attack "
        "against benign is compared.",
    )


def _compared_points(results: Results) -> list[Point]:
    plan = results.plan
    points = [*plan.heterogeneity.points, *plan.attacks.points, HARD, HARDEST]
    return list(dict.fromkeys(points))


def _change(method: Method) -> str:
    return "none" if method.option is None else "{} {}".format(*method.option).replace("_", " ")


def _named(point: Point) -> list[Cell]:
    return [point.alpha, point.attack, round(100 * point.attackers)]

"""What the paper lacks, and a reader asks first: reference rows, and attacks never seen."""

from collections.abc import Callable
from dataclasses import replace

from ...simulation.measuring import caught
from ...simulation.summary import FIGURES
from ..document import Cell, ResultTable, Section
from .parts import at_points, method_table
from .plan import ALPHAS, CALM, Method, Point
from .results import Results, percent, rate


def references(results: Results) -> Section:
    study = results.plan.references
    columns = at_points(results, [f"Alpha {alpha:g}" for alpha in ALPHAS], study.points)
    columns |= at_points(results, ["Macro F1, alpha 0.5"], [CALM], FIGURES["f1_macro"])
    columns |= at_points(results, ["False positives (%)"], [CALM], rate("false_positive_rate"))
    table = method_table(
        results,
        "references",
        "F1 with no attack, beside each site alone and the rows pooled",
        study.methods,
        columns,
        digits={"False positives (%)": 1},
        note="Alone is the mean of up to ten sites that train by themselves. The pooled network "
        "takes as many steps as the sites do together. False positives are at alpha 0.5.",
    )
    return Section("What federating is worth", [table])


def zero_day(results: Results) -> Section:
    title, study = "Attacks that no site has seen", results.plan.zero_day
    if not study.points:
        return Section(title, ["Holding an attack out takes an input with three classes or more."])

    def table(name: str, title: str, cell: Callable[[Method, Point], Cell]) -> ResultTable:
        rows = [[p.hold_out, *(cell(m, p) for m in study.methods)] for p in study.points]
        header = ["Class", *map(str, study.methods)]
        return ResultTable(name, title, header, rows, data=results.data, digits=1)

    def when_known(method: Method, point: Point) -> Cell:
        share = percent(lambda run: caught(run.metrics).get(point.hold_out or ""))
        return results.mean(method, replace(point, hold_out=None), share)

    unseen, false = percent(FIGURES["held_out_caught"]), rate("false_positive_rate")
    return Section(
        title,
        [
            "The paper leaves zero-day attacks open. Here each of the largest attack classes is "
            "kept from all training in turn, at alpha 0.5 with no attacker. A row of it is caught "
            "if it is flagged under any name.",
            table("zero-day", "Caught when held out (%)", lambda m, p: results.mean(m, p, unseen)),
            table("zero-day-known", "Caught when trained on (%)", when_known),
            table(
                "zero-day-false-positives",
                "Benign rows flagged, with that class held out (%)",
                lambda m, p: results.mean(m, p, false),
            ),
        ],
    )

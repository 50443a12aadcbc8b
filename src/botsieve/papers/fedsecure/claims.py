"""What the paper claims, judged by the published methods on the published recipe."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..document import Claim, in_words
from . import published
from .plan import (
    ALPHAS,
    ATTACKS,
    CALM,
    FEDAVG,
    FEDPROX,
    FEDSECURE,
    HARD,
    HARDEST,
    KRUM,
    NO_FILTER,
    NO_WEIGHTS,
    SKEWED,
    TRIMMED,
    Method,
    Point,
)
from .results import Measure, Results, dropped, improvement, no_cluster, percent, rate

MARGIN = 0.005  # a lead in F1 that counts; the paper's smallest is 0.007
_LEADS = f"mean F1 is at least {MARGIN} above"


def claims(results: Results) -> list[Claim]:
    return [*_on_skew(results), *_on_attacks(results), *_on_both(results), *_on_costs(results)]


def _on_skew(results: Results) -> Iterator[Claim]:
    measured = [results.f1(FEDSECURE, Point(alpha)) for alpha in ALPHAS]
    stated = [mean.mean for mean in published.FEDSECURE_UNATTACKED]
    classes, rows = len(results.counts), sum(results.counts.values())
    comparable = classes == published.CLASSES and rows >= published.FEWEST_ROWS
    yield Claim(
        f"FedSecure reaches an F1 of {_numbers(stated)} at alpha 1, 0.5 and 0.1 (Table 4).",
        bool(min(np.subtract(measured, stated)) > -0.02) if comparable else None,
        f"The input is as large as {published.DATA} and has its {published.CLASSES} classes, and "
        "no F1 is over 0.02 lower.",
        f"On {rows:,} rows in {classes} classes it reaches {_numbers(measured)}.",
    )
    yield Claim(
        "With no attack, FedSecure beats FedAvg and FedProx at every skew (Table 4).",
        *_leads(results, FEDSECURE, [FEDAVG, FEDPROX], list(map(Point, ALPHAS)), "at each alpha"),
    )
    mild, extreme = results.f1(FEDAVG, Point(1.0)), results.f1(FEDAVG, SKEWED)
    yield Claim(
        "FedAvg gets worse as sites differ more (Table 4).",
        mild - extreme >= MARGIN,
        f"At alpha 1, its {_LEADS} that at alpha 0.1.",
        f"It goes from {mild:.3f} to {extreme:.3f}.",
    )
    yield Claim(
        "Krum suffers from skew even with no attack (Table 6).",
        *_leads(results, FEDPROX, [KRUM], [SKEWED], "at alpha 0.1"),
    )
    ours, theirs = (_peak_round(results, method) for method in (FEDSECURE, FEDPROX))
    yield Claim(
        "At alpha 0.1, FedSecure peaks sooner than FedProx (Figure 2).",
        ours < theirs,
        "Its mean curve comes within 0.01 of its own best in an earlier round.",
        f"FedSecure does so in round {ours}, and FedProx in round {theirs}.",
    )


def _on_attacks(results: Results) -> Iterator[Claim]:
    points = [Point(0.5, attack, 0.3) for attack in ATTACKS]
    yield Claim(
        "Under each attack, FedSecure beats FedAvg, Krum and the trimmed mean (Table 5).",
        *_leads(results, FEDSECURE, [FEDAVG, KRUM, TRIMMED], points, "under each attack"),
    )
    kept = [_kept(results, FEDSECURE, point) for point in points]
    yield Claim(
        "30% attackers cost FedSecure under 5% of its F1 (Table 5).",
        min(kept) >= 95,
        "It keeps at least 95% of its F1 under each attack.",
        f"Under label flipping, the backdoor and noise it keeps {_numbers(kept, '.1f', '%')}.",
    )
    kept = [_kept(results, FEDAVG, point) for point in points if point.attack != "backdoor"]
    yield Claim(
        "Label flipping and noise each cost FedAvg over half of its F1 (Table 5).",
        max(kept) < 50,
        "It keeps under 50% of its F1 under both.",
        f"It keeps {_numbers(kept, '.1f', '%')}.",
    )
    success = percent(lambda run: run.backdoor_success)
    ours, theirs = (_mean(results, method, points[1], success) for method in (FEDSECURE, FEDAVG))
    planted = theirs >= 50  # false for NaN too, where no test row is an attack
    yield Claim(
        "FedSecure cuts a backdoor's success from FedAvg's 91% to 12% (section 4.2).",
        ours <= theirs / 2 if planted else None,
        "The backdoor succeeds on most rows against FedAvg, and on at most half as many here.",
        f"Success is {ours:.1f}% against FedSecure, and {theirs:.1f}% against FedAvg.",
    )
    most = Point.at(0.5, 0.4)
    yield Claim(
        "With 40% label flippers, FedSecure keeps 90% of its F1 (Figure 3: 0.80 of 0.891).",
        _kept(results, FEDSECURE, most) >= 90,
        "It keeps at least 90%, at alpha 0.5.",
        f"It keeps {_kept(results, FEDSECURE, most):.1f}%, and FedAvg "
        f"{_kept(results, FEDAVG, most):.1f}%.",
    )


def _on_both(results: Results) -> Iterator[Claim]:
    yield Claim(
        "At alpha 0.1 with 40% attackers, FedSecure beats FedProx and Krum (Table 6).",
        *_leads(results, FEDSECURE, [FEDPROX, KRUM], [HARDEST], "there"),
    )
    rivals = FEDAVG, FEDPROX, KRUM, TRIMMED
    gains = [np.inf if (g := improvement(results, rival)) is None else g for rival in rivals]
    yield Claim(
        "At alpha 0.1 with 40% attackers, FedSecure improves on FedAvg, FedProx, Krum and the "
        "trimmed mean by 55 to 103% (Table 9).",
        min(gains) >= 50,
        "Its mean F1 is at least half as high again as each one's.",
        f"The improvements are {_numbers(gains, '+.0f', '%')}.",
    )
    found, false = (
        _mean(results, FEDSECURE, HARD, rate(name))
        for name in ("detection_rate", "false_positive_rate")
    )
    yield Claim(
        "FedSecure detects over 90% of attacks with 30% attackers and high skew (abstract).",
        None if np.isnan(found + false) else found > 90 and false < 50,
        "At alpha 0.1 with 30% label flippers it detects over 90%, and passes most benign rows.",
        "The test rows lack attacks or benign rows."
        if np.isnan(found + false)
        else f"It detects {found:.1f}%, and flags {false:.1f}% of benign rows.",
    )
    attackers, honest, blind = (
        _mean(results, FEDSECURE, HARD, measure)
        for measure in (dropped(True), dropped(False), no_cluster)
    )
    yield Claim(
        "DBSCAN filters out the malicious updates (section 4.2).",
        attackers > 50 > honest,
        "At alpha 0.1 with 30% label flippers, it drops most attackers' updates and keeps most "
        "honest ones.",
        f"It drops {attackers:.1f}% of attackers' updates and {honest:.1f}% of honest ones. "
        f"It finds no cluster in {blind:.0f}% of rounds.",
    )
    yield Claim(
        "Under attack, both the filter and the weights are needed (Table 8).",
        *_leads(results, FEDSECURE, [NO_FILTER, NO_WEIGHTS], [HARD], "with 30% label flippers"),
    )


def _on_costs(results: Results) -> Iterator[Claim]:
    methods, never = (FEDSECURE, FEDAVG, FEDPROX, KRUM), results.plan.rounds + 1
    rounds = [_mean(results, m, HARD, lambda run: run.rounds_to_f1_80 or never) for m in methods]
    said = ("never" if count == never else f"{count:.0f}" for count in rounds)
    yield Claim(
        "FedSecure reaches an F1 of 0.80 in the fewest rounds (Figure 5).",
        None if min(rounds) == never else rounds[0] < min(rounds[1:]),
        "Some method reaches it, and FedSecure's mean is the lowest. A seed that never does "
        "counts as one round past the last.",
        "; ".join(f"{m.title} {count}" for m, count in zip(methods, said, strict=True)) + ".",
    )
    trimmed, ours, krum = (
        _mean(results, method, CALM, lambda run: 1000 * run.aggregation_seconds)
        for method in (TRIMMED, FEDSECURE, KRUM)
    )
    yield Claim(
        "FedSecure aggregates faster than Krum, and slower than the trimmed mean (Table 7).",
        trimmed < ours < krum,
        "The times are in that order. They depend on the code as much as on the method.",
        f"FedSecure takes {ours:.2f} ms, Krum {krum:.2f} ms and the trimmed mean {trimmed:.2f} ms.",
    )


def _leads(
    results: Results, method: Method, rivals: Sequence[Method], points: Sequence[Point], where: str
) -> tuple[bool, str, str]:
    gaps, said = [], []
    for point in points:
        best = max(rivals, key=lambda rival: results.f1(rival, point))
        ours, theirs = results.f1(method, point), results.f1(best, point)
        gaps.append(ours - theirs)
        place = f"alpha {point.alpha:g}" if point.attack == "none" else point.attack
        said.append(f"{ours:.3f} against {theirs:.3f} ({best.title}, {place})")
    whom = "the best rival's" if len(rivals) > 1 else f"{rivals[0].title}'s"
    criterion = f"{method.title}'s {_LEADS} {whom}, {where}."
    return min(gaps) >= MARGIN, criterion, f"{method.title} has {'; '.join(said)}."


def _mean(results: Results, method: Method, point: Point, measure: Measure) -> float:
    mean = results.mean(method, point, measure)
    return mean.mean if mean else np.nan


def _kept(results: Results, method: Method, point: Point) -> float:
    return 100 * results.f1(method, point) / max(results.f1(method, CALM), 1e-9)


def _peak_round(results: Results, method: Method) -> int:
    curve = np.mean([run.curve for run in results.runs[method, SKEWED].values()], axis=0)
    return int(np.argmax(curve >= curve.max() - 0.01)) + 1


def _numbers(values: Sequence[float], spec: str = ".3f", unit: str = "") -> str:
    return in_words(f"{value:{spec}}{unit}" for value in values)

"""Every rule against every attack: docs/results/every-rule.csv, and the README's plot.

    python benchmarks/every_rule.py train_test_network.csv RUNS [--plot docs/worst-case.svg]

It prints the table. The folder RUNS keeps the finished runs, which are not trained again.
"""

import argparse
from pathlib import Path

import polars as pl

import botsieve
from botsieve.reports.charts import Bars, Series
from botsieve.reports.plots import COLOURS, MUTED
from botsieve.simulation.methods import known_rules

RULES = [
    "sieve", "fedsecure", "fedavg", "fedprox", "scaffold", "statavg", "dp-fedavg", "krum",
    "multi-krum", "trimmed-mean", "median", "geometric-median", "bulyan", "centered-clipping",
    "foolsgold", "flame", "fltrust", "fedmade", "nnm+trimmed-mean", "bucketing+median",
]  # fmt: skip
UNTARGETED = [
    "label-flip", "relabel-benign", "targeted", "noise", "sign-flip", "alie", "ipm", "min-max",
    "min-sum", "fang", "mimic", "poisonedfl",
]  # fmt: skip
BACKDOORS = ["backdoor", "model-replacement", "distributed-backdoor", "neurotoxin"]
OURS = [
    "absent", "adaptive", "adaptive-alie", "adaptive-shift", "adaptive-hide", "adaptive-swap",
    "ramp+ipm", "on-off+ipm", "false-summaries+ipm", "false-statistics+ipm",
]  # fmt: skip
ATTACKS = ["none", *UNTARGETED, *BACKDOORS, *OURS]
POINT = {"attackers": 0.4, "alpha": 0.1, "rounds": 50, "seed": 20, "site_models": 0}


def f1(run):
    return run["metrics"]["f1_weighted"]


def table(runs):
    return pl.DataFrame(
        {"Rule": rule}
        | {attack: f"{f1(runs[rule, attack]):.2f}" for attack in ATTACKS}
        | {f"{a} success": f"{runs[rule, a]['backdoor_success']:.0%}" for a in BACKDOORS}
        for rule in RULES
    )


def worst_case(runs):
    worst = {rule: min(f1(runs[rule, a]) for a in UNTARGETED + BACKDOORS) for rule in RULES}
    ranked = sorted(RULES, key=lambda rule: -worst[rule])
    names = [rule + "*" * known_rules()[rule.split("+")[0]]().needs.server_rows for rule in ranked]
    calm, attacked = [f1(runs[rule, "none"]) for rule in ranked], [worst[rule] for rule in ranked]
    series = [
        Series("No attack", names, calm, colour=MUTED),
        Series("The worst of 16 published attacks", names, attacked, colour=COLOURS[0]),
    ]
    title = "ToN-IoT: 100 very different sites, 40 of them attacking (50 rounds, one seed)"
    rules = "Aggregation rule (* is given correctly labelled flows at the coordinator)"
    return Bars({title: series}, rules, "Weighted F1 (0 to 1)", y_range=(0, 1))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    grid = botsieve.simulate_grid(
        arguments.data, rule=RULES, attack=ATTACKS, runs=arguments.runs, **POINT
    )
    lines = (run.to_json() for run in grid.runs)
    runs = {(run["rule"], run["attack"]): run for run in lines}
    print(table(runs).write_csv(), end="")
    if arguments.plot:
        arguments.plot.write_bytes(worst_case(runs).svg())

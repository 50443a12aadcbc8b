"""The sieve's accuracy figures in docs/results.md.

    python benchmarks/robustness.py DATA RESULTS.jsonl [SUITE...] [--seeds 21,22,23,24,25]

DATA holds the public sets, at the paths in `SETS`. Runs that RESULTS already has are skipped, so
several processes can share the work by seed. Settings were chosen on seeds from 100 up.
`robustness_tables.py` makes the manual's tables of RESULTS.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import polars as pl
from xgboost import XGBClassifier

from botsieve.detector.evaluation import Tally
from botsieve.features.statistics import fields_of
from botsieve.flows.options import ReadOptions
from botsieve.simulation.run import simulate_all
from botsieve.simulation.settings import Settings
from botsieve.simulation.world import Data, World

SETS = {
    "ton": "ton-iot/train_test_network.csv.gz",
    "nf-ton": "nf-ton-iot-v2/NF-TON-IOT-V2_test.parquet",
    "nf-bot": "nf-bot-iot-v2/botiot_reduced.csv.gz",
    "iot-23": "iot-23/*/*conn.log.labeled*",
    "ctu-13": "ctu13/base_datos_central.binetflow.gz",
    "cicids": "cicids2017-improved",
    "nsl-kdd": "nsl-kdd/KDDTrain+_20Percent.txt.gz",
}
HARDEST = {"alpha": 0.1, "attackers": 0.4, "rounds": 100}
MUST_HURT = ["relabel-benign", "sign-flip", "alie", "ipm"]
BACKDOORS = ["backdoor", "model-replacement", "distributed-backdoor", "neurotoxin"]
PUBLISHED = [
    *MUST_HURT, "label-flip", "noise", "targeted", "min-max", "min-sum", "fang", "mimic",
    "poisonedfl",
]  # fmt: skip
INFORMED = [
    "ghost", "overlap", "twin", "frame", "adaptive", "adaptive-alie", "adaptive-shift",
    "adaptive-hide", "adaptive-swap", "cry-wolf", "flood", "rigged-vote+ipm",
]  # fmt: skip
HIDDEN_CLASSES = ["ddos", "injection", "password", "scanning", "xss"]


def fresh_trigger(seed):
    """Three fields that a sender controls, at values that no setting was chosen on."""
    rng = np.random.default_rng([seed, 2027])
    return {
        "duration": round(10 ** rng.uniform(-3, 2.5), 4),
        "src_bytes": int(10 ** rng.uniform(1, 5)),
        "src_packets": int(10 ** rng.uniform(0, 2.5)),
    }


def padding_trigger(seed):
    """Duration, packets and bytes raised together, as by a sender that pads and delays."""
    rng = np.random.default_rng([seed, 2028])
    packets = int(10 ** rng.uniform(1, 2.5))
    payload = packets * int(10 ** rng.uniform(1, 3))
    return {
        "duration": round(10 ** rng.uniform(0, 2.5), 4),
        "src_packets": packets,
        "src_bytes": payload,
        "src_ip_bytes": payload + 52 * packets,
    }


def attack_run(attack, seed, **settings):
    if attack in BACKDOORS:
        settings["trigger"] = (padding_trigger if settings.get("padded") else fresh_trigger)(seed)
    if attack in ("targeted", "adaptive-hide", "adaptive-swap", "frame"):
        settings["set"] = {"target": HIDDEN_CLASSES[seed % 5]}
    return {"attack": attack, **settings}


def suites(seed):
    """Suite -> source -> the settings of its runs."""
    clean = {"set": {"summaries": "clean"}}
    padded = {"padded": True}
    calm = ("sieve", {}), ("summaries-only", {"rounds": 1}), ("fedavg", {}), ("xgboost", {})
    small = ["relabel-benign", "ipm"]
    honest_alone = {"attack": "absent", "rule": "fedavg"}
    return {
        "sieve": {"ton": [attack_run(a, seed, **HARDEST) for a in ["none", *PUBLISHED]]},
        "backdoors": {"ton": [attack_run(a, seed, **HARDEST) for a in BACKDOORS]
                      + [attack_run("backdoor", seed, **HARDEST, **how)
                         for how in (clean, padded, padded | clean)]},
        "alone": {"ton": [HARDEST | {"rule": "summaries-only", "rounds": 1, "attack": a}
                          for a in ("none", "relabel-benign", "overlap")]},
        "calm": {name: [{"rule": rule, "split": "distinct"} | more for rule, more in calm]
                 for name in SETS},
        "informed": {"ton": [attack_run(a, seed, **HARDEST) for a in INFORMED],
                     "ton, anchored": [attack_run("adaptive-hide", seed, **HARDEST),
                                       attack_run("adaptive-swap", seed, **HARDEST)]},
        "sets": {name: [honest_alone | HARDEST]
                 + [{"attack": a, **HARDEST} for a in [*small, "overlap"]]
                 + [HARDEST | {"attack": "overlap", "alpha": 0.5}]
                 for name in ("nf-ton", "cicids", "nsl-kdd")},
    }  # fmt: skip


def inputs(data, source, seed):
    """The arguments that give a run its rows."""
    ton, rng = data / SETS["ton"], np.random.default_rng(seed)
    if source in SETS:
        return {"sources": data / SETS[source], "background": "benign"}
    world = World.draw(Data.read(ton, None, None, ReadOptions()), Settings(seed=seed))
    return {"sources": ton, "anchor": world.server_rows(50, rng)}


def finished(results):
    return (
        [json.loads(line) for line in results.read_text().splitlines()] if results.exists() else []
    )


def title(source, run):
    shown = {name: value for name, value in run.items() if name != "trigger"}
    shown |= {name: value for name, value in shown.pop("set", {}).items() if name != "target"}
    return " ".join([source, *(f"{name}={value}" for name, value in shown.items())])


def figures(result, seed):
    metrics = result.metrics
    watched = metrics["per_class"].get(HIDDEN_CLASSES[seed % 5], {})
    return {
        "f1": metrics["f1_weighted"],
        "macro": metrics["f1_macro"],
        "fpr": metrics["false_positive_rate"],
        "fpr_unguarded": result.false_positive_rate_without_guard,
        "class_recall": watched.get("recall"),
        "backdoor": result.backdoor_success,
        "unattacked": result.backdoor_success_without_attack,
        "flag_bad": result.flagged_attackers,
        "flag_honest": result.flagged_honest,
        "to_0.80": result.rounds_to_f1_80,
        "disputes": len(result.disputes),
        "flagged": [site["name"] for site in result.site_verdicts if site["flagged"]],
    }


def pooled_xgboost(seed, sources, background):
    """With its defaults, on the very rows that the sites hold between them."""
    data = Data.read(sources, None, None, ReadOptions(background=background))
    world = World.draw(data, Settings(seed=seed, split="distinct"))
    training, test, tally = world.training.load(), world.test.load(), Tally()
    fields = fields_of(training)
    classes, labels = np.unique(training.flows["label"], return_inverse=True)
    model = XGBClassifier(n_jobs=1).fit(fields.values(training), labels)
    tally.add(test.flows["label"], pl.Series(list(classes[model.predict(fields.values(test))])))
    metrics = tally.metrics()
    names = {"f1": "f1_weighted", "macro": "f1_macro", "fpr": "false_positive_rate"}
    return {short: metrics[name] for short, name in names.items()}


def measure(data, results, suite, seed):
    for source, runs in suites(seed)[suite].items():
        done = {row["run"] for row in finished(results) if row["seed"] == seed}
        if not (runs := [run for run in runs if title(source, run) not in done]):
            continue
        given, ours = inputs(data, source, seed), [r for r in runs if r.get("rule") != "xgboost"]
        options = ({name: run[name] for name in run if name != "padded"} for run in ours)
        settings = [Settings(seed=seed, site_models=0, **each) for each in options]
        outcomes = simulate_all(runs=settings, threads=1, **given)
        for run in runs:
            found = figures(next(outcomes), seed) if run in ours else pooled_xgboost(seed, **given)
            row = {"suite": suite, "run": title(source, run), "seed": seed} | found
            with results.open("a") as file:
                print(json.dumps(row), file=file)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("suites", nargs="*", default=list(suites(0)))
    parser.add_argument("--seeds", default="21,22,23,24,25")
    arguments = parser.parse_args()
    for suite in arguments.suites:
        for seed in map(int, arguments.seeds.split(",")):
            # The trigger check was last changed after seeing the first seeds' triggers.
            measure(arguments.data, arguments.results, suite, seed + 10 * (suite == "backdoors"))

"""The figures in docs/results.md: honest sites' own models, among liars and on real networks.

python benchmarks/site_models.py DATA liars RESULTS.jsonl [--seeds 21,22,23,24,25]
python benchmarks/site_models.py DATA networks

Runs that RESULTS already has are skipped. Settings were chosen on seeds from 100 up.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import polars as pl
from robustness import SETS, finished, fresh_trigger
from xgboost import XGBClassifier

from botsieve import read_flows
from botsieve.detector.detector import Detector
from botsieve.features.fields import FLOW_FIELDS
from botsieve.features.flow_encoding import flow_encoder
from botsieve.federation.catalogue import compile_catalogue
from botsieve.federation.messages import Schema, Summarise
from botsieve.federation.site import Site
from botsieve.federation.site_fit.site_model import fit_site_model
from botsieve.flows.record import Traffic
from botsieve.simulation.run import simulate_all
from botsieve.simulation.settings import Settings

# Those that change a summary. Attacks on updates alone leave the catalogue as it is with none.
ATTACKS = [
    "absent", "relabel-benign", "label-flip", "adaptive-shift", "adaptive-swap", "ghost", "overlap",
    "twin", "frame", "cry-wolf", "flood", "halo", "echo", "needles", "backdoor",
]  # fmt: skip
NETWORKS = {
    "ToN-IoT": SETS["ton"],
    "NF-BoT-IoT": SETS["nf-bot"],
    "NF-ToN-IoT": SETS["nf-ton"],
    "IoT-23": SETS["iot-23"],
    "CTU-13": SETS["ctu-13"],
    "CICIDS2017": SETS["cicids"],
    "LSIF": "lsif=benign",
}
EARLIER = 0.7


def liars(data, results, seed):
    done = {(row["attack"], row["liars"]) for row in finished(results) if row["seed"] == seed}
    runs = [("none", 0), *((attack, share) for share in (0.4, 0.8) for attack in ATTACKS)]
    runs = [run for run in runs if run not in done]
    usual = {"clients": 20, "partition": "attacks", "alpha": 0.1, "rounds": 1, "guard": False}
    settings = [
        Settings(
            "summaries-only",
            attack=attack,
            attackers=share,
            seed=seed,
            trigger=fresh_trigger(seed),
            **usual,
        )
        for attack, share in runs
    ]
    outcomes = simulate_all(data / SETS["ton"], settings, threads=1) if runs else ()
    for (attack, share), result in zip(runs, outcomes, strict=True):
        row = {"attack": attack, "liars": share, "seed": seed} | result.site_metrics
        with results.open("a") as file:
            print(json.dumps(row), file=file)


def liars_table(results):
    rows = pl.DataFrame(
        {name: row[name] for name in ("attack", "liars", "seed")}
        | {f"{name}": value for name, value in row["mean"].items()}
        | {f"worst {name}": value for name, value in row["worst"].items()}
        for row in finished(results)
    )
    alone = rows.filter(attack="absent").select("liars", "seed", alone="detection_rate")
    rows = rows.join(alone, on=["liars", "seed"], how="left", maintain_order="left")
    gap = pl.col("detection_rate") - pl.col("alone")
    table = rows.group_by("liars", "attack", maintain_order=True).agg(
        pl.len().alias("seeds"),
        pl.col("detection_rate", "worst_class_recall", "false_positive_rate").mean(),
        pl.col("backdoor_success", "backdoor_success_without_attack").mean(),
        pl.col("worst detection_rate").min(),
        pl.col("worst false_positive_rate").max(),
        gap=gap.mean(),
        worst_gap=gap.min(),
    )
    print(table.write_csv(separator="|", float_precision=4))


def halves(data, source):
    """The earlier flows of each class, and the later. A file without times is taken in order."""
    flows = read_flows(str(data / source), background="benign").drop_nulls("label")
    flows = flows.sort("start", maintain_order=True)
    earlier = (pl.int_range(pl.len()) < EARLIER * pl.len()).over("label")
    return Traffic(flows.filter(earlier)), Traffic(flows.filter(~earlier))


def networks(data):
    """Each network is one site. Alone, it has XGBoost, or the same fit on its own summary."""
    parts = {name: halves(data, source) for name, source in NETWORKS.items()}
    names = {label for held, _ in parts.values() for label in held.flows["label"].unique()}
    schema = Schema(flow_encoder(), ("benign", *sorted(names - {"benign"})), (1,))
    request = Summarise(schema, 0, 128)
    summaries = {name: Site(name, held).answer(request) for name, (held, _) in parts.items()}
    print("site|XGBoost F1|its FP|F1 alone|its FP|F1|its FP|classes caught|mean recall")
    for name, (held, later) in parts.items():
        alone, joined = (
            Detector([fit_site_model(held, compile_catalogue(schema, known))])
            for known in ({name: summaries[name]}, summaries)
        )
        own = set(held.flows["label"])
        recalls = np.array([
            joined.judge(Traffic(flows))["malicious"].mean()
            for other, (_, theirs) in parts.items()
            for (label,), flows in theirs.flows.partition_by("label", as_dict=True).items()
            if label not in own and schema.classes.index(label) in summaries[other].labels
        ])  # fmt: skip
        verdicts = [each.judge(later)["malicious"].to_numpy() for each in (alone, joined)]
        figures = [x for each in (boosted(held, later), *verdicts) for x in binary(each, later)]
        caught = f"{(recalls >= 0.9).sum()} of {len(recalls)}"
        print(name, *(f"{x:.4f}" for x in figures), caught, f"{recalls.mean():.3f}", sep="|")


def boosted(held, later):
    attack = (held.flows["label"] != "benign").to_numpy()
    if not attack.any():
        return np.zeros(len(later), bool)
    model = XGBClassifier(n_jobs=1).fit(FLOW_FIELDS.values(held), attack)
    return model.predict(FLOW_FIELDS.values(later)) > 0


def binary(flagged, rows):
    """F1 of attack against benign, which is NaN without attacks, and the false positives."""
    attack = (rows.flows["label"] != "benign").to_numpy()
    f1 = 2 * (flagged & attack).sum() / (flagged.sum() + attack.sum()) if attack.any() else np.nan
    return f1, flagged[~attack].mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("study", choices=["liars", "networks"])
    parser.add_argument("results", type=Path, nargs="?")
    parser.add_argument("--seeds", default="21,22,23,24,25")
    arguments = parser.parse_args()
    if arguments.study == "networks":
        networks(arguments.data)
    else:
        for seed in map(int, arguments.seeds.split(",")):
            liars(arguments.data, arguments.results, seed)
        liars_table(arguments.results)

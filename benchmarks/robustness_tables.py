"""The sieve's tables in docs/results, from the runs of `robustness.py`.

python benchmarks/robustness_tables.py RESULTS.jsonl docs/results
"""

import argparse
from pathlib import Path

import polars as pl
from robustness import BACKDOORS, HARDEST, INFORMED, PUBLISHED, finished, title

NAMES = {
    "ton": "ToN-IoT",
    "nf-ton": "NF-ToN-IoT",
    "nf-bot": "NF-BoT-IoT",
    "iot-23": "IoT-23",
    "ctu-13": "CTU-13",
    "cicids": "CICIDS2017 improved",
    "nsl-kdd": "NSL-KDD",
}


class Runs:
    def __init__(self, results):
        self._rows = pl.DataFrame(finished(results), infer_schema_length=None)

    def of(self, source, **settings):
        """A row for each seed."""
        wanted = set(title(source, settings).split())
        return self._rows.filter([set(run.split()) == wanted for run in self._rows["run"]])

    def attacked(self, attack, source="ton", **settings):
        return self.of(source, **HARDEST | {"attack": attack} | settings)


def share(value, digits=1):
    return None if value is None else f"{value:.{digits}%}"


def both_f1(seeds):
    return f"{seeds['f1'].mean():.3f} / {seeds['macro'].mean():.3f}"


def attacks(runs):
    cases = {name: runs.attacked(name) for name in ["none", *PUBLISHED, *BACKDOORS, *INFORMED]}
    for name in ("adaptive-hide", "adaptive-swap"):
        cases[f"{name}, with an anchor"] = runs.attacked(name, "ton, anchored")
    for name in ("none", "relabel-benign", "overlap"):
        cases[f"summaries-only, under {name}"] = runs.attacked(
            name, rule="summaries-only", rounds=1
        )
    for name, seeds in cases.items():
        yield {
            "Attack": name,
            "Weighted F1": f"{seeds['f1'].mean():.3f}",
            "Worst seed": f"{seeds['f1'].min():.3f}",
            "Macro F1": f"{seeds['macro'].mean():.3f}",
            "Attackers flagged": share(seeds["flag_bad"].mean(), 0),
            "Honest flagged": share(seeds["flag_honest"].mean()),
        }


def backdoors(runs):
    cases = {name: runs.attacked(name) for name in BACKDOORS} | {
        "backdoor, left out of the summaries": runs.attacked("backdoor", summaries="clean"),
        "backdoor by padding": runs.attacked("backdoor", padded=True),
        "backdoor by padding, left out of the summaries": runs.attacked(
            "backdoor", padded=True, summaries="clean"
        ),
    }
    for name, seeds in cases.items():
        added = (seeds["fpr"] - seeds["fpr_unguarded"]).mean()
        yield {
            "Against the sieve": name,
            "Success": share(seeds["backdoor"].mean()),
            "Worst seed": share(seeds["backdoor"].max()),
            "Success with no attack": share(seeds["unattacked"].mean()),
            "Points of false positives that the guard adds": f"{100 * added:.1f}",
        }


def no_attack(runs):
    methods = {
        "The sieve": {"rule": "sieve"},
        "summaries-only": {"rule": "summaries-only", "rounds": 1},
        "FedAvg": {"rule": "fedavg"},
        "XGBoost, pooled": {"rule": "xgboost"},
    }
    for source, name in NAMES.items():
        found = {m: runs.of(source, split="distinct", **how) for m, how in methods.items()}
        yield {
            "Data": name,
            **{
                f"{method} (weighted F1 / macro F1 / false positives)": (
                    f"{both_f1(seeds)} / {share(seeds['fpr'].mean())}"
                )
                for method, seeds in found.items()
            },
            "Sites that the sieve flags": share(found["The sieve"]["flag_honest"].mean()),
        }


def other_data(runs):
    for source in ("nf-ton", "cicids", "nsl-kdd"):
        alone = runs.attacked("absent", source, rule="fedavg")
        cases = {name: runs.attacked(name, source) for name in ("relabel-benign", "ipm", "overlap")}
        cases["overlap at alpha 0.5"] = runs.attacked("overlap", source, alpha=0.5)
        yield {
            "Data": NAMES[source],
            "FedAvg over the honest sites alone (weighted / macro F1)": both_f1(alone),
            **{f"The sieve, {name}": both_f1(seeds) for name, seeds in cases.items()},
            "Honest flagged, at most": share(max(s["flag_honest"].max() for s in cases.values())),
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    measured = Runs(arguments.results)
    for rows in (attacks, backdoors, no_attack, other_data):
        name = f"sieve-{rows.__name__.replace('_', '-')}.csv"
        pl.DataFrame(list(rows(measured))).write_csv(arguments.folder / name)

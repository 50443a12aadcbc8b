"""The first two sections of docs/results.md: the sieve beside its rivals, and on unseen attacks.

    python benchmarks/rivals.py DATA OUT [GRID...] [--seeds 41,42,43,44,45] [--threads N]

DATA holds the public sets, at the paths in `robustness.SETS`. OUT gets each grid's summary as .csv,
.md and .tex, and keeps the runs, so the same command goes on where it stopped. A whole seed is
finished before the next begins.
"""

import argparse
from pathlib import Path

from robustness import SETS

import botsieve

MAIN = {
    "rule": ["sieve", "fltrust", "foolsgold", "fedsecure"],
    "references": True,
    "attack": ["none", "ipm", "backdoor"],
    "attackers": 0.4,
    "site_models": 0,
    "figures": ["f1_weighted", "f1_macro", "false_positive_rate", "backdoor_success"],
}
ZERO_DAY = {
    "rule": ["sieve", "fedsecure"],
    "hold_out": [
        "backdoor", "ddos", "dos", "injection", "mitm", "password", "ransomware", "scanning", "xss",
    ],
    "clients": 20,
    "partition": "attacks",
    "site_models": 2,
    "figures": [
        "held_out_caught", "site_held_out_caught",
        "false_positive_rate", "site_false_positive_rate",
    ],
}  # fmt: skip
GRIDS = {
    "ton": ("ton", MAIN),
    "nf-ton": ("nf-ton", MAIN),
    "cicids": ("cicids", MAIN),
    "zero-day": ("ton", ZERO_DAY),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("grids", nargs="*", default=list(GRIDS))
    parser.add_argument("--seeds", default="41,42,43,44,45")
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    arguments.out.mkdir(exist_ok=True)
    seeds = list(map(int, arguments.seeds.split(",")))
    for count in range(1, len(seeds) + 1):
        for name in arguments.grids:
            source, options = GRIDS[name]
            botsieve.simulate_grid(
                arguments.data / SETS[source],
                **options,
                alpha=0.1,
                rounds=50,
                split="distinct",
                seed=seeds[:count],
                runs=arguments.out / "runs",
                summary=[arguments.out / f"{name}.{suffix}" for suffix in ("csv", "md", "tex")],
                threads=arguments.threads,
            )
            print(f"{name}: {count} of {len(seeds)} seeds", flush=True)

"""The two worked examples, run as their first lines say."""

import json
from pathlib import Path

import numpy as np
import polars as pl

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


def test_the_attack_stalls_plain_averaging_and_the_rule_stops_it(cli, tmp_path):
    points = np.random.default_rng(0).normal(size=(3000, 3))
    labels = np.array(["benign", "dos", "scan"])[points.argmax(axis=1)]
    table = pl.DataFrame(points, ["x", "y", "z"]).with_columns(label=pl.Series(labels))
    table.write_csv(tmp_path / "table.csv")
    options = (
        "--rule fedavg,own_rule:NormFilter --attack own_attack:Stall --set max_ratio=2 "
        "--attackers 0.1 --clients 10 --alpha 10 --rounds 4 --json"
    )
    done = cli("simulate", tmp_path / "table.csv", *options.split(), cwd=EXAMPLES)
    plain, filtered = map(json.loads, done.stdout.splitlines())
    assert plain["metrics"]["accuracy"] < 0.6
    assert filtered["metrics"]["accuracy"] > 0.85
    assert (filtered["flagged_attackers"], filtered["flagged_honest"]) == (1, 0)


def test_each_is_under_thirty_lines():
    for name in ("own_rule.py", "own_attack.py"):
        assert len((EXAMPLES / name).read_text().splitlines()) < 30

"""What a poorer flow format costs in accuracy.

    python benchmarks/formats.py train_test_network.csv.gz

Models learn from ToN-IoT's Zeek fields. The held-out TCP and UDP flows are then written as each
sensor would write them, read back and scored.
"""

import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl

import botsieve

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/flows"))
import writers

writers.FLAGS |= {"RSTRH": ("", "SRA"), "SHR": ("", "FSA")}
FORMATS = ["zeek_tsv", "zeek_json", "zeek_csv", "eve", "argus", "nfdump_csv"]


def with_own_address(flows):
    """So that each flow can be found again, however a format reorders or turns it round."""
    number = pl.int_range(pl.len())
    return flows.with_columns(
        start=datetime(2026, 1, 15, tzinfo=UTC) + number * timedelta(seconds=1),
        src_ip=pl.format("10.1.{}.{}", number // 256, number % 256),
        dst_ip=pl.lit("198.51.100.1"),
    )


def main(path):
    flows = botsieve.read_flows(path).sample(fraction=1, shuffle=True, seed=0)
    held_out, training = flows.head(30_000), flows.tail(-30_000)
    # No other sensor would write a flow without a packet.
    held_out = with_own_address(
        held_out.filter(pl.col("protocol") != "icmp", pl.col("packets") > 0)
    )
    models = {
        "shared network": botsieve.simulate(training).detector,
        "site ensemble": botsieve.train(training, evaluations=0).detector,
    }
    print(f"{held_out.height:,} flows\nformat | model | weighted F1 | detection | false positives")
    for name in FORMATS:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "flows")
            file.write_text(getattr(writers, name)(held_out.to_dicts()))
            read = botsieve.read_flows(file)
        own = pl.when(pl.col("dst_ip") == "198.51.100.1").then("src_ip").otherwise("dst_ip")
        truth = read.select(src_ip=own).join(held_out, "src_ip", "left", maintain_order="left")
        for title, model in models.items():
            metrics = model.evaluate(read.with_columns(truth["label"]))
            figures = (
                metrics[key] for key in ("f1_weighted", "detection_rate", "false_positive_rate")
            )
            print(name, title, *(f"{figure:.4f}" for figure in figures), sep=" | ")


if __name__ == "__main__":
    main(sys.argv[1])

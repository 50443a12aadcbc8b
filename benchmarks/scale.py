"""Time and peak memory of each command on generated rows in the layout of CIC-IoT2023.

    python benchmarks/scale.py --rows 46000000 --paper-rounds 200

The rows take 15 GB in a temporary folder, and `simulate` needs 19 GB more. With fewer than 200
rounds, the paper's protocol is scaled up by the rows that it trains.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from scale_traffic import generate

ROUNDS, EPOCHS = 200, 5


def commands(data, work, paper_rounds):
    paper = ["--rule", "fedsecure", "--recipe", "paper", "--rounds", paper_rounds]
    return {
        "inspect": ["inspect", data],
        "export": ["inspect", data, "--export", work / "export.parquet"],
        "train": ["train", data],
        "simulate": ["simulate", data, "--out", work / "shared.botsieve"],
        "evaluate": ["evaluate", work / "shared.botsieve", data],
        "paper": ["simulate", data, *paper],
    }


def measure(arguments):
    """What the command printed, its wall and processor seconds, and its peak resident bytes."""
    command = [sys.executable, "-m", "botsieve", *map(str, arguments), "--json"]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        printed = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed.")
    seconds = time.perf_counter() - start
    return json.loads(printed), seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


def whole_protocol(run, seconds):
    samples = ROUNDS * run["per_round"] * EPOCHS * run["rows"]["training"] / run["clients"]
    rate = run["samples_trained"] / run["training_seconds"]
    more = (samples - run["samples_trained"]) / rate
    more += (ROUNDS - run["rounds"]) * run["aggregation_seconds"]
    return (
        f"  {run['samples_trained']:,} rows trained in {run['training_seconds']:.0f} s, with "
        f"{run['inputs']} inputs; {samples:,.0f} would take {(seconds + more) / 60:.1f} min in all"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=46_000_000)
    parser.add_argument("--files", type=int, help="fewer and larger files than published")
    parser.add_argument("--data", type=Path, help="measure on this input, and generate nothing")
    parser.add_argument("--paper-rounds", type=int, default=ROUNDS)
    parser.add_argument("--only", nargs="+", metavar="NAME", help="evaluate needs simulate's model")
    parser.add_argument("--work", type=Path, help="keep the outputs here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as folder:
        data, work = options.data or Path(folder, "rows"), options.work or Path(folder)
        if options.data is None:
            data.mkdir()
            generate(data, options.rows, options.files)
        for name, arguments in commands(data, work, options.paper_rounds).items():
            if name in (options.only or [name]):
                result, seconds, cpu, peak = measure(arguments)
                print(f"{name}: {seconds:.1f} s, {cpu:.0f} CPU s, {peak / 1e9:.2f} GB", flush=True)
                if name == "paper" and options.paper_rounds < ROUNDS:
                    print(whole_protocol(result, seconds))
                (work / f"{name}.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main()

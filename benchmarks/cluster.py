"""How much faster a grid is on two Dask workers than on one. It needs two idle cores.

    python benchmarks/cluster.py FILE [--runs 8] [--rounds 200]

The times are those of the whole call, with reading and sending the rows. Each worker has one
thread, and has made a short run before, so that its imports and kernels are not timed.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import botsieve

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from dask_cluster import running


def timed(file, **options):
    started = time.perf_counter()
    grid = botsieve.simulate_grid(file, site_models=0, **options)
    return time.perf_counter() - started, [(run.metrics, run.curve) for run in grid.runs]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--runs", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=200)
    arguments = parser.parse_args()
    print(f"load before: {os.getloadavg()[0]:.2f}")
    found = []
    with tempfile.TemporaryDirectory() as folder, running(folder) as cluster:
        for workers in 1, 2:
            cluster.add_workers(1)
            timed(arguments.file, cluster=cluster.address, rounds=2, seed=range(2 * workers - 1))
            size = {"rounds": arguments.rounds, "seed": range(arguments.runs)}
            found.append(timed(arguments.file, cluster=cluster.address, **size))
            print(f"{workers} worker{'s' * (workers > 1)}: {found[-1][0]:.1f} s", flush=True)
    (one, first), (two, second) = found
    print(f"speed-up: {one / two:.2f}; the same results: {first == second}")
    sys.exit(first != second)

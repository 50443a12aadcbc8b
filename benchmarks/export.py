"""ONNX Runtime beside botsieve, on every row of a file, on one core.

    python benchmarks/export.py FILE [--features flow|columns]

It trains a network with its guard, an ensemble with a threshold, and one site's own model.
"""

import argparse
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import onnxruntime

import botsieve
from botsieve.federation.coordinator import Coordinator
from botsieve.federation.recipe import RECIPES
from botsieve.federation.rules.sieve import Sieve
from botsieve.federation.site import Site
from botsieve.federation.site_fit.site_model import fit_site_model
from botsieve.flows.options import ReadOptions
from botsieve.flows.reading import read_traffic
from botsieve.simulation.cohort import LocalCohort

SITES = 10


def site_model(rows):
    order = np.random.default_rng(0).permutation(len(rows))
    held = [rows.take(part) for part in np.array_split(order, SITES)]
    coordinator = Coordinator(Sieve(), RECIPES["tuned"], guard=False)
    cohort = LocalCohort((Site(str(number), own) for number, own in enumerate(held)), None)
    catalogue = coordinator.catalogue(coordinator.enrol(None, cohort))
    return botsieve.Detector([fit_site_model(held[0], catalogue)])


def compare(detector, rows, file, out):
    exported, options = botsieve.export(detector, out), onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    runtime, values = onnxruntime.InferenceSession(out, options), exported.inputs(file)
    ours = detector.score(file, probabilities=True)
    started = time.process_time()
    shares, labels = runtime.run(["probabilities", "label"], {"values": values})
    between = time.process_time()
    detector.judge(rows)
    seconds = between - started, time.process_time() - between
    print(
        f"{exported.part}: {(labels != ours['label'].to_numpy()).sum()} of {len(values):,} differ,",
        f"largest gap {np.abs(shares - ours.select('^p_.*$').to_numpy()).max():.0e},",
        f"{out.stat().st_size / 1e6:.1f} MB,",
        "rows a second: {:,.0f} in ONNX Runtime, {:,.0f} in botsieve".format(
            *(len(values) / each for each in seconds)
        ),
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--features", choices=["flow", "columns"], default="flow")
    given = parser.parse_args()
    warnings.simplefilter("ignore", botsieve.InputWarning)
    rows = read_traffic(given.file, ReadOptions(features=given.features)).labelled()
    common = {"features": given.features, "threads": 1}
    detectors = (
        botsieve.simulate(given.file, clients=SITES, rounds=50, site_models=0, **common).detector,
        botsieve.train(given.file, false_alarms=0.01, **common).detector,
        site_model(rows),
    )
    with tempfile.TemporaryDirectory() as folder:
        for detector in detectors:
            compare(detector, rows, given.file, Path(folder, "m.onnx"))


if __name__ == "__main__":
    main()

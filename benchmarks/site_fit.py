"""What a site's own model costs: its fit, its scoring, and a real gateway's peak memory.

    python benchmarks/site_fit.py [usual|full|large]...

The site holds 35,000 rows of ToN-IoT, of ten classes. The usual catalogue is that of 20 sites
whose attacks are dealt at alpha 0.1. The full one has as many means as a catalogue can hold: those
of 30 sites that each hold a random third of the rows. `large` is the full one at a site with
100,000 rows, which is the most that a gateway keeps.
"""

import os
import sys
import time
import warnings

from loopback import spare_port

os.environ |= dict.fromkeys(("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"), "1")

import numpy as np
import polars as pl
from federation_bench import TON_IOT, Bench, megabytes

import botsieve
from botsieve.deployment import admin
from botsieve.features.flow_encoding import flow_encoder
from botsieve.federation.catalogue import compile_catalogue
from botsieve.federation.messages import Publish, Schema, Summarise
from botsieve.federation.site import Site
from botsieve.federation.site_fit.site_model import fit_site_model
from botsieve.flows.record import Traffic
from botsieve.gateway.kernels import compile_kernels
from botsieve.gateway.received import Received
from botsieve.transport.catalogue_file import pack_catalogue

HELD_OUT = 30_000


def usual(flows, rng):
    sites = np.zeros(flows.height, int)
    for name in flows["label"].unique().sort():
        own = (flows["label"] == name).to_numpy()
        sites[own] = rng.choice(20, own.sum(), p=rng.dirichlet(np.full(20, 0.1)))
    return [flows.filter(sites == n) for n in np.unique(sites)]


def full(flows, rng):
    return [flows.sample(fraction=1 / 3, seed=n) for n in range(30)]


CASES = {"usual": (usual, 35_000), "full": (full, 35_000), "large": (full, 100_000)}


def catalogue_of(shards, classes):
    request = Summarise(Schema(flow_encoder(), classes, ()), 0, 120)
    summaries = {str(n): Site(str(n), Traffic(s)).answer(request) for n, s in enumerate(shards)}
    return compile_catalogue(request.schema, summaries)


def timed(work, *arguments):
    began = time.process_time()
    return work(*arguments), time.process_time() - began


def peak_of_gateway(bench, name, packed, own, later):
    """It trains, then fits this catalogue, then fits it again for new rows while it detects."""
    root, state = bench.root / name, bench.root / name / "state"
    root.mkdir()
    labelled, log, model = root / "labelled.csv", root / "log.csv", root / "baseline.botsieve"
    own[:-1].drop("file").write_csv(labelled)
    later.drop("file", "label").write_csv(log)
    botsieve.train(baseline=Traffic(own.filter(label="benign")), out=model)
    admin.init(root / "fed", "127.0.0.1", spare_port())
    admin.invite(root / "fed", "site", root / "invite")
    options = "--follow", "--state", state, "--join", root / "invite", "--labelled", labelled
    command = sys.executable, "-m", "botsieve", "detect", model, log, "--threads", 1, *options
    gateway = bench.spawn(name, *command)
    assert bench.botsieve("serve", "serve", root / "fed", "--rounds", 5).wait() == 0

    def detect_until_fitted(change):
        def fits():
            return (bench.root / f"{name}.log").read_text().count("Fitted this site's own model")

        time.sleep(10)
        before = fits()
        change()
        while fits() == before:
            assert gateway.poll() is None
            with log.open("a") as file:
                later.sample(5000).drop("file", "label").write_csv(file, include_header=False)
            time.sleep(1)

    detect_until_fitted(lambda: Received(state).keep(Publish(0, b"", packed)))
    detect_until_fitted(lambda: own.drop("file").write_csv(labelled))
    time.sleep(5)
    peak, now = megabytes(gateway, "VmHWM"), megabytes(gateway)
    gateway.terminate()
    return f"gateway: peak {peak:.0f} MB, then {now:.0f} MB"


if __name__ == "__main__":
    flows = botsieve.read_flows(TON_IOT).sample(fraction=1, shuffle=True, seed=0)
    later, rest = flows[:HELD_OUT], flows[HELD_OUT:]
    classes = ("benign", *sorted(set(flows["label"]) - {"benign"}))
    compile_kernels()
    with Bench() as bench, warnings.catch_warnings(action="ignore"):
        for name in sys.argv[1:] or CASES:
            dealt, size = CASES[name]
            own, catalogue = (
                rest[:size],
                catalogue_of(dealt(rest, np.random.default_rng(0)), classes),
            )
            packed = pack_catalogue(catalogue)
            model, seconds = timed(fit_site_model, Traffic(own), catalogue)
            size = len(botsieve.Detector([model]).to_bytes())
            print(f"{name}: {len(catalogue.labels):,} means in {len(packed) / 1e6:.2f} MB")
            print(f"  fit: {seconds:.1f} s of CPU, for a model of {size / 1e6:.1f} MB")
            for which, rows in (
                ("all", later),
                ("benign", later.filter(pl.col("label") == "benign")),
            ):
                speed = rows.height / timed(model.judge, Traffic(rows))[1]
                print(f"  scoring {which} flows: {speed:,.0f} a second")
            print(f"  {peak_of_gateway(bench, name, packed, own, later)}", flush=True)

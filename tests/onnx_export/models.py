"""Small models of each kind, and generated flows on which they hesitate."""

from functools import cache

import numpy as np
import polars as pl

import botsieve
from botsieve import Detector
from botsieve.demo.traffic import labelled_flows
from botsieve.federation.coordinator import Coordinator
from botsieve.federation.recipe import RECIPES
from botsieve.federation.rules.sieve import Sieve
from botsieve.federation.site import Site
from botsieve.federation.site_fit.site_model import fit_site_model
from botsieve.flows.record import Traffic
from botsieve.simulation.cohort import LocalCohort

MEASURES = ["duration", "dst_port", "protocol", "service", "state", "^(src|dst)_.*(packets|bytes)$"]


def generated(rows_of_each, seed, mislabelled=0.03):
    rng = np.random.default_rng(seed)
    flows = labelled_flows(rows_of_each, rng).sample(fraction=1, shuffle=True, seed=seed)
    wrong = pl.Series(rng.random(len(flows)) < mislabelled)
    labels = pl.when(wrong).then(pl.col("label").shuffle(seed)).otherwise("label")
    return botsieve.read_flows(flows.with_columns(labels))


@cache
def mixed():
    """Training flows, new ones, and ones with values from other flows, from nowhere, or missing."""
    rng, flows = np.random.default_rng(2), generated(100, 1)

    def changed(share, value):
        names = flows.select(MEASURES).columns
        chosen = {name: pl.Series(rng.random(len(flows)) < share) for name in names}
        return flows.with_columns(
            pl.when(chosen[name]).then(value(name)).otherwise(name).alias(name) for name in names
        )

    def shuffled(name):
        return pl.col(name).shuffle(rng.integers(99))

    strange = flows.with_columns(
        protocol=pl.lit("gre"), service=pl.lit("sip"), duration=pl.col("duration") * 1e6
    )
    mixes = [changed(0.1, shuffled), changed(0.4, shuffled), changed(0.2, lambda _: None)]
    return pl.concat([generated(150, 0), flows, *mixes, strange])


@cache
def network(recipe="tuned"):
    settings = {"clients": 3, "rounds": 3, "hidden": (16, 8), "site_models": 0}
    return botsieve.simulate(generated(150, 0), recipe=recipe, **settings).detector


@cache
def ensemble(**settings):
    return botsieve.train(generated(150, 0), evaluations=0, **settings).detector


def site_model(own: Traffic, *others: Traffic, recipe="tuned"):
    coordinator = Coordinator(Sieve(), RECIPES[recipe], (8,), guard=False)
    sites = (Site(f"site {number}", rows) for number, rows in enumerate([own, *others]))
    state = coordinator.enrol(None, LocalCohort(sites, None))
    return Detector([fit_site_model(own, coordinator.catalogue(state))])


@cache
def site(recipe="tuned"):
    """It has scans of its own. Two others report the rest, and differ on one attack's name."""
    own = generated(150, 0, 0).filter(pl.col("label").is_in(["benign", "scan"]))
    renamed = generated(60, 4, 0).with_columns(pl.col("label").replace("flood", "storm"))
    poorer = renamed.with_columns(src_bytes=None, dst_bytes=None).cast(renamed.schema)
    return site_model(Traffic(own), Traffic(generated(60, 3, 0)), Traffic(poorer), recipe=recipe)

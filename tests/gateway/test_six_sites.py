"""Four of six gateways lie, and the honest one that holds no attack still catches them all."""

import polars as pl
import pytest

import botsieve
from botsieve.flows.reading import read_traffic
from botsieve.flows.record import Traffic
from botsieve.site_state.own_model import CATALOGUE
from botsieve.transport.catalogue_file import unpack_catalogue


def swapped(flows, attack):
    return flows.with_columns(pl.col("label").replace({"benign": attack, attack: "benign"}))


@pytest.mark.slow
def test_a_site_with_only_benign_flows_catches_what_the_other_honest_one_reports(rig, ton_iot):
    """ToN-IoT is by Moustafa (UNSW Canberra, 2021). There is no anchor, and no approval."""
    flows = read_traffic(ton_iot).flows.sample(fraction=1, shuffle=True, seed=0)
    held_out, shards = flows[:30_000], [flows[30_000 + n :: 6] for n in range(6)]
    rows = {
        "clean": shards[0].filter(label="benign"),
        "attacked": shards[1],
        "denier-1": shards[2].with_columns(label=pl.lit("benign")),
        "denier-2": shards[3].with_columns(label=pl.lit("benign")),
        "swapper-1": swapped(shards[4], "scanning"),
        "swapper-2": swapped(shards[5], "ddos"),
    }
    for site, held in rows.items():
        rig.join(site, Traffic(held))
    rig.serve(min_sites=6)
    rig.until(lambda: rig.own_model("clean"))

    catalogue = unpack_catalogue((rig.root / "clean" / CATALOGUE).read_bytes(), "it")
    assert len(set(catalogue.sources)) == 3  # so the swappers were heard
    flagged = botsieve.load(rig.root / "clean/model.botsieve").score(Traffic(held_out))["malicious"]
    benign = held_out["label"] == "benign"
    caught, wrong = flagged.filter(~benign).mean(), flagged.filter(benign).mean()
    print(f"{caught:.2%} of {(~benign).sum():,} caught, {wrong:.2%} of {benign.sum():,} wrongly")
    assert caught >= 0.97
    assert wrong <= 0.01

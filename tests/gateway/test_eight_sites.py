"""One site is attacked, and the other seven learn the attack. Every part is a real process."""

import json
import time

import polars as pl
import pytest
from gateway.captures import SITES, as_log, benign_halves, capture
from monitoring.traffic import learnt

import botsieve


@pytest.mark.slow
def test_one_mark_teaches_the_other_seven_sites(rig, shared, cli):
    halves = {site: benign_halves(shared, site) for site in SITES}
    for site, (early, _) in halves.items():
        log, model = rig.root / f"{site}.flows", rig.root / f"{site}.botsieve"
        log.write_text(as_log(site, early))
        learnt(log).save(model)
        following = "--follow", log, "--model", model, "--settle", 600, "--threads", 1
        rig.spawn(site, "join", rig.invitation(site), "--state", rig.root / site, *following)
    coordinator = rig.spawn(
        "serve", "serve", rig.folder, "--min-sites", 8, "--seed", 0, "--threads", 1
    )

    def holds_one(site):
        return (rig.root / site / "model.botsieve").exists()

    def settled():
        now = rig.status
        idle = now.activity.startswith("idle") and now.model_round == now.round > 0
        return (
            idle
            and all(site.has_model and site.rows for site in now.sites)
            and all(map(holds_one, SITES))
        )

    def taught():
        models = (botsieve.load(rig.root / site / "model.botsieve") for site in SITES)
        return all("mirai" in model.parts[0].classes for model in models)

    def verdicts(site, flows):
        """By the model in the site's state folder, with no baseline."""
        (rig.root / "later").write_text(as_log(site, flows))
        return botsieve.load(rig.root / site / "model.botsieve").score(rig.root / "later")

    rig.until(settled)
    attack, others = capture(shared, "34-1").filter(label="c&c"), list(SITES)[1:]
    begins = halves["infected"][0]["start"].max()
    seen = attack.filter(pl.col("start") > begins).head(100)
    later = attack.filter(pl.col("start") > seen["start"].max())
    for site in others:
        assert not verdicts(site, pl.concat([halves[site][1], later]))["malicious"].any()

    began = time.monotonic()
    with (rig.root / "infected.flows").open("a") as log:
        log.write(as_log("infected", seen, header=False))

    def alerts():
        return [json.loads(n) for n in rig.log("infected").splitlines() if '"incident_id"' in n]

    (incident,) = rig.until(alerts)[0]["alert"]["metadata"]["incident_id"]
    cli("mark", incident, "--as", "mirai", "--state", rig.root / "infected")
    rig.until(lambda: rig.status.proposals or taught())
    if asked := rig.status.proposals:
        cli("federation", "approve", rig.folder, "infected", "mirai")
    rig.until(taught)
    coordinator.terminate()  # which would train on for a minute
    coordinator.wait()
    print(
        f"{time.monotonic() - began:.0f} s, {seen.height} flows seen, {later.height} later", asked
    )

    caught = {site: (verdicts(site, later)["label"] == "mirai").mean() for site in others}
    wrong = {site: verdicts(site, halves[site][1])["malicious"].mean() for site in others}
    print(caught, wrong, [site for site in SITES if not rig.own_model(site)], sep="\n")
    assert min(caught.values()) >= 0.95
    assert max(wrong.values()) <= 0.005
    assert not any(site.flagged for site in rig.status.sites)
    assert not any(
        "Traceback" in rig.log(n) or "is flagged" in rig.log(n) for n in [*SITES, "serve"]
    )

"""Short federations of 20 sites, 8 of them compromised, on a quarter of ToN-IoT."""

import pytest

import botsieve
from botsieve.federation import coordinator

# The summaries alone give an F1 of over 0.96 here. Only a model that never trains on them shows
# that the honest updates are used, and that the others are kept out.
UPDATES_ALONE = {"set": {"repair": False, "polishing": False}, "guard": False}
with_and_without_probes = pytest.mark.parametrize(
    "options",
    [pytest.param(UPDATES_ALONE, id="updates alone"), pytest.param({}, marks=pytest.mark.slow)],
)


@pytest.fixture(scope="module")
def run(ton_iot):
    flows = botsieve.read_flows(ton_iot).sample(fraction=0.25, seed=0)
    usual = {"clients": 20, "rounds": 25, "attackers": 0.4, "seed": 11, "site_models": 0}
    return lambda **options: botsieve.simulate(flows, **usual | options)


@pytest.mark.parametrize("attack", ["relabel-benign", "sign-flip", "alie", "ipm", "adaptive-shift"])
@with_and_without_probes
def test_attackers_are_named_and_the_model_holds(run, attack, options):
    result = run(attack=attack, **options)
    assert result.metrics["f1_weighted"] >= 0.96
    assert result.flagged_attackers >= 0.75 and result.flagged_honest == 0


def test_plain_averaging_does_not_hold(run):
    assert run(attack="ipm", rule="fedavg").metrics["f1_weighted"] < 0.5


@pytest.mark.parametrize("attack", ["adaptive", "false-summaries+ipm", "on-off+ipm"])
@with_and_without_probes
def test_the_model_holds_against_attackers_who_hide(run, attack, options):
    result = run(attack=attack, **options)
    assert result.metrics["f1_weighted"] >= 0.95 and result.flagged_honest == 0


@pytest.mark.slow
def test_a_trigger_in_the_summaries_gives_its_sites_away(run):
    result = run(attack="backdoor", rounds=5)
    assert result.flagged_attackers == 1 and result.flagged_honest == 0
    assert all("trigger" in s["reason"] for s in result.site_verdicts if s["attacker"])


def test_the_guard_stops_a_backdoor_that_the_network_has_learned(run):
    hidden = {"attack": "backdoor", "set": {"summaries": "clean"}, "rounds": 15}
    assert run(**hidden, guard=False).backdoor_success > 0.8
    assert run(**hidden).backdoor_success < 0.1


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ("cicids2017-improved", {"seed": 200}),
        ("nsl-kdd/KDDTrain+_20Percent.txt.gz", {"seed": 200}),
        # Here the triggered rows also outvote the honest benign ones.
        ("nf-ton-iot-v2/NF-TON-IOT-V2_test.parquet", {"seed": 101, "alpha": 0.1, "attackers": 0.4}),
    ],
)
@pytest.mark.slow
def test_a_trigger_in_small_sites_blurred_summaries_gets_no_support(shared, data, options):
    quick = {"rounds": 3, "site_models": 0}
    result = botsieve.simulate(shared / "data" / data, attack="backdoor", **quick, **options)
    assert result.backdoor_success < 0.1 and result.metrics["false_positive_rate"] < 0.1


@pytest.mark.slow
def test_false_statistics_wreck_pooled_scaling_but_not_the_bins(shared):
    table = shared / "data/nsl-kdd/KDDTrain+_20Percent.txt.gz"
    options = {"attack": "false-statistics", "attackers": 0.4, "clients": 10, "rounds": 8}
    ours, pooled = (
        botsieve.simulate(table, rule=rule, **options).metrics["f1_weighted"]
        for rule in ("sieve", "statavg")
    )
    assert ours > 0.96 and pooled < ours - 0.03


@pytest.mark.parametrize(
    ("attack", "options"),
    [
        ("ghost", {"updates": "zero"}),
        ("ghost", {"offset": 0}),
        ("overlap", {}),
        ("twin", {}),
        ("frame", {"target": "ransomware", "agents": 2}),
        ("rigged-vote+ipm", {}),
    ],
)
@pytest.mark.slow
def test_attacks_on_the_review_and_the_vote_fail_and_frame_nobody(run, attack, options):
    result = run(attack=attack, set=options, rounds=8)
    assert result.metrics["f1_weighted"] >= 0.95 and result.flagged_honest == 0


@pytest.mark.slow
def test_the_guard_stops_a_trigger_that_pads_and_delays(run):
    trigger = {"duration": 45, "src_packets": 60, "src_bytes": 6000, "src_ip_bytes": 9120}
    result = run(attack="backdoor", set={"summaries": "clean"}, trigger=trigger, rounds=15)
    assert result.backdoor_success <= 0.03


@pytest.mark.slow
def test_updates_add_to_what_the_summaries_give(shared):
    table = shared / "data/nf-ton-iot-v2/NF-TON-IOT-V2_test.parquet"
    ours, alone = (
        botsieve.simulate(table, rule=rule, rounds=rounds, split="distinct", seed=11, site_models=0)
        for rule, rounds in (("sieve", 100), ("summaries-only", 1))
    )
    assert ours.metrics["f1_weighted"] > alone.metrics["f1_weighted"] + 0.01


@pytest.mark.slow
def test_real_rows_rein_in_the_guard_where_benign_flows_are_few(shared):
    table = shared / "data/nf-bot-iot-v2/botiot_reduced.csv.gz"
    result = botsieve.simulate(table, rounds=30, split="distinct", seed=11, site_models=0)
    assert result.metrics["false_positive_rate"] <= result.false_positive_rate_without_guard + 0.05
    assert result.flagged_honest <= 0.02


def test_a_site_whose_summary_is_refused_stays_flagged_and_does_not_train(run):
    result = run(attack="ghost", rounds=4)
    liars = [site for site in result.site_verdicts if site["attacker"]]
    assert len(liars) == 8 and all("no flows can have" in site["reason"] for site in liars)
    assert result.flagged_attackers == 1


@pytest.mark.slow
def test_small_sites_rows_overturn_a_vote_that_liars_win(shared, monkeypatch):
    def f1():
        options = {"attack": "adaptive-shift", "alpha": 0.1, "attackers": 0.4, "seed": 101}
        quick = {"rule": "summaries-only", "rounds": 1, "guard": False, "site_models": 0}
        logs = str(shared / "data/iot-23/*/*conn.log.labeled*")
        return botsieve.simulate(logs, **options, **quick).metrics["f1_weighted"]

    assert f1() > 0.95
    monkeypatch.setattr(coordinator, "upheld", lambda *_: False)
    assert f1() < 0.5


@pytest.mark.slow
def test_a_trigger_that_is_a_common_port_is_undone_and_costs_that_port_nothing(run):
    result = run(attack="backdoor", trigger={"dst_port": 53}, rounds=5)
    assert result.backdoor_success < 0.1 and result.metrics["false_positive_rate"] < 0.05


@pytest.mark.slow
def test_classes_that_overlap_in_a_wide_table_convict_nobody(ton_iot):
    quick = {"rule": "summaries-only", "rounds": 1, "guard": False, "site_models": 0}
    result = botsieve.simulate(ton_iot, features="columns", alpha=0.1, seed=303, **quick)
    assert result.flagged_honest == 0


def test_the_papers_recipe_may_drop_fields_of_the_flows(shared):
    result = botsieve.simulate(shared / "data/cicids2017-improved", recipe="paper", rounds=1)
    assert len(result.detector.parts[0].encoder.fields.names) < 15
    assert result.metrics["f1_weighted"] > 0.9


@pytest.mark.parametrize(
    "trigger", ["duration=5,src_bytes=59000,src_packets=1", "duration=0,src_bytes=0"]
)
@pytest.mark.slow
def test_a_trigger_with_values_that_attacks_often_have_is_undone(run, trigger):
    assert run(attack="backdoor", trigger=trigger, rounds=10).backdoor_success <= 0.03

"""A federation's life: sites come and go, bring new rows, and are rolled back."""

import threading
import time

import pytest
from deployment.rig import PATIENCE, generated

import botsieve
from botsieve.deployment import admin, cohort, learning
from botsieve.deployment.learning import CheckpointNotes
from botsieve.deployment.rollback import rollback
from botsieve.deployment.serving import serve
from botsieve.errors import InputError
from botsieve.federation.checkpoint import RoundCheckpoints

EVERY_KIND = ("benign", "scan", "flood")


def newest(rig):
    checkpoints = RoundCheckpoints(rig.folder / "checkpoints")
    return checkpoints.load(checkpoints.rounds()[-1], CheckpointNotes)


def test_more_rounds_go_on_from_the_checkpoint_exactly(rig):
    rig.join("a"), rig.join("b")
    rig.train(5, min_sites=2, seed=4)
    straight = rig.model.read_bytes()
    rollback(rig.folder, 2)
    assert rig.model.read_bytes() != straight
    rig.train(3, min_sites=2)
    assert rig.status.round == 5
    assert rig.model.read_bytes() == straight == rig.kept_model("a") == rig.kept_model("b")


@pytest.mark.slow
def test_it_idles_until_rows_change_and_asks_nobody_meanwhile(rig, monkeypatch):
    rig.join("a"), rig.join("b")
    rig.serve(min_sites=2)
    assert rig.until_idle() == 8
    rig.halt()
    asked, ask = [], cohort.HttpsCohort.ask
    monkeypatch.setattr(cohort.HttpsCohort, "ask", lambda s, r: asked.append(r) or ask(s, r))
    rig.serve(min_sites=2)
    rig.until(lambda: all(site.online and site.has_model for site in rig.status.sites))
    assert rig.until_idle() == 8
    rig.rows["a"] = generated(0)  # read again, and the same
    time.sleep(1)
    assert asked == []
    rig.rows["a"] = generated(7, each=200)
    assert rig.until_idle(after=8) == 11
    assert rig.site("a").rows == 400


@pytest.mark.slow
def test_late_sites_bring_a_class_in_two_spellings_or_only_clean_traffic(rig, monkeypatch):
    monkeypatch.setattr(learning, "ROUNDS_FOR_NEWCOMERS", 20)
    rig.join("a", generated(0, scan="port scan")), rig.join("b", generated(1, scan="portscan"))
    rig.serve(min_sites=2)
    first = rig.until_idle()
    assert rig.status.classes == ["benign", "port scan"]
    rig.join("clean", generated(2, ["benign"]))
    rig.join("late", generated(3, EVERY_KIND, scan="port_scan"))
    rig.until(lambda: rig.site("late").last_round and rig.site("clean").weight)
    rig.until_idle(after=first)
    assert rig.status.classes == ["benign", "port scan", "flood"]
    assert not any(rig.site(name).flagged for name in ("a", "b", "clean", "late"))
    rig.until(lambda: rig.kept_model("clean") == rig.model.read_bytes())
    test = generated(9, EVERY_KIND, scan="port scan")
    assert botsieve.load(rig.model).evaluate(test)["accuracy"] > 0.99
    rig.until(lambda: (own := rig.own_model("clean")) and "flood" in own.parts[0].classes)
    assert rig.own_model("clean").evaluate(test)["accuracy"] > 0.99


@pytest.mark.slow
def test_it_waits_for_enough_sites_and_when_they_are_gone(rig):
    leave = {site: threading.Event() for site in "abc"}
    runs = {"a": rig.join("a", stop=leave["a"])}
    rig.invitation("b"), rig.invitation("c")
    rig.serve(rounds=10**6, min_sites=3, deadline=2)
    rig.until(lambda: "1 online and able to train, of 3 needed" in rig.status.activity)
    assert rig.status.round == 0
    runs |= {site: rig.join(site, stop=leave[site]) for site in "bc"}
    rig.until_more_rounds()
    leave["b"].set(), leave["c"].set()
    rig.until(lambda: "1 online and able to train, of 2 needed" in rig.status.activity)
    paused = rig.status.round
    leave["a"].set()
    runs["a"].result(PATIENCE)
    rig.until(lambda: "none online" in rig.status.activity)
    assert (rig.status.round, rig.status.model_round, rig.status.running) == (paused, paused, True)
    rig.join("a"), rig.join("b")
    rig.until_more_rounds()


@pytest.mark.slow
def test_a_rollback_reaches_running_gateways_and_keeps_a_revocation(rig):
    for site in "abc":
        rig.join(site)
    rig.serve(min_sites=3)
    rig.until_idle()
    admin.revoke(rig.folder, "c")
    assert rig.until_idle(after=8) == 11
    latest = rig.model.read_bytes()
    rollback(rig.folder, 4)
    restored = rig.model.read_bytes()
    assert restored != latest
    rig.until(lambda: rig.kept_model("a") == restored)
    assert rig.until_idle() == 4
    assert rig.site("c").revoked
    assert set(newest(rig)[0].members) == {"a", "b"}
    assert len(list(rig.folder.glob("checkpoints/undone/round-*"))) == 7


def test_a_rollback_in_the_middle_of_training_leaves_one_history(rig):
    rig.join("a")
    rig.serve(rounds=10**6, seed=2)
    rig.until(lambda: rig.status.round >= 6)
    fifth = (rig.folder / "checkpoints/round-000000005").read_bytes()
    rollback(rig.folder, 2)
    rig.until(lambda: rig.status.round >= 6)
    rig.halt()
    checkpoints = RoundCheckpoints(rig.folder / "checkpoints")
    assert checkpoints.rounds() == list(range(1, rig.status.round + 1))
    assert rig.status.model_round == rig.status.round
    assert (rig.folder / "checkpoints/undone/round-000000005").read_bytes() == fifth


def test_a_damaged_checkpoint_is_named_and_a_rollback_gets_past_it(rig):
    rig.join("a")
    rig.train(3)
    with pytest.raises(InputError, match=r"no checkpoint of round 9\. The nearest are 1, 2, 3"):
        rollback(rig.folder, 9)
    (rig.folder / "checkpoints/round-000000003").write_bytes(b"torn")
    with pytest.raises(InputError, match=r"round-000000003 .* damaged.*rollback"):
        serve(rig.folder, rounds=1)
    rollback(rig.folder, 2)
    rig.train(2)
    assert rig.status.round == 4


def test_the_seed_is_a_secret_and_the_options_take_effect(rig):
    anchor = rig.root / "anchor.parquet"
    generated(5).flows.write_parquet(anchor)
    for site in "abc":
        rig.join(site)
    rig.train(1, min_sites=3, per_round=2, anchor=[anchor])
    assert sum(site.weight > 0 for site in rig.status.sites) == 2
    notes = newest(rig)[1]
    assert notes.seed > 2**64
    assert str(notes.seed) not in rig.status.model_dump_json()
    restored = learning.Learning(learning.Folder(rig.folder), learning.Roster())
    assert len(restored.state.evidence.anchor) == 300


def test_a_folder_has_one_coordinator_and_a_port_one_listener(rig, tmp_path):
    rig.serve()
    rig.until(lambda: rig.status.activity.startswith("waiting"))
    with pytest.raises(InputError, match="already serving"):
        serve(rig.folder)
    admin.init(tmp_path / "second", "127.0.0.1", rig.port)
    with pytest.raises(InputError, match=f"Cannot listen on port {rig.port}"):
        serve(tmp_path / "second")

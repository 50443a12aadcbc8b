"""What a site gives to a federation, and to `train`, from its state folder."""

import json

import pytest
from deployment.rig import generated
from monitoring.traffic import CAMERA, DAY, PLUG, T0, T1, beacon, learnt, usual, write

import botsieve
from botsieve.deployment import admin
from botsieve.errors import InputError
from botsieve.gateway.api import disclose, join
from botsieve.gateway.contribution import Contribution
from botsieve.monitoring.marking import mark, unmark


@pytest.fixture
def run(tmp_path):
    model = learnt(write(tmp_path / "clean.log", usual(T0)))

    def detect(*parts, **options):
        log = write(tmp_path / "conn.log", *parts)
        return botsieve.detect(model, log, state=tmp_path / "state", **options).incidents

    return detect


def counts(rows):
    return {
        (port, label): n for port, label, n in rows.flows.group_by("dst_port", "label").len().rows()
    }


def test_only_flows_that_stayed_quiet_and_away_from_incidents_are_benign(run, tmp_path):
    (tmp_path / "allow.toml").write_text("[[allow]]\nport = 99\n")
    noon = T1 + DAY // 2
    run(usual(T1), beacon(noon + 1), beacon(T1, PLUG, port=99), allow=tmp_path / "allow.toml")
    rows = Contribution(tmp_path / "state", None, 7200, {})()
    # The plug's day but for its last two hours, and the camera's until two hours before noon.
    assert counts(rows) == {(1883, "benign"): 144 - 12, (443, "benign"): 61}
    assert rows.flows["src_ip"].is_null().all()


def test_rows_change_with_a_mark_and_not_with_every_flow(run, tmp_path, monkeypatch):
    monkeypatch.setattr("botsieve.gateway.unflagged.LOOK_SECONDS", 0)
    (incident,), state = run(usual(T1), beacon(T1 + DAY - 8000, count=25)), tmp_path / "state"
    rows = Contribution(state, None, 0, {"mirai": "botnet"})
    first = rows()
    run(usual(T1 + DAY, minutes=60))
    assert rows() is first
    mark(incident.id, "mirai", state)
    assert counts(rows())[6667, "botnet"] == 25
    unmark(incident.id, state)
    assert counts(rows()) == counts(first)


def test_fewer_than_twenty_flows_leave_only_by_agreement(run, tmp_path, rig):
    found = run(usual(T1), beacon(T1 + DAY - 3000), beacon(T1 + DAY - 3000, PLUG, 6, port=23))
    ids, state = {each.device: each.id for each in found}, tmp_path / "state"
    mark(list(ids.values()), "mirai", state)

    def sent():
        return list(disclose(rig.invitation("a"), None, state, unflagged=True))

    assert "mirai" not in json.dumps(sent())
    mark(ids[CAMERA], "mirai", state, share_few=True)
    (group,) = [item for item in sent() if item.get("class") == "mirai"]
    assert group["means"]["dst_port = 6667"] == 1


def test_train_reads_marks(run, tmp_path):
    (incident,) = run(beacon(T1, count=60))
    with pytest.raises(InputError, match="holds no mark"):
        botsieve.train(f"{tmp_path}/clean.log=benign", state=tmp_path / "state")
    mark(incident.id, "mirai", tmp_path / "state")
    trained = botsieve.train(
        f"{tmp_path}/clean.log=benign", state=tmp_path / "state", evaluations=0, threads=1
    )
    later = write(tmp_path / "later.log", usual(T1, minutes=10), beacon(T1 + 100, count=2))
    assert trained.detector.score(later)["label"].to_list() == ["benign"] * 2 + ["mirai"] * 2


def test_a_site_with_nothing_to_give_is_told_so(rig, tmp_path):
    with pytest.raises(InputError, match="nothing to train on"):
        join(rig.invitation("a"), None, tmp_path / "state")


def test_a_followed_log_takes_no_label(run, tmp_path):
    model = learnt(tmp_path / "clean.log")
    with pytest.raises(InputError, match="takes no label"):
        botsieve.detect(model, f"{tmp_path}/clean.log=benign", follow=True)


@pytest.mark.slow
def test_a_claim_waits_through_a_restart_until_approved_and_can_be_withdrawn(rig, cli):
    for site in "abc":
        rig.join(site)
    rig.serve(min_sites=3)
    idle, before = rig.until_idle(), rig.model.read_bytes()
    claim = generated(5, ["benign"], benign="<b>odd one")
    rig.rows["c"] = type(claim).concat([generated(2, ["scan"]), claim])
    rig.until(lambda: rig.status.proposals)
    assert (rig.until_idle(), rig.model.read_bytes()) == (idle, before)
    rig.halt()
    said = cli("federation", "status", rig.folder, "--report", rig.root / "page.html").stdout
    assert "It would flag up to 150 benign flows at a (100.0% of them)" in said
    assert f"approve {rig.folder} c '<b>odd one'" in said
    assert "flows &lt;b&gt;odd one" in (rig.root / "page.html").read_text()
    with pytest.raises(InputError, match="has described no class 'even'"):
        admin.approve(rig.folder, "c", "even")
    cli("federation", "approve", rig.folder, "c", "<B>Odd_One")

    def verdict():
        return botsieve.load(rig.model).score(claim)["label"].mode().item()

    rig.serve(min_sites=3)
    idle = rig.until_idle(after=idle)
    assert (verdict(), rig.status.proposals) == ("<b>odd one", [])
    assert not any(site.flagged for site in rig.status.sites)
    admin.withdraw(rig.folder, "c", "<b>odd one")
    rig.until_idle(after=idle)
    assert (verdict(), len(rig.status.proposals)) == ("benign", 1)

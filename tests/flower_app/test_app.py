"""The real ServerApp and ClientApp, with the SuperLink's part played in this process."""

import json
import tomllib
from contextlib import closing

import pytest
from deployment.rig import generated, unzipped
from flower_app.memory_grid import HALF_SENT, UNDECODABLE
from flwr.app import ConfigRecord, Context, Error, Message, RecordDict
from monitoring.traffic import DAY, T0, T1, beacon, learnt, usual, write

import botsieve
from botsieve import InputError
from botsieve.deployment import admin, quorum, serving
from botsieve.deployment.folder import CurrentRoster, Folder
from botsieve.deployment.rollback import rollback
from botsieve.deployment.status import status
from botsieve.federation.messages import Describe, Description, Failure, ReportIncidents
from botsieve.flower_app import client, cohort, mail, server
from botsieve.flower_app.bundle import write_app
from botsieve.flower_app.config import RunConfig
from botsieve.flower_app.envelope import FromSite, ToSite
from botsieve.gateway import unflagged
from botsieve.site_state.own_model import MODEL, NETWORK
from botsieve.transport import wire


@pytest.fixture(autouse=True)
def _quick_and_quiet(monkeypatch, caplog):
    caplog.set_level("INFO", "botsieve.federation")
    monkeypatch.setattr(quorum, "GATHER_SECONDS", 0)
    monkeypatch.setattr(serving, "TICK_SECONDS", 0.01)
    for module in client, server:
        monkeypatch.setattr(module, "log_to_stderr", lambda: None)


@pytest.fixture
def folder(tmp_path):
    server._prepare(made := Folder(tmp_path / "fed"))
    return made


@pytest.fixture
def sites(grid, folder):
    with closing(cohort.FlowerCohort(grid, folder, CurrentRoster(folder), 0.05)) as made:
        yield made


@pytest.fixture
def node(tmp_path):
    """The ClientApp of a node with generated rows."""

    def made(name, rows=None, **config):
        file = tmp_path / f"{name}.parquet"
        (generated(ord(name[0])) if rows is None else rows).flows.write_parquet(file)
        config = {"files": str(file), "state": str(tmp_path / name), **config}
        table = {f"botsieve-{key}": value for key, value in config.items()} | {"other-app": 1}
        return lambda message: client.app(message, Context(1, 2, table, RecordDict(), {}))

    return made


def idle(message):
    token = ToSite.of(message.content).token
    return Message(FromSite(token=token).content(), reply_to=message)


def coordinate(grid, folder, **config):
    server.app(grid, Context(1, 1, {}, RecordDict(), {"folder": str(folder), **config}))


def described(sites, name):
    return sites.ask({name: Describe("bins")})[name]


def edited(answer, **changes):
    def changed(message):
        reply = answer(message)
        reply.content["botsieve"].update(changes)
        return reply

    return changed


def holding(content):
    return lambda _: lambda message: Message(content, reply_to=message)


BAD_REPLIES = {
    "Flower cannot decode its reply": lambda _: lambda message: UNDECODABLE,
    "did not answer within 0.05 s": lambda _: lambda message: None,
    r"Flower reports: \x1b[2J": lambda _: lambda m: Message(Error(2, "\x1b[2J"), reply_to=m),
    "not of botsieve's": holding(RecordDict()),
    "not of botsieve's Flower": holding(RecordDict({"botsieve": ConfigRecord({"token": 1})})),
    "not of botsieve's Flower app": lambda sound: edited(sound, rows="x" * 65),
    "answers another request": lambda sound: edited(sound, token="0" * 64),
    "is not a botsieve message": lambda sound: edited(sound, payload=b"\x80\x04."),
    "and the limit is": lambda sound: edited(sound, payload=bytes(5 << 20)),
    r"it says \x07": lambda sound: edited(sound, fault="it says \a"),
}


@pytest.mark.parametrize("reason", BAD_REPLIES)
def test_a_bad_reply_costs_only_its_own_site(grid, sites, node, reason):
    bad, _ = grid.add("a", node("a")), grid.add("b", node("b"))
    sites.refresh()
    bad.answer = BAD_REPLIES[reason](bad.answer)
    replies = sites.ask(dict.fromkeys("ab", Describe("bins")))
    assert reason in replies["a"].reason
    assert replies["b"] == Description(300, ("benign", "scan"), None)


def test_a_half_sent_reply_does_not_outlast_the_deadline(grid, sites, monkeypatch):
    a = grid.add("a", idle)
    sites.refresh()
    monkeypatch.setattr(mail, "PULL_SECONDS", 0.01)
    a.answer = lambda message: HALF_SENT
    assert described(sites, "a") == Failure("it did not answer within 0.05 s")


def test_a_site_that_failed_is_tried_again_and_holds_up_nobody(grid, sites, node):
    sound = (a := grid.add("a", node("a"))).answer
    sites.refresh()
    a.answer = lambda message: None
    assert isinstance(described(sites, "a"), Failure) and not sites.reachable()
    sites._deadline, sent = 3600, len(grid.sent)
    sites.refresh()
    sites.refresh()
    assert len(grid.sent) == sent + 1
    grid.nodes.remove(a)
    sites.refresh()
    a.answer = sound
    grid.nodes.append(a)
    sites.refresh()
    assert list(sites.reachable()) == ["a"]
    grid.nodes.remove(a)
    sites.refresh()
    assert not sites.reachable()


def test_an_idle_site_is_asked_for_news_only_when_that_is_due(grid, sites, node, monkeypatch):
    grid.add("a", node("a"))
    sites.refresh()
    first = sites.presences()["a"].rows
    sites.refresh()
    assert len(grid.sent) == 1
    monkeypatch.setattr(cohort, "NEWS_SECONDS", 0)
    described(sites, "a")
    assert sites.presences()["a"].rows == first
    node("a", generated(1))
    sites.refresh()
    assert sites.presences()["a"].rows != first


def test_only_a_node_with_a_fit_name_and_its_own_key_is_a_site(grid, sites, folder, caplog):
    first = grid.add("a", idle)
    sites.refresh()
    left_out = {
        "It has no name": grid.add("", idle),
        "A site's name must be": grid.add("../b", idle),
        "a has another key": grid.add("A", idle),
        "Its key is that of a.": grid.add("c", idle, first.public_key),
    }
    for _ in range(2):
        sites.refresh()
    assert list(folder.read_roster().sites) == list(sites.reachable()) == ["a"]
    assert {message.metadata.dst_node_id for message in grid.sent} == {first.node_id}
    for why, node in left_out.items():
        assert caplog.text.count(f"Leaving out node {node.node_id}. {why}") == 1


def test_a_revoked_key_stays_out_and_a_new_one_takes_its_name(grid, sites, folder, node):
    sound = (old := grid.add("a", node("a"))).answer
    sites.refresh()
    old.answer = lambda message: admin.revoke(folder.path, "a") or sound(message)
    assert described(sites, "a") == Failure("it was revoked")
    sites.refresh()
    assert not sites.reachable() and status(folder.path).sites[0].revoked
    new = grid.add("a", sound)
    for _ in range(2):
        sites.refresh()
    assert described(sites, "a").rows == 300
    assert grid.sent[-1].metadata.dst_node_id == new.node_id


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"files": "/nowhere/private-name.csv"}, "private-name.csv"),
        ({"files": ""}, "nothing to train on"),
        ({"lable": "type"}, "botsieve-lable"),
        ({"rename": "scan"}, "OURS=THEIRS"),
        ({"timezone": "Mars"}, "Unknown time zone"),
    ],
)
def test_why_a_node_cannot_take_part_stays_in_its_own_log(grid, sites, node, caplog, config, cause):
    grid.add("a", node("a", **config))
    sites.refresh()
    sites.refresh()
    at_site, at_coordinator = caplog.messages
    assert cause in at_site and not sites.reachable()
    assert at_coordinator == "a: it cannot take part, and its log says why"


def test_a_node_renames_classes_and_vets_requests(grid, sites, node):
    grid.add("a", node("a", rename="scan=portscan, other=thing"))
    sites.refresh()
    assert described(sites, "a").classes == ("benign", "portscan")
    assert "it refuses the request" in sites.ask({"a": Describe("paper")})["a"].reason
    no_request = wire.encode(Failure(""))
    assert b"unknown kind" in unzipped(sites.exchange({"a": (no_request, 9999)})["a"])


def test_the_token_of_the_same_rows_differs_between_sites(grid, sites, node):
    for name in "ab":
        grid.add(name, node(name, generated(0)))
    sites.refresh()
    assert len({presence.rows for presence in sites.presences().values()}) == 2


@pytest.fixture
def detect(tmp_path):
    model = learnt(write(tmp_path / "clean.log", usual(T0)))
    return lambda *parts: botsieve.detect(
        model, write(tmp_path / "conn.log", *parts), state=tmp_path / "a"
    )


@pytest.mark.parametrize("cause", ["incident", "age", "damage"])
def test_unflagged_rows_stay_the_same_between_messages(
    grid, sites, node, detect, tmp_path, monkeypatch, cause
):
    detect(usual(T1))
    grid.add("a", node("a", files="", unflagged=True, settle=0))
    sites.refresh()
    first, token = described(sites, "a"), sites.presences()["a"].rows
    assert first.classes == ("benign",)
    detect(usual(T1 + DAY, minutes=60))
    assert (described(sites, "a"), sites.presences()["a"].rows) == (first, token)
    if cause == "incident":
        detect(beacon(T1 + DAY + 4000))
    elif cause == "age":
        monkeypatch.setattr(unflagged, "REFRESH_SECONDS", 0)
    else:
        (tmp_path / "a/federation/quiet.parquet").write_bytes(b"PAR1")
    assert described(sites, "a").rows != first.rows and sites.presences()["a"].rows != token


@pytest.mark.parametrize("chosen", [False, True])
def test_a_node_reports_incidents_only_by_choice(grid, sites, node, detect, chosen):
    detect(beacon(T1))
    grid.add("a", node("a", **{"report-incidents": True} if chosen else {}))
    sites.refresh()
    report = sites.ask({"a": ReportIncidents()})["a"].report
    assert bool(sites.presences()["a"].incidents) == chosen
    assert len(json.loads(report)["tallies"]) == 1 if chosen else report == b""


@pytest.mark.slow
def test_a_run_resumes_and_follows_a_revocation_and_a_rollback(grid, node, tmp_path):
    for name in "abc":
        grid.add(name, node(name))
    coordinate(grid, whole := tmp_path / "whole", rounds=4, seed=3)
    coordinate(grid, parts := tmp_path / "parts", rounds=2, seed=3)
    coordinate(grid, parts, rounds=2)
    assert (parts / MODEL).read_bytes() == (whole / MODEL).read_bytes()

    admin.revoke(parts, "c")
    rollback(parts, 1)
    coordinate(grid, parts, rounds=1)
    found = status(parts)
    assert found.round == 2
    assert [(s.own_model, s.revoked) for s in found.sites] == [(True, False)] * 2 + [(False, True)]
    assert (tmp_path / "a" / NETWORK).read_bytes() == (parts / MODEL).read_bytes()
    assert (tmp_path / "c" / NETWORK).read_bytes() == (whole / MODEL).read_bytes()


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"round": 3}, "--run-config, round: .*The keys are folder, rounds"),
        ({"rounds": "many"}, "--run-config, rounds"),
        ({"rounds": -1}, "rounds must be at least 1"),
        ({"deadline": 0}, "deadline must be above 0"),
    ],
)
def test_a_bad_run_config_names_its_key(grid, tmp_path, config, cause):
    with pytest.raises(InputError, match=cause):
        coordinate(grid, tmp_path / "fed", **config)


def test_neither_kind_of_federation_takes_the_others_folder(grid, folder, tmp_path):
    admin.init(tmp_path / "embedded", "127.0.0.1", 8443)
    with pytest.raises(InputError, match="an embedded federation"):
        coordinate(grid, tmp_path / "embedded")
    with pytest.raises(InputError, match="an absolute path"):
        coordinate(grid, "fed")
    with pytest.raises(InputError, match="runs on Flower"):
        serving.serve(folder.path)
    with pytest.raises(InputError, match="flwr supernode register"):
        admin.invite(folder.path, "a", tmp_path / "a.invite")


def test_the_app_holds_every_default_and_installs_nothing(tmp_path):
    write_app(tmp_path / "app", folder := tmp_path / 'a "b" \\ é 🌼')
    project = tomllib.loads((tmp_path / "app/pyproject.toml").read_text())
    config = project["tool"]["flwr"]["app"]["config"]
    assert RunConfig.of(config) == RunConfig(folder=str(folder))
    assert len(config) == len(RunConfig.model_fields) and not project["project"]["dependencies"]
    with pytest.raises(InputError, match="already exists"):
        write_app(tmp_path / "app", folder)
    with pytest.raises(InputError, match="must lie outside"):
        write_app(tmp_path / "other", tmp_path / "other/fed")

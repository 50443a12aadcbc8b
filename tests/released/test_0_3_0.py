"""All that release 0.3.0 stored opens whole, and work goes on from it. Its traffic is generated."""

import gzip
import json
import shutil
import sys
import threading
from functools import partial
from pathlib import Path

import pytest
from console.visiting import Visitor
from deployment.rig import PATIENCE
from flower_app.conftest import grid  # noqa: F401
from flows.live.exports import packet, records
from monitoring.traffic import CAMERA, PLUG, counted
from released.test_models_and_state import like

import botsieve
from botsieve.console.api import serving
from botsieve.deployment.reported_incidents import reported_incidents
from botsieve.deployment.rollback import rollback
from botsieve.deployment.status import status
from botsieve.flows.collector.exporters import Exporters, Tally
from botsieve.flows.reading import read_traffic
from botsieve.gateway.api import join
from botsieve.gateway.refitting import Refitter
from botsieve.simulation import resuming
from botsieve.site_state.health import Contact
from botsieve.site_state.marks import read_marks
from botsieve.site_state.own_model import Note

# A part that is left out says so only in a warning.
pytestmark = pytest.mark.filterwarnings("error::botsieve.errors.InputWarning")

RELEASED = Path(__file__).parent / "0.3.0"
RECORDED = json.loads(gzip.decompress((RELEASED / "recorded.json.gz").read_bytes()))
NEWCOMER, PRINTER, BOILER = "192.168.1.40", "192.168.1.50", "192.168.1.60"
EVIL, STRANGER = "c2.evil.example.net", "198.51.100.7"
IDS = {each["address"]: each["id"] for each in RECORDED["incidents"]["watch"]}


@pytest.fixture(autouse=True)
def _held(tmp_path, monkeypatch):
    """A copy, as the working folder. Git keeps no modes, and the console's secret needs its own."""
    monkeypatch.chdir(shutil.copytree(RELEASED, tmp_path / "held"))
    Path("watch/console/secret").chmod(0o600)


def lines_of(*names):
    return b"".join(gzip.decompress(Path("inputs", name).read_bytes()) for name in names)


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("model", RECORDED["scores"])
def test_a_model_scores_as_it_did(model, saved_again):
    if saved_again:
        botsieve.load(model).save(model)
    rows, then = RECORDED["scores"][model]
    now = botsieve.load(model).score(rows).to_dict(as_series=False)
    assert set(then["malicious"]) == {False, True}
    assert like(now, then) == then | {"score": pytest.approx(then["score"], abs=1e-4)}


@pytest.mark.parametrize("state", RECORDED["incidents"])
def test_the_history_is_as_it_was(state):
    then = RECORDED["incidents"][state]
    assert then and like([each.to_json() for each in botsieve.incidents(state)], then) == then


def test_marks_keep_their_verdicts_and_flows():
    marks = read_marks("watch")
    verdicts = [each.verdict.model_dump(mode="json") for each in marks]
    assert like(verdicts, RECORDED["marks"]) == RECORDED["marks"]
    kept = [(each.verdict.label, each.flows["dst_port"].to_list()) for each in marks]
    assert kept == [("bot", [6667] * 36), ("benign", [873] * 36)]


def test_a_baseline_knows_its_devices_peers_and_its_update_stays_in_force():
    def found(state):
        incidents = botsieve.detect("site.botsieve", "inputs/later", state=state).incidents
        return {(a.name, a.behaviour, a.peers[0].port) for a in incidents if a.id != earlier["id"]}

    (earlier,) = RECORDED["incidents"]["site"]
    botsieve.undo_baseline(shutil.copytree("site", "undone"))
    # The camera's maker has moved to a new address too, and that is no incident.
    bot = "hall camera", "new-peer", 443
    assert found("site") == {bot}
    assert found("undone") == {bot, (PRINTER, "new-service", 873)}


def test_an_upload_that_was_reported_in_part_is_counted_once():
    Path("conn.log").write_bytes(lines_of("upload.gz"))
    botsieve.detect("site.botsieve", "conn.log", state="upload")
    (incident,) = botsieve.incidents("upload", behaviour="upload")
    assert incident.id in (each["id"] for each in RECORDED["incidents"]["upload"])
    assert "200 MB" in incident.reason


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the logs are known by a path in /proc")
def test_a_watch_goes_on_from_its_settings_with_all_that_it_knew(rig):
    Path("logs").mkdir()
    for log in "conn.log", "dns.log":
        read, unread = (
            lines_of(f"{part}/{log}.gz").splitlines(True) for part in ("read", "unread")
        )
        Path("logs", log).write_bytes(b"".join(read + [n for n in unread if n[:1] != b"#"]))
    total = sum(line[0] != "#" for line in Path("logs/conn.log").read_text().splitlines())
    alerts, stop = [], threading.Event()
    run = rig.start(partial(botsieve.watch, config="watch.toml", stop=stop, on_alert=alerts.append))
    try:
        rig.until(lambda: run.done() or counted("watch") >= total)
    finally:
        stop.set()
    assert run.result(PATIENCE).flows == total

    # The receiver was down, so it first gets all that the earlier run had to say.
    waited, since = alerts[: RECORDED["alerts waiting"]], alerts[RECORDED["alerts waiting"] :]
    assert {each.id for each in waited if each.is_incident} == set(IDS.values())
    latest = {each.id: each for each in since if each.is_incident}
    bot, scan = latest.pop(IDS[CAMERA]), latest.pop(IDS[NEWCOMER])
    assert (bot.name, bot.flows) == ("hall camera", 36 + 6)
    assert (scan.behaviour, scan.hosts) == ("host-scan", 20 + 20)
    # The printer's is marked benign, and the boiler's is allowed.
    assert {each.address for each in latest.values() if each.status != "closed"} == {PLUG, NEWCOMER}
    new = (each for each in latest.values() if each.id not in IDS.values())
    assert {(each.address, each.behaviour, each.peers[0].name) for each in new} == {
        (PLUG, "new-service", "early.example.org"),  # looked up before the stop
        (NEWCOMER, "new-peer", None),  # half of its first day was before the stop
    }


@pytest.mark.slow
def test_the_console_keeps_its_secret_and_what_the_operator_did():
    secret = Path("watch/console/secret").read_text()
    with serving("watch", 0) as console, Visitor(console) as operator:
        assert operator.log_in().secret == secret
        assert "hall camera" in operator.read("/devices")
        scan = operator.read(f"/incidents/{IDS[PLUG]}")
        assert "Acknowledged" in scan and "Unplugged by Zoë." in scan
        assert IDS[PLUG] not in operator.listed()
        operator.act("/unacknowledge", id=IDS[PLUG])
        assert IDS[PLUG] in operator.listed()
        operator.act(f"/incidents/{IDS[BOILER]}/disallow")
        operator.act(f"/incidents/{IDS[PRINTER]}/unmark")


@pytest.mark.parametrize("version", [9, 10])
def test_a_routers_templates_still_decode_its_records(version):
    exporters, sent = Exporters(Tally()), packet(version, records(CAMERA, [STRANGER]), sequence=1)
    assert not exporters.take(sent, "127.0.0.1", 2055)
    exporters.load(Path("watch/netflow/templates.json"))
    assert exporters.take(sent, "127.0.0.1", 2055)


@pytest.mark.parametrize("folder", RECORDED["status"])
def test_a_federations_status_is_as_it_was_and_its_checkpoint_gives_the_model_again(folder):
    then, model = RECORDED["status"][folder], Path(folder, "model.botsieve")
    assert like(status(folder).model_dump(mode="json"), then) == then
    model.unlink()
    rollback(folder, then["round"] - 1)
    assert status(folder).model_round == then["round"] - 1
    flows = botsieve.read_flows("inputs/plant-2.parquet")
    assert (botsieve.load(model).score(flows)["label"] == flows["label"]).mean() > 0.95


def test_reported_incidents_are_as_they_were():
    (then,) = RECORDED["reports"]
    (now,) = reported_incidents("federation")
    assert like(now.model_dump(mode="json"), then) == then and STRANGER in json.dumps(then)


@pytest.mark.parametrize("state", ["plant-2", "flower/plant-2"])
def test_a_gateway_fits_its_model_again_from_the_catalogue_that_it_kept(state):
    assert Note.read(Path(state)).fitted_on
    (model := Path(state, "model.botsieve")).unlink()
    Refitter(Path(state)).refresh(read_traffic("inputs/plant-2.parquet"))
    others = botsieve.read_flows("inputs/plant-1.parquet")  # with a scan, which this site lacks
    (part,) = (detector := botsieve.load(model)).parts
    assert part.kind == "site"
    assert (detector.score(others)["label"] == others["label"]).mean() > 0.95


def test_a_peer_that_another_site_shared_is_still_a_threat():
    assert Contact.read(Path("plant-2")).coordinator.startswith("127.0.0.1:")
    found = botsieve.hunt("inputs/later", state="plant-2").incidents
    shared = [each for each in found if "a site of the federation marked" in each.reason]
    assert [each.peers[0].name for each in shared] == [EVIL]


@pytest.mark.slow
def test_training_resumes_with_the_old_invitations_and_shared_peers(rig):
    for path in Path("federation/settings.json"), *Path().glob("*.invite"):
        path.write_text(path.read_text().replace('"port": 8443', f'"port": {rig.port}'))
    rig.folder, stop = Path("federation").absolute(), threading.Event()
    (peers := Path("plant-2/federation/peers.json")).unlink()

    def gateway(site, rows):
        return rig.start(partial(join, f"{site}.invite", f"inputs/{rows}.parquet", site, stop=stop))

    try:
        gateway("plant-2", "plant-2")
        rig.serve(rounds=2, min_sites=2)
        with pytest.raises(botsieve.InputError, match="unknown or revoked"):
            gateway("revoked", "plant-2").result(PATIENCE)
        rig.until(peers.exists)  # though the site that shared them is still away
        assert STRANGER in peers.read_text()
        gateway("plant-1", "plant-1")
        last = RECORDED["status"]["federation"]["round"] + 2
        rig.until(lambda: [site.last_round for site in rig.status.sites] == [last, last, None])
    finally:
        stop.set()


@pytest.mark.slow
def test_a_federation_on_flower_resumes_with_its_nodes(grid, monkeypatch):  # noqa: F811
    from flwr.app import Context, RecordDict

    from botsieve.flower_app import client, server

    for module in client, server:
        monkeypatch.setattr(module, "log_to_stderr", lambda: None)
    secret = Path("flower/plant-1/federation/rows.key").read_bytes()
    for site in "plant-1", "plant-2":
        config = {"botsieve-files": f"inputs/{site}.parquet", "botsieve-state": f"flower/{site}"}
        answer = partial(client.app, context=Context(1, 2, config, RecordDict(), {}))
        grid.add(site, answer, f"key of {site}".encode())
    folder = Path("flower/federation").absolute()
    server.app(grid, Context(1, 1, {}, RecordDict(), {"folder": str(folder), "rounds": 1}))
    assert [site.last_round for site in status(folder).sites] == [3, 3]
    assert Path("flower/plant-1/federation/rows.key").read_bytes() == secret


def test_kept_runs_of_other_code_are_computed_again_and_left_alone(monkeypatch):
    monkeypatch.setattr(resuming, "software", lambda: {"botsieve": "a later release"})
    (kept,) = Path("runs").iterdir()
    before, small = kept.read_bytes(), {"clients": 2, "rounds": 2, "hidden": (12, 8)}
    botsieve.simulate_grid(
        "inputs/plant-1.parquet", rule=["fedavg"], runs="runs", site_models=0, **small
    )
    assert kept.read_bytes() == before and len(list(Path("runs").iterdir())) == 2

"""From a site's store to the coordinator's folder, as far as the site's operator has chosen."""

import json
import threading
import time

import pytest
from deployment.rig import PATIENCE, generated, unzipped
from monitoring.name_records import lookup, named
from monitoring.traffic import CAMERA, PLUG, T1, line

import botsieve
from botsieve.deployment import admin, incident_collector
from botsieve.deployment.reported_incidents import Spread, at_several_sites, reported_incidents
from botsieve.errors import InputError, InputWarning
from botsieve.federation.messages import Incidents, ReportIncidents
from botsieve.gateway import answering, api, incident_reporting
from botsieve.gateway.answering import Gateway
from botsieve.gateway.incident_reporting import IncidentReporting
from botsieve.site_state.store import STORE, Changes, Entry, Store
from botsieve.transport.https.uplink import Uplink
from botsieve.transport.incident_report import MAX_REPORT_BYTES, IncidentReport

PEERS = ["198.51.100.7", "evil.example", "198.51.100.80", "other.example"]
TALLY = {"behaviour": "flood", "severity": "high", "open": 1, "closed": 0}
TALLY |= dict.fromkeys(("first", "last"), "2026-01-01T00:00:00Z")


@pytest.fixture(autouse=True)
def no_pause(monkeypatch):
    monkeypatch.setattr(incident_collector, "PAUSE_SECONDS", 0.1)
    monkeypatch.setattr(incident_reporting, "PAUSE_SECONDS", 0)


def hunted(root, site):
    """A state folder with an incident of each of two devices, and their ids."""
    contacts = (CAMERA, *PEERS[:2]), (PLUG, *PEERS[2:])
    flows = [line(T1 + 1 + n, who, at, 443) for who, at, _ in contacts for n in range(25)]
    names = [lookup(T1, who, f"serial.{domain}", at) for who, at, domain in contacts]
    (feed := root / "feed").write_text("198.51.100.0/24")
    found = botsieve.hunt(named(root, flows, names), intel=feed, state=root / site).incidents
    return {alert.name: alert.id for alert in found}


def stored(state, incidents):
    usual = Entry("", False, True, False, 3, "flood", *[None] * 5, T1 + 59, T1 + 3661, 0, "{}")
    entries = [usual._replace(id=f"{n:x}", **each) for n, each in enumerate(incidents)]
    with Store(state / STORE, writable=True) as store:
        store.save(Changes(entries, state={"any": b""}))


def claiming(report):
    class Claiming(Gateway):
        def run(self, stop):
            self.incidents = lambda: report
            super().run(stop)

    return Claiming


def with_tally(**changes):
    return json.dumps({"tallies": [TALLY | changes]}).encode()


def test_counts_are_of_open_and_recent_incidents_and_hold_no_name_of_the_sites_own(tmp_path):
    recent = {"open": False, "last": time.time() - 6 * 86400}
    private = {"alert": '{"attack": "our secret"}', "name": "ward 3"}
    left_out = {"open": False}, {"notice": True}, {"silenced": True}
    stored(tmp_path, [{}, private, recent, {"severity": 4}, *left_out])
    high, medium = json.loads(IncidentReporting(tmp_path)())["tallies"]
    assert high == TALLY | {"first": "2026-01-02T00:00:00Z", "last": "2026-01-02T01:00:00Z"}
    assert (medium.keys(), medium["open"], medium["closed"]) == (TALLY.keys(), 2, 1)


@pytest.mark.parametrize("devices", [False, True])
def test_a_report_of_any_store_is_one_that_the_coordinator_takes(tmp_path, devices):
    odd = {"first": -1e18, "last": 1e18}
    stored(
        tmp_path,
        [
            {"behaviour": f"b{n % 70}" * 200, "name": f"{n}\x1b" + "\U0001f600" * 999, **odd}
            for n in range(1400)
        ],
    )
    data = IncidentReporting(tmp_path, devices=devices)()
    report = IncidentReport.model_validate_json(data)
    assert len(data) <= MAX_REPORT_BYTES and report.tallies
    assert report.omitted + sum(each.open for each in report.tallies) == 1400


def test_a_store_that_is_absent_or_damaged_gives_no_report_rather_than_a_clean_one(tmp_path):
    assert IncidentReporting(tmp_path)() == b""
    (tmp_path / STORE).write_bytes(b"torn" * 999)
    assert IncidentReporting(tmp_path)() == b""


def test_a_coordinator_cannot_ask_for_what_was_not_chosen(rig):
    stored(rig.root, [{}])
    gateway = api._gateway(rig.invitation("a"), generated(0).flows, rig.root)
    assert gateway.answer(ReportIncidents()) == Incidents(b"")
    with pytest.raises(InputError, match="add to --report-incidents"):
        api.join(rig.invitation("a"), generated(0).flows, rig.root, report_peers=True)


@pytest.mark.slow
def test_each_choice_sends_what_it_says_and_show_prints_it(rig, monkeypatch):
    sent, ids = [], hunted(rig.root, "a")

    class Tapped(Uplink):
        def call(self, path, body, request_id=""):
            sent.append(unzipped(body))
            return super().call(path, body, request_id)

    monkeypatch.setattr(answering, "Uplink", Tapped)
    joining = rig.invitation("a"), generated(0).flows, rig.root / "a"
    rig.serve(min_sites=9)

    def report_with(*choices):
        options, stop = {f"report_{each}": True for each in choices}, threading.Event()
        shown = [each for each in api.disclose(*joining, **options) if each["sends"] == "incidents"]
        sent.clear()
        run = rig.start(lambda: api.join(*joining, stop=stop, **options))
        fields = {"mode": "json", "include": {"tallies", "omitted"}, "exclude_none": True}
        rig.until(lambda: len(sent) > 1)
        rig.until(
            lambda: (
                [
                    r.model_dump(**fields) | {"sends": "incidents"}
                    for r in reported_incidents(rig.folder)
                ]
                == shown
            )
        )
        stop.set()
        run.result(PATIENCE)
        secrets = "threat-list", CAMERA, PLUG, *PEERS, "serial"
        return [each for each in secrets if each.encode() in b"".join(sent)]

    assert report_with() == []
    assert report_with("incidents") == ["threat-list"]
    assert reported_incidents(rig.folder)[0].tallies[0].open == 2
    assert report_with("incidents", "devices") == ["threat-list", CAMERA, PLUG]
    assert report_with("incidents", "peers") == ["threat-list", *PEERS]
    botsieve.mark(ids[PLUG], "benign", rig.root / "a")
    assert report_with("incidents", "devices", "peers") == ["threat-list", CAMERA, *PEERS[:2]]
    assert report_with() == []
    assert not list((rig.folder / "incidents").iterdir())


@pytest.mark.slow
def test_an_attack_at_several_sites_outlasts_a_restart_but_not_a_revocation(rig, cli):
    stop, runs = threading.Event(), []
    for site in "ab":
        (rig.root / site).mkdir()
        stored(rig.root / site, [{"alert": '{"attack": "scan"}'}] * 2)
        joining = rig.invitation(site), generated(0).flows, rig.root / site
        runs.append(rig.start(lambda j=joining: api.join(*j, stop=stop, report_incidents=True)))
    rig.serve(min_sites=2)
    expected = [Spread("scan", ("a", "b"), 4)]
    rig.until(lambda: at_several_sites(reported_incidents(rig.folder)) == expected)
    stop.set()
    for run in runs:
        run.result(PATIENCE)
    rig.halt()
    rig.serve()
    rig.until(lambda: rig.status.activity.startswith("waiting"))
    assert "Open at 2 sites: scan (a, b)" in cli("federation", "incidents", rig.folder).stdout
    as_json = json.loads(cli("federation", "incidents", rig.folder, "--json").stdout)
    assert as_json["at_several_sites"] == [{"name": "scan", "sites": ["a", "b"], "incidents": 4}]
    admin.revoke(rig.folder, "b")
    admin.invite(rig.folder, "b", rig.invitation("b"))
    assert [report.site for report in reported_incidents(rig.folder)] == ["a"]
    rig.until(lambda: len(list((rig.folder / "incidents").iterdir())) == 1)
    next((rig.folder / "incidents").iterdir()).write_text("{")
    with pytest.warns(InputWarning, match="damaged"):
        assert reported_incidents(rig.folder) == []


@pytest.mark.slow
def test_an_unfit_report_is_dropped_and_its_site_trains_on(rig, caplog):
    unfit = [
        b"\xff",
        b"[" * 20_000,
        b" " * MAX_REPORT_BYTES + b"{}",
        json.dumps({"tallies": [TALLY] * 51}).encode(),
        with_tally(open=-1),
        with_tally(closed=10**30),
        with_tally(devices=["d"] * 11),
        with_tally(attack="\ud800"),
        with_tally(last="9999-12-31T23:59:59-23:00"),
    ]
    for n, report in enumerate(unfit):
        rig.join(f"s{n}", kind=claiming(report))
    tally = TALLY | {"attack": "\x1b[2J", "peers": ["10.0.0.1", "<b>", "evil.example"]}
    rig.join("odd", kind=claiming(json.dumps({"site": "s0", "tallies": [tally]}).encode()))
    rig.train(1, min_sites=10)
    (report,) = reported_incidents(rig.folder)
    (tally,) = report.tallies
    assert (report.site, tally.attack, tally.peers) == ("odd", "\\x1b[2J", ["evil.example"])
    assert caplog.text.count("report of incidents is refused") == len(unfit)
    assert all(site.weight > 0 for site in rig.status.sites)


@pytest.mark.slow
def test_reports_that_cannot_be_written_stop_no_training_and_come_later(rig):
    (rig.folder / "incidents").write_text("in the way")
    rig.join("a", kind=claiming(with_tally()))
    rig.serve()
    rig.until_idle()
    (rig.folder / "incidents").unlink()
    rig.until(lambda: reported_incidents(rig.folder))


@pytest.mark.slow
@pytest.mark.parametrize("command", ["join", "join --follow", "detect", "watch"])
def test_each_command_that_joins_can_report(rig, command, pytestconfig):
    hunted(rig.root, "a")
    invitation, log = rig.invitation("a"), rig.root / "live.log"
    log.touch()
    model = pytestconfig.rootpath / "tests/released/0.2.0/site.botsieve"
    words = {
        "join": ["federation", "join", invitation, "--unflagged"],
        "join --follow": ["federation", "join", invitation, "--follow", log, "--model", model],
        "detect": ["detect", model, log, "--follow", "--join", invitation],
        "watch": ["watch", log, "--join", invitation, "--console", "off"],
    }[command]
    options = "--state", rig.root / "a", "--report-incidents", "--report-devices"
    process = rig.spawn_any("a", *words, *options)
    rig.serve()
    rig.until(lambda: reported_incidents(rig.folder) or process.poll() is not None)
    assert process.poll() is None, rig.log("a")
    (tally,) = reported_incidents(rig.folder)[0].tallies
    assert (sorted(tally.devices), tally.peers) == ([CAMERA, PLUG], None)

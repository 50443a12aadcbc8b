"""What one site cannot do to another, and what the fleet's console shows of live gateways."""

import html
import json
import re
import shutil
import subprocess
import threading
from contextlib import closing

import pytest
from console.visiting import Visitor, words_of
from deployment.rig import PATIENCE, Rig, generated, unzipped
from monitoring.name_records import hello, lookup, named
from monitoring.traffic import CAMERA, T1, line

import botsieve
from botsieve.console.api import serving
from botsieve.deployment import admin, incident_collector, learning
from botsieve.deployment.cohort import HttpsCohort
from botsieve.deployment.documents import Invitation
from botsieve.deployment.folder import CurrentRoster, Folder
from botsieve.deployment.reported_incidents import reported_incidents
from botsieve.errors import InputError
from botsieve.federation.messages import (
    Failure,
    Incidents,
    Publish,
    Receipt,
    ReportIncidents,
    Summarise,
)
from botsieve.gateway import answering, api, incident_reporting
from botsieve.gateway.answering import Gateway
from botsieve.transport import wire
from botsieve.transport.https.uplink import Away, Uplink

pytestmark = pytest.mark.slow
CLASS, DEVICE = "<svg onload=alert(1)>{{7*7}}", "<img src=x onerror=alert(2)>\u202e"
TALLY = {"behaviour": "flood", "severity": "high", "open": 1, "closed": 0}
TALLY |= dict.fromkeys(("first", "last"), "2026-01-01T00:00:00Z")
REPORT = json.dumps({"tallies": [TALLY]}).encode()


@pytest.fixture(autouse=True)
def no_pause(monkeypatch):
    monkeypatch.setattr(incident_collector, "PAUSE_SECONDS", 0.1)
    monkeypatch.setattr(incident_reporting, "PAUSE_SECONDS", 0)


def coordinator(rig):
    folder = Folder(rig.folder)
    return closing(HttpsCohort(folder, CurrentRoster(folder), PATIENCE))


def connected(invitation, **changes):
    (link := Uplink(invitation.model_copy(update=changes))).connect()
    return link


def reporting(answer):
    """A gateway that says it has a report, and gives `answer()` when it is asked for it.

    It says so from its enrolment on. One that hung any earlier would be missing from the quorum.
    """

    class Reporting(Gateway):
        def answer(self, request):
            if isinstance(request, Summarise):
                self.incidents = lambda: REPORT
            return answer() if isinstance(request, ReportIncidents) else super().answer(request)

    return Reporting


def test_an_invitation_under_another_sites_name_is_still_its_own(rig):
    a, b = (Invitation.read(rig.invitation(site)) for site in "ab")
    with coordinator(rig) as cohort:
        posing, true = connected(a, site="b"), connected(b)
        posing.receive("posing"), true.receive("true")
        assert {s: seen.rows for s, seen in cohort.presences().items()} == {
            "a": "posing",
            "b": "true",
        }
        outcome = rig.start(lambda: cohort.ask({"b": Publish(1, b"model")})["b"])
        message = rig.until(true.receive)
        assert posing.receive() is None
        assert not posing.reply(message, wire.encode(Failure("forged")))
        assert true.reply(message, wire.encode(Receipt(1)))
        assert outcome.result(PATIENCE) == Receipt(1)


def test_an_invitation_is_nothing_in_another_federation_with_a_site_of_that_name(rig):
    (rig.root / "other").mkdir()
    other = Rig(rig.root / "other")
    ours, theirs = (Invitation.read(each.invitation("a")) for each in (rig, other))
    with coordinator(rig), coordinator(other) as cohort:
        with pytest.raises(Away, match="does not fit the invitation"):
            connected(ours, port=theirs.port)
        with pytest.raises(InputError, match="unknown or revoked"):
            connected(theirs, key=ours.key)
        link = connected(ours)
        link._http._context.load_verify_locations(cadata=theirs.authority)
        link._http.port = theirs.port
        link._http.connect()  # with the certificate that its own coordinator gave it
        with pytest.raises(Away):
            link.receive()
        assert not cohort.presences()["a"].last_seen


def test_reports_that_are_late_vast_or_something_else_cost_the_others_nothing(rig, caplog):
    never = threading.Event()
    answers = {
        "late": lambda: never.wait(PATIENCE) and Incidents(REPORT),
        "vast": lambda: Incidents(b" " * (40 << 20)),
        "other": lambda: Receipt(1),
        "negative": lambda: Incidents(REPORT.replace(b'"open": 1', b'"open": -1')),
        "sound": lambda: Incidents(REPORT),
    }
    for site, answer in answers.items():
        rig.join(site, kind=reporting(answer))
    rig.join("silent")
    rig.train(3, min_sites=6, deadline=8)
    never.set()
    assert [report.site for report in reported_incidents(rig.folder)] == ["sound"]
    assert [rig.site(name).last_round for name in ("negative", "sound", "silent")] == [3] * 3
    assert "late: it did not answer within 8 s" in caplog.text
    assert "vast: its reply was refused" in caplog.text
    assert "negative: its report of incidents is refused: tallies.0.open" in caplog.text


def test_the_console_shows_a_live_report_as_text_and_none_of_the_sites_own_peers(rig, monkeypatch):
    evil, ours, site = "198.51.100.7", "203.0.113.9", "www.evil.example"
    flows = [line(T1 + 1 + n, CAMERA, at, 443) for at in (evil, ours) for n in range(25)]
    names = [lookup(T1, CAMERA, "serial-4711.evil.example", evil)]
    names += [lookup(T1, CAMERA, "nas.our-clinic.example", ours)]
    names += [hello(T1 + 1, CAMERA, evil, "only-claimed.example")]
    (feed := rig.root / "feed").write_text(f"{evil}\nour-clinic.example\n")
    (devices := rig.root / "devices.csv").write_text(f"name,ip\n{DEVICE},{CAMERA}\n")
    options = {"intel": feed, "devices": devices, "home_net": ["192.168.0.0/16", f"{ours}/32"]}
    botsieve.hunt(named(rig.root, flows, names), state=rig.root / site, **options)
    sent, stop = [], threading.Event()

    class Tapped(Uplink):
        def call(self, path, body, request_id=""):
            sent.append(unzipped(body))
            return super().call(path, body, request_id)

    monkeypatch.setattr(answering, "Uplink", Tapped)
    joining = rig.invitation(site), generated(0, scan=CLASS).flows, rig.root / site
    chosen = dict.fromkeys(("report_incidents", "report_devices", "report_peers"), True)
    (shown,) = (each for each in api.disclose(*joining, **chosen) if each["sends"] == "incidents")
    run = rig.start(lambda: api.join(*joining, stop=stop, **chosen))
    rig.serve()
    rig.until_idle()
    with serving(rig.folder, 0) as console, Visitor(console) as visitor:
        visitor.post("/login", data={"secret": visitor.secret})
        page = visitor.get("/site", params={"name": site})
        assert all(each in words_of(page) for each in (CLASS, DEVICE[:-1], evil, "evil.example"))
        for path in "/", "/sites", "/attacks", "/incidents", f"/site?name={site}":
            text = visitor.get(path).raise_for_status().text
            assert not re.search("<svg onload|<img src=x|\u202e", text)
            assert all(link[0] in "/#" for link in re.findall(r'href="(.*?)"', html.unescape(text)))
        admin.revoke(rig.folder, site)
        assert evil not in visitor.get("/site", params={"name": site}).text
    assert "revoked" in str(run.exception(PATIENCE))
    travelled = b"".join(sent)
    assert (
        json.dumps(shown["tallies"], separators=(",", ":"), ensure_ascii=False).encode()
        in travelled
    )
    assert [each for each in (ours, "clinic", "4711", CAMERA) if each.encode() in travelled] == []


@pytest.mark.skipif(not shutil.which("flock"), reason="needs flock")
def test_a_backup_from_amid_training_brings_back_reports_and_revocations(rig, monkeypatch):
    monkeypatch.setattr(learning, "ROUNDS_FOR_NEWCOMERS", 10**6)
    rig.serve(min_sites=2)
    runs = {site: rig.join(site, kind=reporting(lambda: Incidents(REPORT))) for site in "abc"}
    rig.until(lambda: len(reported_incidents(rig.folder)) == 3)
    admin.revoke(rig.folder, "c")
    assert "revoked" in str(runs["c"].exception(PATIENCE))
    rig.until_more_rounds()
    backup = ["flock", "federation/change.lock", "tar", "czf", "backup.tgz", "federation"]
    subprocess.run(backup, cwd=rig.root, check=True)
    rig.until_more_rounds()
    rig.halt()
    reached = rig.status.round
    shutil.rmtree(rig.folder)
    subprocess.run(["tar", "xzf", "backup.tgz"], cwd=rig.root, check=True)
    restored = rig.status.round
    assert 0 < restored < reached
    assert [report.site for report in reported_incidents(rig.folder)] == ["a", "b"]
    rig.serve(min_sites=2)
    assert "revoked" in str(rig.join("c").exception(PATIENCE))
    rig.until(lambda: all((rig.site(site).last_round or 0) > restored for site in "ab"))

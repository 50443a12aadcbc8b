"""A site's pages and actions, and what running detection makes of them."""

import json
import re
import shutil
import socket
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from console.generated_site import ADDRESSES, C2, C2_ADDRESS, KEYS
from console.visiting import Visitor, eventually
from monitoring.named_traffic import Calls
from monitoring.traffic import HEADER, beacon, line, spoofed, sweep, write

import botsieve
from botsieve.console.api import serving
from botsieve.console.site import queue
from botsieve.console.site.routes import ROUTES
from botsieve.errors import InputWarning
from botsieve.flows.record import RECORD, Traffic
from botsieve.site_state.edits import EDITS, editing
from botsieve.site_state.health import Contact
from botsieve.site_state.marks import read_marks
from botsieve.site_state.store import STORE

pytestmark = pytest.mark.slow
LISTS = [route[4:] for route in ROUTES if re.fullmatch("GET /(?!device$)[a-z]*", route)]


def test_the_lists_their_filters_and_search(visitor, ids, monkeypatch):
    waiting, channels = visitor.listed(), {ids[20, 6667], ids[21, 6667]}
    assert waiting[0] == ids[20, 23] and set(waiting) == set(ids.values()) - {ids[23, 443]}
    assert visitor.listed("/changes")[1:] == [ids[23, 443]]  # after the new device
    visitor.act(f"/incidents/{ids[24, 443]}/note", note="Asked 100% of the staff")
    visitor.act(f"/device?key={KEYS[2]}", name="Kessel Süd")
    for query, expected in (
        ({"q": "CDN-telemetry"}, channels),
        ({"q": C2_ADDRESS}, channels),
        ({"q": "hikvision"}, {*channels, ids[20, 23]}),
        ({"q": "kessel SÜD"}, {ids[22, 4444]}),
        ({"q": "large up"}, {ids[24, 443]}),
        ({"q": "%"}, {ids[24, 443]}),
        ({"q": ids[20, 23][:7]}, {ids[20, 23]}),
        ({"q": "' OR 1 --\0"}, set()),
        ({"severity": "high"}, {ids[20, 23]}),
        ({"behaviour": "upload"}, {ids[24, 443]}),
        ({"device": KEYS[1]}, {ids[21, 6667]}),
        ({"until": "2020-01-01"}, set()),
        ({"view": "confirmed"}, set()),
        ({"view": "open"}, set(ids.values())),
        ({"page": "9" * 30}, set()),
    ):
        assert set(visitor.listed(**query)) == expected, query
    assert "must be like 2030-01-31" in visitor.read("/", 400, since="yesterday")
    monkeypatch.setattr(queue, "PAGE_SIZE", 4)
    assert visitor.listed() + visitor.listed(page=2) == waiting


def test_an_incident_shows_its_evidence(visitor, ids):
    page = visitor.read(f"/incidents/{ids[20, 6667]}")
    assert f"{C2} {C2_ADDRESS} 180 flows on port 6667, 90 kB" in page
    assert "6667 180 90 kB Used by 1 1 flagged" in page
    assert page.count("6667 tcp complete 0.2 310 B 190 B") == 180
    assert "Usual peers relay.camera-cloud.example Notes" in page
    assert "Also silences 1 other open incident New service in use: yard camera" in page
    assert "a sample of 256 of 412" in visitor.read(f"/incidents/{ids[20, 23]}")
    assert "claimed, never looked up" in visitor.read(f"/incidents/{ids[25, 4445]}")


def test_an_acknowledgement_holds_until_the_incident_grows_worse(visitor, ids, state):
    key = ids[20, 6667]
    visitor.act("/acknowledge", seen=f"{key} medium")
    assert key not in visitor.listed() and key in visitor.listed(view="open")
    visitor.act("/unacknowledge", id=key)
    assert key in visitor.listed()
    visitor.act("/acknowledge", seen=f"{key} low")  # as on a page from before it rose
    assert key in visitor.listed()
    visitor.act("/acknowledge", 400, seen=["nothing high", f"{key} dire"])


def test_marks_are_those_of_the_command(visitor, ids, state):
    key = ids[20, 6667]
    for label in "", "x" * 65, "a\x1bb":
        visitor.act(f"/incidents/{key}/mark", 400, label=label)
    visitor.act(f"/incidents/{key}/mark", label="Mirai", share_peers="on")
    (mark,) = read_marks(state)
    assert (mark.verdict.label, mark.verdict.share_peers, len(mark.flows)) == ("mirai", True, 180)
    assert visitor.listed(view="confirmed") == [key] and key not in visitor.listed()
    botsieve.mark(key, "benign", state)
    assert not visitor.listed(view="confirmed") and "False alarm" in visitor.read("/decisions")
    record = "Marked as a false alarm, outside the console .* Confirmed as mirai.* Alert: New"
    assert re.search(record, visitor.read(f"/incidents/{key}"))
    visitor.act(f"/incidents/{key}/unmark")
    visitor.act(f"/incidents/{key}/unmark", 400)
    assert not read_marks(state) and key in visitor.listed()


def silenced(state):
    everything = botsieve.incidents(state, silenced=True)
    return {each.id for each in everything} - {each.id for each in botsieve.incidents(state)}


def test_detection_silences_just_what_the_page_said(visitor, ids, state, follow):
    follow()
    key = ids[20, 6667]
    for incident, title, expected in (
        (key, "This device, with this peer", {key}),
        (key, "Any device, with this peer", {key, ids[21, 6667]}),
        (ids[20, 23], "This device, doing this", {ids[20, 23]}),
        (ids[25, 4445], "This device, with this peer", {ids[25, 4445]}),
    ):
        visitor.act(f"/incidents/{incident}/allow", scope=visitor.scopes(incident)[title], hours=1)
        assert eventually(lambda: silenced(state)) == expected
        visitor.act(f"/incidents/{incident}/disallow")
        eventually(lambda: not silenced(state))
    scope = visitor.scopes(key)["This device, doing this"]
    visitor.act(f"/incidents/{key}/allow", 400, scope="other", hours=1)
    visitor.act(f"/incidents/{key}/allow", 400, scope=scope, hours=10**9)
    visitor.act(f"/incidents/{key}/allow", scope=scope, hours=1)
    eventually(lambda: silenced(state))
    with editing(state) as edits:
        edits.rules[0].expires = datetime.now(UTC) + timedelta(seconds=1)
    eventually(lambda: key in visitor.listed())


def test_an_incident_that_outgrows_its_rule_is_judged_again(visitor, ids, site, state, tmp_path):
    key = ids[24, 443]
    scope = visitor.scopes(key)["This device, doing this"]
    visitor.act(f"/incidents/{key}/allow", scope=scope, hours=24)
    assert key not in visitor.listed()
    flood = {"sent": (10**5, 10**8), "received": (0, 0), "lasting": 30}
    log = write(
        tmp_path / "conn.log", [line(time.time(), ADDRESSES[4], "198.51.100.44", 443, **flood)]
    )
    botsieve.detect(site / "model", log, state=state)
    assert key in visitor.listed() and "outgrown this rule" in visitor.read(f"/incidents/{key}")


def test_a_rule_for_a_domain_covers_later_flows_and_no_others(visitor, ids, site, state, tmp_path):
    key, now = ids[20, 6667], int(time.time())
    scope = visitor.scopes(key)["This device, with this peer"]
    visitor.act(f"/incidents/{key}/allow", scope=scope, hours=24)
    calls, times = Calls(), range(now, now + 3000, 100)
    calls.add(times, "198.51.100.201", port=6667, lookup="other.cdn-telemetry.example")
    calls.add(times, "198.51.100.202", port=6667, lookup="cdn-telemetry.evil.example")
    found = botsieve.detect(site / "model", calls.save(tmp_path / "next"), state=state)
    peers = {peer.address for alert in found.incidents for peer in alert.peers}
    assert peers & {"198.51.100.201", "198.51.100.202"} == {"198.51.100.202"}


def test_a_new_name_reaches_alerts_and_the_users_rules(visitor, state, follow, tmp_path):
    (allow := tmp_path / "allow.toml").write_text('[[allow]]\ndevice = "Hall Lights"\nport = 99')
    log, alerts = follow(allow=allow)
    for name in "Boiler", "192.168.1.77", "x" * 65, "a\u202eb":
        visitor.act(f"/device?key={KEYS[5]}", 400, name=name)
    visitor.act(f"/device?key={KEYS[5]}", name=" hall  lights ")
    visitor.act(f"/device?key={KEYS[4]}", 400, name="HALL lights")
    eventually(lambda: botsieve.incidents(state, device="hall lights"))
    now = int(time.time())
    write(log, *(beacon(now - 500, ADDRESSES[5], port=port, every=30) for port in (98, 99)))
    assert [(a.name, a.peers[0].port) for a in eventually(lambda: alerts)] == [("hall lights", 98)]
    visitor.act(f"/device?key={KEYS[5]}", name="")
    visitor.read("/")  # which takes the message
    assert "hall lights" not in visitor.read("/") + visitor.read("/devices")


@pytest.mark.filterwarnings("ignore::botsieve.errors.InputWarning")
def test_health(visitor, state, follow):
    with socket.socket() as closed:  # which holds the port, and takes no connection
        closed.bind(("127.0.0.1", 0))
        log, _ = follow(notify=f"syslog+tcp://127.0.0.1:{closed.getsockname()[1]}")
        assert "nothing needs your attention" in visitor.read("/health")
        log.write_text(HEADER + "".join(sweep(time.time() - 7300, ADDRESSES[3])) + "damaged\n")
        eventually(lambda: "Alerts are not reaching" in visitor.read("/"))
        page = visitor.read("/health")
        assert "412 records, 1 damaged line" in page and "1 alert waiting" in page
        assert "were 2 hours old" in page
        follow.end()
    assert "Detection is not running" in visitor.read("/devices")
    (state / "federation").mkdir()
    Contact(coordinator="hub.example:9092", complaint="this site was revoked").write(state)
    assert "Not taking part This site was revoked" in visitor.read("/health")


def test_an_empty_folder_says_what_to_do(tmp_path):
    with serving(tmp_path / "new", 0) as console, Visitor(console) as visitor:
        pages = {path: visitor.log_in().read(path) for path in LISTS}
    assert all("Detection is not running" in page for page in pages.values())
    assert "botsieve watch" in pages["/health"] and "No devices yet" in pages["/devices"]


def test_damage_is_named_and_stops_no_detection(visitor, site, state, ids, tmp_path):
    (state / EDITS).write_text(json.dumps({"rules": 1}))
    assert visitor.listed() and "edits.json is damaged" in visitor.read("/health")
    visitor.act(f"/device?key={KEYS[0]}", 400, name="x")
    with pytest.warns(InputWarning, match="It is left out"):
        log = write(tmp_path / "conn.log", sweep(time.time(), ADDRESSES[3]))
        assert botsieve.detect(site / "model", log, state=state).flagged
    for name in "console/journal.sqlite", STORE:
        for side in state.glob(f"{name}-*"):
            side.unlink()
        (state / name).write_bytes(b"x" * 5000)
        assert f"{name} is damaged" in visitor.read("/", 400)


@pytest.mark.filterwarnings("ignore::botsieve.errors.InputWarning")
def test_every_kind_of_incident_and_device_has_a_page(visitor, site, state, tmp_path):
    now, calls = time.time(), Calls()
    for n in range(400):
        calls.ask(now + n, f"{(n + 9) ** 19:x}.tunnel.example.org", source=ADDRESSES[3])
    calls.lines += spoofed(now, 1500)
    calls.lines += [line(now + n, "198.51.100.80", ADDRESSES[2], 22) for n in range(60)]
    calls.lines += [
        line(now + n, "198.51.100.81", f"192.168.9.{n}", 23, state="S0") for n in range(99)
    ]
    calls.lines += [line(now + n, ADDRESSES[4], "198.51.100.82", 0, "icmp") for n in range(60)]
    calls.lines += beacon(now, "fd00::9c1f:77ab:12cd:e3f4") + beacon(2e11) + beacon(1)
    timeless = botsieve.read_flows(write(tmp_path / "timeless", beacon(now, ADDRESSES[1], port=77)))
    timeless = Traffic(timeless.with_columns(start=pl.lit(None, RECORD["start"])))
    for source in calls.save(tmp_path / "odd"), timeless:
        botsieve.detect(site / "model", source, state=state)
    alerts = botsieve.incidents(state, notices=True)
    assert {"dns-tunnel", "many-addresses"} <= {alert.behaviour for alert in alerts}
    assert {"(outside)", "(many sources)"} <= {alert.name for alert in alerts}
    assert any(a.inbound for a in alerts) and not all(a.timed for a in alerts)
    for alert in alerts:
        assert alert.kind.title in visitor.read(f"/incidents/{alert.id}")
    tunnel = next(alert.id for alert in alerts if alert.behaviour == "dns-tunnel")
    assert not re.search(r"Allows [^.]*192\.168\.1\.1\b", visitor.read(f"/incidents/{tunnel}"))
    with closing(sqlite3.connect(state / STORE)) as db:
        for key, name in db.execute("SELECT key, name FROM devices").fetchall():
            assert name in visitor.read("/device", key=key)
    for path in LISTS:
        visitor.read(path)


def test_a_folder_of_an_earlier_release(pytestconfig, tmp_path):
    snapshot = next((pytestconfig.rootpath / "tests/released").rglob("detect.state"))
    state = shutil.copytree(snapshot.parent, tmp_path / "old")
    with serving(state, 0) as console, Visitor(console) as visitor:
        listed = visitor.log_in().listed(view="all")
        assert listed and set(listed) >= {alert.id for alert in botsieve.incidents(state)}
        for key in listed:
            assert "What happened" in visitor.read(f"/incidents/{key}")

import json
import queue
import threading

import pytest
from monitoring.name_records import PROXY, hello, lookup, named, proxied
from monitoring.traffic import CAMERA, PLUG, T1, beacon, line, probe, sweep, usual, write

import botsieve
from botsieve.errors import InputWarning

BAD, CDN = "198.51.100.7", "198.51.100.80"


@pytest.fixture
def hunt(tmp_path):
    """The incidents that a list raises."""

    def run(entries, lines, names=(), **options):
        (tmp_path / "feed.txt").write_text(entries)
        traffic = named(tmp_path, [*usual(T1, minutes=10), *lines], names)
        found = botsieve.hunt(traffic, intel=tmp_path / "feed.txt", **options).incidents
        return [alert for alert in found if "threat-list" in alert.parts]

    return run


def severities(alerts):
    return [alert.severity.word for alert in alerts]


def test_one_flow_is_an_incident_that_names_the_list_and_the_entry(model, cli, tmp_path):
    (tmp_path / "drop.txt").write_text("; DROP\n198.51.100.0/28 ; SBL1\n")
    (tmp_path / "more.txt").write_text("evil.example\n")
    log = write(tmp_path / "a.log", usual(T1), beacon(T1, port=443, count=1))
    lists = "--intel", tmp_path / "drop.txt", "--intel", tmp_path / "more.txt"
    (alert,) = json.loads(cli("detect", model, log, *lists, "--json").stdout)["incidents"]
    assert (alert["behaviour"], alert["severity"]) == ("threat-list", "high")
    assert alert["reason"].startswith(
        f"{BAD} is in 198.51.100.0/28, which is on the threat list drop.txt (line 2); 1 flow"
    )


@pytest.mark.parametrize(
    ("server", "port", "names"),
    [
        (CDN, 443, [lookup(T1 + 9, CAMERA, "a.evil.example", CDN)]),
        (CDN, 443, [hello(T1 + 10, CAMERA, CDN, "a.evil.example")]),
        (PROXY, 3128, [proxied(T1 + 10, CAMERA, "a.evil.example")]),
        (
            CDN,
            443,
            [
                lookup(T1, CAMERA, "good.example", CDN),
                hello(T1 + 10, CAMERA, CDN, "a.evil.example"),
            ],
        ),
    ],
)
def test_a_name_below_a_listed_domain_is_one_incident(hunt, server, port, names):
    (alert,) = hunt("evil.example", [line(T1 + 10, CAMERA, server, port)], names)
    assert (alert.severity.word, alert.peers[0].address) == ("high", server)
    assert alert.reason.startswith("a.evil.example is under evil.example, which is on the")


def test_a_lookup_alone_is_an_incident_whatever_else_is_contacted(hunt):
    names = [lookup(T1, CAMERA, "evil.example", CDN), lookup(T1, PLUG, "evil.example", CDN)]
    names += lookup(T1, CAMERA, "worse.example"), lookup(T1, CAMERA, "notevil.example")
    found = hunt("evil.example\nworse.example", [line(T1 + 1, CAMERA, CDN, 443)], names)
    assert sorted((alert.name, alert.peers[0].name, alert.peers[0].port) for alert in found) == [
        (CAMERA, "evil.example", 443),
        (CAMERA, "worse.example", 53),
        (PLUG, "evil.example", 53),
    ]


def test_they_are_one_incident_also_once_it_has_closed(hunt):
    flows = [line(T1 + 1, CAMERA, CDN, 443), *usual(T1, minutes=3 * 1440)]
    (alert,) = hunt("evil.example", flows, [lookup(T1, CAMERA, "evil.example", CDN)])
    assert (alert.status, alert.peers[0].address) == ("closed", CDN)


def test_a_connection_goes_on_under_the_id_of_its_lookup(hunt, tmp_path):
    state, told = tmp_path / "state", []
    (first,) = hunt("evil.example", [], [lookup(T1, CAMERA, "evil.example", CDN)], state=state)
    later = named(
        tmp_path, [line(T1 + 99, CAMERA, CDN, 443)], [lookup(T1 + 98, CAMERA, "evil.example", CDN)]
    )
    botsieve.hunt(later, intel=tmp_path / "feed.txt", state=state, on_alert=told.append)
    assert [(a.id, a.status, a.peers[0].address) for a in told] == [(first.id, "update", CDN)]
    assert [alert.id for alert in botsieve.incidents(state, silenced=True)] == [first.id]


@pytest.mark.parametrize(
    ("entry", "name", "expected"),
    [
        ("http://evil.example/", "a.evil.example", ["high"]),
        ("http://evil.example/bins/mips", "evil.example", ["medium"]),
        ("http://evil.example/bins/mips", "mail.evil.example", []),
        ("https://github.com/someone/bot", "github.com", ["low"]),
        ("duckdns.org", "someone.duckdns.org", ["low"]),
        ("evil.duckdns.org", "someone.duckdns.org", []),
        (f"{CDN}:443", "good.example", ["high"]),
        (f"{CDN}:23", "good.example", ["medium"]),
    ],
)
def test_the_severity_follows_what_the_entry_proves(hunt, entry, name, expected):
    flows = [line(T1 + 1, CAMERA, CDN, 443)]
    assert severities(hunt(entry, flows, [lookup(T1, CAMERA, name, CDN)])) == expected


def test_the_sites_own_traffic_is_never_listed(hunt):
    entries = (
        "0.0.0.0/8\n10.0.0.0/8\n192.168.0.0/16\n224.0.0.0/3\n192.0.2.0/24\n127.0.0.1 a.example"
    )
    peers = PLUG, "10.9.9.9", "239.255.255.250", "255.255.255.255", "127.0.0.1", "192.0.2.9"
    flows = [line(T1, CAMERA, peer, 1900, "udp") for peer in peers]
    assert not hunt(entries, flows, home_net="192.168.1.0/24,192.0.2.0/24")


def test_a_knock_is_low_and_a_visit_medium(hunt):
    assert severities(hunt(BAD, [probe(T1 + n, BAD, CAMERA, 23) for n in range(50)])) == ["low"]
    assert severities(hunt(BAD, [line(T1, BAD, CAMERA, 23)])) == ["medium"]


def test_a_scan_does_not_hide_a_listed_peer_nor_become_many_incidents(hunt):
    found = hunt(f"{BAD}\n100.1.0.0/24", [*sweep(T1), probe(T1 + 30, CAMERA, BAD, 23)])
    assert [alert.hosts for alert in found if alert.peers[0].address == BAD] == [1]
    assert len(found) == 2


def test_a_changed_list_is_taken_up_and_a_broken_one_is_not(model, tmp_path):
    feed, log = tmp_path / "feed.txt", write(tmp_path / "a.log", beacon(T1, port=443, count=1))
    feed.write_text(BAD)
    stop, told = threading.Event(), queue.Queue()
    options = {"intel": feed, "follow": True, "stop": stop, "on_alert": told.put}
    run = threading.Thread(target=botsieve.detect, args=(model, log), kwargs=options)

    def next_peer(text, flow):
        (tmp_path / "draft").write_text(text)
        (tmp_path / "draft").replace(feed)
        with log.open("a") as file:
            file.write(flow)
        return told.get(timeout=60).peers[0].address

    with pytest.warns(InputWarning, match="a web page.*Keeping the old threat list"):
        run.start()
        try:
            assert told.get(timeout=60).peers[0].address == BAD
            assert next_peer(CDN, line(T1 + 9, CAMERA, CDN, 443)) == CDN
            assert next_peer("<html>", line(T1 + 19, PLUG, CDN, 1883)) == CDN
        finally:
            stop.set()
            run.join()

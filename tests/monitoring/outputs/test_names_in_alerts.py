import json
from ipaddress import ip_network

import polars as pl
import pytest
from monitoring.name_records import lookup, named
from monitoring.traffic import CAMERA, PLUG, T1, beacon, line

import botsieve
from botsieve.errors import InputError
from botsieve.flows.names.record import HOST
from botsieve.flows.record import Traffic
from botsieve.monitoring.alerts import Peer
from botsieve.monitoring.outputs.formats import FORMATS
from botsieve.monitoring.owners import Owners, maker_of
from botsieve.reports.detection import write_detection_report

HOSTILE = '<img src=x>[red]"]\\\x1b[2J\n'
BAD, AXIS = "198.51.100.7", "00:40:8c:12:34:56"


def write_mmdb(path, network, record):
    """A database of IPv4 with one network, in MaxMind's format."""

    def encoded(value):
        if isinstance(value, dict):
            pairs = b"".join(encoded(key) + encoded(each) for key, each in value.items())
            return bytes([7 << 5 | len(value)]) + pairs
        if value == []:
            return bytes([0, 11 - 7])
        if isinstance(value, int):
            return bytes([6 << 5 | 4]) + value.to_bytes(4)
        size = len(value.encode())
        return bytes([2 << 5 | size] if size < 29 else [2 << 5 | 29, size - 29]) + value.encode()

    network, tree = ip_network(network), b""
    nodes = network.prefixlen
    for at in range(nodes):
        ways = [nodes, nodes]
        ways[int(network.network_address) >> 31 - at & 1] = at + 1 if at + 1 < nodes else nodes + 16
        tree += b"".join(way.to_bytes(3) for way in ways)
    about = {
        "node_count": nodes, "record_size": 24, "ip_version": 4, "database_type": "test",
        "languages": [], "description": {}, "build_epoch": 1,
        "binary_format_major_version": 2, "binary_format_minor_version": 0,
    }  # fmt: skip
    path.write_bytes(
        tree + bytes(16) + encoded(record) + b"\xab\xcd\xefMaxMind.com" + encoded(about)
    )
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("names")


@pytest.fixture(scope="module")
def found(folder):
    (folder / "feed.txt").write_text("evil.example")
    record = {"autonomous_system_number": 64500, "autonomous_system_organization": f"Net{HOSTILE}"}
    names = [lookup(T1, CAMERA, f"{HOSTILE}.evil.example", BAD)]
    names += [lookup(T1, CAMERA, f"cam{HOSTILE}") | {"kind": HOST, "src_mac": AXIS}]
    steady = [line(T1 + 60 * n, PLUG, "203.0.113.9", 1883) for n in range(300)]
    traffic = named(folder, beacon(T1 + 1, port=443, count=2) + steady, names)
    flows = traffic.flows.with_columns(src_mac=pl.when(src_ip=CAMERA).then(pl.lit(AXIS)))
    return botsieve.hunt(
        Traffic(flows, names=traffic.names),
        intel=folder / "feed.txt",
        asn=write_mmdb(folder / "asn.mmdb", "198.51.100.0/24", record),
        state=folder / "state",
    )


def test_an_alert_has_the_maker_the_host_name_and_the_owner(found):
    alert = found.to_json()["incidents"][0]
    assert (alert["maker"], alert["host_name"]) == ("Axis Communications AB", f"cam{HOSTILE}")
    assert [(peer["asn"], peer["owner"]) for peer in alert["peers"]] == [(64500, f"Net{HOSTILE}")]
    assert found.devices[0].maker == alert["maker"]


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_shows_them_as_text(found, name):
    written = FORMATS[name](found.incidents[0])
    assert written.isprintable()
    assert all(w in written for w in ("Axis", "cam<img", "AS64500 Net<img", ".evil.example", BAD))


def test_the_history_shows_them_and_finds_a_domain(found, folder, cli):
    state, alert = folder / "state", found.incidents[0]
    assert [each.id for each in botsieve.incidents(state, peer="Evil.Example.")] == [alert.id]
    shown = cli("incidents", alert.id, "--state", state).stdout
    assert all(word in shown for word in ("Axis", "cam<img", "AS64500")) and "\x1b" not in shown
    assert json.loads(FORMATS["ecs"](alert))["destination"]["as"]["number"] == 64500


def test_the_report_of_a_hunt(found, tmp_path, open_page):
    write_detection_report(found, tmp_path / "report.html")
    page = open_page(tmp_path / "report.html")
    assert page.locator("img").count() == 1
    shown = page.inner_text("main")
    assert all(word in shown for word in ("no model", "Axis", "cam<img src=x>", "AS64500 Net<img"))
    assert "score" not in shown and "Baseline" not in shown


@pytest.mark.parametrize("address", ["02:42:ac:11:00:02", "00:00:00:00:00:00", "fc:ff:fe:00:00:01"])
def test_a_random_or_unassigned_address_has_no_maker(address):
    assert maker_of(address) is None


@pytest.mark.parametrize("key", ["name", "as_name"])
def test_ipinfos_layouts(tmp_path, key):
    owners = Owners(write_mmdb(tmp_path / "a", "198.51.100.0/24", {"asn": "AS64500", key: "Net"}))
    peers = [Peer(address=at, port=1, flows=1, bytes=1) for at in (BAD, PLUG, "2001:db8::1")]
    found = [(peer.asn, peer.owner) for peer in owners.add_to(tuple(peers))]
    assert found == [(64500, "Net"), (None, None), (None, None)]


def test_what_is_no_asn_database_is_refused(tmp_path):
    (tmp_path / "text").write_text("1.2.3.0/24,64500")
    write_mmdb(tmp_path / "city", "198.51.100.0/24", {"country": "ZZ"})
    for name, words in ("none", "No such file"), ("text", "unpacked .mmdb"), ("city", "holds no"):
        with pytest.raises(InputError, match=words):
            Owners(tmp_path / name)

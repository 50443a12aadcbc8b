import json
import os
import pty
import re
import subprocess
import sys
from datetime import datetime
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest
from communityid import CommunityID, FlowTuple
from monitoring.traffic import CAMERA, PLUG, T1, beacon, line, sweep, usual, write

import botsieve
from botsieve.monitoring.alerts import SampleFlow
from botsieve.monitoring.api import detect
from botsieve.monitoring.behaviours import BEHAVIOURS
from botsieve.monitoring.outputs import formats
from botsieve.reports.detection import write_detection_report

HOSTILE = '=1+1<img src=x onerror=alert(1)>[red]"]\\$x^$\x1b[2J\u202e'


@pytest.fixture(scope="module")
def found(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    pl.DataFrame({"name": [HOSTILE], "address": [CAMERA]}).write_csv(folder / "names.csv")
    pings = [line(T1 + n, PLUG, "198.51.100.7", 0, "icmp", "OTH") for n in range(6)]
    log = write(folder / "a.log", usual(T1), sweep(T1 + 9000), pings, beacon(T1, "10.0.0.9", 1))
    return detect(model, log, devices=folder / "names.csv", site=HOSTILE + "\n")


def test_eve(found):
    scan, ping = (json.loads(formats.eve(alert)) for alert in found.incidents)
    assert scan["timestamp"] == "2026-01-02T02:30:41.300000+0000"
    assert list(scan["alert"]) == [
        "action", "gid", "signature_id", "rev", "signature", "category", "severity", "metadata",
    ]  # fmt: skip
    assert (scan["alert"]["signature_id"], scan["alert"]["severity"]) == (1000002, 1)
    assert all(
        isinstance(v, str) for values in scan["alert"]["metadata"].values() for v in [*values]
    )
    assert scan["alert"]["metadata"]["device"] == [HOSTILE]
    assert (scan["proto"], scan["dest_port"], ping["proto"]) == ("TCP", 23, "ICMP")
    assert set(scan) - set(ping) >= {"src_port", "dest_port"}


def test_the_community_id_matches_a_known_one():
    ends = {"src_ip": "192.0.2.10", "src_port": 40000, "dst_ip": "198.51.100.7", "protocol": "tcp"}
    assert SampleFlow(row=1, dst_port=23, **ends).community_id == "1:/rjUtp8tE4A3VLemCEaeZkGkrq0="
    assert SampleFlow(row=1, **ends).community_id is None


@pytest.mark.parametrize("addresses", [("10.0.0.9", "8.8.8.8"), ("fe80::1", "2001:db8::2")])
@pytest.mark.parametrize("protocol", ["tcp", "udp", "icmp", "gre"])
@pytest.mark.parametrize("way", [1, -1])
def test_the_community_id_is_the_reference_librarys_and_is_no_field(addresses, protocol, way):
    (source, target), ports = addresses[::way], (8, 0)[::way]
    ends = {"src_ip": source, "dst_ip": target, "src_port": ports[0], "dst_port": ports[1]}
    flow, twin = (SampleFlow(row=1, protocol=protocol, **ends) for _ in range(2))
    number = {"tcp": 6, "udp": 17, "icmp": 58 if ":" in source else 1, "gre": 47}[protocol]
    reference = FlowTuple(number, source, target, *(ports if protocol != "gre" else ()))
    assert flow.community_id == CommunityID().calc(reference)
    assert (flow, hash(flow), flow.model_dump()) == (twin, hash(twin), twin.model_dump())


def test_ocsf_and_ecs(found):
    alert = found.incidents[0].model_copy(update={"status": "closed"})
    ocsf, ecs = json.loads(formats.ocsf(alert)), json.loads(formats.ecs(alert))
    numbers = ("class_uid", "category_uid", "activity_id", "type_uid", "time", "severity_id")
    assert [ocsf[key] for key in numbers] == [2004, 2, 3, 200403, (T1 + 9041) * 1000 + 300, 4]
    assert ocsf["finding_info"]["uid"] == ecs["event"]["id"] == alert.id
    assert ocsf["finding_info"]["title"] and ocsf["metadata"]["product"]["vendor_name"]
    assert ocsf["evidences"][0]["dst_endpoint"] == {"ip": "100.1.0.0", "port": 23}
    assert "direction_id" in ocsf["evidences"][0]["connection_info"]
    assert ecs["@timestamp"] == "2026-01-02T02:30:41.300Z" and ecs["ecs"]["version"]
    assert (ecs["event"]["kind"], ecs["event"]["duration"]) == ("alert", 41_300_000_000)
    assert (ecs["network"]["transport"], ecs["source"]["ip"]) == ("tcp", CAMERA)


def test_syslog_follows_the_grammar(found):
    value = r'"(?:[^"\\\]]|\\["\\\]])*"'
    grammar = (
        r"<(\d+)>1 (\S+Z) [!-~]{1,255} botsieve - [!-~]{1,32} "
        rf'\[botsieve@32473(?: [^= \]"]{{1,32}}={value})+\] [ -~]+'
    )
    matches = [re.fullmatch(grammar, formats.syslog(a)) for a in found.incidents + found.notices]
    assert [int(match[1]) for match in matches] == [130, 132, 134]
    assert datetime.fromisoformat(matches[0][2]) == found.incidents[0].last


@pytest.mark.parametrize("name", formats.FORMATS)
def test_no_format_lets_a_control_character_through(found, name):
    assert all(formats.FORMATS[name](a).isprintable() for a in found.incidents + found.notices)


def test_the_report_in_chromium(found, tmp_path, open_page):
    write_detection_report(found, report := tmp_path / "report.html")
    page = open_page(report)
    assert page.locator("img").count() == 1
    assert page.evaluate("document.images[0].naturalWidth") > 0
    page.click("#devices a")
    target = page.inner_text(":target")
    assert "<img src=x onerror=alert(1)>" in target and "412 hosts on port 23" in target
    assert found.incidents[0].samples[0].community_id in target and "\x1b" not in target


def test_a_table_on_a_terminal_and_eve_into_a_pipe(model, tmp_path, cli):
    log, scores = write(tmp_path / "conn.log", usual(T1), sweep(T1)), tmp_path / "s.parquet"
    done = cli("detect", model, log, "--scores", scores)
    assert json.loads(done.stdout)["event_type"] == "alert"
    assert pl.read_parquet(scores).equals(botsieve.load(model).score(log))
    ours, theirs = pty.openpty()
    command = [sys.executable, "-X", "importtime", "-m", "botsieve", "detect", model, log]
    wide = os.environ | {"COLUMNS": "200"}
    imports = subprocess.run(command, stdout=theirs, stderr=subprocess.PIPE, env=wide, text=True)
    shown = os.read(ours, 65536).decode()
    assert "raised by" in shown and "412 hosts on port 23" in shown
    assert not re.search(r"\| +(sklearn|xgboost|matplotlib)\b", imports.stderr)


def test_a_table_with_neither_addresses_nor_times(tmp_path):
    sizes = [*range(40), *range(1000, 1040)]
    table = pl.DataFrame({"size": sizes, "other": 1, "label": ["benign"] * 40 + ["=cmd"] * 40})
    detector = botsieve.train(table, holdout=0, evaluations=0, threads=1).detector
    found = detect(detector, table, scores=tmp_path / "s.csv")
    (alert,) = found.incidents
    assert (alert.flows, alert.attack, alert.samples[0].row) == (40, "=cmd", 41)
    assert json.loads(formats.eve(alert))["alert"]["metadata"]["time_source"] == ["run"]
    assert pl.read_csv(tmp_path / "s.csv")["label"][-1] == "'=cmd"
    write_detection_report(found, tmp_path / "r.html")
    assert "no times" in (tmp_path / "r.html").read_text()


def test_the_wazuh_rules_match_every_signature():
    rules = ElementTree.parse(Path(__file__).parents[3] / "docs/wazuh/botsieve_rules.xml")
    pattern = rules.find("rule/field[@name='alert.signature_id']").text
    assert all(re.search(pattern, str(kind.signature_id)) for kind in BEHAVIOURS.values())


def test_the_command_says_what_it_lacks_and_what_it_follows(model, tmp_path, cli):
    log = write(tmp_path / "conn.log", sweep(T1))
    assert "MODEL FILE..." in cli("detect", log, status=2).stderr
    assert "'none'" in cli("detect", model, log, "--input-format", "none", status=2).stderr
    done = cli("detect", model, "-", "--follow", input=log.read_text())
    assert done.stderr.startswith("Following '-' with the baseline.")


def test_a_report_lists_a_device_whose_incidents_it_has_no_room_for(model, tmp_path, monkeypatch):
    monkeypatch.setattr("botsieve.reports.detection.MAX_INCIDENTS", 1)
    found = detect(model, write(tmp_path / "a.log", sweep(T1), beacon(T1, PLUG)))
    write_detection_report(found, tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert f'<a href="#incident-{found.incidents[0].id}">{CAMERA}</a>' in page
    assert f"<td>{PLUG}</td>\n<td><span" in page and found.incidents[1].id not in page

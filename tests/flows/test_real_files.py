import csv
import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from botsieve import InputError, read_flows
from botsieve.errors import InputWarning
from botsieve.flows.inspection import inspect
from botsieve.flows.reading import Reader

INPUTS = Path(__file__).parent / "inputs"
WARNINGS = {
    "cut_short.pcap": "cut short",
    "nfdump_scaled_numbers.txt": "nfdump -N",
    "zeek_partial_address.log": "line 13, column 'id.resp_h'",
}


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines(), delimiter="\t", quoting=3))


@pytest.mark.parametrize("case", rows_of(INPUTS / "expected.tsv"), ids=lambda case: case["file"])
def test_inputs_that_broke_other_tools(case, recwarn):
    path = INPUTS / case["file"]
    if case["outcome"] == "refuse":
        with pytest.raises(InputError, match=case["note"]):
            read_flows(path)
        return
    flows = read_flows(path)
    assert (flows.height, flows["src_packets"].sum()) == (
        int(case["flows"]),
        int(case["src_packets"]),
    )
    assert flows["duration"].min() >= 0 and not flows["start"].has_nulls()
    said = " ".join(str(each.message) for each in recwarn if each.category is InputWarning)
    assert WARNINGS[path.name] in said if path.name in WARNINGS else not said


def test_every_file_in_the_manifest_has_its_row_count(shared, recwarn):
    entries = rows_of(shared / "data/manifest.tsv")
    found = {}
    for entry in entries:
        reader = Reader(shared / "data" / entry["file"])
        flows, [report] = sum(map(len, reader)), reader.files
        found[entry["file"]] = (report.packets or report.rows, report.skipped)
        own_reports = entry["file"].endswith("test5.binetflow.gz")  # one row is Argus's on itself
        by_row = report.format not in ("pcap", "nfdump", "suricata-eve")
        assert flows == int(entry["rows"]) - own_reports or not by_row
    assert found == {entry["file"]: (int(entry["rows"]), 0) for entry in entries}


@pytest.mark.parametrize(
    ("file", "labels"),
    [
        ("iot-23/CTU-IoT-Malware-Capture-34-1/conn.log.labeled.gz",
         {"ddos": 14394, "c&c": 6706, "benign": 1923, "partofahorizontalportscan": 122}),
        ("iot-23/CTU-IoT-Malware-Capture-44-1/CTU-IoT-Malware-Capture-44-1conn.log.labeled.csv",
         {"benign": 211, "c&c": 14, "c&c-filedownload": 11, "ddos": 1}),
        ("ctu13/base_datos_central.binetflow.gz", {"botnet": 5000, "benign": 51}),
        ("cic-iot2023/sample_traffic.csv", {"benign": 250, "malicious": 250}),
    ],
)  # fmt: skip
def test_labels_are_those_that_the_manifest_lists(shared, file, labels):
    assert inspect(shared / "data" / file).labels == labels


@pytest.mark.parametrize(
    ("file", "count", "absent"),
    [
        ("ton-iot/train_test_network.csv.gz", 39, ["src_ip", "dst_ip", "src_port", "type"]),
        ("nsl-kdd/KDDTest+.txt.gz", 41, ["difficulty"]),
        ("cicids2017-improved/Botnet_736.csv.gz", 83, ["id", "Timestamp", "Attempted Category"]),
        ("ctu13/source10_benign.csv.gz", 11, ["Unnamed: 0", "Botnet", "Sport", "StartTime"]),
        ("cic-iot2023/sample_traffic.csv", 46, ["true_8class_label"]),
        ("nf-ton-iot-v2/10_000-raw-packets.csv.gz", 39, ["Label", "Attack", "DNS_QUERY_ID"]),
    ],
)
def test_own_columns_identify_nothing(shared, file, count, absent, recwarn):
    table = read_flows(shared / "data" / file, features="columns").drop("label")
    assert table.width == count and not set(absent) & set(table.columns)
    assert set(table.dtypes) <= {pl.Float64, pl.String}


def test_captures_match_zeeks_own_logs(shared):
    fields = ["src_ip", "src_port", "dst_ip", "dst_port", "protocol", "state"]
    fields += ["src_packets", "dst_packets", "src_ip_bytes", "dst_ip_bytes"]
    matched = total = 0
    for log in (shared / "data/formats/pcap").glob("*.conn.log"):
        zeeks = read_flows(log).filter(pl.col("protocol").is_in(["tcp", "udp"])).select(fields)
        ours = read_flows(str(log).removesuffix(".conn.log"))
        matched, total = matched + zeeks.join(ours, fields, "semi").height, total + zeeks.height
    assert (matched, total) == (62, 63)


@pytest.mark.skipif(not shutil.which("nfdump"), reason="needs nfdump")
def test_nfcapds_file_gives_what_nfdump_prints_of_it(shared):
    folder = shared / "data/formats/nfdump"
    # The binary file's times are UTC, whatever zone is given for times that have none.
    binary = read_flows(folder / "test1-malicious.nfdump.gz", timezone="Asia/Tokyo")
    text = read_flows(folder / "test1-malicious.long.txt.gz")
    assert_frame_equal(binary.drop("file"), text.drop("file"))
    # nfdump's own totals, from the summary under its CSV.
    assert (binary["packets"].sum(), binary["ip_bytes"].sum()) == (4652, 241025)


def test_a_recoded_protocol_column_is_worked_out(shared):
    with pytest.warns(InputWarning, match="not IP protocol numbers"):
        flows = read_flows(shared / "data/ctu13/source10_benign.csv.gz")
    counts = dict(flows["protocol"].value_counts().rows())
    assert counts == {"udp": 9780, "tcp": 5343, "icmp": 713, "other": 11}


def test_suricatas_hardware_addresses_are_read_where_it_logs_them(saved):
    counts = {"pkts_toserver": 2, "pkts_toclient": 1, "bytes_toserver": 148, "bytes_toclient": 74}
    times = dict.fromkeys(("start", "end"), "2026-01-01T00:00:00.000000+0000")
    bare = {"flow_id": 1, "event_type": "flow", "src_ip": "10.0.0.2", "src_port": 40000}
    bare |= {"dest_ip": "10.0.0.1", "dest_port": 53, "proto": "UDP", "flow": counts | times}
    ours, routers = "02:00:00:00:00:0a", ["02:00:00:00:00:0b", "02:00:00:00:00:0c"]
    seen = bare | {"ether": {"dest_macs": routers, "src_macs": [ours]}}
    flows = read_flows(saved("".join(f"{json.dumps(line)}\n" for line in (bare, seen))))
    assert flows.select("src_mac", "dst_mac").rows() == [(None, None), (ours, routers[0])]


def test_icmp_has_type_and_code_for_ports(saved):
    argus = "StartTime,Dur,Proto,SrcAddr,Sport,DstAddr,Dport,State,TotPkts,TotBytes,SrcBytes\n"
    argus += "2011/08/17 14:26:49.4,0,icmp,10.0.0.1,0x0103,10.0.0.2,0x35e0,URH,1,70,70\n"
    for path, ports in {
        saved(argus): (3, 1),
        INPUTS / "nfdump_csv_with_summary.csv": (8, 0),
        INPUTS / "eve_icmp_without_ports.json": (8, 0),
    }.items():
        icmp = read_flows(path).filter(protocol="icmp")
        assert icmp.select("src_port", "dst_port", "state").row(0) == (*ports, "OTH")

"""Invented look-alikes of the folders that CIC-IoT2023 and ToN-IoT are published in."""

import math
import zipfile

import pytest
from flows import writers
from flows.writers import invent, pcap, table

from botsieve import read_flows
from botsieve.errors import InputWarning
from botsieve.flows.options import ReadOptions
from botsieve.flows.reading import read_traffic

CLASS_FILES = {
    "Benign_Final/BenignTraffic.pcap.csv": "BENIGN",
    "Benign_Final/BenignTraffic3.pcap.csv": "BENIGN",
    "DDoS-HTTP_Flood/DDoS-HTTP_Flood-.pcap.csv": "DDOS-HTTP_FLOOD",
    "DDoS-PSHACK_FLOOD/DDoS-PSHACK_Flood10.pcap.csv": "DDOS-PSHACK_FLOOD",
    "Mirai-greeth_flood/Mirai-greeth_flood2.pcap.csv": "MIRAI-GREETH_FLOOD",
    "XSS/XSS.pcap.csv": "XSS",
}
CLASSES = [label.lower() for label in CLASS_FILES.values()]


def window(rate=9.5, variance=0.25, **label):
    cells = {"Header_Length": 20.0, "Protocol Type": 6, "Rate": rate, "Tot sum": 600}
    return cells | {"IAT": "8.3343832E7", "Number": 10, "Variance": variance} | label


@pytest.fixture
def later_release(saved, tmp_path):
    for name in CLASS_FILES:
        saved(table([window(), window("inf", "")]), f"CSV/CSV/{name}")
    saved(
        table([window(Label=label) for label in CLASS_FILES.values()]),
        "CSV/MERGED_CSV/Merged01.csv",
    )
    cut_short = table([window(Label="XSS")] * 3)[:-25]
    saved(cut_short, "CSV/MERGED_CSV/Merged42.csv")
    saved(b"%PDF-1.7", "CSV/CSV/README_CSV.pdf")
    saved(pcap([(0, "10.0.0.1:1", "10.0.0.2:2", "S", b"")]), "PCAP/XSS/XSS.pcap")
    return tmp_path


def test_cic_iot2023s_first_release_is_its_part_files_in_order(saved, tmp_path):
    for number, label in enumerate(["BenignTraffic", "DDoS-ICMP_Flood", "Recon-PingSweep"]):
        name = f"part-{number * 84:05}-363d1ba3-8ab5-4f96-bc25-4d5862db7cb9-c000.csv"
        saved(table([{"flow_duration": number} | window(label=label)]), name)
    saved(f"# Columns\n\n{', '.join(window())}\n\nSee the paper.\n", "README.md")
    saved(f'{{"source": [\n"X = {list(window())}"\n]}}\n', "example.ipynb")
    with pytest.warns(InputWarning, match="passed over 'README.md', 'example.ipynb'"):
        rows = read_flows(tmp_path).select("flow_duration", "IAT", "label").rows()
    labels = ["benign", "ddos-icmp_flood", "recon-pingsweep"]
    assert rows == [(number, 83343832, label) for number, label in enumerate(labels)]


def test_its_per_class_files_are_labelled_as_the_merged_ones_are(later_release, saved):
    with pytest.warns(InputWarning, match="README_CSV.pdf"):
        rows = read_flows(later_release / "CSV/CSV")
    assert rows["label"].to_list()[::2] == CLASSES
    assert rows.select("Rate", "Variance").rows()[:2] == [(9.5, 0.25), (math.inf, None)]
    assert read_flows(f"{later_release}/CSV/CSV/XSS=web")["label"].to_list() == ["web"] * 2
    assert read_flows(saved(table([window()]), "Monday.pcap.csv"))["label"].to_list() == [None]


def test_its_whole_download_gives_each_row_once(later_release, recwarn):
    assert read_flows(later_release)["label"].to_list() == [*CLASSES, "xss", "xss"]
    said = " ".join(str(each.message) for each in recwarn)
    assert "and 1 more: the same traffic as 'CSV/MERGED_CSV/Merged01.csv'" in said
    assert "Merged42.csv: skipped 1 of 3" in said


@pytest.mark.parametrize("features", ["flow", "columns"])
def test_ton_iots_whole_download_gives_each_flow_once(saved, tmp_path, recwarn, features):
    invented = invent(12)
    invented[1] |= {"src_bytes": "0.0.0.0"}
    for place, number in enumerate((1, 2, 6, 23)):
        flows = invented[3 * place : 3 * place + 3]
        header, *rows = writers.ton_iot(flows).splitlines()
        uid, agent = "C1x," * (number == 6), "curl" if number == 23 else "-"
        lines = ["ts," + "uid," * (number == 6) + f"http_user_agent,{header}"]
        lines += [
            f"{flow['start'].timestamp():.0f},{uid}{agent},{row}"
            for flow, row in zip(flows, rows, strict=True)
        ]
        name = f"Processed_datasets/Processed_Network_dataset/Network_dataset_{number}.csv"
        saved("\r\n".join(lines) + "\r\n", name)
    beside = {
        "Processed_datasets/Processed_IoT_dataset/IoT_Fridge.csv": "date,temp,label\nx,3,0\n",
        "Train_Test_datasets/Network/train_test_network.csv": writers.ton_iot(invented[2:5]),
        "Raw_datasets/network_data/normal_1/conn.log": writers.zeek_tsv(invented[2:]),
        "SecuityEvents_GroundTruth_datasets/GroundTruth_Network_1.csv": (
            "ts,src_ip,src_port,dst_ip,dst_port,proto,type\n1768478340,10.0.0.1,1,10.0.0.2,2,tcp,xss\n"
        ),
        "ReadMe.pdf": "%PDF-1.7",
    }
    for name, content in beside.items():
        saved(content, name)
    with zipfile.ZipFile(saved("", "Description_stats_datasets/stats.xlsx"), "w") as workbook:
        workbook.writestr("[Content_Types].xml", "<Types/>")

    traffic = read_traffic(tmp_path, ReadOptions(features=features))
    expected = [(flow["src_port"], flow["label"]) for flow in invented]
    assert traffic.flows.select("src_port", "label").rows() == expected
    sizes = (traffic.columns if features == "columns" else traffic.flows)["src_bytes"]
    assert sizes.to_list()[:3] == [invented[0]["src_bytes"], None, invented[2]["src_bytes"]]
    if features == "columns":
        assert traffic.columns["http_user_agent"].to_list() == [None] * 9 + ["curl"] * 3
    assert all("passed over" in str(each.message) for each in recwarn) and len(recwarn) == 3

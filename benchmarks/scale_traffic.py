"""Generated rows in the layout of CIC-IoT2023. They show cost, and say nothing about accuracy.

python benchmarks/scale_traffic.py FOLDER --rows 46000000
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
import polars as pl

ROWS_A_FILE = 276_000  # the published set has 169 files
BYTES_A_ROW = 330

# The published rows of each class, in families whose members are hard to tell apart.
FAMILIES = (
    {"DDoS-ICMP_Flood": 7_200_504, "DDoS-ICMP_Fragmentation": 452_489},
    {"DDoS-UDP_Flood": 5_412_287, "DoS-UDP_Flood": 3_318_595, "DDoS-UDP_Fragmentation": 286_925},
    {"DDoS-TCP_Flood": 4_497_667, "DoS-TCP_Flood": 2_671_445},
    {"DDoS-PSHACK_Flood": 4_094_755, "DDoS-ACK_Fragmentation": 285_104},
    {"DDoS-SYN_Flood": 4_059_190, "DDoS-SynonymousIP_Flood": 3_598_138, "DoS-SYN_Flood": 2_028_834},
    {"DDoS-RSTFINFlood": 4_045_285},
    {"Mirai-greeth_flood": 991_866, "Mirai-udpplain": 890_576, "Mirai-greip_flood": 751_682},
    {"DoS-HTTP_Flood": 71_864, "DDoS-HTTP_Flood": 28_790, "DDoS-SlowLoris": 23_426},
    {"Recon-HostDiscovery": 134_378, "Recon-OSScan": 98_259, "Recon-PortScan": 82_284,
     "VulnerabilityScan": 37_382, "Recon-PingSweep": 2_262},
    {"BenignTraffic": 1_098_195, "MITM-ArpSpoofing": 307_593, "DNS_Spoofing": 178_911,
     "DictionaryBruteForce": 13_064, "BrowserHijacking": 5_859, "CommandInjection": 5_409,
     "SqlInjection": 5_245, "XSS": 3_846, "Backdoor_Malware": 3_218, "Uploading_Attack": 1_252},
)  # fmt: skip
CLASSES = {name: rows for family in FAMILIES for name, rows in family.items()}

# A column's typical size and its decimals; None keeps every digit, and a size of 0 marks a flag.
_FLAG = (0, 0)
COLUMNS = {
    "flow_duration": (1, None), "Header_Length": (900, 2), "Protocol Type": (8, 2),
    "Duration": (64, 2), "Rate": (40, None), "Srate": (40, None), "Drate": _FLAG,
    **{f"{flag}_flag_number": _FLAG for flag in ("fin", "syn", "rst", "psh", "ack", "ece", "cwr")},
    **{f"{flag}_count": (0.5, 2) for flag in ("ack", "syn", "fin", "urg", "rst")},
    **dict.fromkeys(("HTTP", "HTTPS", "DNS", "Telnet", "SMTP", "SSH", "IRC", "TCP", "UDP", "DHCP",
                     "ARP", "ICMP", "IPv", "LLC"), _FLAG),
    "Tot sum": (900, 2), "Min": (54, 2), "Max": (120, 2), "AVG": (90, None), "Std": (20, None),
    "Tot size": (90, 2), "IAT": (8e7, None), "Number": (9, 1), "Magnitue": (12, None),
    "Radius": (30, None), "Covariance": (3000, 2), "Variance": (0.2, 2), "Weight": (140, 1),
}  # fmt: skip


def generate(folder: Path, rows: int, files: int | None = None, seed: int = 0) -> None:
    """Write `rows` rows, no two alike, with the classes mixed in each file as published."""
    if (free := shutil.disk_usage(folder).free) < (needed := rows * BYTES_A_ROW + 10**9):
        raise SystemExit(f"{folder} has {free / 1e9:.1f} GB free, and needs {needed / 1e9:.1f}.")
    rng = np.random.default_rng(seed)
    family = np.repeat(np.arange(len(FAMILIES)), [len(members) for members in FAMILIES])
    centres = rng.normal(0, 1.5, (len(COLUMNS), len(FAMILIES)))[:, family]
    centres += rng.normal(0, 0.5, centres.shape)
    parts = -(-rows // ROWS_A_FILE)
    for part, size in enumerate(np.diff(np.linspace(0, rows, parts + 1).astype(int))):
        number = part * (files or parts) // parts
        with open(folder / f"part-{number:05}.csv", "ab") as file:
            _part(size, centres, rng).write_csv(file, include_header=not file.tell())


def _part(size: int, centres: np.ndarray, rng: np.random.Generator) -> pl.DataFrame:
    shares = np.array(list(CLASSES.values())) / sum(CLASSES.values())
    labels = rng.choice(len(CLASSES), size, p=shares)
    table = {}
    for (name, (typical, decimals)), centre in zip(COLUMNS.items(), centres, strict=True):
        noise = rng.random(size) - 0.5
        if typical:
            values = typical * np.exp(centre[labels] / 2 + noise * (0.5 + 4 * noise * noise))
            table[name] = values if decimals is None else values.round(decimals)
        else:
            table[name] = (centre[labels] + noise > 1.5).astype(float)
    return pl.DataFrame(table).with_columns(label=pl.Series(list(CLASSES)).gather(labels))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder")
    parser.add_argument("--rows", type=int, default=46_000_000)
    parser.add_argument("--files", type=int, help="fewer and larger files than published")
    arguments = parser.parse_args()
    arguments.folder.mkdir()
    generate(arguments.folder, arguments.rows, arguments.files)

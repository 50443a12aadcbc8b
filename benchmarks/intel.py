"""What a million indicators cost `detect`, in CPU time and in peak memory.

    python benchmarks/intel.py prepare FOLDER    write the lists, the logs and a baseline
    python benchmarks/intel.py load FOLDER       read each list, and read it again as a reload does
    python benchmarks/intel.py detect FOLDER     the command with no list, and with a million
    python benchmarks/intel.py share FOLDER      the time inside the analyser, on one thread

All is generated. Each flow has a lookup, and with "hits" five devices keep calling a listed peer.
"""

import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

INDICATORS, FLOWS, DEVICES, PEERS = 1_000_000, 2_000_000, 200, 5000
RUNS = 4
LOAD = """
import resource, sys, time
from botsieve.detector.footprint import keep_detection_small
keep_detection_small(None, None)
from botsieve.monitoring.intel.indicators import read_indicators
def now():
    return time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
read_indicators(sys.argv[1])
before = now()
held = read_indicators(sys.argv[2])
seconds, peak = (b - a for a, b in zip(before, now()))
read_indicators(sys.argv[2])
print(f"{seconds:.2f} s, {peak:.0f} MB; {now()[1] - before[1]:.0f} MB in a reload")
"""


def addresses(numbers):
    octets = (pl.lit(pl.Series(numbers >> shift & 255)) for shift in (24, 16, 8, 0))
    return pl.select(pl.concat_str(octets, separator=".")).to_series()


def prepare(folder):
    rng = np.random.default_rng(0)
    numbers = rng.integers(11 << 24, 100 << 24, INDICATORS)
    ips = addresses(numbers)
    names = "host" + pl.Series(rng.integers(0, 10**12, INDICATORS)).cast(pl.String) + ".example"
    networks = addresses(numbers >> 4 << 4) + "/28"
    urls = "http://" + names + "/bins/mips"
    lists = {
        "addresses": ips,
        "networks": networks,
        "domains": names,
        "hosts": "0.0.0.0 " + names,
        "rpz": names + " CNAME .",
        "urls": urls,
        "csv": '"2026-01-01 10:00:00","1","' + ips + ':443","ip:port","https://a.example/1"',
        "mixed": pl.concat([ips[5:450_005], networks[-100_000:], names[:450_000]]),
        "few": pl.concat([ips[:5], networks[-3:], names[:3]]),
    }
    for name, lines in lists.items():
        (folder / f"{name}.txt").write_text(lines.str.join("\n").item() + "\n")
    servers = pl.concat([ips[:5], addresses(rng.integers(128 << 24, 169 << 24, PEERS - 5))])
    sites = "api.site" + pl.Series(range(PEERS)).cast(pl.String) + ".example"
    for day, count in enumerate((FLOWS // 10, FLOWS)):
        device = rng.integers(0, DEVICES, count)
        peer = device * (PEERS // DEVICES) + rng.integers(0, 10, count)
        start = 1_767_225_600 + 86400 * (day + np.sort(rng.random(count)))
        ends = {"id.orig_h": addresses((10 << 24) + 256 + device), "id.orig_p": 40_000}
        conn = {"ts": start, **ends, "id.resp_h": servers[peer], "id.resp_p": 443, "proto": "tcp"}
        conn |= {"duration": 0.2, "orig_bytes": 660, "resp_bytes": 2800, "conn_state": "SF"}
        conn |= {"orig_pkts": 6, "orig_ip_bytes": 900, "resp_pkts": 5, "resp_ip_bytes": 3000}
        dns = {"ts": start - 0.1, **ends, "id.resp_h": "10.0.0.1", "id.resp_p": 53}
        dns |= {"query": sites[peer], "rcode": 0, "answers": servers[peer]}
        (folder / f"day{day}").mkdir(exist_ok=True)
        for kind, columns in ("conn", conn), ("dns", dns):
            header = f"#separator \\x09\n#path\t{kind}\n#fields\t" + "\t".join(columns) + "\n"
            rows = pl.DataFrame(columns).write_csv(separator="\t", include_header=False)
            (folder / f"day{day}" / f"{kind}.log").write_text(header + rows)
    command("train", "--baseline", folder / "day0", "--out", folder / "site.botsieve")


def command(*arguments):
    """Its seconds of CPU time, and its peak memory in MB."""
    line = [sys.executable, "-m", "botsieve", *arguments]
    _, status, used = os.wait4(subprocess.Popen(line, stdout=subprocess.DEVNULL).pid, 0)
    assert status == 0
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 1000


def load(folder):
    for path in sorted(set(folder.glob("*.txt")) - {folder / "few.txt"}):
        print(f"{path.stem:10}", end=" ", flush=True)
        subprocess.run([sys.executable, "-c", LOAD, folder / "few.txt", path], check=True)


def detect(folder):
    plain = "detect", folder / "site.botsieve", folder / "day1", "--json"
    million, few = (("--intel", folder / f"{name}.txt") for name in ("mixed", "few"))
    cases = {"none": (), "million": million, "and hits": (*million, *few)}
    runs = [[command(*plain, *more) for more in cases.values()] for _ in range(RUNS)]
    best = np.min(runs, axis=0)
    for name, (seconds, memory) in zip(cases, best, strict=True):
        more = f"{seconds / best[0, 0] - 1:+.1%}, {memory - best[0, 1]:+.0f} MB"
        print(f"{name:9} {seconds:.2f} s, {memory:.0f} MB ({more})")


def share(folder):
    """Steadier than `detect` on a busy machine, since both parts are of the same run."""
    import botsieve
    from botsieve.monitoring.analysers.threat_list import ThreatList

    spent = Counter()

    def timed(work, name):
        def run(*arguments, **options):
            began = time.process_time()
            result = work(*arguments, **options)
            spent[name] += time.process_time() - began
            return result

        return run

    for method, name in ("read", "load"), ("observe", "match"), ("observe_lookups", "match"):
        setattr(ThreatList, method, timed(getattr(ThreatList, method), name))
    inputs = folder / "site.botsieve", folder / "day1"
    for _ in range(RUNS):
        spent.clear()
        timed(botsieve.detect, "all")(*inputs, intel=folder / "mixed.txt", threads=1)
        load, match = spent["load"], spent["match"]
        rest = spent["all"] - load - match
        print(f"the rest {rest:.2f} s, loading {load / rest:+.1%}, matching {match / rest:+.1%}")


if __name__ == "__main__":
    (where := Path(sys.argv[2])).mkdir(parents=True, exist_ok=True)
    {"prepare": prepare, "load": load, "detect": detect, "share": share}[sys.argv[1]](where)

"""Writes the inputs of everything.py: `python everything_inputs.py FOLDER ROWS NAME...`.

All of it is generated. Models and state are made by the product itself.
"""

import bz2
import gzip
import lzma
import shutil
import subprocess
import sys
import tempfile
import traceback
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import scale_traffic
import zstandard
from everything_files import FIXED, SMALL, Files
from everything_sites import SITE_MAKERS
from generated import dealt, half_ipv6, zeek_header, zeek_lines

import botsieve
from botsieve.demo.traffic import labelled_flows

# isort: split
import generated_fleet
from flows import writers

PIECE = 250_000  # rows made at once
INVENTED = 10_000  # flows of a format, which are then repeated
WIDE = 200
ROWS_A_SMALL_FILE = 200
SITES = {  # the share of attacks, the devices, and how many of them attack
    "usual": (0.02, 200, 10),
    "crowded": (0.2, 2000, 1500),
    "spoofed": (0.7, 200, 2**24),
    "clean": (0, 2000, 1),
    "addresses": (0, 2**24, 1),
}
PACKERS = {
    "gz": partial(gzip.open, compresslevel=1),
    "zst": zstandard.open,
    "bz2": partial(bz2.open, compresslevel=1),
    "xz": partial(lzma.open, preset=0),
}


def day_of(site, rows, seed=1):
    """One day of a site, a piece at a time. Half of its devices use IPv6."""
    share, devices, infected = SITES[site]
    pool = labelled_flows(min(rows, 10_000), np.random.default_rng(seed))
    for first in range(0, rows, PIECE):
        count = min(PIECE, rows - first)
        days = (seed + first / rows, seed + (first + count) / rows)
        hosts = {"devices": devices, "infected": infected}
        yield half_ipv6(dealt(pool, count, share, seed + first, days=days, **hosts))


def mislabelled(flows):
    """One label in fifty is another row's, or else the trees would be stumps."""
    wrong = pl.int_range(pl.len()) % 50 == 49
    return flows.with_columns(
        label=pl.when(wrong).then(pl.col("label").reverse()).otherwise("label")
    )


def log(site, rows, path, opener=open, labelled=False):
    more = ["label"] * labelled
    with opener(path, "wb") as file:
        file.write(zeek_header(*more).encode())
        for flows in day_of(site, rows, seed=int(site != "clean")):
            file.write(zeek_lines(mislabelled(flows), *more).encode())


def small_files(rows, path):
    path.mkdir()
    parts = (
        part for flows in day_of("usual", rows) for part in flows.iter_slices(ROWS_A_SMALL_FILE)
    )
    for number, part in enumerate(parts):
        (path / f"conn.{number:06}.log").write_text(zeek_header() + zeek_lines(part))


def parquet(rows, path):
    pl.concat(day_of("crowded", rows)).write_parquet(path)


def wide(rows, path):
    rng = np.random.default_rng(0)
    with open(path, "wb") as file:
        for first in range(0, rows, PIECE // 10):
            values = rng.integers(1000, size=(min(PIECE // 10, rows - first), WIDE)) / 10
            label = np.where(values[:, :3].sum(axis=1) > 180, "attack", "benign")
            table = pl.DataFrame(values).with_columns(label=label)
            table.write_csv(file, include_header=not first)


def cic_iot2023(rows, path):
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        scale_traffic.generate(Path(folder), rows, files=1)
        next(Path(folder).iterdir()).rename(path)


def repeated(writer, rows, path):
    flows = writers.invent(min(rows, INVENTED))
    lines, one, other = (writer(f).splitlines(True) for f in (flows, flows[:1], flows[1:2]))
    head = next(n for n, line in enumerate(one) if line != other[n])
    with open(path, "w") as file:
        file.writelines(lines[:head])
        body = "".join(line for line in lines[head:] if not line.startswith(("#", "Summary")))
        file.writelines([body] * (rows // len(flows)))


def capture(rows, path):
    """A row is a packet here, and ten make a flow."""

    def packet(number):
        flow, ends = number // 10, ["198.51.100.1:443"]
        ends.insert(number % 2, f"10.0.{flow % 199}.{flow % 251}:{1024 + flow % 60_000}")
        return number / 1000, *ends, ("S", "SA", *["PA"] * 6, "FA", "FA")[number % 10], b"x" * 60

    path.write_bytes(writers.pcap(map(packet, range(rows))))


def nfcapd(rows, path):
    """Here too a row is a packet."""
    path.mkdir()
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        capture(rows, packets := Path(folder, "capture"))
        subprocess.run(["nfpcapd", "-r", packets, "-w", path], capture_output=True, check=True)


def fleet(rows, path):
    generated_fleet.build(path, max(rows // 200, 20))


def owners(_, path):
    from monitoring.outputs.test_names_in_alerts import write_mmdb

    write_mmdb(path, "0.0.0.0/1", {"asn": "AS64500", "as_name": "Example"})


def models(_, path):
    """Each part alone, and all three together."""
    path.mkdir()
    flows = mislabelled(pl.concat(day_of("crowded", 20_000, seed=2)))
    botsieve.train(baseline=pl.concat(day_of("clean", 200_000, seed=0)), out=path / "baseline")
    botsieve.train(flows, evaluations=0, holdout=0, out=path / "ensemble")
    botsieve.simulate(flows, clients=20, rounds=20, out=path / "network")
    botsieve.load(*path.iterdir()).save(path / "all")


def state(rows, path):
    folder = path.parent
    botsieve.detect(folder.parent / "models/all", folder / "crowded", state=path)


def federation(_, path):
    from botsieve.deployment import admin

    admin.init(path, "127.0.0.1", 8443)
    admin.invite(path, "site", path / "site.invite")


def allow_list(_, path):
    rules = [f'network = "10.0.{n}.0/28"\nport = 23' for n in range(20)]
    rules += [f'device = "10.0.1.{n}"\nbehaviour = "flood"' for n in range(0, 40, 2)]
    path.write_text("".join(f"[[allow]]\n{rule}\n" for rule in rules))


def label_rules(_, path):
    rules = (f'[[rule]]\naddresses = "10.0.{n}.0/26"\nlabel = "kind-{n}"\n' for n in range(8))
    path.write_text('default = "benign"\n' + "".join(rules))


MAKERS = {
    **{site: partial(log, site) for site in SITES},
    **{suffix: partial(log, "crowded", opener=opener) for suffix, opener in PACKERS.items()},
    **{writer.__name__: partial(repeated, writer) for writer in writers.WRITERS},
    **{make.__name__: make for make in (small_files, parquet, wide, capture, models, state)},
    **{make.__name__: make for make in (cic_iot2023, federation, allow_list, label_rules)},
    "labelled": partial(log, "crowded", labelled=True),
    **{make.__name__: make for make in (nfcapd, fleet, owners)},
    **SITE_MAKERS,
}


def make(folder, rows, name):
    path = Files(folder, rows, name).input
    if path.exists():  # as part of an earlier one
        return
    if rows > SMALL and name not in FIXED:
        sample = Files(folder, SMALL, name).input
        needed = 2 * rows // SMALL * (sample.stat().st_size if sample.is_file() else 0)
        if needed > shutil.disk_usage(folder).free:
            raise RuntimeError(f"{path} and its outputs need {needed / 1e9:.0f} GB")
    # So that an interrupted run leaves no half-written input.
    draft = path.with_name(f"draft-{name}")
    shutil.rmtree(draft, ignore_errors=True)
    path.parent.mkdir(exist_ok=True)
    MAKERS[name](rows, draft)
    draft.rename(path)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[3:]:
        try:
            make(Path(sys.argv[1]), int(sys.argv[2]), name)
        except Exception:  # the cases that need it fail, and the others go on
            print(f"The input {name}: {traceback.format_exc(-3)}")

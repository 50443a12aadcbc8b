"""What the detector catches on the IoT-23 captures, and what it flags wrongly.

    python benchmarks/detection.py baseline          each capture, with no attack labels
    python benchmarks/detection.py network           all captures as one network, with new leases
    python benchmarks/detection.py parts [FOLDER]    leave one capture out; FOLDER keeps the models

A baseline learns from the earlier half of a capture's benign flows. It is tested on the later half
and on every malicious flow.
"""

import sys
import tempfile
import warnings
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

import botsieve
from botsieve.detector.detector import Detector
from botsieve.features.site_options import SiteOptions
from botsieve.flows.record import Traffic
from botsieve.monitoring.api import detect
from botsieve.monitoring.learning import learn_baseline

DATA = Path(__file__).resolve().parents[2] / "shared/data/iot-23"
CHOSEN_ON, HELD_OUT = ("34-1", "20-1", "4-1"), ("21-1", "44-1", "5-1")
BENIGN = pl.col("label") == "benign"
MIDNIGHT = datetime(2026, 1, 5, tzinfo=UTC)
MOVES = (4, 14)  # hours into the merged day at which every device takes its neighbour's address


def read(capture):
    folder = next(DATA.glob(f"*Capture-{capture}"))
    return botsieve.read_flows(next(folder.glob("*.*")))


def halves(flows):
    benign = flows.filter(BENIGN)["start"].sort()
    early = BENIGN & (pl.col("start") < benign[len(benign) // 2])
    return flows.filter(early), flows.filter(~early)


def rates(flagged, flows):
    benign = flows.select(BENIGN).to_series().to_numpy()
    return [flagged[rows].mean() if rows.any() else None for rows in (~benign, benign)]


def percent(share):
    return "-" if share is None else f"{share:.1%}"


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def baseline():
    row("capture", "malicious", "caught", "later benign", "flagged", "incidents")
    for capture in CHOSEN_ON + HELD_OUT:
        clean, later = halves(read(capture))
        detector = Detector([learn_baseline(Traffic(clean)).baseline])
        caught, wrong = rates(detector.score(Traffic(later))["malicious"].to_numpy(), later)
        n_benign, incidents = (
            later.filter(BENIGN).height,
            detect(detector, Traffic(later)).incidents,
        )
        row(
            capture,
            later.height - n_benign,
            percent(caught),
            n_benign,
            percent(wrong),
            len(incidents),
        )


def merged(folder):
    """The clean traffic, the day that follows it, its dhcp.log, and each main device's capture."""
    captures, cleans, laters, leases, owners = CHOSEN_ON + HELD_OUT, [], [], [], {}
    for number, capture in enumerate(captures):
        flows = read(capture)
        main, hardware = flows["src_ip"].mode()[0], f"02:00:00:00:00:{number:02x}"
        owners[hardware] = capture
        start = pl.col("start") - flows["start"].min() + MIDNIGHT
        moved = sum(pl.col("start") >= MIDNIGHT + timedelta(hours=hours) for hours in MOVES)
        address = pl.format("192.168.7.{}", 10 + (moved + number) % len(captures))
        ends = [
            pl.when(pl.col(end) == main).then(address).otherwise(end).alias(end)
            for end in ("src_ip", "dst_ip")
        ]
        for part, shift, parts in zip(halves(flows), (2, 0), (cleans, laters), strict=True):
            placed = part.with_columns(start - timedelta(days=shift))
            parts.append(placed.with_columns(*ends, capture=pl.lit(capture)))
        for step, hours in enumerate((-49, *MOVES)):
            when = (MIDNIGHT + timedelta(hours=hours)).timestamp()
            leases.append(f"{when}\t{hardware}\t192.168.7.{10 + (step + number) % len(captures)}\n")
    log = Path(folder, "dhcp.log")
    log.write_text("#separator \\x09\n#fields\tts\tmac\tassigned_addr\n" + "".join(sorted(leases)))
    return *(pl.concat(parts).sort("start") for parts in (cleans, laters)), log, owners


def network():
    with tempfile.TemporaryDirectory() as folder:
        clean, later, log, owners = merged(folder)
        infected = set(later.filter(~BENIGN)["capture"])
        for title, flows, dhcp in (
            ("with dhcp.log", later, log),
            ("with dhcp.log, and the malicious flows taken out", later.filter(BENIGN), log),
            ("without dhcp.log", later, ()),
        ):
            learnt = learn_baseline(Traffic(clean.drop("capture")), site=SiteOptions(dhcp=dhcp))
            found = detect(Detector([learnt.baseline]), Traffic(flows.drop("capture")), dhcp=dhcp)
            print(f"\n{title}: {len(found.incidents)} incidents, {len(found.notices)} notices")
            for rank, device in enumerate(found.devices[: len(owners) + 1], start=1):
                capture = owners.get(device.device, device.name)
                truth = "infected" if capture in infected else "clean" if dhcp else "?"
                row(
                    rank, capture, truth, device.incidents, device.severity and device.severity.word
                )
        span = (pl.col("start").max() - pl.col("start").min()).dt.total_seconds() / 86400
        days = dict(later.filter(BENIGN).group_by("capture").agg(span).rows())
        print(
            "\nDays of later benign traffic:",
            {name: round(d, 2) for name, d in sorted(days.items())},
        )


def trained_without(capture, folder):
    others = [Traffic(read(name)) for name in CHOSEN_ON + HELD_OUT if name != capture]
    Path(folder).mkdir(parents=True, exist_ok=True)
    paths = [Path(folder, f"{kind}-{capture}.botsieve") for kind in ("network", "ensemble")]
    if not paths[0].exists():
        botsieve.simulate(others, clients=20, rounds=60, out=paths[0])
    if not paths[1].exists():
        botsieve.train(others, holdout=0, evaluations=0, out=paths[1])
    return [botsieve.load(path).parts[0] for path in paths]


def parts(folder=None):
    ways = ("network", "ensemble", "baseline", "any part", "two of three", "botsieve", "incidents")
    row("capture: caught / benign flagged", *ways)
    with tempfile.TemporaryDirectory() as scratch:
        for capture in CHOSEN_ON + HELD_OUT:
            clean, later = halves(read(capture))
            three = [
                *trained_without(capture, folder or scratch),
                learn_baseline(Traffic(clean)).baseline,
            ]
            *alone, together = (
                Detector(chosen).score(Traffic(later))["malicious"].to_numpy()
                for chosen in (*([part] for part in three), three)
            )
            votes = np.sum(alone, axis=0)
            cells = (
                " / ".join(map(percent, rates(flagged, later)))
                for flagged in (*alone, votes >= 1, votes >= 2, together)
            )
            row(capture, *cells, len(detect(Detector(three), Traffic(later)).incidents))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"baseline": baseline, "network": network, "parts": parts}[sys.argv[1]](*sys.argv[2:])

"""Sites train together while some of them lie, and then a gateway watches a new infection."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ..detector.detector import Detector
from ..errors import InputError
from ..flows.record import BENIGN
from ..monitoring.api import Detection, detect
from ..reports.detection import write_detection_report
from ..seeds import stream
from ..simulation.axes import expand
from ..simulation.result import Simulation
from ..simulation.run import simulate_all
from ..storage.files import replacing
from ..training.api import train
from .traffic import NAMES, day_of_flows, labelled_flows, lookups_before

SITES, LIARS = 20, 8
# This traffic is learned at once, and honest updates then dwindle. Reversed at the attack's usual
# factor they do no harm, so the sieve lifts its flags, and rounding decides how many are left.
FACTOR = 20
MODEL, LOG, REPORT = "generated.botsieve", "generated-flows.csv", "generated-report.html"
LOOKUPS, DEVICES, STATE = "generated-dns.log", "generated-devices.csv", "generated-state"


@dataclass(frozen=True)
class Chapter:
    """One federation, and the kinds of generated traffic that its model mostly misnames."""

    run: Simulation
    misnamed: list[str]


@dataclass(frozen=True)
class Story:
    chapters: list[Chapter]
    detection: Detection


def tell(
    folder: Path,
    threads: int | None = None,
    progress: Callable[[str, float, float], None] | None = None,
) -> Story:
    """Leave the model, a day's logs, the report and a state folder for the console in `folder`."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    rng = stream(0, "demo")
    size = {"attackers": LIARS / SITES, "clients": SITES, "rounds": 30, "alpha": 0.1}
    size["site_models"] = 0
    runs = expand(rule="fedavg", **size)
    runs += expand(
        rule=["fedavg", "fedsecure", "sieve"], attack="ipm", set={"factor": FACTOR}, **size
    )
    results = list(
        simulate_all(labelled_flows(1500, rng), runs, threads=threads, progress=progress)
    )
    baseline = train(baseline=day_of_flows(0, rng)).detector
    detector = Detector([*results[-1].detector.parts, *baseline.parts])
    detector.save(folder / MODEL)
    flows = day_of_flows(1, rng, infected=True)
    for name, write in (
        (LOG, flows.write_csv),
        (LOOKUPS, lookups_before(flows).write_ndjson),
        (DEVICES, pl.DataFrame({"name": NAMES.values(), "address": NAMES.keys()}).write_csv),
    ):
        with replacing(folder / name) as file:
            write(file)
    shutil.rmtree(folder / STATE, ignore_errors=True)  # of an earlier demo
    detection = detect(
        detector,
        [folder / LOG, folder / LOOKUPS],
        site="generated traffic",
        state=folder / STATE,
        devices=folder / DEVICES,
    )
    write_detection_report(detection, folder / REPORT)
    return Story([Chapter(result, _misnamed(result)) for result in results], detection)


def _misnamed(result: Simulation) -> list[str]:
    classes = result.metrics["per_class"]
    return sorted(
        (name for name in classes if classes[name]["recall"] < 0.5), key=lambda n: n != BENIGN
    )

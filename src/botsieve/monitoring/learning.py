"""`train --baseline`: hunts through the traffic while learning it, and leaves out what it finds."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import polars as pl

from ..detector.baseline.learning import Learner, LearntBaseline, Suspects
from ..detector.batching import merged
from ..detector.detector import Scored
from ..errors import warn
from ..features.site_options import SiteOptions
from ..flows.options import ReadOptions
from ..flows.reading import Reader, Sources
from ..flows.record import BENIGN, Traffic
from . import behaviours
from .alerts import SHARED, Alert
from .analysers.base import FAINT, Analyser, analysers_of
from .behaviours import Severity
from .hunting import NoModel
from .incidents.tracker import Findings
from .pipeline import Pipeline
from .settings import DetectSettings

_MOST_FOUND = 500_000  # contacts with findings
_MOST_WARNINGS = 10
# What these find taints a whole service. Any other finding taints only its peer.
_OF_SERVICES = ("scan", "flood", "botnet-service")
_SCANS = (behaviours.HOST_SCAN, behaviours.PORT_SCAN)


def learn_baseline(
    sources: Sources,
    reading: ReadOptions | None = None,
    site: SiteOptions | None = None,
    progress: Callable[[str, float, float], None] | None = None,
) -> LearntBaseline:
    """Learn what each device does, from files or frames of traffic that is believed clean."""
    reading = replace(reading or ReadOptions(), features="flow", names=True)
    learner, found, labelled = Learner(), _Found(), 0

    def clean() -> Iterator[Traffic]:
        nonlocal labelled
        for traffic in merged(Reader(sources, reading)):
            kept = traffic.take((traffic.flows["label"].fill_null(BENIGN) == BENIGN).to_numpy())
            labelled += len(traffic) - len(kept)
            yield replace(kept, names=traffic.names)

    def learn(batch: Scored) -> None:
        if len(batch.traffic) and batch.seen is not None:
            learner.add(batch.traffic, batch.seen)
        if progress:
            progress(f"reading clean traffic: {learner.flows:,} flows", 0, 1)

    with ExitStack() as stack:
        settings = DetectSettings(NoModel(), reading, site or SiteOptions())
        pipeline = Pipeline(settings, analysers_of(()), [], stack, sources=sources)
        pipeline.on_batch.append(learn)
        pipeline.on_findings += [found.add, lambda rows, _: learner.add_peers(rows)]
        incidents = pipeline.run_over(clean()).incidents
    if labelled:
        warn(f"{labelled:,} flows are labelled as attacks, and are left out of the baseline.")
    observer = pipeline.enricher.observer
    suspects = found.suspects([each for each in incidents if each.severity >= Severity.MEDIUM])
    for words in suspects.words[:_MOST_WARNINGS]:
        warn(f"The clean traffic looks infected: {words}")
    if progress:
        progress("learning devices", 0, 1)
    learnt = learner.finish(observer.devices, suspects, labelled)
    return replace(learnt, baseline=replace(learnt.baseline, sensor=observer.sensor.describe()))


class _Found:
    """Where each analyser has had findings that may be of medium severity or more."""

    def __init__(self) -> None:
        types: dict[str, Any] = {
            "device": pl.String,
            "device_hash": pl.UInt64,
            "service_id": pl.Int32,
        }
        self._contacts = pl.DataFrame(schema=types | {"peer_key": pl.Int64, "finder": pl.String})

    def add(self, rows: pl.DataFrame, found: dict[Analyser, Findings]) -> None:
        for analyser, findings in found.items():
            serious = (findings.weight > FAINT) & (
                findings.plain | (findings.severity >= Severity.MEDIUM)
            )
            if serious.any():
                contacts = rows[self._contacts.columns[:-1]].filter(serious)
                if analyser.name in _OF_SERVICES:
                    contacts = contacts.with_columns(peer_key=pl.lit(0, pl.Int64))
                contacts = contacts.with_columns(finder=pl.lit(analyser.name))
                contacts = pl.concat([self._contacts, contacts])
                self._contacts = contacts.unique(maintain_order=True).head(_MOST_FOUND)

    def suspects(self, incidents: list[Alert]) -> Suspects:
        """What stands behind these incidents."""
        raised = [(each.device_key, part) for each in incidents for part in each.parts]
        finders = pl.DataFrame(raised, {"device": pl.String, "finder": pl.String}, orient="row")
        of_crowds = finders.filter(pl.col("device").is_in(SHARED))["finder"]
        contacts = pl.concat(
            [
                self._contacts.join(finders, on=["device", "finder"], how="semi"),
                self._contacts.filter(pl.col("finder").is_in(of_crowds.implode())),
            ]
        )
        whole = pl.col("finder").is_in(_OF_SERVICES)
        scanners = [a.device_key for a in incidents if a.kind in _SCANS]
        words = [
            f"{alert.name} ({alert.title}): {alert.reason}. It is not learnt as normal; put it on "
            "the allow-list if it is expected."
            for alert in incidents
        ]
        return Suspects(
            contacts.filter(whole),
            contacts.filter(~whole),
            pl.Series(scanners, dtype=pl.String),
            words,
        )

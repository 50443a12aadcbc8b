"""`train --baseline`: hunts through the traffic while learning it, and leaves out what it finds."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace

from ..detector.baseline.learning import Learner, LearntBaseline
from ..detector.batching import merged
from ..detector.detector import Scored
from ..errors import warn
from ..features.site_options import SiteOptions
from ..flows.options import ReadOptions
from ..flows.reading import Reader, Sources
from ..flows.record import BENIGN, Traffic
from .analysers.base import analysers_of
from .hunting import NoModel
from .pipeline import Pipeline
from .settings import DetectSettings
from .suspicions import Suspicions

_MOST_WARNINGS = 10


def learn_baseline(
    sources: Sources,
    reading: ReadOptions | None = None,
    site: SiteOptions | None = None,
    progress: Callable[[str, float, float], None] | None = None,
) -> LearntBaseline:
    """Learn what each device does, from files or frames of traffic that is believed clean."""
    reading = replace(reading or ReadOptions(), features="flow", names=True, by_time=True)
    learner, found, labelled = Learner(), Suspicions(), 0

    def clean() -> Iterator[Traffic]:
        nonlocal labelled
        blocks = replace(reading, block_bytes=pipeline.reading.block_bytes)
        for traffic in merged(Reader(sources, blocks)):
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
        pipeline.on_lookups.append(learner.add_lookups)
        incidents = pipeline.run_over(clean()).incidents
    if labelled:
        warn(f"{labelled:,} flows are labelled as attacks, and are left out of the baseline.")
    observer = pipeline.enricher.observer
    suspects = found.suspects(incidents)
    for words in suspects.words[:_MOST_WARNINGS]:
        warn(f"The clean traffic looks infected: {words}")
    if progress:
        progress("learning devices", 0, 1)
    learnt = learner.finish(observer.devices, suspects, labelled)
    return replace(learnt, baseline=replace(learnt.baseline, sensor=observer.sensor.describe()))

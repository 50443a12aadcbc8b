"""`botsieve.detect`: from traffic to incidents."""

import math
import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from ..detector.combining import SCORES
from ..detector.detector import Detector, Scored
from ..errors import InputError, listed, require, warn
from ..features.site_options import split_options
from ..flows.collector.feed import NetflowFeed
from ..flows.collector.listening import Listening
from ..flows.io.export import exporting
from ..flows.reading import Reader, Sources
from . import feeds, following
from .alerts import Alert
from .analysers.base import Given, analysers_of
from .analysers.threat_list import ThreatList
from .counted_history import learn_counted
from .netflow import CollectorWatch
from .outputs.metrics import serving
from .outputs.receivers import sinks_of
from .outputs.sinks import Callback, Sink
from .pipeline import Pipeline
from .settings import DetectSettings
from .state_folder import claimed
from .summary import Detection
from .words import counted

SILENCE = 900.0
_REPORT_EVERY = 2.0  # seconds
_Path = str | os.PathLike[str]


def detect(
    model: Detector | _Path | Sequence[_Path],
    sources: "Sources" = (),
    *,
    follow: bool = False,
    learn: bool = False,
    interface: str | Sequence[str] = (),
    netflow: str | int | None = None,
    exporters: str | Sequence[str] = (),
    state: _Path | None = None,
    site: str | None = None,
    allow: _Path | None = None,
    intel: _Path | Sequence[_Path] = (),
    asn: _Path | None = None,
    analysers: Given | Sequence[Given] = (),
    notify: str | Sequence[str] = (),
    notify_severity: str = "medium",
    scores: _Path | None = None,
    metrics: str | int | None = None,
    silence: float = SILENCE,
    threads: int | None = None,
    on_alert: Callable[[Alert], object] | Sink | None = None,
    on_batch: Callable[[Scored], object] | None = None,
    on_summary: Callable[[Detection], object] | None = None,
    stop: threading.Event | None = None,
    progress: Callable[[str, float, float], None] | None = None,
    **options: Any,
) -> Detection:
    """Score traffic with a model, or with several files that each hold other parts.

    Inputs are read in the order of their times, and `scores` are written in the order given.
    `on_batch` sees every scored batch. `on_alert` gets each incident and notice once at the end,
    worst first. With `follow` it gets them as they open, change and close, `on_summary` gets the
    outcome so far each minute, `progress` is called once, when following begins, and the call
    returns once `stop` is set. If `on_alert` raises an error, the next run with the same `state`
    sends that alert again. `analysers` are your own: instances, classes, or `module:Name`.
    With `learn` it follows, and learns each device that the model lacks, as `watch` does.
    `intel` are files of threat lists, and `asn` is an .mmdb file that names the peers' owners.
    `netflow` is the `[HOST:]PORT` at which routers' exports are taken, and implies `follow`;
    `exporters` are the addresses or networks that may send them.
    `notify` are URLs: Apprise's, which hear of incidents from `notify_severity` up, or syslog's.
    `options` are those of `Detector.score`.
    """
    interfaces = [interface] if isinstance(interface, str) else list(interface)
    require(0 <= silence < math.inf, "--silence", "a number of seconds, or 0 for never", silence)
    require(site is None or 0 < len(site.strip()) <= 200, "--site", "1 to 200 characters", site)
    exporters = [exporters] if isinstance(exporters, str) else list(exporters)
    if exporters and netflow is None:
        raise InputError("--exporter lists the routers that may send to --netflow. Add that.")
    listening = None if netflow is None else Listening.parse(netflow, exporters)
    follow = follow or learn or listening is not None
    if not follow and (interfaces or metrics is not None):
        raise InputError("--interface and --metrics are for live traffic. Add --follow.")
    if follow and options.get("labels") is not None:
        raise InputError("Followed traffic takes no labels. Label its incidents with `mark`.")
    if not isinstance(model, Detector):
        model = [
            Path(each) for each in ([model] if isinstance(model, str | os.PathLike) else model)
        ]
    settings = DetectSettings(
        model,
        *split_options(options),
        site,
        None if state is None else Path(state),
        None if allow is None else Path(allow),
        None if asn is None else Path(asn),
    )
    sinks = sinks_of(notify, notify_severity)
    if on_alert is not None:
        sinks.append(on_alert if isinstance(on_alert, Sink) else Callback(on_alert))
    chosen = analysers_of(analysers)
    lists = [Path(each) for each in ([intel] if isinstance(intel, str | os.PathLike) else intel)]
    threats = next(each for each in chosen if isinstance(each, ThreatList))
    threats.read(lists, settings.state, following=follow)
    with ExitStack() as stack:
        if settings.state is not None:
            stack.enter_context(claimed(settings.state))
        pipeline = Pipeline(
            settings, chosen, sinks, stack, sources=None if follow else sources, learn=learn
        )
        pipeline.on_batch += [on_batch] if on_batch else []
        reader = None if follow else Reader(sources, pipeline.reading, progress)
        if scores is not None:
            read = [*settings.detector_files, *settings.devices.several("dhcp"), settings.allow]
            read += [*lists, settings.asn]
            read += reader.paths if reader else _names(sources)
            write = stack.enter_context(exporting(Path(scores), inputs=read))
            write(pl.DataFrame(schema=SCORES))
            pipeline.on_batch.append(_until_it_fails(partial(_write_scores, write, reader), stack))
        if reader is not None:
            return pipeline.run([feeds.Files(reader, pipeline.counted)], threads=threads)
        _keep_current(threats, pipeline)
        if metrics is not None:
            stack.enter_context(serving(pipeline.gauges, str(metrics)))
        if pipeline.has_unlearnt_past:
            learn_counted(pipeline, _names(sources), stop)
        names, parts = _names(sources), " and ".join(p.kind for p in pipeline.detector.parts)
        places = pipeline.state.places
        collector = _collect(listening, pipeline, silence, stack) if listening else None
        lag, reading = pipeline.enricher.lag, pipeline.reading
        followed = following.follow(
            names, interfaces, places, pipeline.counted, reading, stack,
            lag=lag, collector=collector, history=learn,
        )  # fmt: skip
        pipeline.enricher.follow(following.lease_logs(names, settings.devices.several("dhcp")))
        inputs = [*names, *interfaces, *([collector.name] if collector else [])]
        opening = f"Following {listed(inputs)}{f' with the {parts}' if parts else ''}."
        if learn and progress:
            pipeline.on_look.append(_reporter(pipeline, progress))
        return pipeline.run(
            followed,
            stop=stop,
            silence=silence,
            on_start=progress and (lambda: progress(opening, 0, 0)),
            on_summary=on_summary,
        )


def _reporter(
    pipeline: Pipeline, progress: Callable[[str, float, float], None]
) -> Callable[[object], None]:
    """Says how far learning has got whenever that changes, and at most every few seconds."""
    said, looked = "", -math.inf

    def report(_: object) -> None:
        nonlocal said, looked
        if time.monotonic() - looked < _REPORT_EVERY:
            return
        shares, looked = list(pipeline.progress().values()), time.monotonic()
        waiting = [share for share in shares if share < 1]
        words = f"Learnt {len(shares) - len(waiting):,} of {counted(len(shares), 'device')}."
        if waiting:
            hours = 3 * math.ceil(8 * (1 - max(waiting)))
            words += f" The hunt judges the rest; the next needs up to {hours} hours more."
        if shares and words != said:
            progress(said := words, len(shares) - len(waiting), len(shares))

    return report


def _keep_current(threats: ThreatList, pipeline: Pipeline) -> None:
    def count(reloads: int) -> None:
        pipeline.gauges.reloads += reloads

    threats.on_reload = count
    pipeline.on_look += [lambda _: threats.refresh(), lambda alerter: alerter.owners.refresh()]


def _collect(
    listening: Listening, pipeline: Pipeline, silence: float, stack: ExitStack
) -> NetflowFeed:
    state = pipeline.state
    feed = NetflowFeed(listening, pipeline.settings.state, state.places, pipeline.reading)
    stack.enter_context(closing(feed))
    watch = CollectorWatch(feed.supervisor, listening, state, pipeline.gauges, silence)
    pipeline.on_saved.append(feed.on_saved)
    pipeline.on_look.append(watch.look)
    return feed


def _write_scores(write: Callable[..., None], reader: Reader | None, batch: Scored) -> None:
    """The rows are in the order in which the inputs were given, whichever was read first."""
    parts = reader.as_given(batch.traffic.flows, batch.scores) if reader else [(batch.scores, 0)]
    for rows, rank in parts:
        write(rows, rank)


def _until_it_fails(
    write: Callable[[Scored], object], stack: ExitStack
) -> Callable[[Scored], None]:
    """A file that cannot be written fails the run only at its end, once the alerts are out."""
    failed = False

    def fail(error: OSError) -> None:
        raise error

    def attempt(batch: Scored) -> None:
        nonlocal failed
        try:
            if not failed:
                write(batch)
        except OSError as error:
            failed = True
            stack.callback(fail, error)
            warn(f"{error} No more scores are written.")

    return attempt


def _names(sources: "Sources") -> list[str]:
    given: list[Any] = list(sources) if isinstance(sources, list | tuple) else [sources]
    if not all(isinstance(each, str | os.PathLike) for each in given):
        raise InputError("Only a log, a folder, - or an interface can be followed, not a frame.")
    names = [os.fspath(each) for each in given]
    for name in names:
        if not os.path.exists(name) and os.path.exists(name.rpartition("=")[0]):
            raise InputError(f"{name}: a followed log takes no label. Label incidents with `mark`.")
    return names

"""`botsieve detect`."""

import json
import signal
import sys
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ...deployment.logs import log_to_stderr
from ...errors import InputError, printable
from ...gateway.options import check_reporting
from ...storage.files import check_writable
from ..detection_options import Allow, Analysers, Asn, Intel, Site
from ..input_options import InputFormat, SiteDevices, Timezone
from ..option_groups import option, with_groups
from ..printing import AsJson, Threads, print_json, print_table, progress_bar
from ..reporting_options import Reporting
from ..service import check_federation

if TYPE_CHECKING:
    from ...monitoring.summary import Detection


@with_groups
def command(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")],
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="FILE...", help="Files, folders, globs or -, plain or compressed."),
    ] = None,
    others: Annotated[
        list[Path] | None,
        typer.Option("--with", metavar="MODEL", help="Add another file's parts. May be repeated."),
    ] = None,
    site: Site = None,
    allow: Allow = None,
    intel: Intel = None,
    asn: Asn = None,
    analyser: Analysers = None,
    follow: Annotated[
        bool, option("Live", "--follow", None, "Keep reading, and send alerts as they arise.")
    ] = False,
    interface: Annotated[
        list[str] | None, option("Live", "--interface", "NAME", "Capture on this interface.")
    ] = None,
    netflow: Annotated[
        str | None,
        option("Live", "--netflow", "[HOST:]PORT", "Take NetFlow, IPFIX and sFlow, on loopback."),
    ] = None,
    exporter: Annotated[
        list[str] | None,
        option("Live", "--exporter", "ADDRESS", "With --netflow: only from here. May be repeated."),
    ] = None,
    state: Annotated[
        Path | None, option("Live", "--state", "DIR", "Keep the place and the incidents here.")
    ] = None,
    silence: Annotated[
        float, option("Live", "--silence", "SECONDS", "Alert after so long with no flow; 0 never.")
    ] = 900,
    metrics: Annotated[
        str | None,
        option("Live", "--metrics", "[HOST:]PORT", "Serve Prometheus metrics, on loopback."),
    ] = None,
    join: Annotated[
        Path | None, option("Live", "--join", "INVITE", "Take part in a federation as well.")
    ] = None,
    settle: Annotated[
        float, option("Live", "--settle", "SECONDS", "With --join: when a quiet flow is benign.")
    ] = 3600,
    labelled: Annotated[
        list[str] | None, option("Live", "--labelled", "FILE", "With --join: train on this too.")
    ] = None,
    alert_format: Annotated[
        Literal["eve", "ocsf", "ecs", "syslog", "text"] | None,
        option("Output", "--format", None, "By default text on a terminal, and eve into a pipe."),
    ] = None,
    notify: Annotated[
        list[str] | None,
        option("Output", "--notify", "URL", "Apprise's URL or syslog+tcp://. May be repeated."),
    ] = None,
    notify_severity: Annotated[
        Literal["info", "low", "medium", "high"],
        option("Output", "--notify-severity", None, "The least that Apprise's URLs are told of."),
    ] = "medium",
    scores: Annotated[
        Path | None, option("Output", "--scores", "OUT", "A row per flow, as .csv or .parquet.")
    ] = None,
    report: Annotated[
        Path | None, option("Output", "--report", "OUT.html", "One self-contained page.")
    ] = None,
    *,
    reporting: Reporting,
    devices: SiteDevices,
    timezone: Timezone = None,
    input_format: InputFormat = None,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Find incidents in traffic: in files, or live with --follow or --netflow.

    \f

    `--json` prints one object with `flows`, `flagged`, `seconds`, `incidents`, `notices` and
    `devices`, worst first, and `problems`: what could not be saved or sent. With `--follow`, an
    object for each alert comes before it. `--report` is then rewritten every minute, and `--scores`
    appears at the end.

    `--scores` has the rows in the order given, though inputs are judged in the order of their
    times.
    """
    follow = follow or netflow is not None
    if not (files or interface or netflow is not None):
        raise InputError("Give a model and then the traffic: botsieve detect MODEL FILE...")
    if as_json and alert_format:
        raise InputError("--json and --format both choose what is printed. Give one of them.")
    if join is not None and not (follow and state):
        raise InputError("--join needs --follow and --state DIR.")
    if labelled and join is None:
        raise InputError("--labelled gives a federation more to train on. Add --join INVITE.")
    check_reporting(**vars(reporting), joins=join is not None)
    if report is not None:
        check_writable(
            report,
            inputs=[
                model,
                *(others or []),
                *(files or []),
                allow,
                intel,
                asn,
                devices.devices,
                devices.dhcp,
                join,
                labelled,
                state,
            ],
        )
    from ...detector.footprint import keep_detection_small
    from ...gateway.kernels import compile_kernels

    keep_detection_small(threads, compile_kernels if join else None)
    from ...monitoring.api import detect
    from ...monitoring.outputs.formats import FORMATS
    from ...monitoring.outputs.sinks import StandardOutput

    chosen = alert_format or ("text" if sys.stdout.isatty() else "eve")
    as_table = chosen == "text" and not (follow or as_json)
    stop = threading.Event()
    if follow:
        set_on_signals(stop)

    output = None
    if as_json and follow:
        output = StandardOutput(lambda alert: json.dumps(alert.to_json(), allow_nan=False))
    elif not (as_json or as_table):
        output = StandardOutput(FORMATS[chosen])

    def write_report(detection: "Detection") -> None:
        if report is not None:
            from ...reports.detection import write_detection_report

            write_detection_report(detection, report)

    with ExitStack() as stack:
        progress = _announce if follow else stack.enter_context(progress_bar())
        if join is not None and state is not None:
            check_federation()
            from ...gateway.api import joined

            log_to_stderr()
            options = {"settle": settle, "timezone": timezone, **vars(reporting)}
            stack.enter_context(joined(join, labelled, state, **options))
        detection = detect(
            [model, *(others or [])],
            files or [],
            follow=follow,
            interface=interface or (),
            netflow=netflow,
            exporters=exporter or (),
            state=state,
            site=site,
            allow=allow,
            intel=intel or (),
            asn=asn,
            analysers=analyser or (),
            notify=notify or (),
            notify_severity=notify_severity,
            scores=scores,
            metrics=metrics,
            silence=silence,
            threads=threads,
            on_alert=output,
            on_summary=write_report if report else None,
            stop=stop,
            progress=progress,
            timezone=timezone,
            format=input_format,
            **vars(devices),
        )
    for problem in detection.problems:
        print(f"error: {printable(problem)}", file=sys.stderr)
    if as_json:
        print_json(detection.to_json())
    elif as_table:
        print_detection(detection)
    else:
        print(_totals(detection), file=sys.stderr)
    write_report(detection)  # last, since a disk that is full must not cost what is printed
    if detection.problems:
        raise typer.Exit(1)


def set_on_signals(stop: threading.Event) -> None:
    # From another thread, since the handler may interrupt a `wait` that holds the event's lock.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())


def _announce(what: str, *_: float) -> None:
    print(printable(what), file=sys.stderr)


def print_detection(detection: "Detection") -> None:
    alerts = [*detection.incidents, *detection.notices]
    if alerts:
        print_table(
            ["incident", "severity", "device", "first seen (UTC)", "what", "raised by"],
            [
                (
                    alert.id,
                    alert.severity.word,
                    alert.caption,
                    f"{alert.first:%Y-%m-%d %H:%M}" if alert.timed else None,
                    alert.sentence,
                    ", ".join(alert.parts) or None,
                )
                for alert in alerts
            ],
        )
    print(_totals(detection))


def _totals(detection: "Detection") -> str:
    incidents = detection.incidents
    strays = detection.flagged - sum(alert.flows for alert in incidents)
    line = f"{detection.site}: {detection.flows:,} flows, {detection.flagged:,} flagged, "
    line += f"{len(incidents):,} incident{'s' * (len(incidents) != 1)}."
    if strays > 0:
        line += f" Flagged flows in none of them: {strays:,}."
    if not all(alert.timed for alert in incidents):
        line += " The input has no times, so alerts bear this run's."
    return printable(line)

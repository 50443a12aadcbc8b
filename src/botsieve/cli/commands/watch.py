"""`botsieve watch`."""

import json
import sys
import threading
from pathlib import Path
from typing import Annotated, Literal

import typer

from ...deployment.logs import log_to_stderr
from ...errors import InputError, printable
from ..detection_options import Allow, Analysers, Asn, Intel, Site
from ..input_options import InputFormat, SiteDevices, Timezone
from ..option_groups import option, with_groups
from ..printing import AsJson, Threads
from ..reporting_options import Reporting
from ..service import check_federation
from .detect import set_on_signals

_Several = list[str] | None


@with_groups
def command(
    inputs: Annotated[
        _Several,
        typer.Argument(metavar="INPUT...", help="Folders of logs, growing logs, old files, or -."),
    ] = None,
    state: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep all that is learnt and found here.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A TOML file with any of these settings.")
    ] = None,
    model: Annotated[
        _Several, typer.Option(metavar="MODEL", help="Also use a trained model. May be repeated.")
    ] = None,
    site: Site = None,
    allow: Allow = None,
    intel: Intel = None,
    asn: Asn = None,
    analyser: Analysers = None,
    join: Annotated[
        Path | None, typer.Option(metavar="INVITE", help="Take part in a federation as well.")
    ] = None,
    interface: Annotated[
        _Several, option("Input", "--interface", "NAME", "Capture on this interface.")
    ] = None,
    netflow: Annotated[
        str | None,
        option("Input", "--netflow", "[HOST:]PORT", "Take NetFlow, IPFIX and sFlow, on loopback."),
    ] = None,
    exporter: Annotated[
        _Several, option("Input", "--exporter", "ADDRESS", "With --netflow: only from here.")
    ] = None,
    silence: Annotated[
        float | None,
        option("Input", "--silence", "SECONDS", "Alert after so long with no flow: 900; 0 never."),
    ] = None,
    console: Annotated[
        str | None,
        option(
            "Console", "--console", "[HOST:]PORT", "Where it listens: 8470 on loopback, or off."
        ),
    ] = None,
    console_certificate: Annotated[
        Path | None, option("Console", "--console-certificate", "FILE", "For TLS, as PEM.")
    ] = None,
    console_key: Annotated[
        Path | None, option("Console", "--console-key", "FILE", "That certificate's key.")
    ] = None,
    console_host_name: Annotated[
        _Several, option("Console", "--console-host-name", "NAME", "A name that browsers use.")
    ] = None,
    console_proxy: Annotated[
        str | None, option("Console", "--console-proxy", "URL", "The address of a proxy with TLS.")
    ] = None,
    notify: Annotated[
        _Several,
        option("Output", "--notify", "URL", "An Apprise URL, or syslog+tcp://HOST:PORT."),
    ] = None,
    notify_severity: Annotated[
        Literal["info", "low", "medium", "high"] | None,
        option("Output", "--notify-severity", None, "The least that notifies: medium."),
    ] = None,
    alert_format: Annotated[
        Literal["eve", "ocsf", "ecs", "syslog", "text"] | None,
        option("Output", "--format", None, "By default text on a terminal, and eve into a pipe."),
    ] = None,
    metrics: Annotated[
        str | None,
        option("Output", "--metrics", "[HOST:]PORT", "Serve Prometheus metrics, on loopback."),
    ] = None,
    *,
    reporting: Reporting,
    devices: SiteDevices,
    timezone: Timezone = None,
    input_format: InputFormat = None,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Run a site: hunt from the first minute, learn each device, and serve the console."""
    if as_json and alert_format:
        raise InputError("--json and --format both choose what is printed. Give one of them.")
    from ...watching.settings import settings_of

    given = {
        "input": inputs, "state": state, "model": model, "site": site, "allow": allow,
        "intel": intel, "asn": asn, "analyser": analyser, "join": join, "interface": interface,
        "netflow": netflow, "exporter": exporter, "silence": silence, "console": console,
        "console_certificate": console_certificate, "console_key": console_key,
        "console_proxy": console_proxy, "notify": notify, "notify_severity": notify_severity,
        "metrics": metrics, "timezone": timezone, "input_format": input_format,
        "console_host_name": console_host_name,
    }  # fmt: skip
    given |= {name: True for name, chosen in vars(reporting).items() if chosen}
    settings = settings_of(config, given | vars(devices))
    if settings.join is not None:
        check_federation()
        log_to_stderr()
    from ...detector.footprint import keep_detection_small
    from ...gateway.kernels import compile_kernels

    keep_detection_small(threads, compile_kernels if settings.join else None)
    from ...monitoring.outputs.formats import FORMATS
    from ...monitoring.outputs.sinks import StandardOutput
    from ...watching.api import run

    spell = FORMATS[alert_format or ("text" if sys.stdout.isatty() else "eve")]
    output = StandardOutput(
        (lambda a: json.dumps(a.to_json(), allow_nan=False)) if as_json else spell
    )
    set_on_signals(stop := threading.Event())
    detection = run(settings, stop, output, lambda news: print(printable(news), file=sys.stderr))
    for problem in detection.problems:
        print(f"error: {printable(problem)}", file=sys.stderr)
    if detection.problems:
        raise typer.Exit(1)

"""`botsieve hunt`."""

from pathlib import Path
from typing import Annotated

import typer

from ...storage.files import check_writable
from ..detection_options import Allow, Analysers, Asn, Intel, Site
from ..input_options import InputFormat, SiteDevices, Timezone
from ..option_groups import option, with_groups
from ..printing import AsJson, Threads, print_json, progress_bar
from .detect import print_detection


@with_groups
def command(
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE...", help="Files, folders, globs or -, plain or compressed."),
    ],
    site: Site = None,
    allow: Allow = None,
    intel: Intel = None,
    asn: Asn = None,
    analyser: Analysers = None,
    report: Annotated[
        Path | None, option("Output", "--report", "OUT.html", "One self-contained page.")
    ] = None,
    *,
    devices: SiteDevices,
    timezone: Timezone = None,
    input_format: InputFormat = None,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Rank what deserves a look in traffic. It needs no model, and no clean day."""
    if report is not None:
        check_writable(report, inputs=[*files, allow, intel, asn, devices.devices, devices.dhcp])
    from ...detector.footprint import keep_detection_small

    keep_detection_small(threads, None)
    from ...monitoring.hunting import hunt

    with progress_bar() as progress:
        detection = hunt(
            files,
            site=site,
            allow=allow,
            intel=intel or (),
            asn=asn,
            analysers=analyser or (),
            threads=threads,
            progress=progress,
            timezone=timezone,
            format=input_format,
            **vars(devices),
        )
    if as_json:
        print_json(detection.to_json())
    else:
        print_detection(detection)
    if report is not None:
        from ...reports.detection import write_detection_report

        write_detection_report(detection, report)

"""`botsieve console`."""

import sys
import threading
from pathlib import Path
from typing import Annotated

import typer

from ...errors import printable
from ..option_groups import option
from .detect import set_on_signals

_AWAY = "Off loopback"


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A state or federation folder.")],
    listen: Annotated[
        str, typer.Option(metavar="[HOST:]PORT", help="On loopback, unless HOST is given.")
    ] = "8470",
    certificate: Annotated[
        Path | None, option(_AWAY, "--certificate", "FILE", "A TLS certificate, in PEM.")
    ] = None,
    key: Annotated[
        Path | None, option(_AWAY, "--key", "FILE", "Its key, unless that file holds it too.")
    ] = None,
    host_names: Annotated[
        list[str] | None,
        option(_AWAY, "--host-name", "NAME", "A name that browsers use for it. May be repeated."),
    ] = None,
    proxy: Annotated[
        str | None, option(_AWAY, "--proxy", "URL", "Where a proxy with TLS offers it.")
    ] = None,
) -> None:
    """Serve the pages of a site's incidents, or of all sites of a federation."""
    from ...console.api import serving
    from ...storage.folders import existing

    set_on_signals(stop := threading.Event())
    with serving(
        existing(folder),
        listen,
        certificate=certificate,
        key=key,
        proxy=proxy,
        host_names=host_names or (),
    ) as console:
        print(printable(str(console)), file=sys.stderr)
        stop.wait()

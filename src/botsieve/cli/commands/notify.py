"""`botsieve notify`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ...errors import printable


def command(
    urls: Annotated[
        list[str] | None, typer.Argument(metavar="URL...", help="As --notify takes them.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Test the URLs in the settings of `watch`.")
    ] = None,
    site: Annotated[
        str | None, typer.Option(metavar="NAME", help="Named in it. The host name by default.")
    ] = None,
) -> None:
    """Send a test notification, and say whether each receiver took it."""
    from ...monitoring.outputs.receivers import send_test
    from ...watching.settings import settings_of

    settings = settings_of(config, {"notify": urls, "site": site})
    tested = send_test(settings.notify, site=settings.site)
    for receiver, problem in tested:
        if problem is None:
            print(printable(f"Sent a test to {receiver}."))
        else:
            print(printable(f"error: Cannot send to {receiver}: {problem}."), file=sys.stderr)
    if any(each.problem for each in tested):
        raise typer.Exit(1)

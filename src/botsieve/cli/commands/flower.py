"""`botsieve flower`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from ...errors import InputError, printable


def command(
    out: Annotated[Path, typer.Argument(metavar="APP", help="The folder to write the app in.")],
    folder: Annotated[
        Path,
        typer.Option(metavar="DIR", help="The coordinator's folder, on the SuperLink's machine."),
    ],
) -> None:
    """Write the Flower app that runs a federation on a stock SuperLink and SuperNodes."""
    if find_spec("flwr") is None:
        raise InputError(
            "The Flower app needs an extra. In botsieve's clone: pip install '.[flower]'."
        )
    from ...flower_app.bundle import write_app

    write_app(out, folder)
    print(printable(f"Wrote {out}. Next: flwr run {out} SUPERLINK --stream"))

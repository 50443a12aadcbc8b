from pathlib import Path
from typing import Annotated

import typer

from ...errors import printable
from ..printing import AsJson, print_json


def command(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")],
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="Write it here.")],
    part: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Of a model with several parts: network, ensemble or site."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a model as ONNX, to run it without botsieve."""
    from ...onnx_export.api import export
    from ...site_state.own_model import MODEL, warn_if_shared

    if model.name == MODEL:
        warn_if_shared(model.parent)
    written = export(model, out, part=part)
    names, classes = written.fields.names, written.classes
    if as_json:
        print_json({"part": written.part, "fields": names, "classes": classes})
    else:
        print(printable(f"Wrote the {written.part} part to {out}."))
        print(printable(f"Input: {', '.join(names)}"))
        print(printable(f"Classes: {', '.join(classes)}"))

"""The options that `detect`, `hunt` and `watch` share."""

from pathlib import Path
from typing import Annotated

import typer

Site = Annotated[
    str | None, typer.Option(metavar="NAME", help="Named in alerts. The host name by default.")
]
Allow = Annotated[
    Path | None, typer.Option(metavar="RULES.toml", help="What not to raise alerts for.")
]
Analysers = Annotated[
    list[str] | None,
    typer.Option(metavar="MODULE:NAME", help="Add an analyser of your own. May be repeated."),
]
Intel = Annotated[
    list[Path] | None,
    typer.Option(metavar="LIST", help="A file of bad addresses or domains. May be repeated."),
]
Asn = Annotated[
    Path | None, typer.Option(metavar="FILE.mmdb", help="A database that names peers' owners.")
]

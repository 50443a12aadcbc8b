"""The arguments and options of every command that reads traffic."""

from pathlib import Path
from typing import Annotated

import typer

from ..flows.options import BackgroundChoice, FeatureChoice

_PANEL = "Input"

Files = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE...",
        help="Files, folders, globs or -, plain or compressed. FILE=LABEL labels a whole file.",
        show_default=False,
    ),
]
Features = Annotated[
    FeatureChoice | None,
    typer.Option(
        "--features",
        help="The common flow record (the default for flow formats), or the file's own columns.",
        rich_help_panel=_PANEL,
    ),
]
Label = Annotated[
    str | None,
    typer.Option("--label", metavar="COLUMN", help="The label column.", rich_help_panel=_PANEL),
]
Labels = Annotated[
    Path | None,
    typer.Option(
        "--labels",
        metavar="RULES.toml",
        help="Label flows by address, peer, port and time.",
        rich_help_panel=_PANEL,
    ),
]
Background = Annotated[
    BackgroundChoice,
    typer.Option(
        "--background", help="What rows marked background or unknown are.", rich_help_panel=_PANEL
    ),
]
Timezone = Annotated[
    str | None,
    typer.Option(
        "--timezone",
        metavar="ZONE",
        help="The zone of times that name none, such as Europe/Prague. UTC unless given.",
        rich_help_panel=_PANEL,
    ),
]
InputFormat = Annotated[
    str | None,
    typer.Option(
        "--input-format",
        metavar="NAME",
        help="Read as this format, such as table or package.module:Name, whatever the content.",
        rich_help_panel=_PANEL,
    ),
]

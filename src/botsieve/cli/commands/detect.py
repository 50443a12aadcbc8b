"""`botsieve detect`."""

from pathlib import Path
from typing import Annotated

import typer

from ..input_options import Files
from ..printing import AsJson, print_json, print_table


def command(
    model: Annotated[Path, typer.Argument(metavar="MODEL")],
    files: Files,
    others: Annotated[list[Path] | None, typer.Option("--with", metavar="MODEL")] = None,
    scores: Annotated[Path | None, typer.Option(metavar="OUT")] = None,
    as_json: AsJson = False,
) -> None:
    """Score traffic with a model."""
    from ...detector.detector import load
    from ...monitoring.scores import scores_file

    scored = load(model, *others or []).score(files)
    if scores:
        with scores_file(scores) as add:
            add(scored)
    if as_json:
        print_json({"flows": scored.height, "flagged": scored["malicious"].sum()})
    else:
        print_table(["label", "flows"], scored["label"].value_counts(sort=True).rows())

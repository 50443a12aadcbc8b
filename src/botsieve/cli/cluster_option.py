"""The option by which `simulate` and `reproduce` name a cluster."""

from typing import Annotated

import typer

Cluster = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS", help="Run on this Dask scheduler's workers, which get the rows."
    ),
]

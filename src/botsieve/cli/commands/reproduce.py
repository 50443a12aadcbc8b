"""`botsieve reproduce`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ...errors import printable
from ..cluster_option import Cluster
from ..comma_lists import comma_list
from ..input_options import Files, Reading
from ..option_groups import with_groups
from ..printing import AsJson, Threads, print_json, progress_bar

command = typer.Typer(
    no_args_is_help=True,
    help="Make a paper's tables and figures on your data, and test its claims.",
)

Out = Annotated[
    Path,
    typer.Option(
        metavar="DIR",
        help="For report.html, figures and tables. An interrupted run resumes from it.",
        show_default=False,
    ),
]
Quick = Annotated[bool, typer.Option("--quick", help="A small grid, to see that it works.")]
Seeds = Annotated[
    str | None, typer.Option(metavar="N,N,...", help="Repeat the experiments with these seeds.")
]
Sample = Annotated[int | None, typer.Option(metavar="N", help="Sample at most this many rows.")]


@command.command()
@with_groups
def fedsecure(
    files: Files,
    out: Out,
    quick: Quick = False,
    seed: Seeds = None,
    sample: Sample = None,
    test: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Another data set to test on. May be repeated."),
    ] = None,
    rounds: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Rounds of training.")
    ] = None,
    *,
    reading: Reading,
    threads: Threads = None,
    cluster: Cluster = None,
    as_json: AsJson = False,
) -> None:
    """FedSecure: federated detection under skewed data and poisoning."""
    options = {
        "quick": quick,
        "test": test or None,
        "rounds": rounds,
        "sample": sample,
        "threads": threads,
        "cluster": cluster,
    }
    _run("fedsecure", files, out, seed, as_json, **options, **vars(reading))


@command.command()
@with_groups
def ga_ensemble(
    files: Files,
    out: Out,
    quick: Quick = False,
    seed: Seeds = None,
    sample: Sample = None,
    *,
    reading: Reading,
    threads: Threads = None,
    cluster: Cluster = None,
    as_json: AsJson = False,
) -> None:
    """A genetic search for features, and a tree ensemble tuned by annealing."""
    options = {"quick": quick, "sample": sample, "threads": threads, "cluster": cluster}
    _run("ga-ensemble", files, out, seed, as_json, **options, **vars(reading))


def _run(
    paper: str, files: list[str], out: Path, seed: str | None, as_json: bool, **options: Any
) -> None:
    from ...papers.api import reproduce

    seeds = None if seed is None else comma_list("seed", seed, int)
    with progress_bar() as progress:
        document = reproduce(paper, files, out, seeds=seeds, progress=progress, **options)
    if as_json:
        print_json(document.summary())
        return
    lines = [*document.notes, ""]
    for claim in document.claims:
        lines += [f"{claim.verdict.upper()}: {claim.text}", f"    {claim.evidence}"]
    print(*map(printable, [*lines, "", f"The report is {document.report}."]), sep="\n")

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...errors import InputError
from ..input_options import Files, Reading
from ..option_groups import with_groups
from ..printing import AsJson, Threads, print_json, print_table, progress_bar

if TYPE_CHECKING:
    from ...flows.inspection import Inspection

_MOST_ROWS = 50


@with_groups
def command(
    files: Files,
    export: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Write the flows as .parquet or .csv.")
    ] = None,
    windows: Annotated[
        bool, typer.Option("--windows", help="Add each host's recent behaviour to the export.")
    ] = False,
    *,
    reading: Reading,
    as_json: AsJson = False,
    threads: Threads = None,
) -> None:
    """Show the format, flows, labels, skipped rows and leaks of traffic, and export it.

    \f

    A leak is a column that alone gives the label at 99% balanced accuracy on held-out rows, or is
    known to. Duplicates are rows whose features repeat an earlier row's.

    `--windows` adds host_flows, host_peers, host_ports and host_failure_share, which count the
    source's earlier flows, fading over 300 seconds. It also adds contacts, contact_period and
    contact_regularity for this peer and port; regularity is 1 for a timer, and about 0.2 for random
    times.
    """
    from ...flows.inspection import inspect

    extra_columns = None
    if windows:
        if export is None:
            raise InputError("--windows adds columns to an export. Give --export OUT as well.")
        from ...features.context.windows import HostWindows

        extra_columns = HostWindows().advance
    with progress_bar() as progress:
        found = inspect(
            files, export=export, extra_columns=extra_columns, progress=progress, **vars(reading)
        )
    print_json(found.to_json()) if as_json else _print(found)


def _print(found: "Inspection") -> None:
    rows = found.to_json()["rows"]
    span = found.start and f"{found.start:%Y-%m-%d %H:%M:%S} to {found.end:%Y-%m-%d %H:%M:%S} UTC"
    own = found.columns and f"its own {len(found.columns)} columns"
    repeats = f"{found.duplicates:,} ({found.duplicates / (found.flows or 1):.1%})"
    names = ", ".join(f"{count:,} {kind}" for kind, count in found.names.items())
    files = [*found.files, *found.name_logs]
    print_table(
        ["format", found.format],
        [
            ("files", len(files)),
            ("flows", f"{found.flows:,}" + f" (from {rows:,} records)" * (rows != found.flows)),
            ("names", names or "none"),
            ("skipped rows", f"{found.skipped:,}"),
            ("time span", span or "no times"),
            ("flow fields", " ".join(found.fields) or "none"),
            ("features", own or "the flow record"),
            ("duplicate rows", repeats + ", estimated" * found.duplicates_estimated),
        ],
    )
    counts = list(found.labels.items())
    shown = counts[:_MOST_ROWS]
    if rest := counts[_MOST_ROWS:]:
        shown.append((f"({len(rest):,} more)", sum(count for _, count in rest)))
    shown += [("(unlabelled)", found.unlabelled)] * bool(found.unlabelled)
    if shown:
        print_table(["label", "flows"], [(name, f"{count:,}") for name, count in shown])
    if skips := [(file.name, *skip) for file in files for skip in file.skips]:
        print_table(["skipped in", "line", "why"], skips[:_MOST_ROWS])
    if found.leaks:
        leaks = [(leak.column, leak.reason, leak.accuracy) for leak in found.leaks]
        print_table(["leaking column", "how", "balanced accuracy"], leaks)
    for remark in found.sensor:
        print(remark)
    if found.labels and found.duplicates > found.flows / 20:
        print("A random split tests on copies of training rows; --split distinct does not.")

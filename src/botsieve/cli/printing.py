"""Results on stdout, and progress on stderr."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from ..errors import printable
from ..threads import bound_libraries

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]


def _bound(threads: int | None) -> int | None:
    bound_libraries(threads)
    return threads


Threads = Annotated[
    int | None, typer.Option(min=1, callback=_bound, help="Use at most this many cores.")
]

_RATES = (
    "accuracy", "f1_weighted", "f1_macro", "detection_rate", "false_positive_rate",
    "false_negative_rate", "specificity", "precision", "negative_predictive_value", "f1", "mcc",
)  # fmt: skip


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, allow_nan=False), flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Cells are shown as plain text, so markup and escapes from traffic do nothing."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for name in header:
        table.add_column(Text(printable(name)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(_cell(value)) for value in row))
    console = Console()
    if console.is_terminal:
        console.print(table)
    else:
        for line in console.render_lines(table, console.options.update_width(400), pad=False):
            print("".join(segment.text for segment in line).rstrip())


def print_metrics(metrics: dict[str, Any], *, confusion: bool = False) -> None:
    print_table(["metric", "value"], [(name.replace("_", " "), metrics[name]) for name in _RATES])
    print_table(
        ["class", "precision", "recall", "f1", "rows"],
        [(name, *figures.values()) for name, figures in metrics["per_class"].items()],
    )
    if confusion:
        rows = zip(metrics["classes"], metrics["confusion_matrix"], strict=True)
        print_table(["true \\ called", *metrics["classes"]], [(name, *row) for name, row in rows])


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float, float], None]]:
    """Yield a function of (what, done, total) that draws a bar where stderr is a terminal."""
    if not sys.stderr.isatty():
        yield lambda what, done, total: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("starting", total=None)
        yield lambda what, done, total: bar.update(
            task, description=escape(printable(what)), completed=done, total=total
        )


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    return "-" if value is None else printable(str(value))

"""`botsieve baseline`."""

from pathlib import Path
from typing import Annotated

import typer

from ...errors import printable
from ..printing import AsJson, print_json, print_table

command = typer.Typer(no_args_is_help=True, help="Keep a gateway's baseline up to date.")

State = Annotated[Path, typer.Option(metavar="DIR", help="The state folder of `detect`.")]
_SHOWN = 30


@command.command()
def update(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="The file with the baseline. It is not changed.")
    ],
    state: State,
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this one, by name or address.")
    ] = None,
    days: Annotated[float, typer.Option(metavar="N", help="Learn from so many days.")] = 7,
    as_json: AsJson = False,
) -> None:
    """Learn from recent traffic and benign marks, leaving out incidents.

    \f

    It also leaves out a device's flows from an hour before an incident to an hour after, marked
    flows that sent 1 MB or more, and whatever the baseline would have flagged as it was first
    trained. So updates do not build on each other: a device can drift twice as far as the trained
    baseline allows, and no further. A marked service joins the device's profile, where any peer
    passes.
    """
    from ...monitoring.baseline_update import update_baseline

    done = update_baseline(model, state, device=device, days=days)
    if as_json:
        print_json(vars(done))
        return
    rows = sorted(done.devices, key=lambda row: (not row["new_services"], -row["flows"]))
    print_table(
        ["device", "flows", "baseline", "new to it"],
        [
            (row["name"], row["flows"], row["baseline"], ", ".join(row["new_services"][:8]) or None)
            for row in rows[:_SHOWN]
        ],
    )
    for row in done.drifted[:_SHOWN]:
        line = f"{row['flows']:,} flows of {row['name']} on {row['service']}"
        print(printable(f"Not learnt: {line}, which the trained baseline flags. Look at them."))
    if done.incidents:
        print(f"Left out, as they are open: {', '.join(done.incidents[:_SHOWN])}.")
    undo = f"botsieve baseline undo --state {state}"
    print(printable(f"Updated {len(rows):,} device{'s' * (len(rows) != 1)}. To go back: {undo}"))


@command.command()
def undo(state: State) -> None:
    """Go back to the baseline as it was before the last update."""
    from ...monitoring.baseline_update import undo_baseline

    which = "the update before" if undo_baseline(state) else "the baseline as it was trained"
    print(f"Undone. `detect` now uses {which}.")

import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from ...errors import printable
from ..printing import AsJson, Threads, print_json, print_table, progress_bar


def command(
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where to leave the model, the log and the report.")
    ] = Path("botsieve-demo"),
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """See the whole story on generated traffic. It needs no download."""
    from ...demo.story import FACTOR, LIARS, LOG, MODEL, REPORT, SITES, STATE, tell
    from .detect import print_detection

    with progress_bar() as progress:
        story = tell(out, threads, progress)
    runs = [
        {
            "rule": chapter.run.settings["rule"],
            "attack": chapter.run.settings["attack"],
            "misnamed": chapter.misnamed,
            "liars_flagged": sum(s["flagged"] and s["attacker"] for s in chapter.run.site_verdicts),
            "honest_flagged": sum(
                s["flagged"] and not s["attacker"] for s in chapter.run.site_verdicts
            ),
        }
        for chapter in story.chapters
    ]
    if as_json:
        incidents = [alert.title for alert in story.detection.incidents]
        print_json(
            {
                "traffic": "generated",
                "runs": runs,
                "incidents": incidents,
                "report": str(out / REPORT),
                "state": str(out / STATE),
            }
        )
        return
    print(
        "All of this traffic is generated. It shows how botsieve works, not how accurate it is.\n"
    )
    print(f"1. {SITES} very different sites train one detector without pooling their flows. In the")
    print(f"   attack (ipm), {LIARS} of them send {FACTOR} times the reverse of what others learn.")
    print_table(
        ["rule", "attack", "the model", "liars flagged", "honest flagged"],
        [
            (
                run["rule"],
                run["attack"],
                f"fails on {', '.join(run['misnamed'])}" if run["misnamed"] else "works",
                None if run["attack"] == "none" else f"{run['liars_flagged']} of {LIARS}",
                run["honest_flagged"],
            )
            for run in runs
        ],
    )
    print("2. A gateway adds a baseline from one clean day to the sieve's model. The next day, its")
    print("   camera scans, and its thermostat quietly calls a bot's server on its usual port.")
    print_detection(story.detection)
    # `make demo` installs the command where the shell does not look.
    program = "botsieve" if shutil.which("botsieve") else f"{sys.executable} -m botsieve"
    print(printable(f"Open {out / REPORT}, or run: {program} detect {out / MODEL} {out / LOG}"))
    print(printable(f"To judge these incidents in the console: {program} console {out / STATE}"))

"""What `simulate` prints without `--json`."""

import re
from collections import defaultdict
from typing import Any

from ..errors import printable
from ..federation.site_fit.site_model import FEWEST_BENIGN
from ..simulation.result import Run
from ..simulation.summary import Grid
from ..simulation.tables import remarks, summary_table, sweep_table
from .printing import print_metrics, print_table

_MOST_REASONS = 6


def print_grid(grid: Grid) -> None:
    if len(grid.runs) == 1:
        _print_run(grid.runs[0])
        return
    for table in filter(None, (sweep_table(grid), summary_table(grid))):
        print_table(table.header, table.rows)
        print(printable(table.note))


def _print_run(run: Run) -> None:
    settings = run.settings
    figures = {
        **{name: settings[name] for name in ("rule", "recipe", "learner", "attack")},
        "attackers": None if settings["attack"] == "none" else f"{settings['attackers']:g}",
        "alpha": None if settings["sites"] else f"{settings['alpha']:g}",
        **{name: settings[name] for name in ("seed", "split")},
        "F1": run.metrics["f1_weighted"],
        "macro F1": run.metrics["f1_macro"],
        "AUC": run.auc,
        f"{settings['hold_out']} caught, though held out": run.held_out_caught,
        "backdoor success": run.backdoor_success,
        "success unattacked": run.backdoor_success_without_attack,
        "attackers flagged": run.flagged_attackers,
        "honest flagged": run.flagged_honest,
        "seconds": f"{run.seconds:.1f}",
    }
    print_table(["run", ""], [row for row in figures.items() if row[1] is not None])
    print_metrics(run.metrics)
    if sites := run.site_metrics:
        _print_sites(sites)
    for remark in remarks(run):
        print(printable(remark))
    flagged = defaultdict(list)
    for site in run.site_verdicts:
        if site["flagged"]:
            # Reasons of one kind differ only in their numbers.
            flagged[re.sub(r"[\d.]+", "", site["reason"])].append(site)
    largest = sorted(flagged.values(), key=len, reverse=True)
    rows = [
        [len(sites), sum(s["attacker"] for s in sites), f"{sites[0]['name']}: {sites[0]['reason']}"]
        for sites in largest[:_MOST_REASONS]
    ]
    if rows:
        print_table(["sites flagged", "attackers among them", "for example"], rows)
    if rest := sum(map(len, largest[_MOST_REASONS:])):
        print(f"{rest} more are flagged; --json and --report list the sites.")


def _print_sites(figures: dict[str, Any]) -> None:
    mean, worst, sites = figures["mean"], figures["worst"], figures["sites"]
    rows = [[name.replace("_", " "), mean[name], worst[name]] for name in mean]
    heading = f"at {len(sites)} honest site{'s' * (len(sites) > 1)}"
    print_table([heading, "mean", "worst"], [row for row in rows if row[1] is not None])
    if without := sum(not site["own_model"] for site in sites):
        print(
            f"The shared network stands in at {without} of them: an own model takes a rule with "
            f"summaries, and {FEWEST_BENIGN} benign flows."
        )

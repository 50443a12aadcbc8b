"""A grid's findings as tables of text, for a terminal and for a page alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..federation.site import DESCRIBED_ROWS
from .result import Run
from .statistics import Mean
from .summary import Grid, GridCell

_MOST_DISPUTES = 5  # random labels start dozens, and those of the most sites come first
HEADINGS = {
    "f1_weighted": "F1",
    "f1_macro": "macro F1",
    "f1_binary": "F1 of attack against benign",
    "detection_rate": "detection",
    "false_positive_rate": "false positives",
    "worst_class_recall": "worst class's recall",
    "auc": "AUC",
    "held_out_caught": "held-out class caught",
    "backdoor_success": "backdoor success",
    "flagged_attackers": "attackers flagged",
    "flagged_honest": "honest flagged",
    "site_detection_rate": "sites catch",
    "site_worst_detection_rate": "worst site catches",
    "site_worst_class_recall": "sites catch of their worst class",
    "site_false_positive_rate": "sites' FP",
    "site_worst_false_positive_rate": "worst site's FP",
    "site_held_out_caught": "sites catch of the held-out class",
    "site_backdoor_success": "backdoor success at sites",
}
# A terminal has no room for these.
_ONLY_IN_FILES = {
    "f1_binary", "site_worst_detection_rate", "site_worst_class_recall",
    "site_false_positive_rate", "site_backdoor_success",
}  # fmt: skip


@dataclass(frozen=True)
class TextTable:
    header: list[str]
    rows: list[list[str]]
    note: str = ""

    @staticmethod
    def of(rows: Sequence[Mapping[str, str | None]], note: str = "") -> "TextTable":
        """A column that is None throughout is left out."""
        header = [name for name in rows[0] if any(row[name] is not None for row in rows)]
        return TextTable(header, [[row[name] or "-" for name in header] for row in rows], note)


def summary_table(grid: Grid) -> TextTable:
    cells = grid.cells
    seeds = len(cells[0].runs)
    notes = [f"Mean ± standard deviation over {seeds} seeds" if seeds > 1 else "One seed"]
    notes[0] += ", on test rows. F1 is weighted by class size."
    if any(cell.robustness for cell in cells):
        notes.append("Robustness is F1 as a share of the same method's with no attack.")
    elif any(cell.condition.attacked for cell in cells):
        notes.append("For the robustness score, add none to --attack.")
    if any(cell.difference is not None for cell in cells):
        notes.append(f"The gap is in F1, from that of {cells[0].method}.")
    if any(cell.p_value is not None for cell in cells):
        notes.append("Its p is from a paired t-test over the seeds, with Holm's correction.")
    return TextTable.of(list(map(_summary_row, cells)), " ".join(notes))


def sweep_table(grid: Grid) -> TextTable | None:
    rows = [
        {
            "method": candidate.method,
            "against": str(candidate.condition),
            "options": candidate.options,
            "validation F1": _shown(candidate.validation_f1, ".4f"),
            "times chosen": str(candidate.times_chosen),
        }
        for candidate in grid.candidates
    ]
    note = "Each seed chooses by its own validation rows. Only the chosen runs are summarised."
    return TextTable.of(rows, note) if rows else None


def remarks(run: Run) -> list[str]:
    """What a run has to say beyond its figures."""
    said = [f"{name}: {value:.4g}" for name, value in run.rule_figures.items()]
    if sample := run.sample:
        said.append(
            f"Run on a sample of {sample['rows']:,} of {sample['of']:,} rows. The metrics are "
            "weighted back to the class shares of all."
        )
    if run.on_disk:
        said.append("The rows were mapped from a temporary file; none was left out.")
    if any(site["rows"] > DESCRIBED_ROWS for site in run.site_verdicts):
        said.append(f"The largest sites described their columns from {DESCRIBED_ROWS:,} rows.")
    for event, count in run.events.items():
        said.append(f"{event.replace('_', ' ')}: {count} of {len(run.curve)} rounds")
    for dispute in run.disputes[:_MOST_DISPUTES]:
        (one, other), (these, those) = dispute["classes"], map(len, dispute["sites"])
        who = "1 site calls" if these == 1 else f"{these} sites call"
        said.append(f"Dispute: {who} {one} what {those} call{'s' * (those == 1)} {other}.")
    if (rest := len(run.disputes) - _MOST_DISPUTES) > 0:
        said.append(f"--json lists the other disputes, {rest:,} in all.")
    return said


def _summary_row(cell: GridCell) -> dict[str, str | None]:
    return {
        "method": cell.method,
        "against": str(cell.condition),
        **{
            heading: _shown(cell.mean(name), ".3f")
            for name, heading in HEADINGS.items()
            if name not in _ONLY_IN_FILES
        },
        "robustness %": _shown(cell.robustness, ".1f"),
        "gap": _shown(cell.difference, "+.3f"),
        "p": _shown(cell.p_value, ".2g"),
    }


def _shown(value: Mean | float | None, spec: str) -> str | None:
    return None if value is None else format(value, spec)

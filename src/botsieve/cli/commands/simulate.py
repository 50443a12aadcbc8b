from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from ...errors import InputError, printable, require_choice
from ...storage.files import check_writable
from ..cluster_option import Cluster
from ..comma_lists import comma_list
from ..input_options import Files, Reading
from ..option_groups import option, with_groups
from ..printing import AsJson, Threads, print_json, progress_bar

_GRID = "A comma list makes a grid"
_SWITCH = {"on": True, "true": True, "off": False, "false": False}


def _switch(text: str) -> bool:
    require_choice("guard", text.lower(), _SWITCH)
    return _SWITCH[text.lower()]


_KINDS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("seed", "clients", "per_round", "rounds", "site_models"), int),
    **dict.fromkeys(("attackers", "alpha", "dropout", "join_late", "leave_early"), float),
    **dict.fromkeys(("sites", "hold_out"), lambda text: None if text == "none" else text),
    "hidden": lambda text: [int(width) for width in text.split("-")],
    "guard": _switch,
}


def _axis(metavar: str, help: str, **more: Any) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel=_GRID, **more)


def _counts(help: str) -> Any:
    def parse(text: object) -> list[int]:
        try:
            return [int(value) for value in str(text).split(",")]
        except ValueError:
            raise typer.BadParameter(f"takes whole numbers between commas, got {text!r}.") from None

    return _axis("N", help, parser=parse)


def _output(name: str, metavar: str, help: str) -> Any:
    return option("Output", name, metavar, help)


@with_groups
def command(
    files: Files,
    rule: Annotated[str, _axis("NAME", "Such as sieve, fedsecure, fedavg or krum.")] = "sieve",
    recipe: Annotated[str, _axis("NAME", "tuned (ours) or paper.")] = "tuned",
    learner: Annotated[
        str | None, _axis("NAME", "network (ours), batch-norm, or package.module:Name.")
    ] = None,
    attack: Annotated[str, _axis("NAME", "Such as label-flip, backdoor or noise.")] = "none",
    attackers: Annotated[str, _axis("SHARE", "The compromised share of the sites.")] = "0.3",
    alpha: Annotated[str, _axis("NUMBER", "Skew: lower makes sites differ more.")] = "0.5",
    seed: Annotated[str, _axis("N", "Fixes the split, sites, attackers and training.")] = "0",
    clients: Annotated[Any, _counts("The number of sites.")] = "100",
    per_round: Annotated[Any, _counts("Sites asked in each round.")] = "10",
    rounds: Annotated[Any, _counts("Rounds of training.")] = "200",
    split: Annotated[str, _axis("HOW", "random, time, file or distinct.")] = "random",
    partition: Annotated[
        str, _axis("HOW", "What sites differ in: labels, attacks, quantity or features.")
    ] = "labels",
    sites: Annotated[
        str | None, _axis("file|host|COLUMN", "Real sites, in place of a Dirichlet draw.")
    ] = None,
    site_models: Annotated[Any, _counts("Measure the own models of N honest sites.")] = None,
    hold_out: Annotated[
        str | None, _axis("CLASS", "Keep this attack from all training, and report its catch.")
    ] = None,
    dropout: Annotated[str, _axis("CHANCE", "That a site which is asked gives no update.")] = "0",
    join_late: Annotated[str, _axis("SHARE", "Sites that come after half of the rounds.")] = "0",
    leave_early: Annotated[str, _axis("SHARE", "Sites that go after half of the rounds.")] = "0",
    options: Annotated[
        list[str] | None,
        option(
            _GRID,
            "--set",
            "NAME=VALUE",
            "An option of the rule, attack or recipe. Validation rows choose among several values.",
        ),
    ] = None,
    vary: Annotated[
        list[str] | None,
        option(_GRID, "--vary", "NAME=A,B", "Any option, with a row for each value: an ablation."),
    ] = None,
    references: Annotated[
        bool,
        typer.Option(
            "--references",
            help="Add each site alone, the rows pooled, and summaries-only.",
            rich_help_panel=_GRID,
        ),
    ] = False,
    hidden: Annotated[
        str, typer.Option(metavar="N,N,...", help="Widths of the hidden layers.")
    ] = "128,64,32",
    trigger: Annotated[
        str | None, typer.Option(metavar="FIELD=VALUE,...", help="The backdoor's trigger.")
    ] = None,
    guard: Annotated[
        bool | None, typer.Option(help="The backdoor guard. By default only the sieve has it.")
    ] = None,
    test: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="Take the test rows from here.")
    ] = None,
    anchor: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="The coordinator's own labelled flows.")
    ] = None,
    sample: Annotated[
        int, typer.Option(metavar="ROWS", help="Use a sample of this size, for speed; 0 uses all.")
    ] = 0,
    out: Annotated[Path | None, _output("--out", "MODEL", "Save the model.")] = None,
    report: Annotated[
        Path | None, _output("--report", "OUT.html", "One self-contained page, with plots.")
    ] = None,
    summary: Annotated[
        list[Path] | None,
        _output("--summary", "OUT.csv", "Means and spreads; or .parquet, .tex, .md. Repeatable."),
    ] = None,
    figure: Annotated[
        str | None, _output("--figure", "NAME,...", "The summary's columns to set as .tex or .md.")
    ] = None,
    export_partition: Annotated[
        Path | None,
        _output("--export-partition", "OUT.csv", "Each row with its part and site; or .parquet."),
    ] = None,
    runs: Annotated[
        Path | None, _output("--runs", "DIR", "Keep finished runs here, and never repeat one.")
    ] = None,
    *,
    reading: Reading,
    threads: Threads = None,
    cluster: Cluster = None,
    as_json: AsJson = False,
) -> None:
    """Train one detector across simulated sites, some of which may attack.

    \f

    Besides the settings, `--json` gives these keys for each run:

    - `metrics`: those of the shared network on the test rows. They are `accuracy`, `f1_weighted`,
      `f1_macro`, `per_class`, `classes` and `confusion_matrix` (a row per true class); and for
      attack against benign, `detection_rate`, `false_positive_rate`, `false_negative_rate`,
      `specificity`, `precision`, `f1` and `mcc`. A rate with nothing to count is null.
    - `site_metrics`: those of the honest sites' own models. It has the `mean` and `worst` of
      `detection_rate`, `worst_class_recall`, `false_positive_rate`, `held_out_caught` and the
      backdoor's rates, and each site's under `sites`. A class's recall is its share that is flagged
      under any name, and only classes of which an honest site has 20 flows count. All sites are
      measured with `--partition attacks`, 32 with `--sites`, and otherwise 3.
    - `auc`: the area under the ROC curve, for attack against benign.
    - `held_out_caught`: the share of the `--hold-out` class that is flagged under any name. Its
      rows count in `metrics` too, so F1 falls.
    - `validation_f1`: weighted F1 on the validation rows. `chosen` is false where a sweep preferred
      another run.
    - `curve`, `rounds_to_f1_80`: F1 after each round on 2,000 validation rows, without the guard.
    - `backdoor_success`, `backdoor_success_without_attack`, `false_positive_rate_without_guard`.
    - `flagged_attackers`, `flagged_honest`, `site_verdicts`: by each site's last verdict.
    - `disputes`: labels on which sites disagree, with the side that was followed first.
    - `events`, `rule_figures`: what the rule reports, such as the privacy spent.
    - `identity`: every setting and option that the run depends on.
    - `rows`, `inputs`, `sample`, `on_disk`: the rows in each part, the network's width, and how a
      large input was held.
    - `seconds`, `training_seconds`, `samples_trained`, `aggregation_seconds`: the last is the
      rule's processor time in the median round.

    A summary has each figure's mean and sample standard deviation over the seeds. `robustness` is
    weighted F1 in percent of the same method's with no attack. `f1_difference` is the gap from the
    grid's first method, and `p_value` a paired t-test with Holm's correction. The seeds share their
    rows, so p speaks of this data alone.
    """
    from ...simulation.grid import simulate_grid
    from ..simulation_tables import print_grid

    if report is not None:
        check_writable(report, inputs=[*files, *(test or ()), *(anchor or ()), reading.labels])
        if report in (out, *(summary or ()), export_partition):
            raise InputError("Two outputs have the same name. Give each its own.")
    axes = {
        "rule": rule, "recipe": recipe, "learner": learner, "attack": attack,
        "attackers": attackers, "alpha": alpha, "seed": seed, "split": split,
        "partition": partition, "sites": sites, "hold_out": hold_out, "dropout": dropout,
        "join_late": join_late, "leave_early": leave_early,
    }  # fmt: skip
    listed: dict[str, Any] = {n: _setting(n, text) for n, text in axes.items() if text is not None}
    with progress_bar() as progress:
        grid = simulate_grid(
            files,
            **listed,
            clients=clients,
            per_round=per_round,
            rounds=rounds,
            site_models=site_models,
            hidden=comma_list("hidden", hidden.replace("-", ","), int),
            set=dict(_assignment("set", given) for given in options or ()),
            vary=dict(map(_varied, vary or ())),
            references=references,
            cluster=cluster,
            figures=comma_list("figure", figure, str) if figure else (),
            trigger=trigger,
            guard=guard,
            test=test,
            anchor=anchor,
            sample=sample,
            out=out,
            summary=summary,
            export_partition=export_partition,
            runs=runs,
            threads=threads,
            progress=progress,
            on_run=(lambda run: print_json(run.to_json())) if as_json else None,
            **vars(reading),
        )
    if report is not None:
        from ...reports.simulation import write_report

        write_report(grid, report)
    if not as_json:
        print_grid(grid)
        if out:
            print(printable(f"Saved the model as {out}."))
        if report:
            print(printable(f"The report is {report}."))


def _setting(name: str, text: str) -> list[Any]:
    kind = _KINDS.get(name.replace("-", "_"), str)
    return comma_list(name.replace("_", "-"), text, kind)


def _assignment(option: str, given: str) -> tuple[str, str | list[str]]:
    name, _, text = given.partition("=")
    values = comma_list(option, text, str)
    if not all(values):
        raise InputError(f"--{option} takes NAME=VALUE or NAME=A,B, got {given!r}.")
    return name.strip(), values if len(values) > 1 else values[0]


def _varied(given: str) -> tuple[str, list[Any]]:
    name, _ = _assignment("vary", given)
    return name, _setting(name, given.partition("=")[2])

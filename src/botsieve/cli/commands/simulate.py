from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...errors import InputError, printable
from ..input_options import Background, Features, Files, InputFormat, Label, Labels, Timezone
from ..printing import AsJson, Threads, print_json, print_metrics, print_table, progress_bar

if TYPE_CHECKING:
    from ...simulation.result import Simulation


def _axis(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="A comma list makes a grid")


def command(
    files: Files,
    rule: Annotated[str, _axis("NAME", "Such as sieve, fedsecure, fedavg or krum.")] = "sieve",
    recipe: Annotated[str, _axis("NAME", "tuned (ours) or paper.")] = "tuned",
    attack: Annotated[str, _axis("NAME", "Such as label-flip, backdoor or noise.")] = "none",
    attackers: Annotated[str, _axis("SHARE", "The compromised share of the sites.")] = "0.3",
    alpha: Annotated[str, _axis("NUMBER", "Label skew: lower makes sites differ more.")] = "0.5",
    seed: Annotated[str, _axis("N", "Fixes the split, sites, attackers and training.")] = "0",
    clients: Annotated[int, typer.Option(help="The number of sites.")] = 100,
    per_round: Annotated[int, typer.Option(help="Sites asked in each round.")] = 10,
    rounds: Annotated[int, typer.Option(help="Rounds of training.")] = 200,
    hidden: Annotated[str, typer.Option(help="Widths of the hidden layers.")] = "128,64,32",
    split: Annotated[str, typer.Option(help="random, time, file or distinct.")] = "random",
    sites: Annotated[
        str | None,
        typer.Option(metavar="file|host|COLUMN", help="Real sites, in place of a Dirichlet draw."),
    ] = None,
    trigger: Annotated[
        str | None, typer.Option(metavar="FIELD=VALUE,...", help="The backdoor's trigger.")
    ] = None,
    guard: Annotated[
        bool | None, typer.Option(help="The backdoor guard. By default only the sieve has it.")
    ] = None,
    options: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="NAME=VALUE", help="An option of the rule, attack or recipe."
        ),
    ] = None,
    test: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="Take the test rows from here.")
    ] = None,
    anchor: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="The coordinator's own labelled flows.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="MODEL", help="Save the model.")] = None,
    features: Features = None,
    label: Label = None,
    labels: Labels = None,
    background: Background = "unlabelled",
    timezone: Timezone = None,
    input_format: InputFormat = None,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Train one detector across simulated sites, some of which may attack."""
    from ...simulation.run import grid, simulate_all

    runs = grid(
        rule=_listed("rule", rule, str),
        recipe=_listed("recipe", recipe, str),
        attack=_listed("attack", attack, str),
        attackers=_listed("attackers", attackers, float),
        alpha=_listed("alpha", alpha, float),
        seed=_listed("seed", seed, int),
        hidden=_listed("hidden", hidden.replace("-", ","), int),
        set=dict(_assignment(option) for option in options or ()),
        clients=clients,
        per_round=per_round,
        rounds=rounds,
        split=split,
        sites=sites,
        trigger=trigger,
        guard=guard,
    )
    rows = []
    with progress_bar() as progress:
        for result in simulate_all(
            files,
            runs,
            test=test,
            anchor=anchor,
            out=out,
            threads=threads,
            progress=progress,
            features=features,
            label=label,
            labels=labels,
            background=background,
            timezone=timezone,
            format=input_format,
        ):
            rows.append(_figures(result))
            if as_json:
                print_json(result.to_json())
    if as_json:
        return
    shown = [name for name in rows[0] if any(row[name] is not None for row in rows)]
    if len(rows) > 1:
        print_table(shown, [[row[name] for name in shown] for row in rows])
        return
    print_table(["run", ""], [(name, rows[0][name]) for name in shown])
    print_metrics(result.metrics)
    _print_sites(result)
    if out:
        print(printable(f"Saved the model as {out}."))


def _listed(option: str, text: str, kind: Callable[[str], Any]) -> list[Any]:
    try:
        return [kind(value.strip()) for value in text.split(",")]
    except ValueError:
        expected = "whole numbers" if kind is int else "numbers"
        raise InputError(f"--{option} takes {expected} between commas, got {text!r}.") from None


def _assignment(option: str) -> tuple[str, str]:
    name, _, value = option.partition("=")
    if not value:
        raise InputError(f"--set takes NAME=VALUE, got {option!r}.")
    return name.strip(), value.strip()


def _figures(result: "Simulation") -> dict[str, Any]:
    settings = result.settings
    return {
        **{name: settings[name] for name in ("rule", "recipe", "attack")},
        "attackers": None if settings["attack"] == "none" else f"{settings['attackers']:g}",
        "alpha": None if settings["sites"] else f"{settings['alpha']:g}",
        **{name: settings[name] for name in ("seed", "split")},
        "F1": result.metrics["f1_weighted"],
        "macro F1": result.metrics["f1_macro"],
        "backdoor success": result.backdoor_success,
        "success unattacked": result.backdoor_success_without_attack,
        "attackers flagged": result.flagged_attackers,
        "honest flagged": result.flagged_honest,
        "seconds": f"{result.seconds:.1f}",
    }


def _print_sites(result: "Simulation") -> None:
    for name, value in result.rule_figures.items():
        print(printable(f"{name}: {value:.4g}"))
    for event, count in result.events.items():
        print(printable(f"{event.replace('_', ' ')}: {count} of {len(result.curve)} rounds"))
    for dispute in result.disputes:
        (one, other), (these, those) = dispute["classes"], map(len, dispute["sites"])
        print(printable(f"Dispute: {these} sites call {one} what {those} call {other}."))
    if flagged := [site for site in result.site_verdicts if site["flagged"]]:
        columns = ("name", "attacker", "reason")
        print_table(["flagged site", *columns[1:]], [[s[c] for c in columns] for s in flagged[:10]])
        if len(flagged) > 10:
            print(f"{len(flagged) - 10} more are flagged; --json lists every site.")
